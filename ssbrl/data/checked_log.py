"""A log's columns: checked against each other, numbered, and then never changed."""

import inspect
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Arguments, Bools, Column, Floats, Ints, Space
from ssbrl.data import columns as checked
from ssbrl.data.columns import SPACES, column, flags
from ssbrl.data.endings import Marks
from ssbrl.data.episodes import Episodes, check_starts_repeat
from ssbrl.data.observations import Observations, keys_of
from ssbrl.data.outcomes import numbered_outcomes
from ssbrl.data.successors import successor_rows
from ssbrl.spaces import Columns, Index, is_finite, objects


class CheckedLog:
    """What Transitions holds, which documents the arguments. Nothing else here is public.

    action_numbers, reply_numbers: [n]. Without an opponent, every reply is 0.
    outcome_labels: the distinct outcomes, sorted if they can be.
    outcome_numbers: [n], into those on an episode's last row, and otherwise NO_OUTCOME.
    """

    _is_built = False

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike | None,
        next_observations: ArrayLike | None,
        *,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        opponent_actions: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        next_masks: ArrayLike | None = None,
        opponent_masks: ArrayLike | None = None,
        next_opponent_masks: ArrayLike | None = None,
        observation_space: Space | None = None,
        action_space: Space | None = None,
        opponent_space: Space | None = None,
        discount: float | None = None,
        episodes: ArrayLike | Literal[False] | None = None,
        outcomes: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        same_start: bool = False,
    ) -> None:
        self.rewards = checked.reward_column(rewards, actions)
        n = len(self.rewards)
        ends = None if terminated is None else flags("terminated", terminated, (n,))
        self.outcome_labels, outcome_numbers = numbered_outcomes(outcomes, n, ends)
        if rewards is None and not self.outcome_labels:
            raise ValueError("A log needs rewards or outcomes, but has neither.")
        self.discount = (
            None if discount is None else checks.number("discount", discount, low=0, high=1)
        )
        self.probabilities = (
            None if probabilities is None else checked.probability_column(probabilities, n)
        )
        given = (observation_space, action_space, opponent_space)
        self._inferred = [name for name, space in zip(SPACES, given, strict=True) if space is None]
        optional = {"next_observations": next_observations, "terminated": terminated}
        optional |= {"next_masks": next_masks, "next_opponent_masks": next_opponent_masks}
        self._left_out = {x for x, y in (optional | {"episodes": episodes}).items() if y is None}
        self.same_start = bool(checks.one_of("same_start", same_start, (False, True)))

        own_masks, replies = (masks, next_masks), (opponent_masks, next_opponent_masks)
        self.actions, self.action_space, self.action_numbers = checked.player_columns(
            "actions", actions, n, action_space, own_masks
        )
        self.opponent_actions = self.opponent_space = None
        self.reply_numbers = np.zeros(n, dtype=np.int64)
        if opponent_actions is not None:
            self.opponent_actions, self.opponent_space, self.reply_numbers = checked.player_columns(
                "opponent_actions", opponent_actions, n, opponent_space, replies
            )
        elif any(each is not None for each in (opponent_space, *replies)):
            raise ValueError("A log with an opponent's space or masks needs opponent_actions too.")

        marks = Marks(
            None if episodes is None or episodes is False else column("episodes", episodes, n),
            ends,
            None if truncated is None else flags("truncated", truncated, (n,)),
            outcome_numbers,
        )
        observed = Observations.of(
            observations, next_observations, marks.is_ending, observation_space
        )
        # Episodes are found from the states, and the states' space from the episodes.
        states, *next_states = map(keys_of, observed.encoded)
        if next_states:
            whole = marks.with_successors(states, next_states[0], episodes is not False)
        else:
            whole = marks.without_successors()
        self.episodes, self.terminated, self.truncated, self.outcome_numbers = whole
        if observation_space is None:
            observed = observed.settled(states, self.episodes)
        following = None
        if not next_states:
            choices = self.action_numbers * (self.reply_numbers.max() + 1) + self.reply_numbers
            following = successor_rows(
                self.by_episode, self.truncated, observed.encoded[0], choices
            )
            observed = observed.followed_by(following)
        self.observation_space = observed.space
        self.observations, self.next_observations = observed.sides
        self._here, self._next = observed.encoded
        self.outcomes = None
        if self.outcome_labels:
            self.outcomes = objects([*self.outcome_labels, None])[self.outcome_numbers]

        # Many envs offer nothing after a time-out, though the state still has its actions.
        is_cut = self.truncated & (marks.ids is not None or truncated is not None)
        self.masks, self.next_masks = self._masks(
            "masks", self.action_space, own_masks, following, is_cut
        )
        self.opponent_masks, self.next_opponent_masks = self._masks(
            "opponent_masks", self.opponent_space, replies, following, is_cut
        )
        self.__setstate__({})  # From here on it is read-only.
        if self.same_start:
            check_starts_repeat(self.states[self.by_episode.first], self.is_countable)

    def __len__(self) -> int:
        return len(self.rewards)

    def __setattr__(self, name: str, value: object) -> None:
        if self._is_built:
            raise AttributeError(
                f"A log cannot be changed, so its {name} cannot be set. Build a new one, with "
                "Transitions(...) or with Transitions.from_frame on an edited log.to_frame()."
            )
        super().__setattr__(name, value)

    def __setstate__(self, attributes: Arguments) -> None:
        vars(self).update(attributes, _is_built=True)
        for each in vars(self).values():
            if isinstance(each, np.ndarray):
                _read_only(each)

    @property
    def is_countable(self) -> bool:
        """Whether states are few, or repeat enough, to be told apart by number alone."""
        return is_finite(self.observation_space)

    @cached_property
    def columns(self) -> Columns:
        """An observation's k columns."""
        return Columns.of(self.observation_space)

    @cached_property
    def points(self) -> Floats:
        """[n, k], the observations as `columns` encodes them."""
        return self._points(self._here)

    @cached_property
    def next_points(self) -> Floats:
        """[n, k]."""
        return self._points(self._next)

    @property
    def states(self) -> Ints:
        """[n], each observation's number: in its space if that is finite, or else in the log."""
        return self._here if self.is_countable else self._distinct[1][: len(self)]

    @property
    def next_states(self) -> Ints:
        """[n]."""
        return self._next if self.is_countable else self._distinct[1][len(self) :]

    def observations_of(self, states: Ints) -> Column:
        """Return a batch of the observation space's elements.

        states: their numbers.
        """
        if self.is_countable:
            return Index(self.observation_space).elements(states)
        rows = np.concatenate([self._here, self._next])[self._distinct[0][states]]
        return self.columns.records(rows) if isinstance(self.observation_space, Columns) else rows

    @cached_property
    def by_episode(self) -> Episodes:
        """Where each episode's rows are."""
        if self.episodes is None:
            raise ValueError(
                "This log has no episodes: its rows do not lead from one to the next, as when they "
                "are shuffled or come from `sample`. Give it `episodes` (in a file, the column "
                "episode), keep its rows in order of time, or make it with `collect`."
            )
        return Episodes.of(self.episodes)

    @cached_property
    def _distinct(self) -> tuple[Ints, Ints]:
        """Among observations and then next ones: each state's first row, and each row's state."""
        keys = keys_of(np.concatenate([self._here, self._next]))
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        return firsts, _read_only(numbers)

    def _points(self, placed: Column) -> Floats:
        if not self.is_countable:
            return _read_only(placed.reshape(len(self), -1).astype(float, copy=False))
        states, numbers = np.unique(placed, return_inverse=True)
        return _read_only(self.columns.encode(self.observations_of(states))[numbers])

    def _arguments(self) -> Arguments:
        own = {name: vars(self)[name] for name in _ARGUMENTS}
        return own | {"episodes": False if self.episodes is None else self.episodes}

    def _rebuilt(self, arguments: Arguments, **replaced: object) -> Self:
        # A part of a log keeps same_start, though its own few starts may not repeat.
        log = type(self)(**arguments)
        vars(log).update({"same_start": self.same_start, "_left_out": self._left_out} | replaced)
        return log

    def _part(self, rows: Ints | Bools | slice, **replaced: object) -> Self:
        """Return some rows of every column, with some attributes replaced."""
        kept = {
            name: each[rows] if isinstance(each, np.ndarray) else each
            for name, each in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
        part = object.__new__(type(self))
        part.__setstate__(kept | replaced)
        return part

    def _masks(
        self,
        name: str,
        space: Space | None,
        given: tuple[ArrayLike | None, ArrayLike | None],
        following: Ints | None,
        is_cut: Bools,
    ) -> tuple[Bools | None, Bools | None]:
        """Return a player's masks before and after each step.

        following: [n], the rows that show the next observations, if the log has none of its own.
        """
        if space is None or all(each is None for each in given):
            return None, None
        shape = (len(self), Index(space, role="action").size)
        before = None if given[0] is None else flags(name, given[0], shape)
        if before is not None and given[1] is None:
            if following is not None:
                return before, before[following]
            # A next state has the mask of a row that acts in it, if there is one.
            states, rows = np.unique(self.states, return_index=True)
            found = checked.places_in(states, self.next_states)
            return before, before[rows[found]] | (found < 0)[:, None]
        after = flags(f"next_{name}", given[1], shape)
        is_empty = ~after.any(axis=1)
        after[is_empty & is_cut] = True
        if (stuck := is_empty & ~is_cut & ~self.terminated).any():
            raise ValueError(
                f"next_{name} leaves no action after transition {stuck.argmax()}, which is not "
                "terminated. Mark it terminated, or correct its mask. If it was only cut off, "
                "show that by `truncated`."
            )
        return before, after


_ARGUMENTS = [name for name in inspect.signature(CheckedLog).parameters if name != "same_start"]


def _read_only(array: Column) -> Column:
    array.flags.writeable = False
    return array
