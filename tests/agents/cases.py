"""Every agent on a small problem. One that is not listed gets the first problem that suits it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import ssbrl
from ssbrl.training.registry import AGENTS


class Case(NamedTuple):
    env: str
    build: Callable
    budget: dict

    def fresh(self):
        env = gym.make(self.env)
        return self.build(env), env

    def trained(self, **options):
        agent, env = self.fresh()
        return agent, env, ssbrl.train(agent, env, **{"seed": 1, **self.budget, **options})


RACE, GAME = "ssbrl/RaceAgainstTheClock-v0", "ssbrl/GarnetMG-v0"
PLAYED, LOGGED = {"steps": 20_000}, {"steps": 1_500, "iterations": 4}
STEPPED = {"steps": 3_000, "compiled": False}
CART = np.array([2.4, 3, 0.21, 3.5])


def hedged(env):
    features = ssbrl.GaussianFeatures(190)
    return ssbrl.BRMPI(env, features=features, ridge="auto", hedge=True)


def balancer(env):
    return ssbrl.LSPI(env, features=ssbrl.FourierFeatures(low=-CART, high=CART), discount=0.9)


CASES = {
    "SSBQLearning": Case(RACE, ssbrl.SSBQLearning, PLAYED),
    "SSBQLearning-stepped": Case("ssbrl/GardnerDice-v0", ssbrl.SSBQLearning, STEPPED),
    "QLearning": Case("Taxi-v4", ssbrl.QLearning, {"steps": 200_000}),
    "QLearning-Blackjack": Case("Blackjack-v1", ssbrl.QLearning, STEPPED),
    "ModelBasedSSB": Case(RACE, ssbrl.ModelBasedSSB, {"steps": 4_000}),
    "DeepSSB": Case("ssbrl/IntransitiveGrid-v0", ssbrl.DeepSSB, {"steps": 2_000}),
    "DeepMinimax": Case(GAME, partial(ssbrl.DeepMinimax, hidden=(8,), updates=4), LOGGED),
    "LSPI-CartPole": Case("CartPole-v1", balancer, LOGGED),
    "BRMPI": Case(GAME, hedged, LOGGED),
    "FittedQ": Case(
        "CartPole-v1", partial(ssbrl.FittedQ, discount=0.9), {"steps": 200, "iterations": 2}
    ),
}


def case_for(kind):
    budget = LOGGED if issubclass(kind, ssbrl.BatchAgent) else {"steps": 2_000}
    for name in (GAME, RACE):
        with suppress(ValueError):
            kind(gym.make(name))
            return Case(name, kind, budget)
    raise LookupError(f"List a case for {kind.__name__}.")


CASES |= {name: case_for(kind) for name, kind in AGENTS.items() if name not in CASES}


def behaviour(policy):
    """Return what a policy does on a fixed spread of observations."""
    space = policy.observation_space
    space.seed(0)
    observations = [space.sample() for _ in range(30)]
    members = getattr(policy, "members", [policy])
    weights = getattr(policy, "weights", [1.0])
    return np.array(
        [
            [w * each.distribution(x) for x in observations]
            for w, each in zip(weights, members, strict=True)
        ]
    )
