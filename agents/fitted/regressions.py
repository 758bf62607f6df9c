"""FittedQ's regressions on one log: of the logger once, and of each iteration's targets."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ssbrl.agents.fitted.advantages import Advantages, contrasts_of, liking
from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.models.turns import are_turns
from ssbrl.policies.policy import one_hot
from ssbrl.policies.q_functions import action_counts
from ssbrl.regression import (
    CrossFitted,
    Predictor,
    Propensities,
    cross_fit,
    episode_folds,
    fit_effects,
    fit_mean,
    fit_propensities,
)
from ssbrl.regression.folds import FOLDS
from ssbrl.training.progress import show_stage

MANY_ROWS = 20_000  # Half of a longer log is enough to fit to, so it gets two folds.
LEAST_STRETCHES = 20  # Episodes are cut up where the folds would otherwise share fewer.


class Fit(NamedTuple):
    means: CrossFitted  # of the targets, under the logger
    advantages: Advantages
    noise: float  # what the two leave unexplained out of fold, as a root mean square


class Regressions:
    """propensities, weights: [n], the logger's chance of each row's action, and what it counts."""

    def __init__(self, log: Transitions, seed: int) -> None:
        self._log, self._seed, self._stretches = log, seed, _stretches(log)
        count = FOLDS if len(log) <= MANY_ROWS else 2
        self._folds = episode_folds(self._stretches, count=count, seed=seed)
        self._seats = (log.action_space, log.opponent_space)
        is_game = log.opponent_space is not None

        self._cross_fitted: list[CrossFitted] = []
        self._loggers: list[Propensities] = []
        taken, chances, likings = [], [], []
        logged = [(log.action_numbers, log.masks), (log.reply_numbers, log.opponent_masks)]
        for player, (actions, masks) in enumerate(logged[: 1 + is_game]):
            show_stage("Fitting the logger")
            size = action_counts(self._seats)[player]
            fit = partial(self._fit_logger, actions, size)
            self._cross_fitted.append(cross_fit(partial(fit, masks), self._folds))
            # A policy is not told the other player's mask, so in a game it has to learn the masks.
            self._loggers.append(fit(None if is_game else masks, np.arange(len(log))))
            taken.append(own := one_hot(actions, size))
            chances.append(usual := self._cross_fitted[-1].held_out(log.points, masks))
            likings.append(((own - usual) * liking(usual, player)).sum(axis=1))
        has_pairs = is_game and not are_turns(log.masks, log.opponent_masks)
        self._contrasts = contrasts_of(taken, chances, has_pairs=has_pairs)
        self._likings = np.column_stack(likings)

        # Under these weights the fitted chances are the true ones, whatever the logger saw.
        fitted = (taken[0] * chances[0]).sum(axis=1).clip(min=np.finfo(float).eps)
        self.propensities = fitted if log.probabilities is None else log.probabilities
        self.weights = (fitted / self.propensities).clip(max=math.sqrt(len(log)))  # Ionides (2008)

    def fit(self, targets: Floats) -> Fit:
        """Return the targets' mean at each point, and what each action adds to it."""
        log, roots = self._log, np.sqrt(self.weights)
        show_stage("Fitting the mean")
        means = cross_fit(partial(self._fit_mean, targets), self._folds)
        show_stage("Fitting the effects")
        effects = fit_effects(
            log.points,
            log.columns.is_category,
            roots[:, None] * self._contrasts,
            roots * (targets - means.held_out(log.points)),
            self._folds,
            guesses=roots[:, None] * self._likings,
        )
        show_stage("")
        learnt = (effects.predictor, self._loggers, effects.guess_weights, len(log))
        return Fit(means, Advantages(log.observation_space, self._seats, *learnt), effects.noise)

    def logged_chances(self, rows: Ints, points: Floats, masks: list[Bools | None]) -> Floats:
        """Return the logger's chances of the pairs, [n, A, B], at points that some rows led to."""
        own, *other = (
            fitted.of_rows(rows).held_out(points, mask)
            for fitted, mask in zip(self._cross_fitted, masks, strict=False)
        )
        return own[:, :, None] * (other[0][:, None] if other else 1)

    def _fit_logger(
        self, actions: Ints, size: int, masks: Bools | None, rows: Ints
    ) -> Propensities:
        return fit_propensities(
            self._log.points[rows],
            self._log.columns.is_category,
            actions[rows],
            size,
            masks=None if masks is None else masks[rows],
            episodes=self._stretches[rows],
            seed=self._seed,
        )

    def _fit_mean(self, targets: Floats, rows: Ints) -> Predictor:
        return fit_mean(
            self._log.points[rows],
            self._log.columns.is_category,
            targets[rows],
            weights=self.weights[rows],
            episodes=self._stretches[rows],
            seed=self._seed,
        )


def _stretches(log: Transitions) -> Ints:
    """Number the rows that stay together in a fold: an episode, or a stretch of a long one."""
    if log.episodes is None:
        return np.arange(len(log))
    episodes, stretches = log.by_episode, np.empty(len(log), dtype=int)
    steps = np.arange(len(log)) - np.repeat(episodes.bounds[:-1], episodes.lengths)
    stretches[episodes.order] = np.cumsum(steps % math.ceil(len(log) / LEAST_STRETCHES) == 0)
    return stretches
