"""Pig to 100, built and solved, against enumeration in Python and value iteration in NumPy."""

import time
from array import array

import numpy as np
from scipy import sparse

from benchmarks.harness import Result, in_fresh_process

START, GOAL = (0, 0, 0, 0), 100
FIRST_PLAYER_WINS = 0.530593
TOLERANCE = 1e-8


def pig(state, action):
    """Roll or hold. A state is the mover, their score, the other score and the turn's total."""
    player, own, other, total = state
    if action == 1:
        return [(1.0, (1 - player, other, own + total, 0), 0.0)]
    entries = [(1 / 6, (1 - player, other, own, 0), 0.0)]
    for reached in range(total + 2, total + 7):
        if own + reached < GOAL:
            entries.append((1 / 6, (player, own, other, reached), 0.0))
        else:
            entries.append((1 / 6, None, 1.0 - player))
    return entries


def ours():
    import ssbrl

    began = time.process_time()
    game = ssbrl.MarkovGame.from_step(START, pig, 2, 1, to_move=lambda state: state[0])
    value = ssbrl.solve(game).value
    return time.process_time() - began, value


def plain():
    began = time.process_time()
    states, numbers = [START], {START: 0}
    first, successors, chances, rewards = array("i", [0]), array("i"), array("d"), array("d")
    for state in states:
        for action in (0, 1):
            expected = 0.0
            for chance, successor, reward in pig(state, action):
                expected += chance * reward
                if successor is not None:
                    number = numbers.setdefault(successor, len(states))
                    if number == len(states):
                        states.append(successor)
                    successors.append(number)
                    chances.append(chance)
            first.append(len(successors))
            rewards.append(expected)
    table = sparse.csr_array((chances, successors, first), shape=(len(rewards), len(states)))
    is_first = np.array([state[0] == 0 for state in states])
    values, change = np.zeros(len(states)), 1.0
    while change > TOLERANCE:
        roll, hold = (table @ values + np.asarray(rewards)).reshape(-1, 2).T
        before, values = values, np.where(is_first, np.maximum(roll, hold), np.minimum(roll, hold))
        change = np.abs(values - before).max()
    return time.process_time() - began, values[0]


def run():
    in_fresh_process(warm_up)
    (seconds, value), peak = in_fresh_process(ours)
    (plain_seconds, plain_value), _ = in_fresh_process(plain)
    np.testing.assert_allclose([value, plain_value], FIRST_PLAYER_WINS, atol=1e-6, rtol=0)
    detail = f"{seconds:.1f} s against {plain_seconds:.1f} s"
    name = "Pig to 100, built and solved / plain Python and NumPy"
    yield Result(name, plain_seconds / seconds, detail=detail, at_least=1)
    yield Result("Pig to 100, peak memory of the process", peak, "MB", at_most=800)


def warm_up():
    """Fill the cache of compiled code."""
    import ssbrl

    ssbrl.solve(ssbrl.MarkovGame.from_step((0, 95, 95, 0), pig, 2, 1, to_move=lambda at: at[0]))
