"""Both models by regression, for a table or for states that are not Markov.

A step is described by its observation and its past: the time, the return so far and the last
action. Every fit is cross-fitted by episode, so no step's own luck is in its prediction.

The logger's chances are its logged probabilities, or else are fitted and then calibrated by an
isotonic regression. Q starts as a fit of the logged returns. It is then refitted to returns that
follow the log only as far as the policy would (Retrace; Munos et al., 2016).
"""

from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any, Self, TypeAlias

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.estimation.choices import paired
from ssbrl.estimation.doubly_robust import DoublyRobust, Values
from ssbrl.estimation.steps import Steps
from ssbrl.estimation.trajectories import PolicyWeights
from ssbrl.regression import CrossFitted, cross_fit, episode_folds, fit_mean, fit_propensities

MOST_FITTED = 100_000  # steps
REFITS = 2
RAREST = 0.05  # A reward that fewer episodes earn is not worth a regression.

# The further columns that describe some actions [n], one at each step.
Further: TypeAlias = Callable[[Ints], list[Floats]]


class FittedLog:
    """What regressions say whatever the policy. rows: the steps at which to ask one, so all."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.rows = steps, np.arange(len(steps.time))
        self._last_fit: tuple[Floats, Floats, Floats] | None = None

    def apart(self, folds: Ints) -> Self:
        """Return the same regressions: each step is predicted from other episodes already."""
        return self

    def estimator(self, chances: Floats) -> DoublyRobust:
        """Return the estimator of a policy with these chances, [n, A]."""
        weights = PolicyWeights(self.steps, chances, self._logger)
        return DoublyRobust(self.steps, partial(self._values, chances), weights)

    @cached_property
    def propensities(self) -> Floats:
        """[n], the logger's chance of each step's action."""
        logger = self._logger
        return logger if logger.ndim == 1 else logger[self.rows, self.steps.actions]

    def logged_values(self, rewards: Floats, is_rough: bool = False) -> Values:
        """Return the values of the logger's own play."""
        returns = completed_returns(self.steps, rewards)
        values = self._regressed(returns, lambda actions: [], size=1)[:, 0]
        return self._along(values, values, returns)

    def q(self, chances: Floats, rewards: Floats, is_rough: bool = False) -> Floats:
        """Return a policy's Q, [n, A]. A rough one is the logger's."""
        steps, taken = self.steps, (self.rows, self.steps.actions)
        q = self._logged_q(rewards)[0]
        traces = np.roll(np.minimum(chances[taken] / self.propensities, 1), -1)
        for _ in range(0 if is_rough else min(REFITS, steps.time.max() + 1)):
            later = self._successors(np.sum(chances * q, axis=1))
            surprises = rewards + steps.discount * later - q[taken]
            targets = q[taken] + steps.to_come(surprises, traces)
            # With the policy's chance as a column, a linear fit can tell what following it gains.
            q = self._regressed(targets, lambda actions: [chances[self.rows, actions]], q.shape[1])
        return q

    def _values(self, chances: Floats, rewards: Floats, is_rough: bool) -> Values:
        q, returns = self.q(chances, rewards, is_rough), self._logged_q(rewards)[1]
        return self._along(np.sum(chances * q, axis=1), q[self.rows, self.steps.actions], returns)

    def _along(self, values: Floats, choices: Floats, returns: Floats) -> Values:
        starts, extremes = values[self.steps.log.by_episode.first], [returns.min(), returns.max()]
        return Values(starts, values, choices, self._successors(values), np.array(extremes))

    def _successors(self, values: Floats) -> Floats:
        """Return V(s'). Where an episode is cut off, V moves as it did in those that went on."""
        steps, goes_on = self.steps, ~self.steps.log.by_episode.is_last
        later = np.roll(values, -1) * goes_on
        drift = np.bincount(steps.time, (later - values) * goes_on)
        drift /= np.bincount(steps.time, goes_on).clip(1)
        return np.where(steps.is_cut, values + drift[steps.time], later)

    def _logged_q(self, rewards: Floats) -> tuple[Floats, Floats]:
        """Return the logger's Q and its returns, which every policy starts from."""
        if self._last_fit is None or not np.array_equal(self._last_fit[0], rewards):
            returns = completed_returns(self.steps, rewards)
            q = self._regressed(returns, lambda actions: [], int(np.prod(self.steps.sizes)))
            self._last_fit = rewards, q, returns
        return self._last_fit[1:]

    def _regressed(self, targets: Floats, further: Further, size: int) -> Floats:
        """Return [n, size]: held-out predictions of targets [n], under each action."""
        steps, (points, is_category) = self.steps, self._features
        by_time = (np.bincount(steps.time, targets) / np.bincount(steps.time))[steps.time]
        left = targets - by_time
        if np.mean(targets != 0) < RAREST or np.abs(left).max() <= 1e-9 * np.abs(targets).max():
            return np.repeat(by_time[:, None], size, axis=1)

        def with_actions(actions: Ints) -> Floats:
            return np.column_stack([points, actions, *further(actions)])

        known = with_actions(steps.actions * (size > 1))
        is_category = np.append(is_category, np.arange(known.shape[1] - points.shape[1]) == 0)
        fitted = self._cross_fit(fit_mean, known, is_category, left)
        each = [fitted.held_out(with_actions(np.full(len(left), at))) for at in range(size)]
        return by_time[:, None] + np.column_stack(each)

    @cached_property
    def _logger(self) -> Floats:
        """The logged probabilities [n], if they serve, and otherwise every action's, [n, A]."""
        log, seats = self.steps.log, self.steps.seats
        if log.probabilities is not None and seats == (0,):
            return log.probabilities
        fitted = list(map(self._fitted_chances, seats, self.steps.sizes))
        if log.probabilities is not None and len(seats) == 2:
            return log.probabilities * fitted[1][self.rows, log.reply_numbers]
        return reduce(paired, fitted)

    def _fitted_chances(self, seat: int, size: int) -> Floats:
        log, (points, is_category) = self.steps.log, self._features
        actions = log.reply_numbers if seat else log.action_numbers
        masks = log.opponent_masks if seat else log.masks
        fit = partial(fit_propensities, n_actions=size)
        fitted = self._cross_fit(fit, points, is_category, actions, masks=masks)
        return _calibrated(fitted.held_out(points, masks), actions[:, None] == np.arange(size))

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
            if len(rows) > MOST_FITTED:
                rows = np.sort(np.random.default_rng(0).choice(rows, MOST_FITTED, replace=False))
            own = {name: each[rows] for name, each in columns.items() if each is not None}
            return fit(points[rows], is_category, targets[rows], episodes=episodes[rows], **own)

        return cross_fit(fitted, episode_folds(episodes))

    @cached_property
    def _features(self) -> tuple[Floats, Bools]:
        steps, log = self.steps, self.steps.log
        if not steps.time.any():
            return log.points, log.columns.is_category
        past = [steps.time, steps.before(steps.earned), steps.before(steps.actions, np.nan)]
        return np.column_stack([log.points, *past]), np.r_[
            log.columns.is_category, False, False, True
        ]


def completed_returns(steps: Steps, rewards: Floats) -> Floats:
    """Return [n]: the returns to come, in which what follows a cut is worth the usual return."""
    seen, unseen = steps.to_come(rewards), steps.to_come(steps.discount * steps.is_cut)
    return seen + unseen * seen.sum() / max(np.sum(1 - unseen), 1)


def _calibrated(chances: Floats, were_taken: Bools) -> Floats:
    """Return how often actions were taken, among those that were given about the same chance."""
    from scipy.optimize import isotonic_regression

    _, levels, sizes = np.unique(chances, return_inverse=True, return_counts=True)
    fit = isotonic_regression(
        np.bincount(levels.ravel(), were_taken.ravel()) / sizes, weights=sizes
    )
    pooled = np.repeat(fit.weights, np.diff(fit.blocks))
    return ((fit.x * pooled + 1) / (pooled + 2))[levels]  # Laplace's rule
