"""Policies that are minimax in a linear Q-function."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Space
from ssbrl.features import basis_for
from ssbrl.io.archive import Tree
from ssbrl.matrix_games.batch import equilibria
from ssbrl.policies.policy import CategoricalPolicy, normalised


class LinearPolicy(CategoricalPolicy):
    """One player's minimax strategy in Q = phi . w, over continuous observations.

    weights: [m, d]. With several rows, the policy is the mean of their strategies.
    seats: the first player's action space, and the second's or None.
    in_turns: whether the other player waits, with action 0, whenever this one has a choice.
    """

    def __init__(
        self,
        features: Any,
        weights: ArrayLike,
        observation_space: spaces.Box,
        seats: tuple[Space, Space | None],
        *,
        player: int = 0,
        in_turns: bool = False,
    ) -> None:
        acted = seats[checks.one_of("player", player, (0, 1))]
        super().__init__(observation_space, spaces.Discrete(1) if acted is None else acted)
        self._features, self._seats, self._player = features, seats, player
        self._shape, self._in_turns = observation_space.shape, in_turns
        self._basis: Any = basis_for(features, observation_space, *seats)
        self._weights = checks.finite_array("weights", weights, ndim=2).copy()
        if self._weights.shape[1] != self._basis.size:
            raise ValueError(
                f"The policy has {self._weights.shape[1]} weights, but its features need "
                f"{self._basis.size}. Pass the features that it was trained with."
            )

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        points = checks.finite_array("observation", observation)
        is_single = points.shape == self._shape
        if not is_single and points.shape[1:] != self._shape:
            raise ValueError(
                f"An observation must have shape {self._shape}, or be a batch of those, but has "
                f"shape {points.shape}."
            )
        points = points.reshape(-1, *self._shape)
        offered = [np.ones((len(points), size), dtype=bool) for size in self._basis.actions]
        offered[1 - self._player][:, 1:] = not self._in_turns
        if masks is not None:
            offered[self._player] &= masks.reshape(-1, masks.shape[-1])
        q = self._basis.q(self._basis.encode(points), self._weights)
        chances = minimax(q, *offered)[1 + self._player].mean(axis=0)
        return chances[0] if is_single else chances

    def get_settings(self) -> Tree:
        return {
            "features": self._features,
            "weights": self._weights,
            "observation_space": self.observation_space,
            "seats": self._seats,
            "player": self._player,
        } | ({"in_turns": True} if self._in_turns else {})

    def __repr__(self) -> str:
        return f"LinearPolicy({self._basis.size} weights, {self._actions.size} actions)"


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
    row, column = (
        answers.row.reshape(copies, states, -1),
        answers.column.reshape(copies, states, -1),
    )
    if even_ties:
        playable = mask[:, :, None] & opponent_mask[:, None]
        flat = (q == values[..., None, None]).all(axis=(2, 3), where=playable)[..., None]
        row = np.where(flat, normalised(mask, True), row)
        column = np.where(flat, normalised(opponent_mask, True), column)
    return values, row, column
