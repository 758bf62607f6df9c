"""How costs grow. Ten times the size may take 15x the time, and ten rounds 4x one batch."""

import copy
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pyspiel
from pettingzoo.classic import tictactoe_v3

import ssbrl
from benchmarks.harness import Result, raced


def meeting_starts(starts):
    """Return a run on an env without a model, whose every state is a start and leads to others."""
    rng, table = np.random.default_rng(0), np.zeros((starts, 3, starts + 5))
    for row in table.reshape(-1, starts + 5):
        row[rng.choice(starts, 3, replace=False)] = 0.8 / 3
        row[starts:] = 0.2 * rng.dirichlet([0.3] * 5)
    ranks, start = ssbrl.Preference.dominance(range(5)), np.full(starts, 1 / starts)
    env = gym.Wrapper(ssbrl.ModelEnv(ssbrl.OutcomeMDP(table, ranks, start=start, same_start=True)))
    return partial(trained, ssbrl.ModelBasedSSB, env, steps=20_000)


def timed_episodes(length):
    """Return an evaluation on a log of 100 episodes that a time limit cuts."""
    env = gym.make("ssbrl/GarnetMDP-v0", states=50, max_episode_steps=length)
    log = ssbrl.collect(env, steps=100 * length, seed=0)
    policy = ssbrl.solve(env).policy
    return lambda: ssbrl.evaluate(copy.copy(log), policy)  # A copy has counted nothing yet.


def self_play(game, rounds):
    return partial(trained, ssbrl.ModelBasedMinimax, game, steps=100_000, rounds=rounds)


def trained(kind, env, **budget):
    with warnings.catch_warnings(action="ignore"):  # that a policy cannot see its start
        ssbrl.train(kind(env), env, seed=0, progress=False, **budget)


def growth(name, make, sizes, most):
    (small, _), (large, _) = raced(*map(make, sizes), repeats=2)
    return Result(name, large / small, "x", f"{small:.2f} s and {large:.2f} s", at_most=most)


def run():
    yield growth("same_start: 100 starts that meet / 10", meeting_starts, (10, 100), 15)
    yield growth("evaluate: episodes of 10,000 / 1,000", timed_episodes, (1_000, 10_000), 15)
    games = {"PettingZoo": tictactoe_v3.env(), "OpenSpiel": pyspiel.load_game("tic_tac_toe")}
    for source, game in games.items():
        name = f"{source}'s tic-tac-toe: ten rounds / one batch"
        yield growth(name, partial(self_play, game), (1, 10), 4)
