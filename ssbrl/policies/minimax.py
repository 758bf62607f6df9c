"""Policies that play the minimax strategy of a matrix game for each observation."""

from typing import NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Space
from ssbrl.io.archive import Tree
from ssbrl.matrix_games.batch import equilibria
from ssbrl.policies.policy import CategoricalPolicy, normalised
from ssbrl.spaces import Index

Seats: TypeAlias = tuple[Space, Space | None]  # the first player's actions, and any second's


class Games(NamedTuple):
    """The matrix games of n observations."""

    q: Floats  # [m, n, A, B]; the policy is the mean of its strategies in the m versions
    masks: list[Bools]  # [n, A] and [n, B], as far as the observations tell
    batch: tuple[int, ...]  # () for one observation, or (n,)


class MinimaxPolicy(CategoricalPolicy):
    """One player's side of the games that `_games` gives. It is only ever told its own mask.

    in_turns: whether the other player waits, with action 0, whenever this one has a choice.
    """

    def __init__(self, observation_space: Space, seats: Seats, player: int, in_turns: bool) -> None:
        acted = seats[checks.one_of("player", player, (0, 1))]
        super().__init__(observation_space, spaces.Discrete(1) if acted is None else acted)
        self._seats, self._player, self._in_turns = seats, player, in_turns
        self._sizes = action_counts(seats)

    def _games(self, observation: Element) -> Games:
        raise NotImplementedError

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        q, offered, batch = self._games(observation)
        own, other = offered[self._player], offered[1 - self._player]
        if masks is not None and masks.size in (self._actions.size, own.size):
            own[:] = masks.reshape(-1, self._actions.size)
        if self._in_turns:
            other[:] = np.arange(other.shape[1]) == 0
        chances = minimax(q, *offered)[1 + self._player].mean(axis=0)
        return chances.reshape(*batch, self._actions.size)

    def _unmasked(self, count: int) -> list[Bools]:
        return [np.ones((count, size), dtype=bool) for size in self._sizes]

    def get_settings(self) -> Tree:
        seat = {"seats": self._seats, "player": self._player}
        # Left out unless set, so that a policy's digest is what it was before there were turns.
        turns = {"in_turns": True} if self._in_turns else {}
        return {"observation_space": self.observation_space} | seat | turns


def action_counts(seats: Seats) -> tuple[int, int]:
    """Return (A, B). Without an opponent, B is 1."""
    own, other = (1 if seat is None else Index(seat, role="action").size for seat in seats)
    return own, other


def minimax(
    q: Floats, mask: Bools, opponent_mask: Bools, *, even_ties: bool = True
) -> tuple[Floats, Floats, Floats]:
    """Return values [m, n] and strategies [m, n, A] and [m, n, B] for games q, [m, n, A, B].

    The masks are [n, A] and [n, B]. With `even_ties`, a game whose payoffs are all equal is played
    uniformly. Otherwise the lowest index wins a tie.
    """
    copies, states, *actions = q.shape
    answers = equilibria(
        np.ascontiguousarray(q).reshape(-1, *actions),
        mask=np.tile(mask, (copies, 1)),
        opponent_mask=np.tile(opponent_mask, (copies, 1)),
    )
    values = ((answers.lower + answers.upper) / 2).reshape(copies, states)
    row, column = (mix.reshape(copies, states, -1) for mix in (answers.row, answers.column))
    if even_ties:
        playable = mask[:, :, None] & opponent_mask[:, None]
        flat = (q == values[..., None, None]).all(axis=(2, 3), where=playable)[..., None]
        row = np.where(flat, normalised(mask, True), row)
        column = np.where(flat, normalised(opponent_mask, True), column)
    return values, row, column
