"""DeepSSB on chemotherapy: under a free function, under a judge, and patient by patient.

It is six months of treatment, with continuous starts and no reward. Each learner has 200,000 steps.
Margins are under the true preference, over 10,000 pairs of episodes. Runs differ mainly in whether
they find the doses that cure.
"""

import gymnasium as gym
import numpy as np

import ssbrl
from benchmarks.harness import Result

SEEDS = (50_000, 50_001, 50_002)
STEPS, VERDICTS, PAIRS = 200_000, 2_000, 10_000
DOSES, MONTHS = (0.1, 0.4, 0.7, 1.0), 6


def healthier(first, second):
    """Any survivor wins. Between two, one must be no worse in tumour and in peak toxicity."""
    if not (first[0] and second[0]):
        return first[0] - second[0]
    no_worse = first[1] <= second[1] and first[2] <= second[2]
    return no_worse - (first[1] >= second[1] and first[2] >= second[2])


class Dosing(gym.Env):
    """The patients of Zhao, Kosorok and Zeng (2009), compared as by Fürnkranz et al. (2012).

    The outcome is (survived, tumour, peak toxicity), and there is no reward.
    """

    observation_space = gym.spaces.Box(0, 20, (6,), np.float32)
    action_space = gym.spaces.Discrete(len(DOSES))

    def __init__(self, preference=healthier, *, same_start=False):
        self.preference, self.same_start = preference, same_start

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.admitted = self.np_random.uniform(0, 2, 2).tolist()
        self.chart = (*self.admitted, 0.0, 0)
        return np.float32([*self.chart, *self.admitted]), {}

    def step(self, action):
        tumour, toxicity, peak, month = self.chart
        effect = 1.2 * (DOSES[action] - 0.5)
        growth = 0.15 * max(toxicity, self.admitted[1]) - effect
        toxicity = max(toxicity + 0.1 * max(tumour, self.admitted[0]) + effect, 0.0)
        tumour = tumour and max(tumour + growth, 0.0)  # A cure lasts.
        peak = max(peak, toxicity)
        self.chart = tumour, toxicity, peak, month + 1
        survived = int(self.np_random.random() < np.exp(-np.exp(tumour + toxicity - 4)))
        is_over = not survived or month + 1 == MONTHS
        info = {"outcome": (survived, tumour, peak)} if is_over else {}
        return np.float32([*self.chart, *self.admitted]), 0.0, is_over, False, info


def learnt(env, seed):
    ssbrl.train(agent := ssbrl.DeepSSB(env), env, steps=STEPS, seed=seed, progress=False)
    return agent.policy


def trial(seed):
    calls = []

    def counted(first, second):
        calls.append(None)
        return healthier(first, second)

    def margin(env, policy, rival):
        return ssbrl.compare(env, policy, rival, episodes=PAIRS, seed=seed).margin.mean

    free = learnt(Dosing(counted), seed)
    judge = ssbrl.Judge(healthier, features=tuple, budget=VERDICTS, seed=seed)
    alike = Dosing(same_start=True)
    return {
        "calls": len(calls),
        "free": margin(Dosing(), free, None),
        "judged": margin(Dosing(), learnt(Dosing(judge), seed), free),
        "same_start": margin(alike, learnt(alike, seed), free),
    }


def run():
    runs = ssbrl.sweep(trial, seeds=SEEDS, n_jobs=-1).to_frame()
    for column, title, aim in (
        ("calls", "calls of the free function", {"at_most": 400_000}),
        ("free", "the free function's policy: margin over uniform doses", {}),
        ("judged", f"{VERDICTS:,} verdicts: margin over that policy", {"at_least": -0.05}),
        ("same_start", "same_start: margin over that policy, patient by patient", {}),
    ):
        detail = f"runs: {runs[column].round(3).tolist()}"
        yield Result(title, runs[column].mean(), "", detail, **aim)
