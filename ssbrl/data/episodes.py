"""The episodes of a log: which rows belong together, in what order, and how each ended."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ssbrl.aliases import Bools, Element, Ints
from ssbrl.data.columns import Column, UnfitColumnError, is_missing, numbered
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.spaces import plain

# Rows count as in order while they break off less than this share as often as shuffled ones would.
MOST_BREAKS = 0.4


@dataclass(frozen=True, eq=False)
class EpisodeRows:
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
class LoggedEpisodes(EpisodeRows):
    """A log's episodes, with how each began and ended."""

    starts: Ints  # [E], its first state's number; continuous starts are numbered among themselves
    whole: Bools  # [E], whether it terminated or has an outcome, and so was not cut off
    outcomes: Ints  # [E], into the log's outcome_labels, or NO_OUTCOME


def episodes_of(
    rows: EpisodeRows, states: Column, terminated: Bools, outcome_numbers: Ints
) -> LoggedEpisodes:
    starts, outcomes = states[rows.first], outcome_numbers[rows.last]
    if starts.ndim > 1:
        starts = np.unique(starts, axis=0, return_inverse=True)[1].ravel()
    whole = terminated[rows.last] | (outcomes != NO_OUTCOME)
    return LoggedEpisodes(rows.numbers, rows.order, rows.bounds, starts, whole, outcomes)


def ids_from_order(states: Column, next_states: Column, terminated: Bools) -> Ints | None:
    """Return each row's episode, or None if the rows are not in order.

    An episode is over where a row terminates, or the next row starts elsewhere than it arrived.
    """
    goes_on, breaks = ~terminated[:-1], ~_alike(next_states[:-1], states[1:])
    ids = np.append(0, np.cumsum(breaks | ~goes_on))
    cut_lengths = np.unique(np.bincount(ids)[ids[:-1][breaks & goes_on]])
    if len(cut_lengths) == 1 and cut_lengths[0] > 1:  # A time limit, however short.
        return ids
    chance = 1.0
    if states.ndim == 1:
        distinct, counts = np.unique(states, return_counts=True)
        chance -= np.sum((counts / len(states)) ** 2) if len(distinct) > 1 else 0
    # A log that is sorted by state seems to run on wherever a step stays put.
    for judged in (goes_on, goes_on & ~_alike(states, next_states)[:-1]):
        if np.count_nonzero(breaks & judged) > MOST_BREAKS * chance * np.count_nonzero(judged):
            return None
    return ids


def check_continuity(
    rows: EpisodeRows, states: Column, next_states: Column, terminated: Bools
) -> None:
    """Refuse episodes whose rows do not lead from one to the next."""
    inner = ~rows.is_last
    _refuse(
        "episodes",
        inner & terminated,
        "This row terminates, but its episode has later rows. Give each episode an id of its own",
    )
    _refuse(
        "episodes",
        inner & ~_alike(next_states, states[rows.following]),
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
    runs_on = marked[:-1] & _alike(next_states[:-1], states[1:])
    if marked.all() or 2 * runs_on.sum() > marked.sum():
        rule = "Nothing shows where episodes end. Mark that by `terminated`, or give them ids"
        raise UnfitColumnError("outcomes", None, rule)
    return marked


def final_outcomes(rows: EpisodeRows, terminated: Bools, outcome_numbers: Ints) -> Ints:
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


def check_starts_repeat(episodes: LoggedEpisodes, are_finite: bool) -> None:
    """Refuse same_start where episodes have nothing to be compared with."""
    alone = np.count_nonzero(np.unique(episodes.starts, return_counts=True)[1] == 1)
    if (alone == len(episodes) > 1) if are_finite else (2 * alone > len(episodes)):
        cause = "Log more episodes from each start" if are_finite else "Bin continuous starts"
        raise ValueError(
            f"With same_start=True a log's starts must repeat, but {alone:,} of its "
            f"{len(episodes):,} episodes begin where no other does. {cause}, or leave it out."
        )


def _alike(first: Column, second: Column) -> Bools:
    return (first == second).all(axis=tuple(range(1, first.ndim)))


def _refuse(name: str, wrong: Bools, rule: str) -> None:
    if wrong.any():
        raise UnfitColumnError(name, int(wrong.argmax()), rule)
