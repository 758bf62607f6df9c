"""Where a log's episodes end, and which of them were only cut off.

States here are [n] values of any kind that are equal where observations are.
"""

from typing import NamedTuple, Self

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.data.columns import Column, places_in
from ssbrl.data.episodes import Episodes, ids_from_flags
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.readers.roles import UnfitColumnError

# Rows count as in order while they break off less than this share as often as shuffled ones would.
MOST_BREAKS = 0.4
SIGNIFICANCE = 0.01
MOST_DONORS = 2_000  # for each action, among which the nearest is sought


class Marks(NamedTuple):
    """What a log says of its episodes, for each of n rows. What it leaves unsaid is None."""

    ids: Column | None
    terminated: Bools
    truncated: Bools
    outcomes: Ints  # or NO_OUTCOME

    @property
    def is_ending(self) -> Bools:
        """[n]. An outcome may be repeated on all of an episode's rows, so flags come first."""
        return self.outcomes != NO_OUTCOME if self.terminated is None else self.terminated

    @property
    def is_over(self) -> Bools:
        """[n]."""
        return self.is_ending if self.truncated is None else self.is_ending | self.truncated

    def without_successors(self) -> Self:
        """Return the marks of a log with no next observations, whose rows must be in order."""
        is_silent = self.terminated is None and not self.is_over.any()
        ids = self.ids
        if ids is None:
            ids = np.arange(len(self.outcomes)) if is_silent else ids_from_flags(self.is_over)
        rows = Episodes.of(ids)
        if self.terminated is None and not self.is_ending.any():
            return self._replace(ids=ids, terminated=self._uncut(rows)).completed(rows)
        marks = self._replace(ids=ids).completed(rows)
        return marks._replace(terminated=rows.is_last & ~marks.truncated)

    def with_successors(self, states: Column, next_states: Column, may_be_ordered: bool) -> Self:
        """Return the marks of a log with next observations. Without episodes, ids stay None."""
        is_silent, ids = self.terminated is None and not self.is_ending.any(), self.ids
        if ids is None and self.terminated is None and not is_silent:
            _check_outcomes_mark_ends(states, next_states, self.is_ending)
        if ids is None and may_be_ordered:
            ids = ids_from_order(states, next_states, self.is_over)
        if is_silent and self.truncated is None and (may_be_ordered or ids is not None):
            dead_ends = _dead_ends(states, next_states, self.ids, ids)
            return self._replace(terminated=dead_ends).with_successors(
                states, next_states, may_be_ordered
            )
        if ids is None:
            if (self.outcomes != NO_OUTCOME).any():
                rule = "Outcomes need episodes. Give them ids, or put the rows in order of time"
                raise UnfitColumnError("outcomes", None, rule)
            return self._replace(
                terminated=self.is_ending, truncated=self.is_over & ~self.is_ending
            )

        rows = Episodes.of(ids)
        marks = self._replace(ids=ids)
        if is_silent and (ends := self._uncut(rows))[:-1].any():  # The last may just be unfinished.
            marks = marks._replace(terminated=ends)
        marks = marks.completed(rows)
        _refuse(
            "episodes",
            ~rows.is_last & (next_states != states[rows.following]),
            "The next row of this episode does not start at this row's next observation. Sort the "
            "rows by time, and drop any episode that lacks some",
        )
        return marks

    def _uncut(self, rows: Episodes) -> Bools:
        return rows.is_last if self.truncated is None else rows.is_last & ~self.truncated

    def completed(self, rows: Episodes) -> Self:
        """Return marks that leave nothing unsaid, with outcomes on last rows alone."""
        is_marked = self.outcomes != NO_OUTCOME
        flagged = [x for x in (self.terminated, self.truncated) if x is not None]
        _refuse(
            "episodes",
            ~rows.is_last & np.any(flagged, axis=0),
            "This row ends its episode, which has later rows. Give each episode an id of its own",
        )
        _refuse(
            "outcomes",
            is_marked & (self.outcomes != self.outcomes[rows.last][rows.numbers]),
            "This row has an outcome that its episode's last row lacks. Give an episode's one "
            "outcome on its last row, or on all its rows",
        )
        _refuse(
            "outcomes",
            self.is_ending & ~is_marked & is_marked.any(),
            "This row terminates without an outcome. Give it one, or drop its episode",
        )
        terminated = self.is_ending & rows.is_last
        outcomes = np.where(rows.is_last, self.outcomes, NO_OUTCOME)
        return type(self)(self.ids, terminated, rows.is_last & ~terminated & ~is_marked, outcomes)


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


def donors_of(cut: Ints, went_on: Ints, states: Ints | Floats, choices: Ints) -> Ints:
    """Return a like row that went on, for each row that was cut off before its successor showed.

    Such a row is known not to have ended. To drop it, and keep the rows that did, would make
    endings seem too common. So it borrows a successor (hot-deck imputation).

    cut, went_on: row numbers. states: [n] numbers, or points [n, k]. choices: [n].
    """
    from scipy.spatial import KDTree

    rng = np.random.default_rng(0)
    donors = rng.choice(went_on, len(cut))
    if states.ndim == 1:
        for keys in (states, states * (choices.max() + 1) + choices):  # The closer match is kept.
            pool = went_on[np.argsort(keys[went_on], kind="stable")]
            low, high = (np.searchsorted(keys[pool], keys[cut], x) for x in ("left", "right"))
            donors[low < high] = pool[rng.integers(low[low < high], high[low < high])]
        return donors
    known = np.ma.masked_invalid(states.reshape(len(states), -1))
    scaled = ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0)
    for choice in np.intersect1d(choices[cut], choices[went_on]):
        pool = rng.permutation(went_on[choices[went_on] == choice])[:MOST_DONORS]
        own = choices[cut] == choice
        donors[own] = pool[KDTree(scaled[pool]).query(scaled[cut[own]])[1]]
    return donors


def _dead_ends(
    states: Column, next_states: Column, given: Column | None, ids: Column | None
) -> Bools:
    """Return the rows that end, in a log that marks none: those that lead where nobody acts.

    An episode that is cut off may also stop in a new state, but only about as often as a row is
    alone in its state (Good, 1953). Episodes have the ids that were `given`, or else those found.
    """
    from scipy.special import bdtrc

    distinct, visits = np.unique(states, return_counts=True)
    stops = np.append(next_states[:-1] != states[1:], True)  # The rest are acted in at once.
    stops[stops] = places_in(distinct, next_states[stops]) < 0
    if np.count_nonzero(stops) < 2:
        return np.zeros_like(stops)
    explained = given if given is not None else ids_from_order(states, next_states, stops)
    if explained is None:
        return np.zeros_like(stops)
    rows = Episodes.of(explained)
    count = np.count_nonzero(stops := stops & rows.is_last)
    novelty = (np.count_nonzero(visits == 1) + 1) / (len(states) + 2)
    if count > 1 and bdtrc(count - 1, len(rows), novelty) < SIGNIFICANCE:
        return stops
    lengths = () if ids is None else Episodes.of(ids).lengths
    if 2 * count > len(lengths) and len(set(lengths[:-1])) > 1:
        raise ValueError(
            "This log's episodes differ in length, but nothing says whether they ended or were "
            "only cut off. Give it `terminated` (in a file, a column of that name), true on each "
            "step after which nothing more could happen, or false throughout."
        )
    return np.zeros_like(stops)


def _check_outcomes_mark_ends(states: Column, next_states: Column, marked: Bools) -> None:
    runs_on = marked[:-1] & (next_states[:-1] == states[1:])
    if marked.all() or 2 * runs_on.sum() > marked.sum():
        rule = "Nothing shows where episodes end. Mark that by `terminated`, or give them ids"
        raise UnfitColumnError("outcomes", None, rule)


def _refuse(name: str, wrong: Bools, rule: str) -> None:
    if wrong.any():
        raise UnfitColumnError(name, int(wrong.argmax()), rule)
