"""Oshi-Zumo, enumerated from OpenSpiel and solved, against OpenSpiel's own value iteration."""

import numpy as np
import pyspiel
from open_spiel.python.algorithms.value_iteration import value_iteration

import ssbrl
from benchmarks.harness import Result, timed

GAME = "oshi_zumo(coins=10,size=2,min_bid=1)"
TOLERANCE = 1e-6


def our_values(name):
    game = ssbrl.from_openspiel(name)
    return dict(zip(game.states, ssbrl.solve(game).values, strict=True))


def their_values(name):
    # cyclic_game only stops it from listing a state again for each way of reaching it.
    return value_iteration(pyspiel.load_game(name), -1, TOLERANCE, cyclic_game=True)


def run():
    ours, values = timed(lambda: our_values(GAME), repeats=5)
    theirs, expected = timed(lambda: their_values(GAME), repeats=1)
    np.testing.assert_allclose(
        list(values.values()), [expected[state] for state in values], atol=TOLERANCE, rtol=0
    )
    detail = f"{len(values)} states, {ours:.3f} s against {theirs:.1f} s"
    name = "Oshi-Zumo, enumerated and solved / OpenSpiel's value iteration"
    yield Result(name, theirs / ours, detail=detail, at_least=100)
