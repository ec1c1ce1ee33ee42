"""The problems that a belief describes, which can be priors as well as tests; and fixed MDPs."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from brlbench.arrays import Array
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.belief import RowPrior, draw_mdps
from brlbench.beliefs.dirichlet import Certain, Dirichlet
from brlbench.beliefs.listing import Listing, all_successors, as_listing, by_slot, floor_of, possible_steps
from brlbench.beliefs.rewards import Bernoulli
from brlbench.errors import Error
from brlbench.problems import tables
from brlbench.problems.layout import in_our_order
from brlbench.problems.posterior import Posterior
from brlbench.problems.problem import MDPs, Problem, generator, one_key, written_out
from brlbench.solvers.slots import BySuccessor


class Distribution(Problem):
    """MDPs that share a start, with each row of transitions drawn from a Dirichlet; or one fixed MDP.

    Parameters
    ----------
    counts, probabilities : array indexed [state, action, next state], or a list of SciPy sparse matrices
        Give Dirichlet counts, where zero means impossible, or the probabilities of one MDP.
    rewards : array that broadcasts to that shape, `{"normal": {...}}` or `{"bernoulli": {...}}`
    start : a state, or a probability for each
    outcomes, groups : arrays
        For tied rows; `counts` then has a row for each group.
    axes : the order of the arrays' axes, such as ("action", "state", "next")
    allowed : bool array indexed [state, action]
        False forbids an action, as a reward of −∞ does.

    Examples
    --------
    >>> brlbench.Distribution(np.ones((2, 3, 2)), rewards=[0, 1]).sample(np.random.default_rng(0)).shape
    (2, 3, 2)
    """

    _compact: Assumptions | None = None  # with the slots that its test needs

    def __init__(
        self,
        counts: ArrayLike | None = None,
        rewards: Any = None,
        start: ArrayLike = 0,
        *,
        probabilities: ArrayLike | None = None,
        outcomes: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        axes: Sequence[str] | None = None,
        allowed: ArrayLike | None = None,
    ) -> None:
        if (counts is None) == (probabilities is None):
            raise Error("give either counts or probabilities")
        if rewards is None:
            raise Error("rewards are missing")
        if outcomes is not None or groups is not None:
            if axes is not None:
                raise Error("tied rows take no `axes`: outcomes are indexed [state, action, outcome]")
            self._assume(tables.tied_rows(outcomes, groups, counts), rewards, start, allowed)
            return
        what, given, kind = (
            ("probabilities", probabilities, Certain) if counts is None else ("counts", counts, Dirichlet)
        )
        given, rewards = in_our_order(given, axes, what), in_our_order(rewards, axes, "rewards")
        rows, rewards, allowed = tables.checked(given, rewards, allowed, what, may_list=not self._samples_its_own_way)
        self._assume(kind(rows), rewards, start, allowed)

    @classmethod
    def of_rows(cls, rows: RowPrior, rewards: Any, start: ArrayLike = 0, allowed: Any = None) -> Self:
        distribution = cls.__new__(cls)
        distribution._assume(rows, rewards, start, allowed)
        return distribution

    def masked_by(self, test: Problem) -> "Distribution":
        """As a prior, which also knows what the test forbids."""
        if not (self.allowed > test.allowed).any():
            return self
        return Distribution.of_rows(self.assumptions.rows, self.reward_prior, self.start, self.allowed & test.allowed)

    def with_slots_for(self, test: Problem | None) -> "Distribution":
        """As a prior with a slot for each step that can happen in the test, or without one for any step at all."""
        if not isinstance(self.assumptions.rows.counts, Listing):
            return self
        prior, truth = copy(self), test and test.matching_belief
        prior._compact = self._in_slots(truth.rows.counts) if truth and truth.successors is not None else None
        return prior

    def compact(self, most_floor: float = inf) -> Assumptions:
        """For kernels that go by slots, and can take a count of up to `most_floor` for every next state.

        Slots are storage only: a belief with them is the same belief, and is told nothing of the test.
        """
        if self._compact and floor_of(self._compact.rows.counts).max() <= most_floor:
            return self._compact
        return self.assumptions

    def _in_slots(self, *more: Listing) -> Assumptions:
        own = self.assumptions.rows.counts, as_listing(self.reward_prior.means)
        return replace(self.assumptions, successors=all_successors(*own, *more))

    @cached_property
    def _own(self) -> Assumptions:
        """In the slots that its MDPs are drawn in."""
        counts = self.assumptions.rows.counts
        return self._in_slots() if isinstance(counts, Listing) and not counts.others.any() else self.assumptions

    def _assume(self, rows: RowPrior, rewards: Any, start: ArrayLike, allowed: Any) -> None:
        allowed = tables.action_mask(allowed, rows.counts.shape[:2])
        rewards = tables.reward_prior(rewards, rows.counts.shape, isinstance(rows.counts, Listing))
        self.assumptions, self.fixed = Assumptions(rows, rewards, allowed), isinstance(rows, Certain)
        self.is_one_mdp = self.fixed and not rewards.is_learnt and not self._samples_its_own_way
        super().__init__(rewards, tables.start_probabilities(start, len(rows.counts)), allowed)

    @cached_property
    def counts(self) -> Array:
        """[state, action, next state]: whatever the kind of rows, in proportion to the chance of each successor."""
        return written_out(self.assumptions.rows.counts)

    @cached_property
    def rewards(self) -> Array:
        """They show the mask, so an agent that plans with them obeys it."""
        means = written_out(self.reward_prior.means)
        if self.allowed.all():
            return means
        return written_out(np.where(~self.allowed[:, :, None] & (self.counts > 0), -np.inf, means))

    @property
    def possible_rewards(self) -> Array:
        """The mean rewards of the steps that it holds possible, in no order."""
        counts = self.assumptions.rows.counts
        has_floor = isinstance(counts, Listing) and counts.others.any()
        return self.reward_prior.extent if has_floor else self.reward_prior.means[possible_steps(counts)]

    @property
    def mdp_bytes(self) -> int:
        return 8 * self.states * self.actions * self._own.row_length

    def belief(self) -> Posterior:
        """A posterior that starts at this prior, whatever its kind.

        Returns
        -------
        An object with `update(state, action, next_state, reward)`, and with `mean()` and `sample(rng)`, which each
        give transitions and rewards, indexed [state, action, next state].

        Examples
        --------
        >>> belief = brlbench.distribution("bandit2").belief()
        >>> for reward in (1, 1): belief.update(0, 1, 0, reward)
        >>> belief.mean()[1].ravel()
        array([0.5 , 0.75])
        """
        return Posterior(self, self.assumptions.belief())

    def sample(self, rng: np.random.Generator) -> Array:
        """The transition probabilities of one MDP. If a subclass overrides this, its MDPs are drawn that way."""
        return self._draw_as_assumed(one_key(rng)).dense().transitions[0]

    def draw_mdps(self, keys: Array) -> MDPs:
        mdps = self._draw_as_assumed(keys)
        if not self._samples_its_own_way:
            return mdps
        drawn = np.array([tables.transition_rows(self.sample(generator(key)), "probabilities") for key in keys])
        if drawn.shape[1:] != self.table_shape:
            raise Error(f"{type(self).__name__}.sample gave the shape {drawn.shape[1:]}, not {self.table_shape}")
        return self._without_forbidden(mdps.dense()._replace(transitions=drawn))

    def _draw_as_assumed(self, keys: Array) -> MDPs:
        if self.fixed and not self.reward_prior.is_learnt:
            return self.mean_mdp()
        belief = self._own.belief()
        mdps = self.with_own_rewards(np.empty((len(keys), *belief.counts.shape)), self._own)
        if self.reward_prior.is_learnt:
            mdps = mdps._replace(rewards=np.empty_like(mdps.transitions))
        draw_mdps(belief, keys, mdps.transitions, mdps.rewards)
        return self._without_forbidden(mdps)

    def mean_mdp(self) -> MDPs:
        rows = np.array(self._own.by_slot[0].counts, order="C")[None]
        return self._without_forbidden(
            self.with_own_rewards(rows if self.fixed else rows / rows.sum(axis=3, keepdims=True), self._own)
        )

    def _without_forbidden(self, mdps: MDPs) -> MDPs:
        if isinstance(mdps.slots, BySuccessor):
            others = np.zeros((0, 0, 0)) if self.reward_prior.is_learnt else mdps.slots.other_rewards
            mdps = mdps._replace(slots=BySuccessor(successors := mdps.slots.successors.copy(), others))
            tables.replace_forbidden(self.allowed, successors)
        tables.replace_forbidden(self.allowed, mdps.transitions, mdps.rewards)
        return mdps

    @property
    def _samples_its_own_way(self) -> bool:
        return getattr(self.sample, "__func__", None) is not Distribution.sample

    @property
    def matching_belief(self) -> Assumptions | None:
        return None if self._samples_its_own_way else self._own

    def to_arrays(self) -> dict[str, Array]:
        return self.assumptions.rows.to_arrays() | self._shared_arrays()


def check_compatible(prior: Problem, test: Problem) -> None:
    if prior.fixed:
        raise Error("a fixed MDP cannot be a prior: it would hand over the true transitions; try 'vague'")
    if not isinstance(prior, Distribution):
        raise Error("no belief matches this family of MDPs, so it cannot be a prior; try 'vague'")
    if prior.table_shape != test.table_shape:
        raise Error(
            f"the prior has {prior.states} states and {prior.actions} actions, "
            f"the test {test.states} and {test.actions}"
        )
    prior.check_numbered_like(test, "the prior and the test")
    if prior.is_mixture:  # it makes do with any rewards
        return
    if test.reward_prior.is_learnt and not prior.reward_prior.is_learnt:
        raise Error("the test's rewards are unknown, so the prior's must be too: give it normal or Bernoulli `rewards`")
    if not prior.reward_prior.is_learnt and _are_listed_alike(prior, test):
        return
    mdps = test.with_own_rewards(np.empty(0), test.matching_belief if prior.reward_prior.is_learnt else None)
    check_rewards_suit(prior, mdps._replace(rewards=test.reward_prior.extent) if test.reward_prior.is_learnt else mdps)


def _are_listed_alike(prior: Problem, test: Problem) -> bool:
    """Their rewards, for the actions that both allow."""
    if (first := prior.reward_prior.means) is (second := test.reward_prior.means):
        return True
    if not (isinstance(first, Listing) and isinstance(second, Listing)):
        return False
    both = all_successors(first, second)
    differ = (first.others != second.others).any(axis=2) | (by_slot(first, both) != by_slot(second, both)).any(axis=2)
    return not (differ & prior.allowed & test.allowed).any()


def check_rewards_suit(prior: Distribution, mdps: MDPs) -> None:
    if prior.is_mixture:
        return
    if not prior.reward_prior.is_learnt:
        differ = (np.asarray(prior.reward_prior.means) != mdps.rewards).any(axis=0)
        differ &= (prior.allowed & mdps.allowed[0])[:, :, None]
        tables.refuse_where(differ, "the prior's rewards differ from the test's")
    elif isinstance(prior.reward_prior, Bernoulli):
        payable = np.append(mdps.rewards, mdps.listed[..., 1][mdps.listed[..., 0] >= 0])
        if payable.min() < 0 or payable.max() > 1 or (mdps.noise > 0).any():
            raise Error("a Bernoulli prior needs rewards from 0 to 1, and the test can pay others")
