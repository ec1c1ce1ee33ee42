"""An MDP from a Gymnasium environment that lists its transitions in `P`, as the toy-text ones do."""

import dis
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from brlbench.arrays import Array
from brlbench.errors import Error, describe_exception
from brlbench.problems.edges import Edges, arrays_of

# Gymnasium's wrappers that leave states, actions and rewards as they are.
_HARMLESS = {
    "gymnasium.core": {"Wrapper"},
    "gymnasium.wrappers.common": {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"},
    "gymnasium.wrappers.rendering": {"RenderCollection", "RecordVideo", "HumanRendering"},
}
_MOST_LAYERS = 100


def make_environment(name: str, options: dict[str, Any]) -> Any:
    """The same one at every load, since stored work and priors go by its table."""
    try:
        import gymnasium
        from gymnasium.envs.toy_text.frozen_lake import generate_random_map
    except ImportError:
        raise Error("this needs Gymnasium: install the `gymnasium` extra") from None
    if "FrozenLake" in name and options.get("map_name", "") is None and options.get("desc") is None:
        options = options | {"desc": generate_random_map(seed=0)}
    try:
        first, again = (gymnasium.make(name, **options) for _ in range(2))
    except Exception as error:
        raise Error(f"Gymnasium cannot make {name}: {describe_exception(error)}") from None
    starts = [_outermost(_layers(made), "initial_state_distrib") for made in (first, again)]
    if not (np.array_equal(_columns(first), _columns(again), equal_nan=True) and np.array_equal(*starts)):
        raise Error(f"{name} is another MDP each time that it is made: fix it through `options`, or write a `sampler`")
    return first


def read_environment(environment: Any, start: Any = None) -> dict[str, Any]:
    """The arguments of a `Distribution`, whose states and actions count from 0 wherever the environment's do."""
    layers, columns = _layers(environment), _columns(environment)
    for layer in layers:
        _check_table_describes(layer)
    owner = next(filter(_has_own_table, layers))
    states = _numbering(owner, "observation_space", columns[[0, 2]])
    actions = _numbering(owner, "action_space", columns[1])
    state, action, next_state = columns[:3].astype(int) - [[states.start], [actions.start], [states.start]]
    edges = Edges(state, action, next_state, columns[3], columns[4], columns[5] != 0, states, actions)
    if start is None:
        start = _own_start(layers)
    elif isinstance(start, int | float | np.number):
        if start not in states:
            raise Error(f"start must be a state from {states[0]} to {states[-1]}, not {start!r:.60}")
        start = int(start) - states.start
    return arrays_of(edges, start)


def time_limit_of(environment: Any) -> int | None:
    classes = [(layer, {cls.__name__ for cls in type(layer).__mro__}) for layer in _layers(environment)]
    return min((layer._max_episode_steps for layer, names in classes if "TimeLimit" in names), default=None)


def _layers(environment: Any) -> list[Any]:
    """From the outermost wrapper to the bare environment."""
    layers = [environment]
    while getattr(layers[-1], "env", None) is not None and len(layers) < _MOST_LAYERS:
        layers.append(layers[-1].env)
    return layers


def _outermost(layers: list[Any], name: str) -> Any:
    return next((getattr(layer, name) for layer in layers if hasattr(layer, name)), None)


def _columns(environment: Any) -> Array:
    """State, action, next state, probability, reward and whether it ends: each with an entry for each transition."""
    layers = _layers(environment)
    if (table := _outermost(layers, "P")) is None:
        raise Error(
            f"{type(layers[-1]).__name__} has no table P of its transitions, so it is no tabular MDP that can be read"
        )
    try:
        rows = [
            (state, action, next_state, probability, reward, ends)
            for state, actions in _items(table)
            for action, outcomes in _items(actions)
            for probability, next_state, reward, ends in outcomes
        ]
        columns = np.array(rows, float).reshape(len(rows), 6).T
        if not rows or not np.isfinite(columns[:4]).all() or (columns[:3] % 1).any() or columns[3].min() < 0:
            raise ValueError("states and actions are whole numbers, and no probability is negative")
    except (TypeError, ValueError) as error:
        raise Error(f"P[state][action] must list (probability, next state, reward, terminal): {error}") from None
    return columns


def _items(table: Any) -> Any:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _has_own_table(layer: Any) -> bool:
    """One that a wrapper only passes on, or copies, tells nothing of what the wrapper does."""
    beneath = _layers(layer)[1:]
    if not hasattr(layer, "P") or _outermost(beneath, "P") is None:
        return hasattr(layer, "P")
    return not np.array_equal(_columns(layer), _columns(beneath[0]))


def _check_table_describes(layer: Any) -> None:
    cls = type(layer)
    if getattr(layer, "fickle_passenger", False):
        raise Error("Taxi's table P leaves out its fickle passenger, so it would be read as another MDP")
    overrides = _overrides(layer, "step", "P") or _overrides(layer, "reset", "P")
    is_wrapper = len(_layers(layer)) > 1
    if overrides or (is_wrapper and not _is_harmless(layer) and not _has_own_table(layer)):
        raise Error(
            f"the table P does not show what {cls.__name__} changes{' in `step` or `reset`' if overrides else ''}; "
            f"leave that out if it changes nothing, or else have {cls.__name__} set a P of its own that shows it"
        )


def _is_harmless(layer: Any) -> bool:
    return type(layer).__name__ in _HARMLESS.get(type(layer).__module__, ())


def _overrides(layer: Any, method: str, table: str) -> bool:
    """Whether the method is another than that of the class from which the table comes."""
    author = next((cls for cls in type(layer).__mro__ if _assigns(cls, table)), type(layer))
    return getattr(getattr(layer, method, None), "__func__", None) is not getattr(author, method, None)


def _assigns(cls: type, name: str) -> bool:
    """Tables are usually set on the instance, so only a class's code can tell."""
    methods = [inspect.unwrap(method) for method in vars(cls).values() if inspect.isfunction(method)]
    steps = (step for method in filter(inspect.isfunction, methods) for step in dis.get_instructions(method))
    return name in vars(cls) or any((step.opname, step.argval) == ("STORE_ATTR", name) for step in steps)


def _numbering(owner: Any, name: str, used: Array) -> range:
    space: Any = getattr(owner, name, None)
    is_discrete = hasattr(space, "n") and hasattr(space, "start")
    numbers = range(int(space.start), int(space.start) + int(space.n)) if is_discrete else range(int(used.max()) + 1)
    if len(outside := used[(used < numbers.start) | (used >= numbers.stop)]):
        raise Error(f"P has the number {outside[0]:g}, but {name} counts from {numbers.start} to {numbers.stop - 1}")
    return numbers


def _own_start(layers: list[Any]) -> Any:
    for layer in layers:
        start = getattr(layer, "initial_state_distrib", None)
        if start is not None and not _overrides(layer, "reset", "initial_state_distrib"):
            return start
        if not _is_harmless(layer) and getattr(getattr(layer, "reset", None), "__qualname__", "") != "Wrapper.reset":
            break  # its own `reset` may start anywhere
    raise Error(f"{type(layer).__name__} has no initial_state_distrib to go with its `reset`; give `start`")
