"""Rooms as others step them. Each lane has a goal of its own, and starts each round in the centre."""

import time

import numpy as np

SIDE, ROUNDS, ROUND = 9, 10, {"dark_room": 20, "key_to_door": 50}
CENTRE = SIDE * SIDE // 2


def seconds_a_step(step, lanes, steps):
    """`step` takes actions as a NumPy array, and gives states and rewards as NumPy arrays."""
    actions = np.random.default_rng(0).integers(5, size=(64, lanes), dtype=np.int32)
    step(actions[0])  # compiles
    started = time.process_time()
    for t in range(steps):
        step(actions[t % len(actions)])
    return (time.process_time() - started) / (steps * lanes)


def in_toymeta(name, lanes):
    """Its goals stay as they are, since it cannot draw new ones."""
    from gymnasium.vector import SyncVectorEnv
    from gymnasium.wrappers import TimeLimit
    from toymeta.dark_key_door import DarkKeyToDoor
    from toymeta.dark_room import DarkRoom

    def room(door, key):
        goal = {"dark_room": door, "key_to_door": (door, key)}[name]
        return TimeLimit((DarkRoom if name == "dark_room" else DarkKeyToDoor)(SIDE, goal, False), ROUND[name])

    goals = np.random.default_rng(0).integers(SIDE, size=(lanes, 2, 2))
    envs = SyncVectorEnv([lambda goal=goal: room(*goal) for goal in goals])
    envs.reset(seed=0)
    return lambda actions: envs.step(actions)[:2]


def in_jax(name, lanes):
    """Goals are drawn anew after ten rounds. All lanes share the clock, so no step draws one in vain."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # faster on one core
    moves = jnp.array([(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)])
    reached = (jnp.stack(jnp.divmod(jnp.arange(SIDE**2), SIDE), 1)[:, None] + moves).clip(0, SIDE - 1) @ jnp.array(
        [SIDE, 1]
    )

    def dark_room(state, goals, action):
        return (cell := reached[state, action]), cell == goals[0]

    def key_to_door(state, goals, action):
        phase, cell = jnp.divmod(state, SIDE**2)
        cell = reached[cell, action]
        found = cell == jnp.where(phase == 0, goals[0], jnp.where(phase == 1, goals[1], -1))
        return cell + (phase + found) * SIDE**2, found

    def draw(episode):
        return jax.random.randint(jax.random.fold_in(jax.random.key(0), episode), (lanes, 2), 0, SIDE**2)

    @jax.jit
    def advance(states, goals, actions, restarts):
        states, found = jax.vmap(dark_room if name == "dark_room" else key_to_door)(states, goals, actions)
        return jnp.where(restarts, CENTRE, states), found.astype(jnp.float32)

    draw, states, t, flags = jax.jit(draw), jnp.full(lanes, CENTRE, jnp.int32), 0, (jnp.array(False), jnp.array(True))
    goals = None

    def step(actions):
        nonlocal states, goals, t
        episode, within = divmod(t, ROUNDS * ROUND[name])
        goals, t = goals if within else draw(episode), t + 1
        states, rewards = advance(states, goals, actions, flags[t % ROUND[name] == 0])
        return np.asarray(states), np.asarray(rewards)

    return step
