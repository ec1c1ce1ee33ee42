"""Problems from the arrays that `Problem.to_arrays` gave."""

from typing import Any

from brlbench.arrays import Array
from brlbench.beliefs.belief import RowPrior
from brlbench.beliefs.dirichlet import Certain, Dirichlet
from brlbench.beliefs.hypotheses import Rows, with_odd
from brlbench.beliefs.listing import restored
from brlbench.beliefs.mixture import Weighted
from brlbench.beliefs.rewards import Known
from brlbench.beliefs.sparse import Sparse
from brlbench.problems.distribution import Distribution
from brlbench.problems.families import DeepSea, Family
from brlbench.problems.mixture import Mixture
from brlbench.problems.problem import Problem
from brlbench.problems.tables import reward_prior, tied_rows, transition_rows


def from_arrays(arrays: dict[str, Array]) -> Problem:
    if "deep_sea" in arrays:
        return DeepSea(int(arrays["deep_sea"][0]))
    if "variant" in arrays:
        return _mixture(arrays)
    rewards, start, allowed = _rewards(arrays), arrays["start"], arrays.get("allowed")
    if "sampler" in arrays:
        return Family(None, arrays["sampler"].tobytes(), rewards, start, allowed)
    if "sparse_alpha" in arrays:
        rows: RowPrior = Sparse(*arrays["sparse_alpha"].shape)
    elif "outcomes" in arrays:
        rows = tied_rows(arrays["outcomes"], arrays["groups"], arrays["group_counts"])
    elif (probabilities := restored("probabilities", arrays)) is not None:
        rows = Certain(transition_rows(probabilities, "probabilities"))  # listed only if it was
    else:
        rows = Dirichlet(transition_rows(restored("counts", arrays), "counts"))
    return Distribution.of_rows(rows, rewards, start, allowed)


def _mixture(arrays: dict[str, Array]) -> Mixture:
    rows = Rows(*(arrays[f"variant_{name}"] for name in Rows._fields))
    actions = len(arrays["variant"]) // len(arrays["start"])
    table = with_odd(rows, arrays["first_variant"], arrays["variant"], actions)
    prior = Weighted(table, arrays["weights"], arrays.get("rewards"))
    return Mixture(prior, arrays["start"], arrays.get("allowed"), arrays.get("symmetries"))


def _rewards(arrays: dict[str, Array]) -> Any:
    for kind in ("normal", "bernoulli"):
        if parameters := {name.partition("_")[2]: value for name, value in arrays.items() if name.startswith(kind)}:
            return reward_prior({kind: parameters}, next(iter(parameters.values())).shape)
    return Known(restored("rewards", arrays), arrays.get("listed_rewards"))
