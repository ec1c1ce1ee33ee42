"""Families of MDPs whose function a study names."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from brlbench.arrays import Array
from brlbench.errors import Error
from brlbench.problems.families import Family, Sampler
from brlbench.problems.problem import MDPs, Problem
from brlbench.study.sources import Sources
from brlbench.study.user_code import UserCode, user_code


class NamedFamily(Family):
    """Loads its function when it draws, and gives no MDP if that code is no longer what its digest was made from."""

    def __init__(self, family: Problem, folder: Path, function: str, files: Sequence[str]) -> None:
        identity = family.to_arrays()["sampler"].tobytes()
        super().__init__(None, identity, family.reward_prior, family.start_probabilities, family.allowed)
        self.function, self.files, self._folder, self.longest_round = function, files, folder, family.longest_round

    def draw_mdps(self, keys: Array) -> MDPs:
        code, self.sampler, identity = _load(self.function, self.files, self._folder)
        if identity != self._identity.tobytes():
            raise Error(f"the code of {self.function} changed during the run; run the same command again")
        with code.running():
            return super().draw_mdps(keys)


def named_family(function: str, files: Sequence[str], sources: Sources) -> NamedFamily:
    code, sampler, identity = _load(function, files, sources.folder)
    with code.running():
        code.keep_in(sources)
        return NamedFamily(Family.of(sampler, identity), sources.folder, function, files)


def _load(function: str, files: Sequence[str], folder: Path) -> tuple[UserCode, Sampler, bytes]:
    source, _, name = function.rpartition(":")
    if not source:
        raise Error(f"sampler: name a file and a function in it, as in 'mine.py:draw', not '{function}'")
    code = user_code(source, folder, files)
    if not callable(sampler := code.get(name, "function")):
        raise Error(f"{name} is not a function")
    return code, sampler, hashlib.sha256(f"{name} {code.digest}".encode()).digest()
