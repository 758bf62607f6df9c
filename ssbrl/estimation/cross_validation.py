"""Scoring policies on the folds of a log that they were not learnt from.

Each episode is scored by its own fold's policy, in one doubly robust estimate. The user keeps the
policy of the whole log, so the interval is widened in two ways. The folds' errors are not
independent, since each episode helped to train the others' policies (Bengio and Grandvalet 2004).
And while those policies still differ, a learner with all the data may gain more than they did.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.estimation.choices import Mixture, chances_at, mean_chances, members
from ssbrl.estimation.counted import CountedLog
from ssbrl.estimation.doubly_robust import Estimator
from ssbrl.estimation.evidence import Evidence, Models, check_sound
from ssbrl.estimation.intervals import SHARES, Linearised, differences
from ssbrl.estimation.logger import logger_estimator
from ssbrl.estimation.margins import LoggedOutcomes
from ssbrl.estimation.singles import SingleAction
from ssbrl.estimation.steps import Steps
from ssbrl.metrics.results import CrossValidation, Estimate
from ssbrl.policies import PolicyLike
from ssbrl.preferences import PreferenceLike

SAMPLED_STEPS = 20_000
# An episode's noise counts twice: in its own score, and through the policies that it trained. That
# adds about this share to the variance in the worst case, a choice between two equal actions.
SHARED_VARIANCE = 0.7


@dataclass(frozen=True, kw_only=True)
class Scores(CrossValidation):
    """With what `ssbrl fit` reports besides. decided: as in a Contest with the logger."""

    single_value: Estimate | None = None
    win_ratio_over_single: Estimate | None = None
    decided: dict[Hashable, tuple[float, float]] = field(default_factory=dict)

    def public(self) -> CrossValidation:
        return CrossValidation(**{x.name: getattr(self, x.name) for x in fields(CrossValidation)})


def score_folds(
    evidence: Evidence,
    folds: Ints,
    learnt: Sequence[PolicyLike],
    preference: PreferenceLike | None,
    confidence: float,
) -> Scores:
    """Return the scores of a policy for each of the folds [E], as one for the whole log's."""
    steps = evidence.steps
    policies = [members(steps.log, each, steps.player) for each in learnt]
    models, played, logger = _estimators(evidence, folds, policies)
    # While the folds' policies still differ, the gain may grow in proportion to the data.
    growth = _instability(models, folds, policies, played.weights) / (len(policies) - 1)
    widened = partial(_for_whole_log, growth=growth)
    own, logged = played.mean(steps.rewards), logger.mean(steps.rewards)
    value, gain = widened(own, own - logged)
    bounds = steps.possible_returns()
    baseline = logged.estimate(confidence, bounds)
    result = Scores(
        value.estimate(confidence, bounds),
        gain.estimate(confidence, (bounds[0] - baseline.high, bounds[1] - baseline.low)),
        baseline,
        {},
        "return",
        None if steps.log.opponent_space is None else "the logged opponent",
        played.support,
        played.effective_episodes,
    )
    if preference is not None:
        outcomes = LoggedOutcomes.of(replace(steps, discount=1.0), preference)
        if steps.discount < 1 or steps.log.same_start:
            models, played, logger = _estimators(Evidence(outcomes.steps), folds, policies)
        return _with_margins(result, outcomes, models, (played, logger), growth, confidence)
    if not (single := SingleAction.best(models, steps.rewards)):
        return result
    plain = single.estimator.mean(steps.rewards)
    gain = widened(own, own - plain)[1]
    return replace(
        result,
        single_action=single.action,
        single_value=single.value(plain.within(bounds), confidence),
        gain_over_single=single.gain(gain.within(differences(bounds)), confidence),
    )


def _with_margins(
    result: Scores,
    outcomes: LoggedOutcomes,
    models: Models,
    estimators: tuple[Estimator, Estimator],
    growth: float,
    confidence: float,
) -> Scores:
    """Return a result whose gains are margins under a preference."""
    steps, bounds, chances = outcomes.steps, (-outcomes.largest, outcomes.largest), {}

    def widened(gain: Linearised) -> Linearised:
        return _for_whole_log(gain, gain, growth=growth)[1]

    for label, flags in steps.outcome_flags().items():
        own, usual = (each.mean(1.0 * flags, is_rough=True) for each in estimators)
        own = _for_whole_log(own, own - usual, growth=growth, way=(1, 1))[0]
        chances[label] = (own.estimate(confidence, SHARES), usual.estimate(confidence, SHARES))
    contest = outcomes.contest(*estimators)
    result = replace(
        result,
        gain=widened(contest.margin).estimate(confidence, bounds),
        chances=chances,
        measure="margin",
        win_ratio=contest.win_ratio(confidence, widened),
        decided=contest.decided,
    )
    if not (single := SingleAction.best(models, outcomes.rewards_against(estimators[0]))):
        return result
    contest = outcomes.contest(estimators[0], single.estimator)
    plain = single.estimator.mean(steps.rewards).within(steps.possible_returns())
    return replace(
        result,
        single_action=single.action,
        single_value=single.value(plain, confidence),
        gain_over_single=single.gain(widened(contest.margin).within(bounds), confidence),
        win_ratio_over_single=single.gain(partial(contest.win_ratio, widened=widened), confidence),
    )


def _estimators(
    evidence: Evidence, folds: Ints, policies: Sequence[Mixture]
) -> tuple[Models, Estimator, Estimator]:
    """Return the models, and the estimators of the learnt policies and of the logger."""
    play = partial(_held_out, evidence.steps, folds, policies)
    models, (played,) = evidence.choose({"the learnt policy": play}, folds)
    own_returns = logger_estimator(evidence.steps, is_counted=isinstance(models, CountedLog))
    check_sound(logger := Estimator("the logger", [(1.0, own_returns)]))
    return models, played, logger


def _held_out(
    steps: Steps, folds: Ints, policies: Sequence[Mixture], rows: Ints
) -> list[tuple[float, Floats]]:
    """Return the chances at some rows, each by the policy of its own fold."""
    owners, tables = folds[steps.episode[rows]], []
    # No episode is in two folds, so one uniform draw may pick the member in all their mixtures.
    bounds = [np.cumsum([share for share, _ in each])[:-1] for each in policies]
    for low, high in pairwise(np.unique(np.concatenate([[0, 1], *bounds]).round(9))):
        table = np.empty((len(rows), steps.sizes[0]))
        for fold, mixture in enumerate(policies):
            _, member = mixture[bounds[fold].searchsorted((low + high) / 2)]
            table[owners == fold] = chances_at(
                steps.log, rows[owners == fold], member, steps.player
            )
        tables.append((high - low, table))
    return tables


def _for_whole_log(
    value: Linearised, gain: Linearised, *, growth: float, way: tuple[int, int] = (0, 1)
) -> list[Linearised]:
    """Widen estimates of the folds' policies, to stand for the policy of the whole log."""
    shared = SHARED_VARIANCE * min(float(each.influence @ each.influence) for each in (value, gain))
    bias = growth * abs(gain.value) * np.array(way)
    return [each.widened(bias=bias, variance=shared) for each in (value, gain)]


def _instability(
    models: Models, folds: Ints, policies: Sequence[Mixture], weights: Floats
) -> float:
    """Return how much the policies differ, from 0 to 1, which is as much as from the logger."""
    steps, shares = models.steps, np.abs(weights).cumsum()
    rows = np.searchsorted(shares, shares[-1] * (np.arange(SAMPLED_STEPS) + 0.5) / SAMPLED_STEPS)
    rows, repeats = np.unique(rows, return_counts=True)
    places, log = np.arange(len(rows)), steps.log
    taken = (places, steps.actions[rows])
    chances = np.array([mean_chances(log, rows, each, steps.player)[taken] for each in policies])
    own = chances[folds[steps.episode[rows]], places]
    logged = models.propensities
    apart = np.abs(chances - own).sum(axis=0) @ repeats / (len(policies) - 1)
    return float(min(apart / max(np.abs(own - logged[rows]) @ repeats, 1e-12), 1))
