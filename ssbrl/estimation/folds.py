"""Scoring policies on the folds of a log that they were not learnt from.

A fold's states are its own, so nothing that chose a policy is ever used to value it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.estimation.choices import Mixture, chances_at, mean_chances, members
from ssbrl.estimation.estimators import WeightedTables, estimators
from ssbrl.estimation.intervals import SHARES, Linearised
from ssbrl.estimation.margins import LoggedOutcomes
from ssbrl.estimation.steps import Steps
from ssbrl.metrics.results import CrossValidation
from ssbrl.policies import PolicyLike
from ssbrl.preferences import PreferenceLike

SAMPLED_STEPS = 20_000
# An episode's noise counts twice: in its own score, and through the policies that it trained. That
# adds about this share to the variance in the worst case, a choice between two equal actions.
SHARED_VARIANCE = 0.7


def score_folds(
    steps: Steps,
    learnt: Sequence[PolicyLike],
    preference: PreferenceLike | None,
    confidence: float,
) -> CrossValidation:
    """Return the scores of a policy for each group of some steps, as one for the whole log's."""
    policies = [members(steps.log, each, steps.player) for each in learnt]
    folds = steps.groups[steps.episode]
    played, logger = estimators(steps, _held_out(steps, folds, policies))
    # While the folds' policies still differ, the gain may grow in proportion to the data.
    growth = _instability(steps, policies, played.weights) / (len(policies) - 1)
    widened = partial(_for_whole_log, growth=growth)
    value, logged = played.mean(steps.rewards), logger.mean(steps.rewards)
    value, gain = widened(value, value - logged)
    bounds, chances = steps.possible_returns(), {}
    baseline = logged.estimate(confidence, bounds)
    gains = (bounds[0] - baseline.high, bounds[1] - baseline.low)
    if preference is not None:
        endings = LoggedOutcomes.of(replace(steps, discount=1.0), preference)
        if steps.discount < 1 or steps.log.same_start:
            played, logger = estimators(endings.steps, _held_out(endings.steps, folds, policies))
        margin, gains = endings.margin(played, logger), (-endings.largest, endings.largest)
        gain = widened(margin, margin)[1]
        for label, flags in steps.outcome_flags().items():
            own, usual = played.mean(1.0 * flags), logger.mean(1.0 * flags)
            own = widened(own, own - usual, way=(1, 1))[0]
            chances[label] = (own.estimate(confidence, SHARES), usual.estimate(confidence, SHARES))
    return CrossValidation(
        value.estimate(confidence, bounds),
        gain.estimate(confidence, gains),
        baseline,
        chances,
        "return" if preference is None else "margin",
        None if steps.log.opponent_space is None else "the logged opponent",
        played.support,
        played.effective_episodes,
    )


def _held_out(steps: Steps, folds: Ints, policies: Sequence[Mixture]) -> dict[str, WeightedTables]:
    """Return tables that play each fold's policy in that fold's states, and the logger."""
    owners, tables = folds[steps.examples], []
    # Folds share no state, so one uniform draw may pick the member in all their mixtures.
    bounds = [np.cumsum([share for share, _ in each])[:-1] for each in policies]
    for low, high in pairwise(np.unique(np.concatenate([[0, 1], *bounds]).round(9))):
        parts = []
        for fold, mixture in enumerate(policies):
            _, member = mixture[bounds[fold].searchsorted((low + high) / 2)]
            parts += [chances_at(steps.log, steps.examples[owners == fold], member, steps.player)]
        table: Floats = np.empty((len(owners), parts[0].shape[1]))
        table[np.argsort(owners, kind="stable")] = np.concatenate(parts)
        tables.append((high - low, table))
    return {"the learnt policy": tables, "the logger": [(1.0, None)]}


def _for_whole_log(
    value: Linearised, gain: Linearised, *, growth: float, way: tuple[int, int] = (0, 1)
) -> list[Linearised]:
    """Widen estimates of the folds' policies, to stand for the policy of the whole log."""
    shared = SHARED_VARIANCE * min(float(each.influence @ each.influence) for each in (value, gain))
    bias = growth * abs(gain.value) * np.array(way)
    return [each.widened(bias=bias, variance=shared) for each in (value, gain)]


def _instability(steps: Steps, policies: Sequence[Mixture], weights: Floats) -> float:
    """Return how much the policies differ, from 0 to 1, which is as much as from the logger."""
    shares = np.abs(weights).cumsum()
    rows = np.searchsorted(shares, shares[-1] * (np.arange(SAMPLED_STEPS) + 0.5) / SAMPLED_STEPS)
    rows, repeats = np.unique(rows, return_counts=True)
    places, log = np.arange(len(rows)), steps.log
    taken = (places, steps.actions[rows])
    chances = np.array([mean_chances(log, rows, each, steps.player)[taken] for each in policies])
    own = chances[steps.groups[steps.episode[rows]], places]
    logged = steps.frequencies() if steps.is_tabular else log.probabilities
    assert logged is not None
    apart = np.abs(chances - own).sum(axis=0) @ repeats / (len(policies) - 1)
    return float(min(apart / max(np.abs(own - logged[rows]) @ repeats, 1e-12), 1))
