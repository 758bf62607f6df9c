"""The episodes of a log: which rows belong together, in what order, and how each ended."""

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

# Rows count as in order while they break off less than this share as often as shuffled ones would.
MOST_BREAKS = 0.4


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

    @property
    def is_last(self) -> Bools:
        """[n]."""
        return self.last[self.numbers] == np.arange(len(self.numbers))

    def rows_of(self, chosen: Ints) -> Ints:
        """Return the rows of some episodes, one episode after another."""
        lengths = self.lengths[chosen]
        shifts = np.repeat(self.bounds[chosen] - (lengths.cumsum() - lengths), lengths)
        return self.order[shifts + np.arange(len(shifts))]


@dataclass(frozen=True, eq=False)
class LoggedEpisodes(Episodes):
    starts: Ints
    whole: Bools
    outcomes: Ints


def ids_from_flags(is_last: Bools) -> Ints:
    """Return each row's episode, for rows in order, given those [n] on which one is over."""
    return np.cumsum(is_last) - is_last


def ids_from_order(states: Column, next_states: Column, is_over: Bools) -> Ints | None:
    """Return each row's episode, or None if the rows are not in order.

    An episode is over where a row says so, or the next row starts elsewhere than it arrived.
    """
    goes_on, breaks = ~is_over[:-1], next_states[:-1] != states[1:]
    ids = np.append(0, np.cumsum(breaks | ~goes_on))
    cut_lengths = np.unique(np.bincount(ids)[ids[:-1][breaks & goes_on]])
    if not len(cut_lengths) or (len(cut_lengths) == 1 and cut_lengths[0] > 1):
        return ids  # Nothing breaks off, or only at a time limit, however short.
    counts = np.unique(states, return_counts=True)[1]
    chance = 1 - np.sum((counts / len(states)) ** 2) if len(counts) > 1 else 1
    # A log that is sorted by state seems to run on wherever a step stays put.
    for judged in (goes_on, goes_on & (states != next_states)[:-1]):
        if np.count_nonzero(breaks & judged) > MOST_BREAKS * chance * np.count_nonzero(judged):
            return None
    return ids


def check_continuity(rows: Episodes, states: Column, next_states: Column, is_over: Bools) -> None:
    """Refuse episodes whose rows do not lead from one to the next."""
    inner = ~rows.is_last
    _refuse(
        "episodes",
        inner & is_over,
        "This row ends its episode, which has later rows. Give each episode an id of its own",
    )
    _refuse(
        "episodes",
        inner & (next_states != states[rows.following]),
        "The next row of this episode does not start at this row's next observation. Sort the "
        "rows by time, and drop any episode that lacks some",
    )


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


def endings_from_outcomes(states: Column, next_states: Column, outcome_numbers: Ints) -> Bools:
    """Return the rows that have an outcome, for a log that marks its endings in no other way."""
    marked = outcome_numbers != NO_OUTCOME
    runs_on = marked[:-1] & (next_states[:-1] == states[1:])
    if marked.all() or 2 * runs_on.sum() > marked.sum():
        rule = "Nothing shows where episodes end. Mark that by `terminated`, or give them ids"
        raise UnfitColumnError("outcomes", None, rule)
    return marked


def final_outcomes(rows: Episodes, terminated: Bools, outcome_numbers: Ints) -> Ints:
    """Return outcomes on last rows alone, though each may have been given on earlier ones too."""
    marked = outcome_numbers != NO_OUTCOME
    _refuse(
        "outcomes",
        marked & (outcome_numbers != outcome_numbers[rows.last][rows.numbers]),
        "This row has an outcome that its episode's last row lacks. Give an episode's one outcome "
        "on its last row, or on all its rows",
    )
    _refuse(
        "outcomes",
        terminated & ~marked,
        "This row terminates without an outcome. Give it one, or drop its episode",
    )
    return np.where(rows.is_last, outcome_numbers, NO_OUTCOME)


def check_starts_repeat(starts: Ints, is_countable: bool) -> None:
    """Refuse same_start where episodes, which begin in states [E], have none to compare with."""
    alone = np.count_nonzero(np.unique(starts, return_counts=True)[1] == 1)
    if (alone == len(starts) > 1) if is_countable else (2 * alone > len(starts)):
        raise ValueError(
            f"With same_start=True a log's starts must repeat, but {alone:,} of its "
            f"{len(starts):,} episodes begin where no other does. Log more episodes from each "
            "start, or leave it out."
        )


def _refuse(name: str, wrong: Bools, rule: str) -> None:
    if wrong.any():
        raise UnfitColumnError(name, int(wrong.argmax()), rule)
