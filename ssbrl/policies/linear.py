"""Policies that are minimax in a linear Q-function."""

from typing import Any

from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Element
from ssbrl.features import basis_for
from ssbrl.io.archive import Tree
from ssbrl.policies.minimax import Games, MinimaxPolicy, Seats


class LinearPolicy(MinimaxPolicy):
    """One player's minimax strategy in Q = phi . w, over continuous observations.

    weights: [m, d]. With several rows, the policy is the mean of their strategies.
    """

    def __init__(
        self,
        features: Any,
        weights: ArrayLike,
        observation_space: spaces.Box,
        seats: Seats,
        *,
        player: int = 0,
        in_turns: bool = False,
    ) -> None:
        super().__init__(observation_space, seats, player, in_turns)
        self._features, self._shape = features, observation_space.shape
        self._basis: Any = basis_for(features, observation_space, *seats)
        self._weights = checks.finite_array("weights", weights, ndim=2).copy()
        if self._weights.shape[1] != self._basis.size:
            raise ValueError(
                f"The policy has {self._weights.shape[1]} weights, but its features need "
                f"{self._basis.size}. Pass the features that it was trained with."
            )

    def _games(self, observation: Element) -> Games:
        points = checks.finite_array("observation", observation)
        is_single = points.shape == self._shape
        if not is_single and points.shape[1:] != self._shape:
            raise ValueError(
                f"An observation must have shape {self._shape}, or be a batch of those, but has "
                f"shape {points.shape}."
            )
        points = points.reshape(-1, *self._shape)
        q = self._basis.q(self._basis.encode(points), self._weights)
        return Games(q, self._unmasked(len(points)), () if is_single else (len(points),))

    def get_settings(self) -> Tree:
        return {"features": self._features, "weights": self._weights} | super().get_settings()

    def __repr__(self) -> str:
        return f"LinearPolicy({self._basis.size} weights, {self._actions.size} actions)"
