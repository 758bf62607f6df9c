"""Cross-fitting (Chernozhukov et al. 2018): each row is predicted by a fit that never saw it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints

FOLDS = 5


class CrossFitted(NamedTuple):
    """A predictor for each fold, fitted to the other folds."""

    predictors: list[Callable[..., Floats]]
    folds: Ints

    def held_out(self, *arrays: Floats | None) -> Floats:
        """Return each row's prediction by its fold's predictor, from arrays with a row for each."""
        parts = [
            predict(*(None if array is None else array[self.folds == fold] for array in arrays))
            for fold, predict in enumerate(self.predictors)
        ]
        predictions = np.empty((len(self.folds), *parts[0].shape[1:]))
        predictions[np.argsort(self.folds, kind="stable")] = np.concatenate(parts)
        return predictions

    def of_rows(self, rows: Ints) -> "CrossFitted":
        """Return the same predictors, for arrays that hold only some of the rows."""
        return CrossFitted(self.predictors, self.folds[rows])


def cross_fit(fit: Callable[[Ints], Callable[..., Floats]], folds: Ints) -> CrossFitted:
    """Call `fit(rows)` on the rows outside each fold."""
    return CrossFitted([fit(rows) for rows, _ in splits(folds)], folds)


def splits(folds: Ints) -> list[tuple[Ints, Ints]]:
    """Return the rows outside each fold, and those in it. A lone fold is fitted to itself."""
    count = folds.max() + 1
    return [
        (np.flatnonzero((folds != fold) | (count == 1)), np.flatnonzero(folds == fold))
        for fold in range(count)
    ]


def episode_folds(episodes: Ints, *, count: int = FOLDS, seed: int = 0) -> Ints:
    """Return each row's fold, given its episode. No fold is empty, so there may be fewer."""
    distinct, positions = np.unique(episodes, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[positions] % count


def validation_rows(rows: int, episodes: Ints | None, seed: int) -> Bools:
    """Mark the fold that tells a fit when to stop. With one episode, its rows are dealt out."""
    if episodes is None or (episodes == episodes[0]).all():
        episodes = np.arange(rows)
    return episode_folds(episodes, seed=seed) == 1
