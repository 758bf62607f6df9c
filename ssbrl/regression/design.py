"""Points as a linear model needs them: no blanks, one scale, and categories as indicators."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.io.archive import Savable, Tree

TAIL = 0.005  # This share of a column is clipped at each end, so that no outlier sets a slope.
MOST_LEVELS = 100  # The rarer categories of a column are left to the trees.
LEAST_ROWS = 5  # for a category, or a column's blanks, to get an indicator
MOST_ENTRIES = 10**7  # in a matrix. A linear model gains little from the rows beyond.


@dataclass
class Design(Savable):
    """Standardised numbers, in which a blank is the mean, and then centred indicators."""

    numbers: Ints  # the columns that hold numbers
    bounds: Floats  # [2, numbers]
    indicated: Ints  # the column that each indicator reads
    levels: Floats  # the category that it looks for, or NaN for a blank
    centres: Floats
    scales: Floats

    @classmethod
    def of(cls, points: Floats, is_category: Bools) -> Self:
        is_blank = np.isnan(points)
        numbers = np.flatnonzero(~np.asarray(is_category, bool) & ~is_blank.all(axis=0))
        bounds = [_bounds(points[~is_blank[:, column], column]) for column in numbers]
        pairs = [(column, np.nan) for column in np.flatnonzero(is_blank.sum(axis=0) >= LEAST_ROWS)]
        for column in np.flatnonzero(is_category):
            pairs += [(column, level) for level in _common(points[~is_blank[:, column], column])]
        indicated, levels = np.array(pairs).reshape(-1, 2).T
        width = len(numbers) + len(levels)
        parts = (numbers, np.reshape(bounds, (-1, 2)).T, indicated.astype(int), levels)
        sample = points[affordable_rows(len(points), width)]
        raw = cls(*parts, np.zeros(width), np.ones(width)).unscaled(sample)
        known = np.maximum((~np.isnan(raw)).sum(axis=0), 1)
        centres = np.nansum(raw, axis=0) / known
        scales = np.sqrt(np.nansum((raw - centres) ** 2, axis=0) / known)
        # An even split gets the scale of a number, and a rare category less, so it is shrunk more.
        scales[len(numbers) :] = 0.5
        return cls(*parts, centres, np.where(scales > 1e-12 * np.abs(centres), scales, np.inf))

    @classmethod
    def constant(cls) -> Self:
        """Return the design that reads no column."""
        return cls.of(np.empty((1, 0)), np.empty(0, dtype=bool))

    @property
    def width(self) -> int:
        return 1 + len(self.centres)

    def __call__(self, points: Floats) -> Floats:
        """Return [n, width], whose first column is 1."""
        matrix = np.ones((len(points), self.width))
        matrix[:, 1:] = (self.unscaled(points) - self.centres) / self.scales
        matrix[np.isnan(matrix)] = 0
        return matrix

    def unscaled(self, points: Floats) -> Floats:
        read = points[:, self.indicated]
        indicators = (read == self.levels) | (np.isnan(read) & np.isnan(self.levels))
        return np.hstack([points[:, self.numbers].clip(*self.bounds), indicators])

    def get_settings(self) -> Tree:
        return dict(vars(self))


def sample_of(rows: Ints, most: int) -> Ints:
    """Return some rows, or if they are too many a fixed sample of them, in order."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def affordable_rows(rows: int, width: int) -> Ints:
    """Return all the rows, or a sample of as many as a matrix of this width may have."""
    return sample_of(np.arange(rows), MOST_ENTRIES // max(width, 1))


def _bounds(numbers: Floats) -> Floats:
    ordered, clipped = np.sort(numbers), int(TAIL * len(numbers))
    return ordered[[clipped, -1 - clipped]]


def _common(categories: Floats) -> Ints:
    counts = np.bincount(categories.astype(int))
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    return commonest[counts[commonest] >= LEAST_ROWS]
