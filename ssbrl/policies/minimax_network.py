"""Policies that are minimax in a neural Q-function, run in NumPy."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Ints, Space
from ssbrl.io.archive import Tree
from ssbrl.policies.linear import minimax
from ssbrl.policies.network import Network, features_of
from ssbrl.policies.policy import CategoricalPolicy
from ssbrl.spaces import Index, Names, is_finite

FeatureFunction: TypeAlias = Callable[[Element], ArrayLike]


class MinimaxNetworkPolicy(CategoricalPolicy):
    """One player's minimax strategy in the matrix game that a network gives for an observation.

    features: turns one observation into the network's inputs. None flattens it.
    network: its outputs are Q, [A, B] flattened, then a score for each of the A + B actions, which
        is negative where that action is masked. A player is only ever told its own mask.
        None plays uniformly.
    seats: the first player's action space, and the second's or None.
    in_turns: whether, when one player has a choice, the other has action 0 alone.
    """

    def __init__(
        self,
        features: FeatureFunction | None,
        network: Tree | None,
        observation_space: Space,
        seats: tuple[Space, Space | None],
        *,
        player: int = 0,
        in_turns: bool = False,
    ) -> None:
        acted = seats[checks.one_of("player", player, (0, 1))]
        super().__init__(observation_space, spaces.Discrete(1) if acted is None else acted)
        self._features, self._seats, self._player = features, seats, player
        self._in_turns, self._sizes = in_turns, action_counts(seats)
        self._index = Index(observation_space) if is_finite(observation_space) else None
        self._network = None if network is None else Network(**network)
        if self._network is not None:
            output = self._network(self._network.scaling[0])
            size = math.prod(self._sizes) + sum(self._sizes)
            if output.shape != (size,) or not np.isfinite(output).all():
                raise ValueError(f"A network for {self._sizes} actions gives {output}.")

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        states, batch = self._states(observation)
        if self._network is None:
            return np.full((*batch, self._actions.size), 1 / self._actions.size)
        inputs = encoded(self._features, self.observation_space, states)
        check_width(self._network, inputs)
        q, *scores = split_outputs(self._network(inputs), self._sizes)
        offered = [each >= np.minimum(each.max(axis=1, keepdims=True), 0) for each in scores]
        if masks is not None and masks.size in (self._actions.size, offered[self._player].size):
            offered[self._player][:] = masks.reshape(-1, self._actions.size)
        if self._in_turns:
            offered[1 - self._player][:] = np.arange(self._sizes[1 - self._player]) == 0
        return minimax(q[None], *offered)[1 + self._player].reshape(*batch, self._actions.size)

    def _states(self, observation: Element) -> tuple[Ints | Floats, tuple[int, ...]]:
        """Return observations as a log numbers them, and the shape of their batch, () or (n,)."""
        if self._index is not None:
            numbers = self._index.numbers(observation)
            return numbers.reshape(-1), numbers.shape
        flat = features_of(self.observation_space, observation)
        return flat.reshape(-1, *self.observation_space.shape or ()), flat.shape[:-1]

    def get_settings(self) -> Tree:
        return {
            "features": self._features,
            "network": self._network and self._network._asdict(),
            "observation_space": self.observation_space,
            "seats": self._seats,
            "player": self._player,
            "in_turns": self._in_turns,
        }

    def __repr__(self) -> str:
        return f"MinimaxNetworkPolicy(player {self._player}, {self._actions.size} actions)"


def action_counts(seats: tuple[Space, Space | None]) -> tuple[int, int]:
    """Return (A, B). Without an opponent, B is 1."""
    own, other = (1 if seat is None else Index(seat, role="action").size for seat in seats)
    return own, other


def split_outputs(outputs: Floats, sizes: tuple[int, int]) -> tuple[Floats, Floats, Floats]:
    """Return Q, [n, A, B], and the scores of both players' masks, [n, A] and [n, B]."""
    pairs, own = math.prod(sizes), sizes[0]
    q = outputs[:, :pairs].reshape(-1, *sizes)
    return q, outputs[:, pairs : pairs + own], outputs[:, pairs + own :]


def encoded(features: FeatureFunction | None, space: Space, states: Ints | Floats) -> Floats:
    """Return the features [n, d] of states: numbers [n] in a finite space, or points of a Box."""
    index = Index(space) if is_finite(space) else None
    if features is None:
        if index is None:
            return states.reshape(len(states), -1)
        if isinstance(space, Names):
            return features_of(spaces.Discrete(index.size), states)
        return features_of(space, index.elements(states))
    shown = states.astype(space.dtype) if index is None else map(index.element, states.tolist())
    rows: list[Floats] = []
    for observation in shown:
        rows.append(row := np.asarray(features(observation), dtype=float).ravel())
        if not (0 < len(row) == len(rows[0]) and np.isfinite(row).all()):
            raise ValueError(
                "features must return finite numbers, equally many for every observation, but "
                f"gave {row} for {observation}."
            )
    return np.array(rows)


def check_width(network: Network, inputs: Floats) -> None:
    """Refuse features [n, d] of another length than a network was trained with."""
    if inputs.shape[1] != (width := len(network.scaling[0])):
        raise ValueError(
            f"The network takes {width} features, but got {inputs.shape[1]}. Pass the features "
            "that it was trained with."
        )
