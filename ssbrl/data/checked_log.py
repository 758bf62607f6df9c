"""A log's columns: checked against each other, numbered, and checked again once edited."""

import copy
import inspect
import warnings
import zlib
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Ints, Space
from ssbrl.data import columns as checked
from ssbrl.data import episodes as episodic
from ssbrl.data.columns import SPACES, USES, Arguments, column, flags, in_space
from ssbrl.data.episodes import EpisodeRows, LoggedEpisodes
from ssbrl.spaces import Index, is_finite


class CheckedLog:
    """What Transitions holds, which documents the arguments.

    state_numbers, next_state_numbers: [n] in a finite space, and otherwise [n, *shape].
    action_numbers, reply_numbers: [n]. Without an opponent, every reply is 0.
    outcome_labels: the distinct outcomes, sorted if they can be.
    outcome_numbers: [n], into those on an episode's last row, and otherwise NO_OUTCOME.

    These follow from the columns, which a user may edit. So each way into a log, `signature` and
    `within` among them, begins with `_refresh`.
    """

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike | None,
        next_observations: ArrayLike | None,
        *,
        terminated: ArrayLike | None = None,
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
        self.outcome_labels, self.outcome_numbers = episodic.numbered_outcomes(outcomes, n)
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

        self._goes_by_order = episodes is None
        self.episodes = rows = None
        if episodes is not None and episodes is not False:
            self.episodes = column("episodes", episodes, n)
            rows = EpisodeRows.of(self.episodes)
        self.observations = column("observations", observations, n)
        if next_observations is not None:
            self.next_observations = column("next_observations", next_observations, n)
        elif rows is None:
            raise ValueError("A log needs next_observations, or episodes to find them by.")
        else:
            self.next_observations = self.observations[rows.following]
        if observation_space is None:
            observation_space = checked.infer_space(self.observations, self.next_observations)
        self.observation_space = observation_space
        self.state_numbers = in_space("observations", self.observations, observation_space)
        self.next_state_numbers = in_space(
            "next_observations", self.next_observations, observation_space
        )
        self.terminated: Bools = flags(
            "terminated", np.zeros(n) if terminated is None else terminated, (n,)
        )
        self._settle_endings(rows, terminated is not None, next_observations is not None)

        self.actions = column("actions", actions, n)
        self.action_space = checked.space_of_actions(action_space, self.actions, masks, next_masks)
        self.action_numbers = checked.action_numbers("actions", self.actions, self.action_space)
        self.masks, self.next_masks = self._masks("masks", self.action_space, masks, next_masks)
        self.opponent_actions = self.opponent_space = None
        self.opponent_masks = self.next_opponent_masks = None
        self.reply_numbers = np.zeros(n, dtype=np.int64)
        replies = (opponent_masks, next_opponent_masks)
        if opponent_actions is not None:
            self.opponent_actions = taken = column("opponent_actions", opponent_actions, n)
            self.opponent_space = space = checked.space_of_actions(opponent_space, taken, *replies)
            self.reply_numbers = checked.action_numbers("opponent_actions", taken, space)
            self.opponent_masks, self.next_opponent_masks = self._masks(
                "opponent_masks", space, *replies
            )
        elif any(each is not None for each in (opponent_space, *replies)):
            raise ValueError("A log with an opponent's space or masks needs opponent_actions too.")

        kept: Bools | slice = slice(None)
        if next_observations is None and rows is not None:
            for before, after in checked.MASKS:
                if vars(self)[after] is None and vars(self)[before] is not None:
                    vars(self)[after] = vars(self)[before][rows.following]
            if not (kept := self.terminated | ~rows.is_last).any():
                raise ValueError("No row terminates or has a later one, so none is a transition.")
        self._keep(kept)
        self.same_start = same_start

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def same_start(self) -> bool:
        """Whether an episode is compared only with those that began in the same state."""
        return self._same_start

    @same_start.setter
    def same_start(self, value: bool) -> None:
        if checks.one_of("same_start", value, (False, True)):
            self._refresh()
            episodic.check_starts_repeat(self.by_episode, is_finite(self.observation_space))
        self._same_start = bool(value)

    @cached_property
    def by_episode(self) -> LoggedEpisodes:
        """Where each episode's rows are, and how it began and ended."""
        if self.episodes is None:
            raise ValueError(
                "This log has no episodes: its rows do not lead from one to the next, as when they "
                "are shuffled or come from `sample`. Give it `episodes` (in a file, the column "
                "episode), keep its rows in order of time, or make it with `collect`."
            )
        facts = (self.state_numbers, self.terminated, self.outcome_numbers)
        return episodic.episodes_of(EpisodeRows.of(self.episodes), *facts)

    def _arguments(self) -> Arguments:
        self._refresh()
        own = {name: vars(self)[name] for name in _ARGUMENTS}
        return own | {"episodes": False if self.episodes is None else self.episodes}

    def _as_given(self) -> Arguments:
        return self._arguments() | dict.fromkeys(self._inferred)

    def _refresh(self) -> None:
        """Build the log again if any argument has been replaced, or edited in place."""
        own = {name: vars(self)[name] for name in _ARGUMENTS}
        if not (edited := _edited(own, self._checksums)):
            return
        inferred = [name for name in self._inferred if name not in edited]
        arguments = own | {name: None for name in inferred if edited & set(chain(*USES[name]))}
        if "episodes" not in edited and (self._goes_by_order or self.episodes is None):
            arguments["episodes"] = None if self._goes_by_order else False
        while True:
            try:
                fresh = vars(self._rebuilt(arguments))
                break
            except checked.UnfitColumnError as error:
                if error.name in edited:
                    raise
                notice = f"The edited log no longer fits its {error.name}, and drops them. {error}"
                warnings.warn(notice, stacklevel=2)
                arguments[error.name] = None
        # The user may still hold an array, and edit it again.
        held = {name: own[name] for name in own.keys() - _edited(own, fresh["_checksums"])}
        self._forget()
        vars(self).update(fresh | held, _inferred=inferred)

    def _rebuilt(self, arguments: Arguments) -> Self:
        # A part of a log keeps same_start, though its own few starts may not repeat.
        log = type(self)(**arguments)
        vars(log)["_same_start"] = self.same_start
        return log

    def _part(self, rows: Ints | Bools, **replaced: Ints) -> Self:
        part = copy.copy(self)
        CheckedLog._keep(part, rows, _goes_by_order=False, **replaced)
        return part

    def _keep(self, rows: Ints | Bools | slice, **replaced: object) -> None:
        """Keep some rows of every column, replace some attributes, and note how the log stands."""
        own = vars(self)
        own |= {name: each[rows] for name, each in own.items() if isinstance(each, np.ndarray)}
        own |= replaced
        self._forget()
        self._checksums = {name: _checksum(own[name]) for name in _ARGUMENTS}

    def _forget(self) -> None:
        for name in ("by_episode", "tally"):
            vars(self).pop(name, None)

    def _settle_endings(self, rows: EpisodeRows | None, are_flagged: bool, has_next: bool) -> None:
        """Make terminated, the outcomes and the episodes agree, or say where they cannot."""
        states = (self.state_numbers, self.next_state_numbers)
        if rows is not None:
            episodic.check_continuity(rows, *states, self.terminated)
        if self.outcome_labels and rows is None and not are_flagged:
            self.terminated = episodic.endings_from_outcomes(*states, self.outcome_numbers)
        if self._goes_by_order:
            self.episodes = episodic.ids_from_order(*states, self.terminated)
        self.outcomes = None
        if self.outcome_labels:
            if self.episodes is None:
                rule = "Outcomes need episodes. Give them ids, or put the rows in order of time"
                raise checked.UnfitColumnError("outcomes", None, rule)
            self.outcome_numbers = episodic.final_outcomes(
                rows or EpisodeRows.of(self.episodes), self.terminated, self.outcome_numbers
            )
            self.outcomes = checked.objects([*self.outcome_labels, None])[self.outcome_numbers]
            if not (are_flagged and has_next):
                self.terminated |= self.outcome_numbers >= 0
        elif rows is not None and not (are_flagged or has_next):
            self.terminated = rows.is_last

    def _masks(
        self, name: str, space: Space, before: ArrayLike | None, after: ArrayLike | None
    ) -> tuple[Bools | None, Bools | None]:
        shape = (len(self), Index(space, role="action").size)
        before = None if before is None else flags(name, before, shape)
        if after is None:
            return before, None
        available = flags(f"next_{name}", after, shape)
        stuck = ~available.any(axis=1) & ~self.terminated
        if stuck.any() and self.episodes is not None and not self._goes_by_order:
            # Many envs offer nothing after a time-out, though the state still has its actions.
            is_cut = stuck & EpisodeRows.of(self.episodes).is_last
            available[is_cut], stuck[is_cut] = True, False
        if stuck.any():
            raise ValueError(
                f"next_{name} leaves no action after transition {stuck.argmax()}, which is not "
                "terminated. Mark it terminated, or correct its mask. If it was only cut off, "
                "show that by `episodes`."
            )
        return before, available


_ARGUMENTS = [name for name in inspect.signature(CheckedLog).parameters if name != "same_start"]


def _checksum(value: object) -> tuple[object, ...]:
    if not isinstance(value, np.ndarray):
        return type(value), value
    content = value.tolist() if value.dtype == object else zlib.crc32(value.tobytes())
    return value.dtype.str, value.shape, content


def _edited(arguments: Arguments, checksums: Arguments) -> set[str]:
    edited = set(arguments)
    for name, value in arguments.items():
        with suppress(TypeError, ValueError):  # A new object, such as an array, may not compare.
            if _checksum(value) == checksums[name]:
                edited.remove(name)
    return edited
