"""A log's observations, their space, and whether they can be counted as states.

Whole numbers and names are counted if they repeat, so that a new row would usually be in a state
that the log has. The share of rows that are alone in theirs estimates the chance that it would not
(Good, 1953). Fractions are counted only in a table that also has text or blanks.
"""

from typing import NamedTuple, Self

import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Bools, Column, Element, Ints, Space
from ssbrl.data.columns import column, in_space
from ssbrl.data.covariates import covariates_in, has_columns
from ssbrl.data.episodes import Episodes
from ssbrl.data.inferred_spaces import LARGEST_POSITION, box_around, grid_in, infer_space
from ssbrl.spaces import Columns, Names, is_finite, named, row_names

SIDES = ("observations", "next_observations")
# States are not counted if more than this share of the rows, and this many, are alone in theirs.
LONE_ROWS = (0.5, 100)
# Nor, over several columns, if as many episodes start where no other one goes.
LONE_STARTS = (0.1, 10)
_CACHED = 2**15  # numbers, few enough to stay in the processor's cache


class Observations(NamedTuple):
    """Each list has an entry for the observations, and one for the next ones if there are any."""

    sides: list[Column]  # as the log shows them
    columns: Columns | None  # if they came as a table
    space: Space
    encoded: list[Column]  # numbers [n] in a finite space, and otherwise rows [n, ...] of numbers

    @classmethod
    def of(cls, here: Element, following: Element, ended: Bools, space: Space | None) -> Self:
        """Check and copy them. Without a space, they get a provisional one until `settled`."""
        given = dict(zip(SIDES, [here] if following is None else [here, following], strict=False))
        if has_columns(here):
            sides, columns = covariates_in(given, ended, space)
        else:
            sides, columns = [column(name, x, len(ended)) for name, x in given.items()], None
        if space is None:
            space = columns if columns and sides[0].dtype.names else infer_space(*sides)
        return cls(sides, columns, space, _encoded(sides, space))

    def settled(self, states: Ints, episodes: Column | None) -> Self:
        """Return them in a space that is finite only if their states [n] repeat."""
        here = self.sides[0]
        is_several = here.ndim > 1 or len(here.dtype.names or ()) > 1
        if isinstance(self.space, spaces.Box) and any(x.dtype.kind == "f" for x in self.sides):
            space: Space = self.space
        elif _repeat(states, episodes if is_several else None):
            space = self.space if is_finite(self.space) else self._finite_space()
        elif here.dtype.kind in "biuf":
            space = box_around(np.concatenate(self.sides))
        else:
            space = self.columns or Columns.of(self.space)
        if self.columns not in (None, space):
            named(space, self.columns)
        if space is self.space:
            return self
        return self._replace(space=space, encoded=_encoded(self.sides, space))

    def followed_by(self, rows: Ints) -> Self:
        """Return them with the observations of some rows [n] as the next ones."""
        [here], [encoded] = self.sides, self.encoded
        return self._replace(sides=[here, here[rows]], encoded=[encoded, encoded[rows]])

    def _finite_space(self) -> Space:
        """Return a grid, if they are whole numbers that are positions in one, or else the rows."""
        if isinstance(box := self.space, spaces.Box):
            bits = np.log2(box.high - box.low.clip(max=0) + 1)
            are_positions = min(bits.sum(), 2 * bits.max()) < np.log2(LARGEST_POSITION)
            if (self.columns is None or are_positions) and bits.sum() < 62:
                return grid_in(box)
        if self.columns is None:
            return self.space
        points = np.concatenate(self.encoded)
        distinct = points[np.unique(keys_of(points), return_index=True)[1]].astype(float)
        rows = self.columns.decode(distinct[np.lexsort(distinct.T[::-1])])
        return Names(row_names(self.columns, rows))


def keys_of(rows: Column) -> Ints:
    """Return numbers [n] as they are, and a 64-bit hash of each of rows [n, ...] of numbers."""
    if rows.ndim == 1:
        return rows
    flat = rows.reshape(len(rows), -1)
    odd = np.random.default_rng(0).integers(2**64, size=flat.shape[1], dtype=np.uint64) | 1
    keys = []
    for part in np.array_split(flat, flat.size // _CACHED + 1):
        floats = np.add(part, 0.0, dtype=float, order="C")  # -0.0 becomes 0.0.
        floats[np.isnan(floats)] = np.nan  # There are many.
        bits = floats.view(np.uint64)
        bits ^= bits >> 32  # Round numbers differ only in their high bits.
        keys.append(bits @ odd)
    return np.concatenate(keys).view(np.int64)


def _encoded(sides: list[Column], space: Space) -> list[Column]:
    return [in_space(name, side, space) for name, side in zip(SIDES, sides, strict=False)]


def _repeat(states: Ints, ids: Column | None) -> bool:
    """Say whether states [n] repeat; with the ids of episodes, from one episode to another."""
    distinct, visits = np.unique(states, return_counts=True)
    if np.sum(visits == 1) > max(LONE_ROWS[0] * len(states), LONE_ROWS[1]):
        return False
    if ids is None:
        return True
    episodes = Episodes.of(ids)
    starts = states[episodes.first]
    own_visits = np.bincount(episodes.numbers, states == starts[episodes.numbers])
    is_lone = own_visits == visits[np.searchsorted(distinct, starts)]
    return bool(is_lone.sum() <= max(LONE_STARTS[0] * len(starts), LONE_STARTS[1]))
