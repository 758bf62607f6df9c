"""Matrix games and MDPs against QuantEcon, and Markov games against Shapley's iteration.

Matrix games are solved in batches, certificate included, beside QuantEcon's `minmax` in a compiled
loop. The MDPs and games are Garnets with 5 actions a player, branching 5 and discount 0.95, solved
to 1e-8.
"""

import os
from unittest import mock

import gymnasium as gym
import numba
import numpy as np
from quantecon.markov import DiscreteDP
from quantecon.optimize import minmax

import ssbrl
from benchmarks.harness import Result, in_fresh_process, raced, timed

# Size, games in the batch, and the aim.
MATRIX_GAMES = ((2, 200_000, 10), (5, 50_000, 1.5), (10, 20_000, 1.5), (30, 2_000, 1.2))


@numba.njit
def quantecon_games(payoffs):
    values, row, column = (
        np.empty(len(payoffs)),
        np.empty(payoffs.shape[:2]),
        np.empty(payoffs.shape[:2]),
    )
    for game in range(len(payoffs)):
        values[game], row[game], column[game] = minmax(payoffs[game])
    return values, row, column


def garnet(name, states, kind):
    sizes = {"states": states, "actions": 5, "branching": 5}
    return gym.make(f"ssbrl/{name}-v0", **sizes, kind=kind, discount=0.95).unwrapped.model


def solve_game(states, kind, method):
    ssbrl.solve(garnet("GarnetMG", 300, kind))
    game = garnet("GarnetMG", states, kind)
    seconds, solution = timed(lambda: ssbrl.solve(game, method=method), repeats=1)
    return seconds, solution.values


def matrix_games(size, games, aim):
    payoffs = np.random.default_rng(size).normal(size=(games, size, size))
    (ours, (values, row, column)), (theirs, expected) = raced(
        lambda: ssbrl.solve_matrix_games(payoffs), lambda: quantecon_games(payoffs), repeats=15
    )
    # QuantEcon's pivoting tolerance leaves errors near 1e-6, so ours are also checked directly.
    np.testing.assert_allclose(values, expected[0], atol=1e-4)
    assert (np.einsum("na,nab->nb", row, payoffs).min(axis=1) > values - 1e-10).all()
    assert (np.einsum("nab,nb->na", payoffs, column).max(axis=1) < values + 1e-10).all()
    detail = f"{ours / games * 1e6:.3g} us a game"
    return Result(
        f"{size} x {size} matrix games / QuantEcon", theirs / ours, detail=detail, at_least=aim
    )


def large_mdp(kind):
    mdp = garnet("GarnetMDP", 10**5, kind)
    states, actions = np.divmod(np.arange(mdp.rewards.size), mdp.n_actions)
    peer = DiscreteDP(mdp.rewards.ravel(), mdp.transitions, mdp.discount, states, actions)
    tol = 1e-8 * np.abs(mdp.rewards).max()
    (ours, solution), (theirs, expected) = raced(
        lambda: ssbrl.solve(mdp), lambda: peer.solve("mpi", epsilon=tol)
    )
    np.testing.assert_allclose(solution.values, expected.v, atol=2 * tol, rtol=0)
    name = f"10^5-state MDP, kind {kind} / QuantEcon's modified PI"
    return Result(name, theirs / ours, detail=f"{ours:.2f} s", at_least=1)


def on_every_core(name, states):
    model, cores = garnet(name, states, 1), os.cpu_count()

    def solve(threads):
        with mock.patch.object(numba.config, "NUMBA_NUM_THREADS", threads):
            return ssbrl.solve(model).values

    (alone, expected), (together, values) = raced(lambda: solve(1), lambda: solve(cores), repeats=3)
    np.testing.assert_array_equal(values, expected)
    detail = f"{together:.2f} s against {alone:.2f} s"
    return Result(
        f"{name}, {states:,} states: {cores} cores / one", alone / together, detail=detail
    )


def undiscounted_chain(states):
    def step(cell, action):
        return [(1, ssbrl.End() if cell == states - 1 else cell + 1, action)]

    chain = ssbrl.MarkovGame.from_step(0, step, 2, 1)
    return lambda: ssbrl.solve(chain)


def run():
    (short, _), (long, solution) = raced(undiscounted_chain(10**4), undiscounted_chain(10**5))
    assert abs(solution.value - 10**5) <= solution.gap
    name = "Chain at discount 1: time for 10^5 states / for 10^4"
    yield Result(name, long / short, detail=f"{long:.2f} s", at_most=20)
    for size, games, aim in MATRIX_GAMES:
        yield matrix_games(size, games, aim)
    for kind in (1, 2):
        yield large_mdp(kind)
    for kind in (1, 2):
        (ours, values), peak = in_fresh_process(solve_game, 10**5, kind, None)
        theirs, expected = solve_game(10**5, kind, "shapley")
        np.testing.assert_allclose(values, expected, atol=1e-7, rtol=0)
        name, detail = f"10^5-state game, kind {kind}", f"{ours:.2f} s against {theirs:.0f} s"
        yield Result(f"{name} / plain Shapley", theirs / ours, detail=detail, at_least=8)
        yield Result(f"{name}: peak memory", peak, "MB", at_most=2_000)
    (seconds, _), peak = in_fresh_process(solve_game, 10**6, 1, None)
    yield Result("10^6-state game, kind 1: time", seconds, "s")
    yield Result("10^6-state game, kind 1: peak memory", peak, "MB", at_most=4_100)
    for name, states in (("GarnetMG", 10**5), ("GarnetMDP", 10**6)):
        yield on_every_core(name, states)
