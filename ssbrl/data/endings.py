"""Where a log's episodes end, and which of them were only cut off.

Without ids, an episode is over where a flag or an outcome says so, or where the next row starts
elsewhere than this one arrived. Rows that look shuffled have no episodes. With no flags and no next
observations either, each row is one decision.

Without `terminated`, an outcome ends its episode. Without outcomes, each last row that is not
truncated does. But where there are next observations and no flags at all, a row ends only if it
leads to a dead end: a state where episodes stop and nobody acts.

States here are [n] numbers that are equal where observations are.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Column, Ints
from ssbrl.data.columns import places_in
from ssbrl.data.episodes import Episodes, ids_from_flags
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.readers.roles import UnfitColumnError

# Rows count as in order while they break off less than this share as often as shuffled ones would.
MOST_BREAKS = 0.4
SIGNIFICANCE = 0.01  # of the test for dead ends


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

    @property
    def shows_endings(self) -> bool:
        return self.terminated is not None or bool(self.is_ending.any())

    def without_successors(self) -> "Marks":
        """Return the whole marks of a log with no next observations, whose rows are in order."""
        ids = self.ids
        if ids is None:
            is_unmarked = self.terminated is None and not self.is_over.any()
            ids = ids_from_flags(self.is_over | is_unmarked)
        episodes = Episodes.of(ids)
        terminated = self.terminated if self.shows_endings else _uncut(self, episodes)
        marks = _checked(self._replace(ids=ids, terminated=terminated), episodes)
        return marks._replace(terminated=episodes.is_last & ~marks.truncated)

    def with_successors(self, states: Ints, next_states: Ints, are_related: bool) -> "Marks":
        """Return the whole marks of a log with next observations. Its ids may still be None."""
        marks = self
        if are_related and not self.shows_endings and self.truncated is None:
            marks = self._replace(terminated=_dead_ends(states, next_states, self.ids))
        elif self.ids is None and self.terminated is None and self.shows_endings:
            _check_outcomes_mark_ends(states, next_states, self.is_ending)
        if are_related and self.ids is None:
            marks = marks._replace(ids=ids_from_order(states, next_states, marks.is_over))
        if marks.ids is None:
            if (self.outcomes != NO_OUTCOME).any():
                rule = "Outcomes need episodes. Give them ids, or put the rows in order of time"
                raise UnfitColumnError("outcomes", None, rule)
            ends = marks.is_ending
            return marks._replace(terminated=ends, truncated=marks.is_over & ~ends)

        episodes = Episodes.of(marks.ids)
        # If only the very last row is not truncated, the log may just be unfinished.
        if not marks.shows_endings and (ends := _uncut(marks, episodes))[:-1].any():
            marks = marks._replace(terminated=ends)
        marks = _checked(marks, episodes)
        _refuse(
            "episodes",
            ~episodes.is_last & (next_states != states[episodes.following]),
            "The next row of this episode does not start at this row's next observation. Sort the "
            "rows by time, and drop any episode that lacks some",
        )
        return marks


def _uncut(marks: Marks, episodes: Episodes) -> Bools:
    return episodes.is_last if marks.truncated is None else episodes.is_last & ~marks.truncated


def _checked(marks: Marks, episodes: Episodes) -> Marks:
    """Return marks that leave nothing unsaid, with outcomes on last rows alone."""
    is_last, has_outcome = episodes.is_last, marks.outcomes != NO_OUTCOME
    flags = [x for x in (marks.terminated, marks.truncated) if x is not None]
    _refuse(
        "episodes",
        ~is_last & np.any(flags, axis=0),
        "This row ends its episode, which has later rows. Give each episode an id of its own",
    )
    _refuse(
        "outcomes",
        has_outcome & (marks.outcomes != marks.outcomes[episodes.last][episodes.numbers]),
        "This row has an outcome that its episode's last row lacks. Give an episode's one "
        "outcome on its last row, or on all its rows",
    )
    _refuse(
        "outcomes",
        marks.is_ending & ~has_outcome & has_outcome.any(),
        "This row terminates without an outcome. Give it one, or drop its episode",
    )
    terminated = marks.is_ending & is_last
    outcomes = np.where(is_last, marks.outcomes, NO_OUTCOME)
    return Marks(marks.ids, terminated, is_last & ~terminated & ~has_outcome, outcomes)


def ids_from_order(states: Ints, next_states: Ints, is_over: Bools) -> Ints | None:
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


def _dead_ends(states: Ints, next_states: Ints, ids: Column | None) -> Bools:
    """Flag the last rows that lead where nobody acts, if there are too many for chance.

    An episode that is cut off may also stop in a new state, but only about as often as a row is
    alone in its state (Good, 1953).
    """
    from scipy.special import bdtrc

    distinct, visits = np.unique(states, return_counts=True)
    stops = np.append(next_states[:-1] != states[1:], True)  # The rest are acted in at once.
    stops[stops] = places_in(distinct, next_states[stops]) < 0
    nowhere = np.zeros_like(stops)
    if np.count_nonzero(stops) < 2:
        return nowhere
    if (if_ended := ids_from_order(states, next_states, stops) if ids is None else ids) is None:
        return nowhere
    episodes = Episodes.of(if_ended)
    count = np.count_nonzero(stops := stops & episodes.is_last)
    novelty = (np.count_nonzero(visits == 1) + 1) / (len(states) + 2)
    if count > 1 and bdtrc(count - 1, len(episodes), novelty) < SIGNIFICANCE:
        return stops
    # They may have been cut off. But one time limit would have cut them all at one length.
    if_cut = ids_from_order(states, next_states, nowhere) if ids is None else ids
    if if_cut is not None and 2 * count > len(episodes) and len(set(episodes.lengths[:-1])) > 1:
        raise ValueError(
            "This log's episodes differ in length, but nothing says whether they ended or were "
            "only cut off. Give it `terminated` (in a file, a column of that name), true on each "
            "step after which nothing more could happen, or false throughout."
        )
    return nowhere


def _check_outcomes_mark_ends(states: Ints, next_states: Ints, marked: Bools) -> None:
    runs_on = marked[:-1] & (next_states[:-1] == states[1:])
    if marked.all() or 2 * runs_on.sum() > marked.sum():
        rule = "Nothing shows where episodes end. Mark that by `terminated`, or give them ids"
        raise UnfitColumnError("outcomes", None, rule)


def _refuse(name: str, wrong: Bools, rule: str) -> None:
    if wrong.any():
        raise UnfitColumnError(name, int(wrong.argmax()), rule)
