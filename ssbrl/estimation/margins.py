"""By how much one policy's episodes beat another's, from the estimated chance of each ending.

A margin p' phi q is linear in p and in q. So it is estimated as two expected rewards: each ending
pays the first policy what it scores against q, and the second what p scores against it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Self, TypeAlias

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.data import Transitions
from ssbrl.estimation.doubly_robust import Estimator
from ssbrl.estimation.intervals import Linearised
from ssbrl.estimation.steps import Steps, ranks
from ssbrl.preferences import Preference, PreferenceLike, as_relation

MOST_OUTCOMES = 2_000

# What a verdict counts for: itself in a margin, and 1 or 0 in the chance of a win or a loss.
Score: TypeAlias = Callable[[Floats], Floats]


class LoggedOutcomes:
    """How a log's episodes ended, and which endings beat which.

    steps: with a group for each set of episodes that may be compared.
    kinds: [E], each episode's ending, or -1 if it has none.
    phi: [F, F], or None where the ending with the higher number wins.
    """

    def __init__(self, steps: Steps, kinds: Ints, phi: Floats | None) -> None:
        episodes = steps.log.by_episode
        self.steps = steps.split_by(_starts(steps.log)) if steps.log.same_start else steps
        self.rows, self.kinds, self.phi = episodes.last[kinds >= 0], kinds[kinds >= 0], phi
        self.groups = self.steps.groups[kinds >= 0]
        self.shares = np.bincount(self.steps.groups) / len(episodes)
        self.largest = 1.0 if phi is None else float(phi.max())

    @classmethod
    def of(cls, steps: Steps, preference: PreferenceLike | None) -> Self:
        """Return the outcomes of some steps under a preference, or without one their returns."""
        log, last = steps.log, steps.log.by_episode.last
        if preference is not None:
            return cls(steps, log.outcome_numbers[last], _matrix(steps, preference))
        if log.outcome_labels and not log.rewards.any():
            raise ValueError("The log has outcomes and no rewards, so pass preference=.")
        earned, steps = steps.earned, replace(steps, ends=steps.is_over, limit=None)
        if earned[~steps.ends].any():
            steps = steps.remembering(earned)
        levels = np.unique(earned[last], return_inverse=True)[1]
        return cls(steps, np.where(steps.ends[last], levels, -1), None)

    def rewards_against(self, rival: Estimator) -> Floats:
        """Return [n]: on an episode's last step, its mean margin against a rival's outcomes."""
        rewards = np.zeros(len(self.steps.time))
        rewards[self.rows] = self._payoffs(np.positive, rival.weights[self.rows])
        return rewards

    def odds(self, first: Estimator, second: Estimator) -> list[Linearised]:
        """Return the chances that an episode of the first policy wins, ties and loses."""
        win = self.expected(lambda verdict: 1.0 * (verdict > 0), first, second)
        loss = self.expected(lambda verdict: 1.0 * (verdict < 0), first, second)
        decided, false_ties = win + loss, self.self_pairs(first, second)
        tie = replace(decided * -1, value=1 - decided.value)
        biases = false_ties * np.array([[0, 1], [1, 0], [0, 1]])
        return [
            each.widened(bias=bias) for each, bias in zip((win, tie, loss), biases, strict=True)
        ]

    def margin(self, first: Estimator, second: Estimator) -> Linearised:
        """Return the mean verdict on an episode of the first policy against one of the second."""
        margin = self.expected(np.positive, first, second)
        # An episode ties with itself, which draws the estimate towards 0.
        diluted = margin.value * self.self_pairs(first, second)
        return margin.widened(bias=np.maximum([-diluted, diluted], 0))

    def logged_margins(self) -> Floats:
        """Return [E]: each episode's mean verdict against the log's; 0 if it has no ending."""
        margins, count = np.zeros(len(self.steps.groups)), len(self.steps.groups)
        evenly = np.full(len(self.rows), 1 / count)
        margins[self.steps.episode[self.rows]] = self._payoffs(np.positive, evenly)
        return margins

    def expected(self, score: Score, first: Estimator, second: Estimator) -> Linearised:
        """Return the expected score of an episode of the first policy against one of the second."""
        p, q = (each.weights[self.rows] for each in (first, second))
        against_q, against_p = self._payoffs(score, q), self._payoffs(lambda x: score(-x), p)
        rewards = np.zeros((2, len(self.steps.time)))
        rewards[:, self.rows] = against_q, against_p
        both = first.mean(rewards[0]) + second.mean(rewards[1])
        # Both terms hold the plain estimate, and the noise of which groups the episodes fell in.
        by_group = np.bincount(self.groups, p * against_q, len(self.shares))
        noise = (by_group / self.shares - by_group.sum())[self.steps.groups]
        influence = both.influence - noise / np.sqrt(len(noise) * (len(noise) - 1))
        return replace(both, value=both.value - by_group.sum(), influence=influence)

    def self_pairs(self, first: Estimator, second: Estimator) -> float:
        """Return the weight of the pairs in which an episode meets itself, and so ties."""
        p, q = (each.weights[self.rows] for each in (first, second))
        return float(np.abs(p * q) @ (1 / self.shares[self.groups]))

    def _payoffs(self, score: Score, weights: Floats) -> Floats:
        """Return each ending's expected score against the weighted endings of its own group."""
        weights = weights / self.shares[self.groups]
        if self.phi is not None:
            lotteries = np.zeros((len(self.shares), len(self.phi)))
            np.add.at(lotteries, (self.groups, self.kinds), weights)
            return (lotteries @ score(self.phi).T)[self.groups, self.kinds]
        cells = ranks(self.groups, self.kinds)
        level, totals = np.bincount(cells, weights), np.bincount(self.groups, weights)
        below = (level.cumsum() - level)[cells] - (totals.cumsum() - totals)[self.groups]
        above = totals[self.groups] - below - level[cells]
        return score(np.array([1.0, -1.0])) @ np.stack([below, above])


def _starts(log: Transitions) -> Ints:
    return log.states[log.by_episode.first]


def _matrix(steps: Steps, preference: PreferenceLike) -> Floats:
    """Return phi among the log's outcomes. Those of different starts may be left at 0."""
    log, outcomes = steps.log, steps.log.outcome_labels
    if not outcomes:
        raise ValueError(
            "A preference needs a log with `outcomes` (in a file, the column outcome). Without a "
            "preference, the higher return wins."
        )
    if not callable(preference):
        raise ValueError(
            "preference must be a Preference or a function compare(x, y), but is a "
            f"{type(preference).__name__}. Wrap a matrix as Preference(matrix)."
        )
    if len(outcomes) > MOST_OUTCOMES:
        raise ValueError(
            f"The log has {len(outcomes):,} distinct outcomes, past the limit of {MOST_OUTCOMES:,} "
            "for comparing every pair. Round them."
        )
    labels = getattr(preference, "labels", None)
    known = outcomes if labels is None else log.outcome_positions(labels).tolist()
    if isinstance(preference, Preference):
        return preference.matrix[np.ix_(known, known)]
    episodes = log.by_episode
    starts = ranks(0, _starts(log) * log.same_start)
    met = np.zeros((starts.max() + 1, len(outcomes) + 1), dtype=np.float32)
    met[starts, log.outcome_numbers[episodes.last]] = 1
    left, right = np.nonzero(np.triu(met[:, :-1].T @ met[:, :-1], 1))
    phi = np.zeros((len(outcomes),) * 2)
    pairs = ([known[at] for at in side] for side in (left, right))
    phi[left, right] = as_relation(preference).margins(*pairs)
    return phi - phi.T
