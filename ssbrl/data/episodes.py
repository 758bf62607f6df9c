"""The episodes of a log: which rows belong together, in what order, and their outcomes."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ssbrl.aliases import Bools, Element, Ints
from ssbrl.data.columns import Column, UnfitColumnError, numbered
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.spaces import is_missing, plain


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
        numbers = np.repeat(numbered(ids[heads].tolist())[1], np.diff(heads, append=len(ids)))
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


def numbered_outcomes(outcomes: ArrayLike | None, n: int) -> tuple[tuple[Element, ...], Ints]:
    """Return the distinct outcomes, sorted, and each row's number among them or NO_OUTCOME."""
    numbers = np.full(n, NO_OUTCOME)
    if outcomes is None:
        return (), numbers
    items = outcomes.tolist() if hasattr(outcomes, "tolist") else outcomes
    if not isinstance(items, list | tuple) or len(items) != n:
        raise ValueError(
            f"outcomes must have {n} entries, one for each row, with None where there is none."
        )
    rows = [row for row, item in enumerate(items) if item is not None]
    given = [items[row] for row in rows]
    distinct, which = numbered(
        list(map(tuple, given)) if getattr(outcomes, "ndim", 1) > 1 else given
    )
    order = [at for at, item in enumerate(distinct) if not is_missing(item)]
    with suppress(TypeError, ValueError):  # Outcomes need not have an order.
        order = sorted(order, key=distinct.__getitem__)
    labels, positions = [plain(distinct[at]) for at in order], np.full(len(distinct), NO_OUTCOME)
    positions[order] = np.arange(len(order))
    numbers[rows] = positions[which]
    # A column of whole numbers turns to floats as soon as it has a gap.
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = list(map(int, labels))
    return tuple(labels), numbers


def on_last_rows(outcomes: Column, last: Ints, terminated: Bools) -> Column | None:
    """Return a column of episodes' outcomes, or None if one terminated without any."""
    if any(map(is_missing, numbered(outcomes[terminated[last]].tolist())[0])):
        return None
    column = np.full(len(terminated), None)
    column[last] = outcomes
    return column


def check_starts_repeat(starts: Ints, is_countable: bool) -> None:
    """Refuse same_start where episodes, which begin in states [E], have none to compare with."""
    alone = np.count_nonzero(np.unique(starts, return_counts=True)[1] == 1)
    if (alone == len(starts) > 1) if is_countable else (2 * alone > len(starts)):
        raise ValueError(
            f"With same_start=True a log's starts must repeat, but {alone:,} of its "
            f"{len(starts):,} episodes begin where no other does. Log more episodes from each "
            "start, or leave it out."
        )
