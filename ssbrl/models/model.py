"""What outcome models and Markov games have in common.

There are S states, A actions for the player and B for the opponent; B is 1 where there is none.
The tables have `shape` (S, A, B), or in a game in turns (S, W, 1): see `turns`.
"""

import copy
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Floats, Ints, Space, Sparse
from ssbrl.io import archive
from ssbrl.io.archive import Tree
from ssbrl.models.graphs import Graph, reachable
from ssbrl.models.moves import Moves
from ssbrl.models.turns import by_mover, by_seat
from ssbrl.spaces import Index


@dataclass(frozen=True)
class View:
    """How a model's states and actions look from outside."""

    observation_space: Space
    observations: Ints  # the number of each state's observation; -1 repeats the one before
    action_space: Space
    opponent_space: Space | None = None
    states: Sequence[Hashable] | None = None
    to_move: Ints | None = None  # [S], in a game in turns


class Model:
    """Checked tables, from which an env, a solver and the compiled training loop all read.

    A user may edit `start`, the masks and `rewards`, so whatever takes a model from a user calls
    `follow_edits` first. Attributes that the manual does not describe are the package's own.
    """

    start: Floats  # [S]
    mask: Bools  # [S, A]
    opponent_mask: Bools  # [S, B]
    moves: Moves

    def __init__(
        self,
        moves: Moves,
        shape: tuple[int, int, int],
        view: View,
        start: ArrayLike | None,
        masks: tuple[ArrayLike | None, ArrayLike | None],
        *,
        is_own: bool = False,
    ) -> None:
        """Check and store the tables. `masks` are for the last two axes of `shape`.

        is_own: whether nothing else uses `moves`, which then need not be copied.
        """
        if 0 in shape:
            raise ValueError("A model needs at least one state and one action.")
        self._forget()
        self.shape, self.view, self.n_columns = shape, view, len(view.observations)
        self.n_states, self.n_actions, _ = shape
        moves = moves.keep(moves.probabilities != 0)
        filled = (moves.lengths > 0).reshape(shape)
        offered = [
            _mask("mask", masks[0], filled.any(axis=2)),
            _mask("opponent_mask", masks[1], filled.any(axis=1)),
        ]
        moves = self._normalised(self._without_forbidden(moves, offered), is_own)
        self.mask, self.opponent_mask = offered
        self.start = _start_distribution(start, self.n_states)
        if (missing := offered[0][:, :, None] & offered[1][:, None, :] & ~filled).any():
            raise ValueError(
                f"The transitions must sum to 1, but {self._name_row(int(missing.argmax()))} is "
                "available and has none. Fill in its row, or mask it."
            )
        moves = self._without_dead_ends(moves)
        if self.to_move is None:
            moves = self.with_stand_ins(moves)
        else:
            self.n_actions = Index(view.action_space).size
            replies = 1 if view.opponent_space is None else Index(view.opponent_space).size
            seats = by_seat(self.to_move, self.mask, self.n_actions, replies)
            self.mask, self.opponent_mask = seats
        self.moves = moves
        self._checked = {
            name: getattr(self, name).copy() for name in ("start", "mask", "opponent_mask")
        }
        self._check_endings()

    def follow_edits(self) -> None:
        """Check and store the tables again, if a user has changed the arrays that they show."""
        shown, checked = vars(self), self._checked
        chances = getattr(shown.get("transitions"), "data", None)
        if "transitions" in shown and not _is_same(chances, checked.get("transitions")):
            del self.transitions
            warnings.warn(
                "A model's transitions are a copy, so the change to them is ignored. To change "
                "the dynamics, build a new model.",
                stacklevel=2,
            )
        names = [name for name in ("start", "mask", "opponent_mask", "rewards") if name in shown]
        if all(_is_same(shown[name], checked.get(name)) for name in names):
            return
        twin, moves = copy.copy(self), self.moves
        for name in ("mask", "opponent_mask"):
            if not _is_like(shown[name], checked[name]):
                shown[name] = _mask(name, shown[name], checked[name].copy())
        if "rewards" in shown:
            moves = replace(moves, rewards=self._edited_rewards())
        if self.to_move is not None:  # In a game in turns, only available actions have rows.
            moves = moves.keep(moves.spread(self.playable))
        Model.__init__(twin, moves, self.shape, self.view, self.start, self._table_masks())
        for name in names:  # The user may still hold these arrays, and edit them again.
            if _is_like(shown[name], fresh := getattr(twin, name)) and shown[name].flags.writeable:
                shown[name][...] = fresh
                setattr(twin, name, shown[name])
        self.__dict__ = twin.__dict__

    @property
    def observation_space(self) -> Space:
        """What a policy sees."""
        return self.view.observation_space

    @property
    def action_space(self) -> Space:
        """The first player's actions."""
        return self.view.action_space

    @property
    def states(self) -> Sequence[Hashable]:
        """The states as they were declared to `from_step`; otherwise their indices."""
        return range(self.n_states) if self.view.states is None else self.view.states

    @property
    def to_move(self) -> Ints | None:
        """[S]: whose turn it is, 0 or 1. None unless the game was declared with turns."""
        return self.view.to_move

    @cached_property
    def transitions(self) -> Sparse:
        """A copy of the probabilities, as CSR. An unavailable action has the row that it follows.

        In a game in turns there is a row for each action of the mover, empty if it is unavailable.
        """
        table = self.moves.matrix(self.n_columns).copy()
        table.sum_duplicates()
        self._checked = self._checked | {"transitions": table.data.copy()}
        return table

    @cached_property
    def rewards(self) -> Floats:
        """Expected rewards: [S, A], or [S, A, B] where two players move at once."""
        expected = self.mean_rewards.reshape(self.shape[: 2 + self._has_pairs])
        self._checked = self._checked | {"rewards": expected}
        return expected.copy()

    @cached_property
    def mean_rewards(self) -> Floats:
        """The same in the tables' `shape`, where no user's edit reaches them."""
        return self.moves.expected_rewards().reshape(self.shape)

    @property
    def playable(self) -> Bools:
        """Flags in the tables' `shape`: whether the actions of a row are available."""
        own, other = self._table_masks()
        return own[:, :, None] & other[:, None, :]

    @property
    def observations(self) -> Ints:
        """[S]: the number of each live state's observation."""
        return self.view.observations[: self.n_states]

    @cached_property
    def graph(self) -> Graph:
        """Where each row may lead."""
        return Graph.of(self.moves, self.n_states)

    @cached_property
    def is_reachable(self) -> Bools:
        """[S]: whether some play of available actions leads there from the start."""
        return self.graph.reachable(self.playable.ravel(), self.start > 0)

    @cached_property
    def shared_observation(self) -> int | None:
        """An observation that two reachable states share, if there is one."""
        if np.bincount(self.observations).max() == 1:
            return None
        counts = np.bincount(self.observations[self.is_reachable])
        return int(counts.argmax()) if counts.max() > 1 else None

    def by_observation(self, per_state: Floats, default: float) -> Floats:
        """Return a table with a row for each observation.

        per_state: [S, ...], a row for each state.
        default: what fills the row of an observation that no state has.
        """
        size = Index(self.observation_space).size
        table = np.full((size, *per_state.shape[1:]), default, dtype=per_state.dtype)
        table[self.observations] = per_state
        if np.bincount(self.observations).max() > 1:
            table[self.observations[self.is_reachable]] = per_state[self.is_reachable]
        return table

    def fingerprint(self, *, complete: bool = False) -> str:
        """Return a short text that only a model with the same dynamics has.

        complete: whether to cover its spaces and what it asks for too, such as the discount.
        """
        tables = [vars(self.moves), self.start, self.mask, self.opponent_mask]
        view, tables = self.view, tables if self.to_move is None else [*tables, self.to_move]
        spaces = [view.observation_space, view.action_space, view.opponent_space]
        return archive.digest([*tables, view.observations, *[[spaces, self._goal()]] * complete])

    def rows_of(self, states: Ints | int, pairs: Ints | int) -> Any:
        """Return the rows of the tables that some choices follow.

        states, pairs: each a number or [n]. A pair is action * B + opponent action.
        """
        if self.to_move is not None:
            actions, replies = divmod(pairs, self.opponent_mask.shape[1])
            pairs = actions + (replies - actions) * self.to_move[states].astype(np.int64)
        return states * self.shape[1] * self.shape[2] + pairs

    def pairs_of(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the states and pairs of actions that `rows_of` turns into some rows.

        rows: [n].
        """
        states, choices = np.divmod(rows, self.shape[1] * self.shape[2])
        if self.to_move is None:
            return states, choices
        return states, choices * np.where(self.to_move[states], 1, self.opponent_mask.shape[1])

    @property
    def _has_pairs(self) -> bool:
        return self.view.opponent_space is not None and self.to_move is None

    def _table_masks(self) -> tuple[Bools, Bools]:
        if self.to_move is None:
            return self.mask, self.opponent_mask
        movers = by_mover(self.to_move, self.mask, self.opponent_mask)
        return movers, np.ones((self.n_states, 1), bool)

    def _edited_rewards(self) -> Floats:
        """Return each entry's reward. A row whose mean was changed pays that, whatever follows."""
        means = checks.float_array("rewards", self.rewards)
        if means.shape != (shape := self.shape[: 2 + self._has_pairs]):
            raise ValueError(f"rewards must have shape {shape}, not {means.shape}.")
        is_changed = self.moves.spread(means.ravel() != self.mean_rewards.ravel())
        return np.where(is_changed, self.moves.spread(means), self.moves.rewards)

    def _goal(self) -> Tree:
        """Return what, beside the tables, decides which policy is best."""
        raise NotImplementedError

    def _forget(self) -> None:
        """Drop what was worked out from other tables."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(self)[name]

    def _without_forbidden(self, moves: Moves, masks: list[Bools]) -> Moves:
        """Strike from the masks, in place, the actions that infinite rewards forbid."""
        return moves

    def _check_endings(self) -> None:
        """Refuse tables in which play can go on for ever, if this kind of model forbids that."""

    def _name_row(self, row: int) -> str:
        state, action, reply = np.unravel_index(row, self.shape)
        opponent = f", opponent action {reply}" if self._has_pairs else ""
        return f"state {self.states[int(state)]!r}, action {action}{opponent}"

    def _normalised(self, moves: Moves, is_own: bool) -> Moves:
        for is_right, values, rule in (
            (lambda each: each >= 0, moves.probabilities, "Probabilities cannot be negative"),
            (np.isfinite, moves.rewards, "Rewards cannot be infinite"),
        ):
            if not is_right(values).all():
                entry = is_right(values).argmin()
                row = int(np.searchsorted(moves.first, entry, side="right")) - 1
                raise ValueError(
                    f"{rule} or NaN, but {self._name_row(row)} has {values[entry]}. "
                    "Correct that entry."
                )
        totals = moves.totals(moves.probabilities)
        if (
            wrong := ((totals < 1 - checks.SUM_TOLERANCE) & (totals > 0))
            | (totals > 1 + checks.SUM_TOLERANCE)
        ).any():
            row = int(wrong.argmax())
            raise ValueError(
                f"Each row of transitions must sum to 1, but {self._name_row(row)} sums to "
                f"{totals[row]:.9g}. Correct it, or leave it all zero if it is unavailable."
            )
        return moves.divided(totals, in_place=is_own)

    def _without_dead_ends(self, moves: Moves) -> Moves:
        """Refuse a state that is entered but has no action. Let the others end at once."""
        dead = ~(self.mask.any(axis=1) & self.opponent_mask.any(axis=1))
        if not dead.any():
            return moves
        every_row = np.ones((self.n_states, self.shape[1] * self.shape[2]), dtype=bool)
        if (entered := dead & reachable(moves, every_row, self.start > 0)).any():
            raise ValueError(
                f"State {self.states[entered.argmax()]!r} can be reached but has no available "
                "action. Give it one, or make it an outcome or a terminal state."
            )
        self.mask[dead] = self.opponent_mask[dead] = True
        rows = np.repeat(dead, every_row.shape[1])
        return moves.ended(rows, np.full(len(rows), self.n_columns - 1))

    def with_stand_ins(self, moves: Moves) -> Moves:
        """Return a table in which an action without a row follows the first available one.

        moves: a table in this model's `shape`.
        """
        empty = (moves.lengths == 0).reshape(self.shape)
        if not empty.any():
            return moves
        actions, replies = (
            np.where(mask, np.arange(mask.shape[1]), mask.argmax(axis=1, keepdims=True))
            for mask in self._table_masks()
        )
        actions += np.arange(self.n_states)[:, None] * self.shape[1]
        rows = (actions[:, :, None] * self.shape[2] + replies[:, None, :]).ravel()
        filled = np.flatnonzero(~empty)
        rows[filled] = filled
        return moves.take(rows)


def numbered_view(
    columns: int,
    actions: int,
    *,
    replies: int | None = None,
    states: Sequence[Hashable] | None = None,
) -> View:
    """Return the view in which each state is observed as its own index."""
    opponent = None if replies is None else spaces.Discrete(max(replies, 1))
    observed, acted = spaces.Discrete(max(columns, 1)), spaces.Discrete(max(actions, 1))
    return View(observed, np.arange(columns), acted, opponent, states)


def _is_like(shown: Any, checked: Any) -> bool:
    is_array = type(shown) is type(checked) is np.ndarray and shown.flags.c_contiguous
    return is_array and (shown.shape, shown.dtype) == (checked.shape, checked.dtype)


def _is_same(shown: Any, checked: Any) -> bool:
    return _is_like(shown, checked) and bool((shown == checked).all())


def _start_distribution(start: ArrayLike | None, states: int) -> Floats:
    if start is None:
        return np.full(states, 1 / states)
    if isinstance(start, int | np.integer) and 0 <= start < states:
        return (np.arange(states) == start).astype(float)
    if np.shape(start) != (states,):
        got = f"shape {np.shape(start)}" if np.ndim(start) else repr(start)
        raise ValueError(
            f"start must be a state from 0 to {states - 1}, or a distribution of shape "
            f"({states},), but got {got}."
        )
    return checks.distributions("start", start)


def _mask(name: str, mask: ArrayLike | None, default: Bools) -> Bools:
    if mask is None:
        return default
    if np.shape(mask) != default.shape:
        raise ValueError(f"{name} must have shape {default.shape}, not {np.shape(mask)}.")
    return checks.finite_array(name, mask) != 0
