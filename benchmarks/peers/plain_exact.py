"""Exact programmes as one would write them for one problem, in plain Numba loops. They find only values."""

import numpy as np
from numba import njit


@njit
def two_arms(pulls):
    """Two uniform arms. `value[s1, f1, s2]` is overwritten in place; f2 follows from the step."""
    value = np.zeros((pulls + 1, pulls + 1, pulls + 1))
    for t in range(pulls - 1, -1, -1):
        for s1 in range(t + 1):
            for f1 in range(t + 1 - s1):
                p1, second = (s1 + 1) / (s1 + f1 + 2), t - s1 - f1
                share = 1 / (second + 2)
                here, won, lost = value[s1, f1], value[s1 + 1, f1], value[s1, f1 + 1]
                for s2 in range(second + 1):
                    p2 = (s2 + 1) * share
                    here[s2] = max(
                        p1 * (1 + won[s2]) + (1 - p1) * lost[s2], p2 * (1 + here[s2 + 1]) + (1 - p2) * here[s2]
                    )
    return value[0, 0, 0]


@njit
def gittins(discount, pulls, ahead, prices=1000):
    """[pulls, successes] for a uniform arm: the price at which to pull is as good as to retire, found on a grid."""
    depth = pulls + ahead + 1
    table, last = np.zeros((2, pulls + 1, pulls + 1))
    for i in range(prices + 1):
        price = i / prices
        worth = (np.arange(depth + 1) + 1) / (depth + 2) - price
        for n in range(depth - 1, -1, -1):
            share = 1 / (n + 2)
            for s in range(n + 1):
                mean = (s + 1) * share
                later = mean * max(worth[s + 1], 0.0) + (1 - mean) * max(worth[s], 0.0)
                worth[s] = (1 - discount) * (mean - price) + discount * later
            for s in range(n + 1 if n <= pulls else 0):
                if worth[s] <= 0 < last[n, s]:
                    table[n, s] = price + worth[s] / (last[n, s] - worth[s]) / prices
                last[n, s] = worth[s]
    return table


@njit
def hidden_goal(reached, goals, rounds, steps, hit=1.0, miss=-0.1):
    """A room that starts in cell 0. A node is a cell + 32 × a bit for each cell that may still be the goal."""
    cells, actions = reached.shape
    nodes = [np.sum(1 << goals) * 32]
    numbers, onward = {nodes[0]: 0}, []  # for each node: where each action leads if it misses, and then a restart
    for here in nodes:  # it grows meanwhile
        for u in range(actions + 1):
            y = reached[here % 32, u] if u < actions else 0
            node = (here // 32 & ~(1 << y)) * 32 + y
            if node not in numbers:
                numbers[node] = len(nodes)
                nodes.append(node)
            onward.append(numbers[node])
    following = np.array(onward, np.uint32).reshape(len(nodes), actions + 1)
    unseens, places = (np.array(nodes) // 32).astype(np.uint32), (np.array(nodes) % 32).astype(np.uint8)
    share = np.zeros(len(nodes))
    for goal in goals:
        share += unseens >> goal & 1
    share = 1 / np.maximum(share, 1)
    value, later, told = (
        np.zeros(len(nodes)),
        np.zeros(len(nodes)),
        np.zeros((cells, cells)),
    )  # the last is by [goal, cell]
    for t in range(rounds * steps - 1, -1, -1):
        value, later, told_later = later, value, told.copy()
        for i in range(len(value)):
            best = -np.inf
            for u in range(actions):
                y = np.uint64(reached[places[i], u])
                found = share[i] * (unseens[i] >> y & 1)
                best = max(best, found * (hit + told_later[y, y]) + (1 - found) * (miss + later[following[i, u]]))
            value[i] = best
        for goal in goals:
            for x in range(cells):
                told[goal, x] = max([(hit if y == goal else miss) + told_later[goal, y] for y in reached[x]])
        if t % steps == 0:
            value, told = value[following[:, actions]], np.repeat(told[:, 0], cells).reshape(cells, cells)
    return value[0]
