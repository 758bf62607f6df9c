"""Where states do not repeat: weight episodes by the logger's probabilities.

The estimate is doubly robust (Jiang and Li, 2016). Its Q-function is linear in quadratic features,
and is fitted to the other half of the episodes. A poor fit widens the interval, and biases nothing.
"""

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.estimation.intervals import Linearised
from ssbrl.estimation.steps import Steps
from ssbrl.policies import one_hot

MOST_QUADRATIC, MOST_LINEAR = 6, 50  # coordinates of an observation
MOST_FITTED = 50_000  # steps
RIDGE = 5.0


class ImportanceWeights:
    """A policy's weights on a log's steps.

    chances: [S, A], or None for the logger's own.
    probabilities: [n], the logger's chance of each step's action.
    """

    def __init__(self, steps: Steps, chances: Floats | None, probabilities: Floats) -> None:
        self.steps, episodes = steps, steps.log.by_episode
        self.chances = None if chances is None else chances[steps.states[0]]
        ratios = np.ones(len(probabilities))
        if self.chances is not None:
            ratios = self.chances[np.arange(len(ratios)), steps.actions] / probabilities
        with np.errstate(divide="ignore"):
            products = np.exp(steps.so_far(np.log(ratios)).clip(max=100))
        self.scale = steps.discount**steps.time / len(episodes)
        self.weights = self.scale * products
        self.earlier = self.scale * np.where(steps.time > 0, np.roll(products, 1), 1)

        # Ratios average 1, unless the policy makes choices that the logger seldom or never did.
        shortfalls = np.bincount(steps.episode, self.earlier - self.weights)
        self.shortfall = max(shortfalls.sum() - shortfalls.std() * np.sqrt(len(episodes)), 0.0)
        is_cut = episodes.is_last & ~steps.ends & (steps.time + 1 != steps.limit)
        self.cut_weight = steps.discount * float(self.weights @ is_cut)
        self.support = max(1 - float(self.shortfall) - self.cut_weight, 0.0)
        totals, usual = (np.bincount(steps.episode, each) for each in (self.weights, self.scale))
        self.effective_episodes = min(
            _kish(totals / usual), self.weights.sum() / max(self.weights @ self.weights, 1e-300)
        )

    def mean(self, rewards: Floats) -> Linearised:
        """Return the expected sum of rewards [n] over an episode."""
        steps, count = self.steps, len(self.steps.groups)
        to_come = steps.to_come(rewards)
        scores = self.weights * rewards
        if self.chances is not None:
            q = self._q(to_come, self.chances.shape[1])
            scores += self.earlier * (self.chances * q).sum(axis=1)
            scores -= self.weights * q[np.arange(len(q)), steps.actions]
        scores = np.bincount(steps.episode, scores)
        usual, extremes = to_come.mean(), np.array([to_come.min(), to_come.max()])
        value = scores.sum() + self.cut_weight * usual
        if extremes[0] == extremes[1]:
            extremes = np.array([min(extremes[0], 0), max(extremes[1], 0)])
        noise = (scores - scores.mean()) * np.sqrt(count / (count - 1))
        return Linearised(
            float(value),
            np.concatenate([np.zeros(len(rewards)), noise]),
            (1 - self.support) * np.abs(extremes - usual),
            np.abs(extremes - value) / max(self.effective_episodes, 1),
            self.effective_episodes,
        )

    def gap(self) -> str:
        """Return what the log lacks most, to end a sentence."""
        if self.cut_weight > self.shortfall:
            return "the log's episodes are cut off before they end"
        return "it takes actions, or runs of them, that the logger seldom or never took"

    def _q(self, returns: Floats, width: int) -> Floats:
        """Return [n, A]: a ridge regression of returns, with an effect that all actions share."""
        steps, features = self.steps, self._features()
        q = np.empty((len(returns), width))
        for half in (steps.episode % 2 == 0, steps.episode % 2 == 1):
            rows = np.flatnonzero(~half)
            rows = rows[:: 1 + len(rows) // MOST_FITTED]
            known, centre = features[rows].astype(float), returns[rows].mean()
            shared = _ridge(known, returns[rows] - centre)
            left = returns[rows] - centre - known @ shared
            taken = one_hot(steps.actions[rows], width).T > 0
            weights = [shared + _ridge(known[each], left[each]) for each in taken]
            q[half] = centre + features[half] @ np.array(weights, dtype=features.dtype).T
        return q.clip(returns.min(), returns.max())

    def _features(self) -> Floats:
        steps = self.steps
        observed = steps.log.state_numbers.reshape(len(steps.time), -1)
        kept = 0 if steps.is_tabular else MOST_LINEAR
        points = np.column_stack([steps.time, observed[:, :kept]]).astype(float)
        points = ((points - points.mean(axis=0)) / points.std(axis=0).clip(1e-12)).astype("f4")
        left, right = np.triu_indices(min(points.shape[1], 1 + MOST_QUADRATIC))
        products = points[:, left] * points[:, right]
        return np.column_stack([np.ones(len(points), "f4"), points, products])


def _ridge(features: Floats, targets: Floats) -> Floats:
    gram = features.T @ features + RIDGE * np.eye(features.shape[1])
    return np.linalg.solve(gram, features.T @ targets)


def _kish(weights: Floats) -> float:
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))
