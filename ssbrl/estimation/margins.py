"""By how much one policy's episodes beat another's, from the estimated chance of each outcome.

A margin p' phi q is linear in p and in q. So it is estimated as two expected rewards: an episode
pays the first policy its mean margin against q, and the second p's mean margin against it.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.estimation.doubly_robust import Estimator
from ssbrl.estimation.intervals import SHARES, Linearised
from ssbrl.estimation.steps import Steps, ranks
from ssbrl.metrics.results import Estimate
from ssbrl.preferences import AllPairs, PreferenceLike
from ssbrl.preferences.all_pairs import Standing

# From the weights of the episodes as rivals, each one's record against those of its group.
Tournament: TypeAlias = Callable[[Floats], Standing]


class Contest(NamedTuple):
    """One policy against another. decided: the shares of pairs won and lost at each endpoint."""

    margin: Linearised
    win: Linearised
    tie: Linearised
    loss: Linearised
    decided: dict[Hashable, tuple[float, float]]

    def win_ratio(
        self, confidence: float, widened: Callable[[Linearised], Linearised] = lambda same: same
    ) -> Estimate:
        """Return wins over losses, with the interval of its logarithm (Pocock et al., 2012)."""
        win, loss = (each.estimate(confidence, SHARES) for each in (self.win, self.loss))
        if min(win.mean, loss.mean) < 1e-9:
            means = [each.mean * (each.mean >= 1e-9) for each in (win, loss)]
            with np.errstate(divide="ignore", invalid="ignore"):
                ends = np.divide([means[0], win.low, win.high], [means[1], loss.high, loss.low])
            return Estimate(*ends.tolist())
        change = self.win * (1 / win.mean) - self.loss * (1 / loss.mean)
        logarithm = widened(replace(change, value=np.log(win.mean / loss.mean)))
        return Estimate(*np.exp(astuple(logarithm.estimate(confidence, (-700, 700)))).tolist())


@dataclass(frozen=True, eq=False)
class LoggedOutcomes:
    """The episodes of a log that ended, and which beat which.

    steps: with a group for each set of episodes that may be compared.
    rows: their last steps. largest: a bound on a verdict.
    """

    steps: Steps
    rows: Ints
    tournament: Tournament
    largest: float = 1.0
    endpoints: Sequence[Hashable] = ()

    @cached_property
    def groups(self) -> Ints:
        """The group of each of the `rows`."""
        return self.steps.groups[self.steps.episode[self.rows]]

    @cached_property
    def shares(self) -> Floats:
        """Each group's share of the episodes."""
        return np.bincount(self.steps.groups) / len(self.steps.groups)

    @classmethod
    def of(cls, steps: Steps, preference: PreferenceLike | None) -> Self:
        """Return the outcomes of some steps under a preference, or without one their returns."""
        log = steps.log
        if log.same_start:
            steps = steps.split_by(log.states[log.by_episode.first])
        groups = steps.groups[steps.episode]
        if preference is not None:
            outcomes, rows = _outcomes(steps, preference), np.flatnonzero(log.outcome_numbers >= 0)
            pairs = AllPairs(preference, outcomes, log.outcome_numbers[rows], groups[rows])
            return cls(
                steps, rows, pairs.against, pairs.largest, getattr(preference, "endpoints", ())
            )
        if log.outcome_labels and not log.rewards.any():
            raise ValueError("The log has outcomes and no rewards, so pass preference=.")
        earned, rows = steps.earned, np.flatnonzero(steps.is_over)
        if not len(rows):
            raise ValueError(
                "Returns are compared between whole episodes, but none in the log ends."
            )
        steps = replace(steps, ends=steps.is_over, limit=None)
        if earned[~steps.ends].any():
            steps = steps.remembering(earned)
        levels = np.unique(earned[rows], return_inverse=True)[1]
        return cls(steps, rows, partial(_higher_wins, levels, groups[rows]))

    def rewards_against(self, rival: Estimator) -> Floats:
        """Return [n]: on an episode's last step, its mean margin against a rival's outcomes."""
        return self._paid(self._record(self._lottery(rival)).margin)

    def logged_margins(self) -> Floats:
        """Return [E]: each episode's mean margin against the log's; 0 if it has no ending."""
        evenly = np.full(len(self.rows), 1 / len(self.steps.groups))
        return self._paid(self._record(evenly).margin)[self.steps.log.by_episode.last]

    def contest(self, first: Estimator, second: Estimator) -> Contest:
        """Return how an episode of the first policy fares against one of the second."""
        p = self._lottery(first)
        against_p, against_q = self._record(p), self._record(self._lottery(second))

        def expected(score: Callable[[Standing], Floats], sign: int) -> Linearised:
            return self._expected(first, score(against_q), second, sign * score(against_p))

        margin = lead = expected(lambda record: record.margin, -1)
        if not all(np.allclose(x.margin, x.win - x.loss) for x in (against_p, against_q)):
            lead = expected(lambda record: record.win - record.loss, -1)
        decided = expected(lambda record: record.win + record.loss, 1)
        # An episode ties with itself, which draws both towards 0.
        self_pairs = self._self_pairs(first, second)
        margin, lead, decided = (
            each.widened(bias=self_pairs * np.maximum([-each.value, each.value], 0))
            for each in (margin, lead, decided)
        )
        win, loss = (decided + lead) * 0.5, (decided - lead) * 0.5
        # The weights alone share these out among the endpoints.
        parts = [
            (max(total.value, 0) * by @ p / max(by.sum(axis=0) @ p, 1e-300)).tolist()
            for total, by in ((win, against_q.win_by), (loss, against_q.loss_by))
        ]
        by_endpoint = dict(zip(self.endpoints, zip(*parts, strict=True), strict=False))
        return Contest(
            margin, win, replace(decided * -1, value=1 - decided.value), loss, by_endpoint
        )

    def _expected(
        self, first: Estimator, against_q: Floats, second: Estimator, against_p: Floats
    ) -> Linearised:
        """Return the first policy's expected score, given it for each episode in either place."""
        both = first.mean(self._paid(against_q)) + second.mean(self._paid(against_p))
        # Both terms hold the plain estimate, and the noise of which groups the episodes fell in.
        by_group = np.bincount(self.groups, self._lottery(first) * against_q, len(self.shares))
        noise = (by_group / self.shares - by_group.sum())[self.steps.groups]
        influence = both.influence - noise / np.sqrt(len(noise) * (len(noise) - 1))
        return replace(both, value=both.value - by_group.sum(), influence=influence)

    def _self_pairs(self, first: Estimator, second: Estimator) -> float:
        """Return the weight of the pairs in which an episode meets itself, and so ties."""
        p, q = map(self._lottery, (first, second))
        return float(np.abs(p * q) @ (1 / self.shares[self.groups]))

    def _lottery(self, estimator: Estimator) -> Floats:
        """Return a policy's chance of ending as each episode did."""
        weights = estimator.weights[self.rows]
        return weights / weights.sum() if self.steps.is_sure_to_end and weights.any() else weights

    def _record(self, lottery: Floats) -> Standing:
        return self.tournament(lottery / self.shares[self.groups])

    def _paid(self, scores: Floats) -> Floats:
        return np.bincount(self.rows, scores, len(self.steps.time))


def check_preference(preference: object) -> None:
    if not callable(preference):
        raise ValueError(
            "preference must be a Preference, Priorities or a function compare(x, y), but is a "
            f"{type(preference).__name__}. Wrap a matrix as Preference(matrix)."
        )


def _higher_wins(levels: Ints, groups: Ints, weights: Floats) -> Standing:
    cells = ranks(groups, levels)
    level, totals = np.bincount(cells, weights), np.bincount(groups, weights)
    below = (level.cumsum() - level)[cells] - (totals.cumsum() - totals)[groups]
    above = totals[groups] - below - level[cells]
    return Standing(below - above, below[None], above[None])


def _outcomes(steps: Steps, preference: PreferenceLike) -> list[object]:
    """Return the log's outcomes as a preference takes them."""
    if not steps.log.outcome_labels:
        raise ValueError(
            "A preference needs a log with `outcomes` (in a file, the column outcome). Without a "
            "preference, the higher return wins."
        )
    check_preference(preference)
    labels = getattr(preference, "labels", None)
    return list(
        steps.log.outcome_labels if labels is None else steps.log.outcome_positions(labels).tolist()
    )
