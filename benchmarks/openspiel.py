"""Oshi-Zumo, enumerated from OpenSpiel and solved, against OpenSpiel's own value iteration."""

import time

import numpy as np
import pyspiel
from open_spiel.python.algorithms.value_iteration import value_iteration

import ssbrl
from benchmarks.harness import Result, in_fresh_process, timed

GAME = "oshi_zumo(coins=10,size=2,min_bid=1)"
TOLERANCE = 1e-6


def our_values(name):
    game = ssbrl.from_openspiel(name)
    return dict(zip(game.states, ssbrl.solve(game).values, strict=True))


def their_values(name):
    # cyclic_game only stops it from listing a state again for each way of reaching it.
    return value_iteration(pyspiel.load_game(name), -1, TOLERANCE, cyclic_game=True)


def enumerated():
    """Return the seconds for the default game, and for OpenSpiel alone to play as many pairs."""
    began = time.process_time()
    game = ssbrl.from_openspiel("oshi_zumo", discount=0.99)
    seconds, pairs = time.process_time() - began, int(game.playable.sum())
    start, began = pyspiel.load_game("oshi_zumo").new_initial_state(), time.process_time()
    for _ in range(pairs // 10):
        child = start.clone()
        child.apply_actions([1, 2])
        str(child)
    return seconds, 10 * (time.process_time() - began), pairs


def run():
    ours, values = timed(lambda: our_values(GAME), repeats=5)
    theirs, expected = timed(lambda: their_values(GAME), repeats=1)
    np.testing.assert_allclose(
        list(values.values()), [expected[state] for state in values], atol=TOLERANCE, rtol=0
    )
    detail = f"{len(values)} states, {ours:.3f} s against {theirs:.1f} s"
    name = "Oshi-Zumo, enumerated and solved / OpenSpiel's value iteration"
    yield Result(name, theirs / ours, detail=detail, at_least=100)

    (seconds, bare, pairs), peak = in_fresh_process(enumerated)
    detail = f"{pairs:,} pairs of actions, {seconds:.0f} s against {bare:.0f} s, {peak:,.0f} MB"
    name = "Default Oshi-Zumo, enumerated / only playing its moves in OpenSpiel"
    yield Result(name, seconds / bare, detail=detail)
