"""How a log's actions were chosen, as FittedQ's regressions need to know it."""

from functools import partial

import numpy as np

from ssbrl.agents.fitted.advantages import contrasts_of, liking
from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.models.turns import are_turns
from ssbrl.policies.policy import one_hot
from ssbrl.regression import CrossFitted, Propensities, cross_fit, fit_propensities


class Logger:
    """Each logged player's chances, cross-fitted, and what follows from them for each row.

    units: [n], the stretches of episodes that are dealt into `folds`.
    """

    def __init__(
        self, log: Transitions, sizes: tuple[int, int], units: Ints, folds: Ints, seed: int
    ) -> None:
        is_game = log.opponent_space is not None
        self.in_turns = are_turns(log.masks, log.opponent_masks)
        self.cross_fitted: list[CrossFitted] = []
        self.whole: list[Propensities] = []
        taken, chances = [], []

        def fit(actions: Ints, size: int, masks: Bools | None, rows: Ints | slice) -> Propensities:
            known = {"masks": None if masks is None else masks[rows], "episodes": units[rows]}
            points, is_category = log.points[rows], log.columns.is_category
            return fit_propensities(points, is_category, actions[rows], size, **known, seed=seed)

        seats = [(log.action_numbers, log.masks), (log.reply_numbers, log.opponent_masks)]
        for size, (actions, masks) in zip(sizes, seats[: 1 + is_game], strict=False):
            self.cross_fitted.append(cross_fit(partial(fit, actions, size, masks), folds))
            # A policy is not told the other player's mask, so in a game it has to learn the masks.
            self.whole.append(fit(actions, size, None if is_game else masks, slice(None)))
            taken.append(one_hot(actions, size))
            chances.append(self.cross_fitted[-1].held_out(log.points, masks))

        self.contrasts = contrasts_of(taken, chances, has_pairs=is_game and not self.in_turns)
        self.likings = np.column_stack(
            [
                ((own - usual) * liking(usual, player)).sum(axis=1)
                for player, (own, usual) in enumerate(zip(taken, chances, strict=True))
            ]
        )
        self.weights: Floats = np.ones(len(log))
        if log.probabilities is not None:
            # Under these weights the fitted chances are the true ones, whatever the logger saw.
            self.weights = (taken[0] * chances[0]).sum(axis=1) / log.probabilities

    def chances(self, rows: Ints, points: Floats, masks: list[Bools | None]) -> Floats:
        """Return the chances of the pairs, [n, A, B], at points that some rows led to."""
        own, *other = (
            fitted._replace(folds=fitted.folds[rows]).held_out(points, mask)
            for fitted, mask in zip(self.cross_fitted, masks, strict=False)
        )
        return own[:, :, None] * (other[0][:, None] if other else 1)
