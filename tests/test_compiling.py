"""Users' compiled agents are cached between processes, but only under a hash of all that they depend on."""

import logging
import math
import os
import subprocess
import sys
import textwrap
from types import ModuleType
from typing import NamedTuple

import numba
import numpy as np
import pytest

import brlbench
from brlbench import Error, compiled
from brlbench.kernels.jit import Entry
from brlbench.kernels.references import Reference, by_reference
from brlbench.kernels.snapshot import Opaque, Snapshot, portable

pytestmark = pytest.mark.filterwarnings("ignore:with fewer")

SCRIPT = """
    from typing import NamedTuple
    import numpy as np
    import brlbench
    import helper

    class Memory(NamedTuple):
        steps: np.ndarray

    class Mine(brlbench.CompiledAgent):
        def allocate(self, prior, discount):
            return Memory(np.zeros(1))

        @staticmethod
        def reset(memory, rng):
            pass

        @staticmethod
        def act(memory, state, rng):
            print(memory.steps)
            return helper.choose()

        @staticmethod
        def observe(memory, state, action, next_state, rng):
            pass

    print(Mine().start(brlbench.distribution("GC"), 0.9, np.random.default_rng(0)).act(0))
"""


def test_another_process_reuses_the_code_until_a_constant_of_a_helper_changes(tmp_path):
    def run(action):
        (tmp_path / "helper.py").write_text(f"import numba\nACTION = {action}\nchoose = numba.njit(lambda: ACTION)")
        done = subprocess.run(
            [sys.executable, "-B", "main.py"], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300
        )
        assert done.stdout == f"[0.]\n{action}\n", done.stderr
        return "Compiling Mine" in done.stderr

    (tmp_path / "main.py").write_text(textwrap.dedent(SCRIPT))
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert [run(1), run(1), run(2)] == [True, False, True]


def function(source, **names):
    exec(textwrap.dedent(source), scope := {"np": np, "numba": numba, "math": math, "__name__": "mine", **names})
    return scope["f"]


def module(**members):
    vars(made := ModuleType("knobs")).update(members)
    return made


@pytest.mark.parametrize(
    "source",
    [
        "def f(): return {}",
        "K = {}\ndef f(): return K",
        "K = (0, np.array([{}]))\ndef f(): return K[1][0]",
        "def f(k={}): return k",
        "f = (lambda k: lambda: k)({})",
        "K = {}\ndef f(): return [K for _ in range(1)][0]",
        "K = {}\ng = numba.njit(lambda: K)\ndef f(): return g()",
        "K = {}\n@numba.njit\ndef g(n): return K if n == 0 else g(n - 1)\ndef f(): return g(2)",
        "knobs = module(inner=module(k={}), unused=object())\ndef f(): return knobs.inner.k",
        "g = [0, math.floor, math.ceil][{}]\ndef f(): return g(1.5)",
    ],
)
def test_the_hash_sees_every_way_to_a_constant(source):
    one, same, other = (Snapshot({"f": function(source.format(k), module=module)}) for k in (1, 1, 2))
    assert one.digest == same.digest != other.digest
    assert [numba.njit(snapshot.copies["f"])() for snapshot in (one, other)] == [1, 2]


def test_what_is_compiled_is_what_was_hashed():
    f = function("K = np.ones(1)\ng = numba.njit(lambda: K[0])\ndef f(): return g()")
    assert f() == 1  # so `g` now holds the 1 for ever
    f.__globals__["K"][0] = 2
    snapshot = Snapshot({"f": f})
    f.__globals__["K"][0] = 3
    assert numba.njit(snapshot.copies["f"])() == 2


@pytest.mark.parametrize(
    "value",
    [
        "lambda: 1",
        "np.zeros(200_000)",
        "numba.njit(lambda: 1, parallel=True)",
        "numba.njit('i8()')(lambda: 1)",
        "numba.objmode",
    ],
)
def test_what_cannot_be_hashed_is_named(value):
    with pytest.raises(Opaque, match="`g`"):
        Snapshot({"f": function(f"g = {value}\ndef f(): return g")})


def test_nothing_is_cached_once_numba_is_extended(monkeypatch):
    registry = numba.core.typing.templates.builtin_registry
    template = numba.core.typing.templates.make_overload_template(
        np.gradient, function("def f(x): pass"), {}, True, "never"
    )
    monkeypatch.setattr(registry, "functions", [*registry.functions, template])
    with pytest.raises(Opaque, match="mine extends Numba"):
        Snapshot({"f": function("def f(): pass")})


class Memory(NamedTuple):
    counts: np.ndarray
    more: object = None


def test_memory_keeps_its_names_and_arrays():
    counts = np.zeros(2)
    assert portable(Memory(counts, Memory(counts))).more.counts is counts
    with pytest.raises(Opaque, match="holds a Generator"):
        portable(Memory(counts, np.random.default_rng()))


LARGE = np.zeros(200_000)


class Careless(brlbench.CompiledAgent):
    def allocate(self, prior, discount):
        return Memory(np.zeros(2))

    @staticmethod
    def reset(memory, rng):
        memory.counts[:] = LARGE

    @staticmethod
    def act(memory, state, rng):
        return 0

    @staticmethod
    def observe(memory, state, action, next_state, rng):
        pass


def test_an_agent_that_cannot_be_cached_says_why_and_its_shapes_are_still_checked(caplog):
    with caplog.at_level(logging.WARNING), pytest.raises(Error, match="cannot assign slice"):
        brlbench.evaluate(Careless(), test="GC", episodes=1)
    assert caplog.messages == ["Compiling Careless. Every process must, since it uses `LARGE`."]


def test_python_can_call_the_compiled_functions_too():
    assert compiled.argmax(np.array([0.0, 2, 1]), rng=np.ones(1, np.uint64)) == 1


def test_a_kernel_reads_our_named_tuples_by_reference_and_sees_each_call_s_own():
    def total(models, out):
        for i in range(len(models)):
            belief, solver, bonus = models[i]
            out[i] = belief.counts[1, 0, 2] + models[i][-2].discount + solver.actions + bonus.size

    kernel, out = Entry(total, cached=False), np.zeros(2)
    for discount in (0.5, 0.75):
        models = tuple(compiled.mean_model(brlbench.distribution(name), discount) for name in ("GC", "U"))
        kernel(models, out)
        assert out.tolist() == [model.belief.counts[1, 0, 2] + discount + 3 for model in models]
    assert isinstance(kernel.compiled_for(models, out).signatures[0][0][0], Reference)
    assert by_reference(kind := numba.typeof(portable(Memory(out, models[0])))) == kind
