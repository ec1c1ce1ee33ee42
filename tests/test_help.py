"""`help()` helps: each public name has a docstring with an example, and the example works."""

import doctest
import inspect

import matplotlib.pyplot as plt
import numpy as np
import pytest

import brlbench
from brlbench import agents, compiled, plots, theory

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (brlbench, agents, compiled, plots, theory)
    for name in module.__all__
}
COMPILES_ANEW = ("brlbench.agents.", "brlbench.compiled.", "brlbench.CompiledAgent", "brlbench.suite")


@pytest.mark.filterwarnings("ignore:the search for")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.ci] * name.startswith(COMPILES_ANEW)) for name in PUBLIC]
)
def test_the_example_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"brlbench": brlbench, "compiled": compiled, "theory": theory, "np": np, "plt": plt}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    plt.close("all")
    assert attempted and not failed
