"""The episodes of a log: which rows belong together, and in what order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ssbrl.aliases import Bools, Column, Ints
from ssbrl.data.columns import numbered
from ssbrl.readers.roles import UnfitColumnError


@dataclass(frozen=True, eq=False)
class Episodes:
    """Where E episodes lie among n rows. They are numbered in the order in which they begin."""

    numbers: Ints  # [n], each row's episode
    order: Ints  # [n], the rows, one episode after another
    bounds: Ints  # [E + 1]; episode e is order[bounds[e]:bounds[e + 1]]

    @classmethod
    def of(cls, ids: Column) -> Self:
        """Return the episodes of rows [n] that are in order of time, but may be interleaved."""
        if ids.ndim != 1:
            raise UnfitColumnError("episodes", None, "Each row needs one number or name")
        heads = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
        are_rising = ids.dtype != object and (ids[1:] >= ids[:-1]).all()
        runs = np.arange(len(heads)) if are_rising else numbered(ids[heads].tolist())[1]
        numbers = np.repeat(runs, np.diff(heads, append=len(ids)))
        bounds = np.append(0, np.bincount(numbers).cumsum())
        return cls(numbers, np.argsort(numbers, kind="stable"), bounds)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def first(self) -> Ints:
        """[E], each episode's first row."""
        return self.order[self.bounds[:-1]]

    @cached_property
    def last(self) -> Ints:
        """[E], each episode's last row."""
        return self.order[self.bounds[1:] - 1]

    @property
    def lengths(self) -> Ints:
        """[E], in rows."""
        return np.diff(self.bounds)

    @property
    def following(self) -> Ints:
        """[n], the next row of the same episode; for a last row, itself."""
        rows = np.empty_like(self.order)
        rows[self.order[:-1]], rows[self.last] = self.order[1:], self.last
        return rows

    @cached_property
    def is_last(self) -> Bools:
        """[n]."""
        return self.last[self.numbers] == np.arange(len(self.numbers))

    def rows_of(self, chosen: Ints) -> Ints:
        """Return the rows of some episodes, one episode after another."""
        lengths = self.lengths[chosen]
        shifts = np.repeat(self.bounds[chosen] - (lengths.cumsum() - lengths), lengths)
        return self.order[shifts + np.arange(len(shifts))]


def ids_from_flags(is_last: Bools) -> Ints:
    """Return each row's episode, for rows in order, given those [n] on which one is over."""
    return np.cumsum(is_last) - is_last


def check_starts_repeat(starts: Ints, is_countable: bool) -> None:
    """Refuse same_start where episodes, which begin in states [E], have none to compare with."""
    alone = np.count_nonzero(np.unique(starts, return_counts=True)[1] == 1)
    if (alone == len(starts) > 1) if is_countable else (2 * alone > len(starts)):
        raise ValueError(
            f"With same_start=True a log's starts must repeat, but {alone:,} of its "
            f"{len(starts):,} episodes begin where no other does. Log more episodes from each "
            "start, or leave it out."
        )
