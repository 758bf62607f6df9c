"""A small example of everything that can be saved. Each version's files are kept beside this.

Write those that the current version lacks with: python -m tests.ssbrl.released
"""

from collections import Counter, OrderedDict, defaultdict, deque

import gymnasium as gym
import numpy as np
import pandas as pd

import ssbrl
from ssbrl.spaces import Points, is_table

GRID = "ssbrl/IntransitiveGrid-v0"
TINY_NETWORK = {"hidden": (4,), "updates": 8, "learning_rate": 0.1}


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


def deep(name, **network):
    network = {"policy_kwargs": {"net_arch": [4], **network}}
    return learnt(ssbrl.DeepSSB, name, {"steps": 1_500}, algorithm_kwargs=network, n_envs=4)


def with_elu():
    from torch.nn import ELU

    return deep(GRID, activation_fn=ELU)


def guided():
    lengths = ssbrl.Preference.dominance(range(1, 41), labels=range(1, 41))
    env = ssbrl.WithOutcomes(gym.make("CartPole-v1"), lambda end: end.length, lengths, horizon=40)
    return deep(env)


def deep_minimax(times=1, checkpoint=None):
    return on_game(ssbrl.DeepMinimax, times, checkpoint, features=square, **TINY_NETWORK)


def turns():
    """Return a continuous log of a game in turns."""
    rows = np.arange(24)
    points = np.column_stack([rows % 2, np.sin(rows).round(2)]).astype(np.float32)
    moving = np.column_stack([rows >= 0, rows % 2 == 0])
    masks = {"masks": moving, "opponent_masks": moving ^ [False, True]}
    masks |= {f"next_{name}": np.roll(mask, -1, axis=0) for name, mask in masks.items()}
    own, other = (rows // 2 % 2 * (rows % 2 == seat) for seat in (0, 1))
    columns = (points, own, (own + other) * points[:, 1], np.roll(points, -1, axis=0))
    ends = {"terminated": rows % 12 == 5, "episodes": rows // 6}
    return ssbrl.Transitions(*columns, opponent_actions=other, discount=0.9, **masks, **ends)


def in_turns(kind, **settings):
    return learnt(kind, turns(), {"iterations": 2}, **settings)


def linear_in_turns():
    return in_turns(ssbrl.LSPI, features=ssbrl.PolynomialFeatures(degree=1), ridge="auto")


def doses():
    rows = np.arange(24)
    ends = [["died", ("cured", 2)][row % 5 < 2 + row % 2] for row in range(24)]
    columns = (rows // 12, rows % 2, None, None)
    return ssbrl.Transitions(*columns, episodes=rows, outcomes=ends, same_start=True)


def from_outcomes(times, checkpoint):
    cure = ssbrl.Preference.dominance([0, 1], labels=["died", ("cured", 2)])
    budget = {"iterations": 2 * times, "checkpoint": checkpoint}
    return learnt(ssbrl.ModelBasedSSB, doses(), budget, preference=cure)


def longer(x, y):
    return len(x) - len(y)


def exit_judge(**options):
    return ssbrl.Judge(longer, labels=["bottom left", "top left", "top right"], budget=9, **options)


def word_judge(**options):
    return ssbrl.Judge(longer, features=lambda word: [len(word), 0.1], budget=9, **options)


def silent_on_the_right(**options):
    def ask(x, y):
        return None if x == "top right" else longer(x, y)

    return ssbrl.Judge(ask, labels=exit_judge().labels, budget=9, **options)


def judged(judge=exit_judge):
    budget = {"steps": 60, "eval_every": 60}
    return learnt(ssbrl.ModelBasedSSB, GRID, budget, preference=judge(seed=0))


def named():
    log = ssbrl.Transitions(["café", "=1+1"], [("go", 1), ("stay", 2)], [1, 2], ["=1+1", "café"])
    return learnt(ssbrl.ModelBasedMinimax, log, {"iterations": 2}, discount=0.5).policy


def ward():
    states, ends = ["mild", "severe", "severe"], [None, ("cured", 2), "died"]
    options = {"episodes": ["a", "b", "a"], "probabilities": [0.5, 0.25, 1], "discount": 0.9}
    return ssbrl.Transitions(states, [0, 1, 1], [1, 2, 3], None, outcomes=ends, **options)


PRIORITIES = ssbrl.Priorities(
    ["days", "cost"], lower=["cost"], by={"cost": 2}, events={"days": "died"}
)


def people(count):
    rows = np.arange(count)
    lab = np.where(rows % 7 == 0, np.nan, np.sin(rows).round(2))
    site = np.array(["café", "=1+1", "north"])[rows * rows % 11 % 3]
    return pd.DataFrame({"age": 20 + rows * 37 % 61, "site": site, "lab": lab, "old": rows % 5 < 2})


def clinic(count=240):
    """Return two visits each, at which the drug helps only in middle age."""
    table, rows = people(count), np.arange(count)
    treated = np.cos(rows * rows) > np.where(table.age > 60, -0.5, 0.3)
    rewards = (treated == table.age.between(35, 60)) + np.cos(rows) / 9
    care = np.where(treated, "drug", "rest")
    return ssbrl.Transitions(table, care, rewards, None, episodes=rows // 2)


def on_table(times=1, checkpoint=None, **settings):
    budget = {"iterations": times, "checkpoint": checkpoint}
    return learnt(ssbrl.FittedQ, clinic(), budget, **settings)


def trial():
    rows = np.arange(12)
    ends = pd.DataFrame({"days": rows % 5, "died": rows % 3 == 0, "cost": people(12).lab})
    return ssbrl.Transitions(people(12), rows % 2, None, None, outcomes=ends)


def cut_short(names):
    """Return a log over a few of a table's columns, with masks, and episodes that were cut off."""
    rows = np.arange(60)
    table = people(60)[names]
    masks = np.column_stack([rows >= 0, table.iloc[:, 0] != table.iloc[0, 0]])
    columns = (table, rows // 2 % 2 * masks[:, 1], np.cos(rows).round(2), None)
    return ssbrl.Transitions(*columns, truncated=rows % 8 == 3, episodes=rows // 4, masks=masks)


def by_name(kind, names, **settings):
    return learnt(kind, cut_short(names), {"iterations": 2}, discount=0.5, **settings).policy


def in_a_cycle(column="lab"):
    hands = np.arange(90) % 3
    log = ssbrl.Transitions(people(90)[[column]], hands, None, None, outcomes=hands)
    cycle = ssbrl.Preference([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
    return learnt(ssbrl.FittedQ, log, {}, preference=cycle)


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


class Repeater(Tallier):
    """It counts the log again in each iteration, so a run resumes by replay."""

    def fit(self, log):
        while True:
            yield from super().fit(log)


def in_rounds(times, checkpoint):
    budget = {"steps": 40 * times, "rounds": 2 * times, "checkpoint": checkpoint}
    return learnt(Tallier, GRID, budget, prior=2)


class Hoarder(ssbrl.OnlineAgent):
    """A user's agent for a game, with an attribute of each kind that needs no saving code."""

    def __init__(self, env, *, features=square):
        super().__init__(env)
        self.features, self.earned = features, np.ones((3, 2))
        self.recent, self.totals = deque(maxlen=2), defaultdict(float)
        self.others = OrderedDict(sets=[{1}, frozenset("a")], nested={(0, "x"): (-np.inf, None)})
        self.others |= {"space": self.action_space, "first": self.policy, "flag": np.True_}

    def act(self, observation, *, action_masks=None, lane=0):
        return tuple(self.rng.integers(2, size=2))

    def observe(self, observation, action, reward, *_, lane=0):
        self.recent.append(reward)
        self.totals[action] += sum(self.recent)
        self.earned[observation, action[0]] += self.totals[action] * self.features(observation)[2]

    @property
    def policy(self):
        return ssbrl.TabularPolicy(self.earned / self.earned.sum(axis=1, keepdims=True))


def small_game():
    def step(state, action, reply):
        return [(0.5, state, action), (0.5, (state + 1) % 3, reply)]

    return ssbrl.ModelEnv(ssbrl.MarkovGame.from_step(0, step, 2, 0.9, opponent_actions=2))


def hoarding(times, checkpoint):
    budget = {"steps": 9 * times, "eval_every": 9, "checkpoint": checkpoint}
    return learnt(Hoarder, small_game(), budget)


def in_lanes(times, checkpoint):
    budget = {"steps": 51 * times, "eval_every": 51, "checkpoint": checkpoint}
    return learnt(ssbrl.SSBQLearning, gym.make_vec(GRID, 2), budget)


def curve(seed, size):
    return [{"steps": 1, "loss": np.nan}, {"steps": 2, "loss": size, "best": np.arange(2)}]


def swept(folder):
    return ssbrl.sweep(curve, settings={"size": {"half": 0.5}}, seeds=1, checkpoint=folder)


def opened(path):
    """Load a file, with all the code that any of them needs."""
    code = {"features": square, "preference": exit_judge()}
    return ssbrl.load(path, classes=[Hoarder, Repeater, Tallier], **code)


def over_points():
    points = Points(np.eye(2, 6, dtype=np.float32).reshape(2, 2, 1, 3))
    return ssbrl.TabularPolicy([[0.25, 0.75], [1, 0]], observation_space=points)


def on_board():
    rows = np.arange(20)
    boards = (np.sin(np.arange(20 * 18) ** 2) > 0).reshape(20, 2, 3, 3).astype(np.float32)
    log = ssbrl.Transitions(boards, rows % 3, boards[:, 0, 1].sum(axis=1) * (rows % 3 - 1), None)
    return learnt(ssbrl.DeepMinimax, log, {"iterations": 2}, **TINY_NETWORK)


def against_the_clock(times, checkpoint):
    """It shares the lake's counts over time, and meets its outcomes as they come."""
    ranks = ssbrl.Priorities(["square", "steps"], lower=["steps"])
    lake = gym.Wrapper(gym.make("FrozenLake-v1", desc=["SF", "HG"]))
    ending = lambda end: {"square": int(end.observation), "steps": end.length}  # noqa: E731
    env = ssbrl.WithOutcomes(lake, ending, ranks, observe="time", horizon=3)
    budget = {"steps": 99 * times, "eval_every": 99, "checkpoint": checkpoint}
    return learnt(ssbrl.ModelBasedSSB, env, budget)


def self_play(times, checkpoint):
    budget = {"steps": 40 * times, "rounds": 2 * times, "checkpoint": checkpoint}
    return learnt(ssbrl.ModelBasedMinimax, small_game(), budget)


OBJECTS = {
    "mean-policy": lambda: in_a_cycle("age").policy,
    "board-deep-minimax": on_board,
    "points-policy": over_points,
    "table-log": lambda: clinic(12),
    "cut-short-log": lambda: cut_short(["site", "old"]),
    "named-rows-policy": lambda: by_name(ssbrl.ModelBasedMinimax, ["site", "old"]),
    "named-grid-policy": lambda: by_name(ssbrl.LSPI, ["old"]),
    "judged-without-answers": lambda: judged(silent_on_the_right),
    "trial-log": trial,
    "priorities": lambda: PRIORITIES,
    "rule": lambda: on_table(depth=2).policy,
    "fitted-q-cycle": in_a_cycle,
    "turns-log": turns,
    "same-start-log": doses,
    "turns-lspi": linear_in_turns,
    "turns-linear-policy": lambda: linear_in_turns().opponent_policy,
    "turns-deep-minimax": lambda: in_turns(ssbrl.DeepMinimax, **TINY_NETWORK),
    "turns-network-policy": lambda: in_turns(ssbrl.DeepMinimax, **TINY_NETWORK).policy.greedy(),
    "fitted-grid-policy": lambda: on_cartpole(ssbrl.RBFFeatures(centers=2)).policy,
    "judged": judged,
    "same-start-q-learning": lambda: two_starts(ssbrl.SSBQLearning),
    "same-start-model-based": lambda: two_starts(ssbrl.ModelBasedSSB),
    "lspi-fitted-grid": lambda: on_cartpole(ssbrl.RBFFeatures(centers=2)),
    "preference": lambda: ssbrl.Preference.dominance([1, 3, 2], labels=["a", 7, ("b", 1.5)]),
    "named-policy": named,
    "log": ward,
    "hidden-state-policy": hidden,
    "q-learning": lambda: on_grid(ssbrl.QLearning),
    "deep-ssb": lambda: deep(GRID),
    "deep-ssb-guided": guided,
    "deep-ssb-sb3-network": with_elu,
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
    "shared-counts-run": against_the_clock,
    "self-play-run": self_play,
    "fitted-q-run": on_table,
    "ssb-q-learning-run": lambda times, path: on_grid(ssbrl.SSBQLearning, times, path),
    "stepped-run": lambda times, path: on_grid(ssbrl.QLearning, times, path, compiled=False),
    "model-based-ssb-run": lambda times, path: on_grid(ssbrl.ModelBasedSSB, times, path),
    "lspi-run": lambda times, path: on_game(
        ssbrl.LSPI, times, path, softened=False, ridge=0, hedge=False
    ),
    "own-agent-rounds-run": in_rounds,
    "own-fitter-run": lambda times, path: on_game(Repeater, times, path),
    "own-player-run": hoarding,
    "vector-run": in_lanes,
    "logged-ssb-run": from_outcomes,
    "deep-minimax-run": deep_minimax,
    "minimax-run": lambda times, path: on_game(ssbrl.ModelBasedMinimax, times, path),
}


def fingerprint(saved):
    """Return numbers that show what an agent, a policy, a preference or a log holds."""
    if isinstance(saved, ssbrl.Preference):
        return saved.matrix[saved.index(("b", 1.5))]
    if isinstance(saved, ssbrl.Priorities):
        ends = trial().outcomes
        return saved.margins(ends, ends[::-1])
    if isinstance(saved, ssbrl.Transitions) and is_table(saved.observation_space):
        ends = saved.outcome_labels
        wins = PRIORITIES.margins(ends, ends[::-1]) if ends else []
        return np.nan_to_num(np.concatenate([saved.next_points, saved.rewards, wins], axis=None))
    if isinstance(saved, ssbrl.Transitions):
        columns = [saved.next_states if saved.is_countable else saved.next_points]
        columns += [saved.rewards, saved.probabilities]
        if saved.outcome_labels:
            outcomes = saved.outcome_numbers[saved.by_episode.last]
            columns += [saved.outcome_positions(["died", ("cured", 2)])[outcomes]]
        columns += [saved.opponent_actions, saved.masks, saved.next_opponent_masks]
        return np.concatenate([each for each in columns if each is not None], axis=None)
    policy = getattr(saved, "policy", saved)
    if isinstance(policy, ssbrl.MixturePolicy):
        return np.concatenate([policy.weights, *map(fingerprint, policy.members)])
    if isinstance(policy, ssbrl.TabularPolicy):
        return policy.probabilities.ravel()
    space = policy.observation_space
    if is_table(space):
        return policy.distribution(people(30)).ravel()
    if isinstance(space, gym.spaces.Discrete):
        return policy.distribution(np.arange(space.n)).ravel()
    points = np.sin(np.arange(8 * np.prod(space.shape))).reshape(8, *space.shape) / 5
    return policy.seed(0).predict(points)[0].ravel()
