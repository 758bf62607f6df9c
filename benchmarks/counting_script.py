"""What a user could write in place of ModelBasedSSB, where the higher total wins.

It counts random steps, unrolls the counts over the time and the return, and solves that model by
fictitious play. It imports nothing from ssbrl.
"""

from collections import Counter, defaultdict

import numpy as np
from scipy import sparse

RESPONSES = 300


def script(env, steps, horizon, score, seed):
    """Return the chances of the actions at each (state, time, return) that it can reach.

    score: makes a number of a reward.
    """
    actions = env.action_space.n
    counts, starts = counted(env, steps, horizon, score, seed)
    layers, tables, totals = unrolled(counts, starts, actions, horizon)
    start = np.array(list(starts.values())) / starts.total()
    plays = fictitious_play(tables, start, np.sign(np.subtract.outer(totals, totals)), actions)
    return {
        (state, time, earned): row / row.sum()
        for time, (layer, played) in enumerate(zip(layers, plays, strict=True))
        for (state, earned), row in zip(layer, played, strict=True)
        if row.any()
    }


def hashable(observation):
    return tuple(observation.tolist()) if isinstance(observation, np.ndarray) else observation


def counted(env, steps, horizon, score, seed):
    counts, starts = defaultdict(Counter), Counter()
    state, time = hashable(env.reset(seed=seed)[0]), 0
    for action in np.random.default_rng(seed).integers(env.action_space.n, size=steps).tolist():
        if time == 0:
            starts[state] += 1
        after, reward, is_over, *_ = env.step(action)
        counts[state, action][hashable(after), score(reward), is_over] += 1
        state, time = hashable(after), time + 1
        if is_over or time == horizon:
            state, time = hashable(env.reset()[0]), 0
    return counts, starts


def unrolled(counts, starts, actions, horizon):
    """Return each time's (state, return) pairs, its moves onward and to the end, and the totals."""
    layer, totals = [(state, 0) for state in starts], {}
    layers, entries = [], []
    for time in range(1, horizon + 1):
        following, onward, ending = {}, [], []
        for k, (state, earned) in enumerate(layer):
            for action in range(actions):
                seen = counts[state, action] or Counter([(state, 0, False)])
                row, tries = k * actions + action, seen.total()
                for (after, reward, is_over), count in seen.items():
                    if is_over or time == horizon:
                        column = totals.setdefault(earned + reward, len(totals))
                        ending.append((count / tries, row, column))
                    else:
                        column = following.setdefault((after, earned + reward), len(following))
                        onward.append((count / tries, row, column))
        layers.append(layer)
        entries.append((onward, ending, len(layer) * actions, len(following)))
        layer = list(following)
    tables = [
        (matrix(onward, rows, columns), matrix(ending, rows, len(totals)))
        for onward, ending, rows, columns in entries
    ]
    return layers, tables, list(totals)


def matrix(entries, *shape):
    chances, *places = np.reshape(entries, (-1, 3)).T
    return sparse.csr_array((chances, np.int64(places)), shape=shape)


def fictitious_play(tables, start, wins, actions):
    """Return how often the best responses take each action. The later ones weigh more."""
    rival, last = np.ones(len(wins)), None
    plays = [np.zeros((onward.shape[0] // actions, actions)) for onward, _ in tables]
    for turn in range(1, RESPONSES + 1):
        values, payoffs, best = np.zeros(0), wins @ rival, []
        for onward, ending in reversed(tables):
            q = (onward @ values + ending @ payoffs).reshape(-1, actions)
            values, best = q.max(axis=1), [q.argmax(axis=1), *best]
        flow = turn * start
        for (onward, ending), chosen, played in zip(tables, best, plays, strict=True):
            taken = np.eye(actions)[chosen] * flow[:, None]
            played += taken
            flow, rival = taken.ravel() @ onward, rival + taken.ravel() @ ending
        if turn > 2 and all(map(np.array_equal, best, last)):
            break
        last = best
    return plays
