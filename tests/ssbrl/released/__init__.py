"""A small example of everything that can be saved. Each version's files are kept beside this.

Write those that the current version lacks with: python -m tests.ssbrl.released
"""

from collections import Counter

import gymnasium as gym
import numpy as np

import ssbrl

GRID = "ssbrl/IntransitiveGrid-v0"


def square(state):
    return [1.0, state, state**2]


def learnt(kind, env, budget, **settings):
    env = gym.make(env) if isinstance(env, str) else env
    ssbrl.train(agent := kind(env, **settings), env, seed=0, **budget)
    return agent


def on_game(kind, times=1, checkpoint=None, **settings):
    # Written out, since the files must not depend on how a later NumPy draws a Garnet.
    rows = np.arange(48)
    columns = (rows % 3, rows // 3 % 2, np.cos(rows).round(2), rows * rows % 7 % 3)
    log = ssbrl.Transitions(*columns, opponent_actions=rows // 6 % 2, discount=0.9)
    return learnt(kind, log, {"iterations": 2 * times, "checkpoint": checkpoint}, **settings)


def on_grid(kind, times=1, checkpoint=None, **options):
    return learnt(kind, GRID, {"steps": 501 * times, "checkpoint": checkpoint, **options})


def on_cartpole(features):
    return learnt(
        ssbrl.LSPI, "CartPole-v1", {"steps": 200, "iterations": 2}, features=features, discount=0.9
    )


def deep(name):
    network = {"policy_kwargs": {"net_arch": [4]}}
    return learnt(ssbrl.DeepSSB, name, {"steps": 1_500}, algorithm_kwargs=network, n_envs=4)


def deep_minimax():
    return on_game(ssbrl.DeepMinimax, features=square, hidden=(4,), updates=8, learning_rate=0.1)


def named():
    log = ssbrl.Transitions(["café", "=1+1"], [("go", 1), ("stay", 2)], [1, 2], ["=1+1", "café"])
    return learnt(ssbrl.ModelBasedMinimax, log, {"iterations": 2}, discount=0.5).policy


def ward():
    states, ends = ["mild", "severe", "severe"], [None, ("cured", 2), "died"]
    options = {"episodes": ["a", "b", "a"], "probabilities": [0.5, 0.25, 1], "discount": 0.9}
    return ssbrl.Transitions(states, [0, 1, 1], [1, 2, 3], None, outcomes=ends, **options)


def hidden():
    goal = ssbrl.Preference.dominance([0, 1], labels=[False, True])
    env = ssbrl.WithOutcomes(gym.make("FrozenLake-v1"), lambda end: end.terminated, goal, horizon=3)
    return ssbrl.best_response(env, None)


def two_starts(kind):
    ends = np.dstack([np.zeros((2, 2, 2)), [np.eye(2), np.eye(2)[::-1]]])
    model = ssbrl.OutcomeMDP(
        ends, ssbrl.Preference.dominance([0, 1]), start=[0.5] * 2, same_start=True
    )
    return learnt(kind, ssbrl.ModelEnv(model), {"steps": 200})


class Tallier(ssbrl.BatchAgent):
    """A user's agent, which plays what it has seen in proportion."""

    def __init__(self, source, *, prior=1):
        super().__init__(source)
        self.prior, self.seen = np.float32(prior), Counter()

    def fit(self, log):
        self.seen.update(zip(log.observations.tolist(), log.actions.tolist(), strict=True))
        yield {"rows": len(log)}

    @property
    def policy(self):
        table = np.full((self.observation_space.n, self.action_space.n), float(self.prior))
        for pair, count in self.seen.items():
            table[pair] += count
        return ssbrl.TabularPolicy(table / table.sum(axis=1, keepdims=True))


def in_rounds(times, checkpoint):
    budget = {"steps": 40 * times, "rounds": 2 * times, "checkpoint": checkpoint}
    return learnt(Tallier, GRID, budget, prior=2)


OBJECTS = {
    "same-start-q-learning": lambda: two_starts(ssbrl.SSBQLearning),
    "same-start-model-based": lambda: two_starts(ssbrl.ModelBasedSSB),
    "lspi-fitted-grid": lambda: on_cartpole(ssbrl.RBFFeatures(centers=2)),
    "preference": lambda: ssbrl.Preference.dominance([1, 3, 2], labels=["a", 7, ("b", 1.5)]),
    "named-policy": named,
    "log": ward,
    "hidden-state-policy": hidden,
    "q-learning": lambda: on_grid(ssbrl.QLearning),
    "deep-ssb": lambda: deep(GRID),
    "softmax-mixture": lambda: deep(GRID).policy,
    "box-mixture": lambda: deep("ssbrl/Investment-v0").policy,
    "deep-minimax": deep_minimax,
    "minimax-network-policy": lambda: deep_minimax().opponent_policy,
    "lspi-function": lambda: on_game(ssbrl.LSPI, features=ssbrl.FunctionFeatures(square)),
    "brmpi-hedged": lambda: on_game(ssbrl.BRMPI, features=ssbrl.GaussianFeatures(5), hedge=True),
    "lspi-polynomial": lambda: on_cartpole(ssbrl.PolynomialFeatures(degree=1)),
    "fourier-policy": lambda: on_cartpole(ssbrl.FourierFeatures(low=-3, high=3)).policy,
    "rbf-policy": lambda: on_cartpole(ssbrl.RBFFeatures(centers=2, low=-1, high=1)).policy,
}
# Each runs for `times` its basic budget.
CHECKPOINTS = {
    "ssb-q-learning-run": lambda times, path: on_grid(ssbrl.SSBQLearning, times, path),
    "stepped-run": lambda times, path: on_grid(ssbrl.QLearning, times, path, compiled=False),
    "model-based-ssb-run": lambda times, path: on_grid(ssbrl.ModelBasedSSB, times, path),
    "lspi-run": lambda times, path: on_game(ssbrl.LSPI, times, path, softened=False),
    "own-agent-rounds-run": in_rounds,
    "minimax-run": lambda times, path: on_game(ssbrl.ModelBasedMinimax, times, path),
}


def fingerprint(saved):
    """Return numbers that show what an agent, a policy, a preference or a log holds."""
    if isinstance(saved, ssbrl.Preference):
        return saved.matrix[saved.index(("b", 1.5))]
    if isinstance(saved, ssbrl.Transitions):
        ends = saved.outcome_positions(["died", ("cured", 2)])[saved.by_episode.outcomes]
        return np.r_[saved.next_state_numbers, saved.rewards, saved.probabilities, ends]
    policy = getattr(saved, "policy", saved)
    if isinstance(policy, ssbrl.MixturePolicy):
        return np.concatenate([policy.weights, *map(fingerprint, policy.members)])
    if isinstance(policy, ssbrl.TabularPolicy):
        return policy.probabilities.ravel()
    space = policy.observation_space
    if isinstance(space, gym.spaces.Discrete):
        return policy.distribution(np.arange(space.n)).ravel()
    points = np.sin(np.arange(8 * space.shape[0])).reshape(8, -1) / 5
    return policy.predict(points)[0].ravel()
