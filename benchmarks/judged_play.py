"""The true loss of ModelBasedSSB under a judge who is wrong one time in five.

Each run has 300,000 steps. Random pairs are all asked about before it. A single run on Millionaire
tends to end near 0 or near 0.1, by which of two stopping points its verdicts favour.
"""

import gymnasium as gym
import numpy as np

import ssbrl
from benchmarks.harness import Result
from ssbrl.experiments.gilbert2016 import DOMAINS

SEEDS, STEPS, VERDICTS = range(50_000, 50_040), 300_000, 500


def loss(seed, name, pairs, budget):
    env, rng = gym.make(name), np.random.default_rng(seed)
    truth = env.unwrapped.preference

    def ask(x, y):
        return rng.random() < 0.5 + 0.3 * truth.matrix[truth.index(x), truth.index(y)]

    judge = ssbrl.Judge(ask, labels=truth.labels, budget=budget, seed=seed)
    while pairs == "random" and judge.asked < budget:
        first, second = rng.choice(len(truth), (2, 1), replace=False)
        judge.spend_on_pairs(first, second, share=(judge.asked + 1) / budget)
    agent = ssbrl.ModelBasedSSB(env, preference=judge)
    ssbrl.train(agent, env, steps=STEPS, seed=seed, eval_every=STEPS, progress=False)
    return ssbrl.exploitability(env, agent.policy)


def run():
    for label in ("Millionaire", "grid"):
        for pairs, budget in (("chosen", VERDICTS), ("random", VERDICTS), ("random", 4 * VERDICTS)):
            settings = {"name": DOMAINS[label], "pairs": pairs, "budget": budget}
            found = ssbrl.sweep(loss, settings=settings, seeds=SEEDS, n_jobs=-1).summary()
            aim = 0.05 if (label, pairs) == ("Millionaire", "chosen") else None
            yield Result(
                f"{label}: {budget:,} {pairs} pairs", found["mean"].item(), "", at_most=aim
            )
