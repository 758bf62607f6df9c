"""What outcome models and Markov games have in common.

There are S states, A actions for the player and B for the opponent; B is 1 where there is none.
The tables have `shape` (S, A, B), or in a game in turns (S, W, 1): see `turns`.
"""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl.aliases import Bools, Floats, Ints, Space, Sparse
from ssbrl.io import archive
from ssbrl.io.archive import Tree
from ssbrl.models.graphs import Graph
from ssbrl.models.moves import Moves
from ssbrl.models.turns import by_mover, by_seat
from ssbrl.models.validation import dead_ends, mask_or, row_totals, start_distribution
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
    horizon: int | None = None  # one that the tables leave out, as no available action meets it


class Model:
    """Checked tables, from which an env, a solver and the compiled training loop all read.

    A model is immutable. Attributes that the manual does not describe are the package's own.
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
        self.shape, self.view, self.n_columns = shape, view, len(view.observations)
        self.n_states, self.n_actions = shape[0], Index(view.action_space).size
        moves = moves.keep(moves.probabilities != 0)
        filled = (moves.lengths > 0).reshape(shape)
        offered = [
            mask_or(filled.any(axis=2), "mask", masks[0]),
            mask_or(filled.any(axis=1), "opponent_mask", masks[1]),
        ]
        moves = self._without_forbidden(moves, offered)
        moves = moves.divided(row_totals(moves, self._name_row), in_place=is_own)
        self.start = start_distribution(start, self.n_states)
        if (missing := offered[0][:, :, None] & offered[1][:, None, :] & ~filled).any():
            raise ValueError(
                f"The transitions must sum to 1, but {self._name_row(int(missing.argmax()))} is "
                "available and has none. Fill in its row, or mask it."
            )
        if (dead := dead_ends(moves, offered, self.start, self.states)).any():
            offered[0][dead] = offered[1][dead] = True
            rows = np.repeat(dead, shape[1] * shape[2])
            moves = moves.ended(rows, np.full(len(rows), self.n_columns - 1))
        if self.to_move is not None:
            replies = 1 if view.opponent_space is None else Index(view.opponent_space).size
            offered[:] = by_seat(self.to_move, offered[0], self.n_actions, replies)
        self.mask, self.opponent_mask = offered
        self.moves = self.with_stand_ins(moves) if self.to_move is None else moves
        self._freeze()
        self._check_endings()

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or hasattr(type(self), name):
            raise AttributeError(
                f"A model is immutable, so its {name} cannot be assigned. Build a new one, or use "
                "game.discounted(discount) or model.preferring(preference)."
            )
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling and deep copies make arrays writeable again.
        vars(self).update(state)
        self._freeze()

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
        """The probabilities, as CSR. An unavailable action has the row that it follows.

        In a game in turns there is a row for each action of the mover, empty if it is unavailable.
        """
        table = self.moves.matrix(self.n_columns).copy()
        table.sum_duplicates()
        table.data.flags.writeable = False
        return table

    @property
    def rewards(self) -> Floats:
        """Expected rewards: [S, A], or [S, A, B] where two players move at once."""
        expected = self.mean_rewards.reshape(self.shape[: 2 + self._has_pairs])
        expected.flags.writeable = False
        return expected

    @cached_property
    def mean_rewards(self) -> Floats:
        """The same in the tables' `shape`."""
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
        return self.graph.reachable(self.start > 0, self.playable.ravel())

    @cached_property
    def shared_observation(self) -> int | None:
        """An observation that two reachable states share, if there is one."""
        if np.bincount(self.observations).max() == 1:
            return None
        counts = np.bincount(self.observations[self.is_reachable])
        return int(counts.argmax()) if counts.max() > 1 else None

    def endless_states(self) -> Bools:
        """Return flags [S] for the states from which some way of playing never ends."""
        return self.graph.endless(self.playable.ravel())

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

    def _freeze(self) -> None:
        vars(self).pop("transitions", None)
        for shown in (self.start, self.mask, self.opponent_mask):
            shown.flags.writeable = False

    def _with(self, **changes: object) -> Self:
        """Return a copy that shares the tables, and differs in what no table depends on."""
        twin = copy.copy(self)
        vars(twin).update(changes)
        return twin

    def _goal(self) -> Tree:
        """Return what, beside the tables, decides which policy is best."""
        raise NotImplementedError

    def _without_forbidden(self, moves: Moves, masks: list[Bools]) -> Moves:
        """Strike from the masks, in place, the actions that infinite rewards forbid."""
        return moves

    def _check_endings(self) -> None:
        """Refuse tables in which play can go on for ever, if this kind of model forbids that."""

    def _name_row(self, row: int) -> str:
        state, action, reply = np.unravel_index(row, self.shape)
        opponent = f", opponent action {reply}" if self._has_pairs else ""
        return f"state {self.states[int(state)]!r}, action {action}{opponent}"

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
