"""FittedQ's regressions on one log: of the logger once, and of each iteration's targets.

The targets' mean is cross-fitted (Chernozhukov et al. 2018), so that no row's luck is taken out of
its residual. The logger is fitted to all the rows at once, since that fit never sees a target.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ssbrl.agents.fitted.advantages import SIGNS, Advantages, contrasts_of, log_chances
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
MOST_TERMS, MOST_ENTRIES = 10_000, 3 * 10**7  # An entry, a term in a row, takes about 150 bytes.
FEWEST_BLOCKS = 20  # Episodes are cut up where the folds would otherwise share fewer.


class Fit(NamedTuple):
    means: CrossFitted  # of the targets, under the logger
    advantages: Advantages
    noise: float  # what the two leave unexplained out of fold, as a root mean square


class Regressions:
    """The logger's propensities are fitted at once, and each call of `fit` takes new targets.

    propensities: [n], the logger's chance of each row's action, as logged or else as fitted.
    weights: [n], under which the fitted chances are the true ones, whatever the logger saw.
    """

    def __init__(self, log: Transitions, seed: int) -> None:
        self._log, self._seed, self._blocks = log, seed, _blocks(log)
        count = FOLDS if len(log) <= MANY_ROWS else 2
        self._folds = episode_folds(self._blocks, count=count, seed=seed)
        self._seats = (log.action_space, log.opponent_space)
        is_game, sizes = log.opponent_space is not None, action_counts(self._seats)
        self._has_pairs = has_pairs = is_game and not are_turns(log.masks, log.opponent_masks)
        _check_size(len(log), sizes[0] + is_game * sizes[1] + has_pairs * math.prod(sizes))

        show_stage("Fitting the logger")
        self._loggers: list[Propensities] = []
        taken, chances, imitations = [], [], []
        logged = [(log.action_numbers, log.masks), (log.reply_numbers, log.opponent_masks)]
        for player, (actions, masks) in enumerate(logged[: 1 + is_game]):
            size = sizes[player]
            logger = fit_propensities(
                log.points,
                log.columns.is_category,
                actions,
                size,
                # A policy is not told the other player's mask, so a game's have to be learnt.
                masks=None if is_game else masks,
                episodes=self._blocks,
                seed=seed,
            )
            self._loggers.append(logger)
            taken.append(own := one_hot(actions, size))
            chances.append(usual := logger(log.points, masks))
            imitated = SIGNS[player] * log_chances(usual, len(log))
            imitations.append(((own - usual) * imitated).sum(axis=1))
        self._contrasts = contrasts_of(taken, chances, has_pairs=has_pairs)
        self._imitations = np.column_stack(imitations)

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
            guesses=roots[:, None] * self._imitations,
        )
        show_stage("")
        advantages = Advantages(
            log.observation_space,
            self._seats,
            effects=effects.predictor,
            loggers=self._loggers,
            imitation=effects.guess_weights,
            rows=len(log),
            noise=effects.noise,
            has_pairs=self._has_pairs,
        )
        return Fit(means, advantages, effects.noise)

    def logged_chances(self, points: Floats, masks: list[Bools | None]) -> Floats:
        """Return the logger's chances of the pairs of actions, [n, A, B]."""
        own, *other = (fit(points, mask) for fit, mask in zip(self._loggers, masks, strict=False))
        return own[:, :, None] * (other[0][:, None] if other else 1)

    def _fit_mean(self, targets: Floats, rows: Ints) -> Predictor:
        return fit_mean(
            self._log.points[rows],
            self._log.columns.is_category,
            targets[rows],
            weights=self.weights[rows],
            episodes=self._blocks[rows],
            seed=self._seed,
        )


def _check_size(rows: int, terms: int) -> None:
    if terms > MOST_TERMS or rows * terms > MOST_ENTRIES:
        fewer_rows = f", keep at most {MOST_ENTRIES // terms:,} rows" * (terms <= MOST_TERMS)
        raise ValueError(
            "FittedQ fits an effect of each action, and in a game of each pair. It can hold "
            f"{MOST_TERMS:,} effects, and {MOST_ENTRIES:,} over all the rows, but this log has "
            f"{terms:,} in each of {rows:,} rows. Merge actions that are alike{fewer_rows}, or use "
            "DeepMinimax."
        )


def _blocks(log: Transitions) -> Ints:
    """Number the rows that stay together in a fold: an episode, or a stretch of a long one."""
    if log.episodes is None:
        return np.arange(len(log))
    episodes, blocks = log.by_episode, np.empty(len(log), dtype=int)
    steps = np.arange(len(log)) - np.repeat(episodes.bounds[:-1], episodes.lengths)
    blocks[episodes.order] = np.cumsum(steps % math.ceil(len(log) / FEWEST_BLOCKS) == 0)
    return blocks
