"""The exact loss of SSB Q-learning's policy with the paper's settings."""

import gymnasium as gym
import numpy as np

import ssbrl
from benchmarks.harness import DOMAINS, Result

AIMS = {"dice": 0.02, "Millionaire": 0.025, "grid": 0.04, "race": 0.008}


def loss(env, seed):
    history = ssbrl.train(ssbrl.SSBQLearning(env), env, steps=10**7, seed=seed, progress=False)
    return history["exploitability"][-1]


def run():
    for label, name in DOMAINS.items():
        env = gym.make(name)
        mean = np.mean([loss(env, seed) for seed in range(20)])
        detail = f"uniform policy: {ssbrl.exploitability(env, None):.3f}"
        yield Result(
            f"{label}: mean loss, 20 runs of 10^7 steps", mean, "", detail, at_most=AIMS[label]
        )
