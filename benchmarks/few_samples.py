"""The exact losses of SSB Q-learning, with the paper's settings, and of ModelBasedSSB."""

import gymnasium as gym

import ssbrl
from benchmarks.harness import Result
from ssbrl.experiments.gilbert2016 import DOMAINS

SEEDS = range(50_000, 50_020)
AIMS = {"dice": 0.02, "Millionaire": 0.025, "grid": 0.04, "race": 0.008}


def loss(seed, name, agent, steps):
    env = gym.make(name)
    history = ssbrl.train(agent(env), env, steps=steps, seed=seed, eval_every=steps, progress=False)
    return history["exploitability"][-1]


def mean_loss(name, agent, steps):
    settings = {"name": name, "agent": agent, "steps": steps}
    return ssbrl.sweep(loss, settings=settings, seeds=SEEDS, n_jobs=-1).summary()["mean"].item()


def run():
    for label, name in DOMAINS.items():
        slow = mean_loss(name, ssbrl.SSBQLearning, 10**7)
        detail = f"uniform policy: {ssbrl.exploitability(gym.make(name), None):.3f}"
        yield Result(f"{label}: SSBQLearning, 10^7 steps", slow, "", detail, at_most=AIMS[label])
        for power, aim in ((5, slow), (4, None)):
            fast = mean_loss(name, ssbrl.ModelBasedSSB, 10**power)
            yield Result(f"{label}: ModelBasedSSB, 10^{power} steps", fast, "", at_most=aim)
