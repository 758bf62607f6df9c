"""Both models by regression, for a table or for states that are not Markov.

A step is described by its observation and its past: the time, the return so far and the last
action. Every fit is cross-fitted by episode, so no step's own luck is in its prediction.

The logger's chances are its logged probabilities, or else are fitted and then calibrated by an
isotonic regression. Q starts as a fit of the logged returns. What it misses is then fitted on the
steps that are like the policy's, to returns that follow the log only as far as the policy would
(Retrace; Munos et al., 2016).
"""

from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any, Self, cast

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.estimation.choices import paired
from ssbrl.estimation.doubly_robust import DoublyRobust, Values
from ssbrl.estimation.overlap import avoided, readable
from ssbrl.estimation.steps import Steps
from ssbrl.estimation.trajectories import PolicyWeights
from ssbrl.regression import (
    CrossFitted,
    Propensities,
    cross_fit,
    episode_folds,
    fit_mean,
    fit_propensities,
)
from ssbrl.regression.design import sample_of

MOST_FITTED = 100_000  # steps
REFITS = 2
MOST_RATIO = 10  # as a step's weight in a refit
RAREST = 0.05  # A rough fit is flat for a reward that fewer steps lead to, as with many outcomes.


class FittedLog:
    """What regressions say whatever the policy. rows: the steps at which to ask one, so all."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.rows = steps, np.arange(len(steps.time))
        self._last_fit: tuple[Floats, Floats] | None = None

    def apart(self, folds: Ints) -> Self:
        """Return the same regressions: each step is predicted from other episodes already."""
        return self

    def estimator(self, chances: Floats) -> DoublyRobust:
        """Return the estimator of a policy with these chances, [n, A]."""
        weights = PolicyWeights(self.steps, chances, *self._loggers)
        return DoublyRobust(self.steps, partial(self._values, chances), weights)

    @cached_property
    def propensities(self) -> Floats:
        """[n], the logger's chance of each step's action."""
        logger = self._loggers[0]
        return logger if logger.ndim == 1 else logger[self.rows, self.steps.actions]

    def logged_values(self, rewards: Floats, is_rough: bool = False) -> Values:
        """Return the values of the logger's own play, which matter only where it was cut off."""
        returns = _completed_returns(self.steps, rewards)
        values = _mean_by(self.steps.time, returns)
        if self.steps.is_cut.any() and self.steps.limit is None and not is_rough:
            values = self._regressed(returns, size=1)[:, 0]
        return self._along(values, values, returns)

    def q(self, chances: Floats, rewards: Floats, is_rough: bool = False) -> Floats:
        """Return a policy's Q, [n, A]. A rough one is the logger's."""
        steps, taken = self.steps, (self.rows, self.steps.actions)
        q, ratios = self._logged_q(rewards, is_rough), chances[taken] / self.propensities
        traces, weights = np.roll(ratios.clip(max=1), -1), ratios.clip(max=MOST_RATIO)
        for _ in range(0 if is_rough else min(REFITS, steps.time.max() + 1)):
            later = self._successors(np.sum(chances * q, axis=1))
            missed = steps.to_come(rewards + steps.discount * later - q[taken], traces)
            q = q + self._regressed(missed, q.shape[1], weights)
        return q

    def _values(self, chances: Floats, rewards: Floats, is_rough: bool) -> Values:
        q, returns = self.q(chances, rewards, is_rough), _completed_returns(self.steps, rewards)
        return self._along(np.sum(chances * q, axis=1), q[self.rows, self.steps.actions], returns)

    def _along(self, values: Floats, choices: Floats, returns: Floats) -> Values:
        starts, extremes = values[self.steps.log.by_episode.first], [returns.min(), returns.max()]
        return Values(starts, values, choices, self._successors(values), np.array(extremes))

    def _successors(self, values: Floats) -> Floats:
        """Return V(s'). Where an episode is cut off, V moves as it did in those that went on."""
        steps, goes_on = self.steps, ~self.steps.log.by_episode.is_last
        later = np.roll(values, -1) * goes_on
        drift = _mean_by(steps.time, later - values, goes_on)
        return np.where(steps.is_cut, values + drift, later)

    def _logged_q(self, rewards: Floats, is_rough: bool) -> Floats:
        """Return the logger's Q, which every policy starts from."""
        if self._last_fit is None or not np.array_equal(self._last_fit[0], rewards):
            returns, size = _completed_returns(self.steps, rewards), int(np.prod(self.steps.sizes))
            if is_rough and np.mean(returns != 0) < RAREST:
                return np.repeat(_mean_by(self.steps.time, returns)[:, None], size, axis=1)
            self._last_fit = rewards, self._regressed(returns, size)
        return self._last_fit[1]

    def _regressed(self, targets: Floats, size: int, weights: Floats | None = None) -> Floats:
        """Return [n, size]: held-out predictions of targets [n], under each action."""
        steps, (points, is_category) = self.steps, self._features
        by_time = _mean_by(steps.time, targets, weights)
        if np.abs(targets - by_time).max() <= 1e-9 * np.abs(targets).max():
            return np.repeat(by_time[:, None], size, axis=1)
        points = np.column_stack([points, steps.actions * (size > 1)])
        is_category = np.append(is_category, True)
        fitted = self._cross_fit(fit_mean, points, is_category, targets, weights=weights)
        predictions = np.empty((len(targets), size))
        for action in range(size):
            points[:, -1] = action
            predictions[:, action] = fitted.held_out(points)
        return predictions

    @cached_property
    def _loggers(self) -> list[Floats]:
        """The logged probabilities [n], if they serve, and otherwise every action's, [n, A].

        Fitted ones are followed by those of the same fit without its trees.
        """
        log, seats = self.steps.log, self.steps.seats
        if log.probabilities is not None and seats == (0,):
            return [log.probabilities]
        if log.probabilities is not None and len(seats) == 2:
            replies = (self.rows, log.reply_numbers)
            return [log.probabilities * each[replies] for each in self.fitted_chances(1)]
        return [reduce(paired, each) for each in zip(*map(self.fitted_chances, seats), strict=True)]

    def fitted_chances(self, seat: int) -> list[Floats]:
        """Return the chances of a seat's logger, [n, A]: as fitted, and without the trees."""
        log, (points, is_category) = self.steps.log, self._features
        actions = log.reply_numbers if seat else log.action_numbers
        masks = log.opponent_masks if seat else log.masks
        size = self.steps.sizes[self.steps.seats.index(seat)]
        fit = partial(fit_propensities, n_actions=size)
        whole = self._cross_fit(fit, points, is_category, actions, masks=masks)
        predictors = cast(list[Propensities], whole.predictors)
        linear = whole._replace(predictors=[each.linear for each in predictors])
        taken = (actions[:, None] == np.arange(size)).T
        fitted, simpler = (each.held_out(points, masks).T for each in (whole, linear))
        caps = np.array(list(map(partial(avoided, readable(log)[1]), fitted, taken)))
        return [np.minimum(list(map(_calibrated, x, taken)), caps).T for x in (fitted, simpler)]

    def _cross_fit(
        self,
        fit: Callable[..., Any],
        points: Floats,
        is_category: Bools,
        targets: Floats,
        **columns: Any,
    ) -> CrossFitted:
        episodes = self.steps.episode

        def fitted(rows: Ints) -> Any:
            if (weights := columns.get("weights")) is not None:
                rows = rows[weights[rows] > 0]
            rows = sample_of(rows, MOST_FITTED)
            own = {name: each[rows] for name, each in columns.items() if each is not None}
            return fit(points[rows], is_category, targets[rows], episodes=episodes[rows], **own)

        return cross_fit(fitted, episode_folds(episodes))

    @cached_property
    def _features(self) -> tuple[Floats, Bools]:
        steps, log = self.steps, self.steps.log
        if not steps.time.any():
            return log.points, log.columns.is_category
        past = [steps.time, steps.before(steps.earned), steps.before(steps.actions, np.nan)]
        is_category = np.append(log.columns.is_category, [False, False, True])
        return np.column_stack([log.points, *past]), is_category


def _completed_returns(steps: Steps, rewards: Floats) -> Floats:
    """Return [n]: the returns to come, in which what follows a cut is worth the usual return."""
    seen, unseen = steps.to_come(rewards), steps.to_come(steps.discount * steps.is_cut)
    return seen + unseen * seen.sum() / max(np.sum(1 - unseen), 1)


def _mean_by(time: Ints, targets: Floats, weights: Floats | None = None) -> Floats:
    weights = np.ones(len(time)) if weights is None else weights
    return (np.bincount(time, weights * targets) / np.bincount(time, weights).clip(1e-300))[time]


def _calibrated(chances: Floats, were_taken: Bools) -> Floats:
    """Return [n]: how often an action was taken, where it was given about the same chance."""
    from scipy.optimize import isotonic_regression

    _, levels, sizes = np.unique(chances, return_inverse=True, return_counts=True)
    fit = isotonic_regression(np.bincount(levels, were_taken) / sizes, weights=sizes)
    pooled = np.repeat(fit.weights, np.diff(fit.blocks))
    return ((fit.x * pooled + 1) / (pooled + 2))[levels]  # Laplace's rule
