"""Policies that are minimax in a neural Q-function, run in NumPy."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl.aliases import Element, Floats, Ints, Space
from ssbrl.io.archive import Tree
from ssbrl.policies.minimax import Games, MinimaxPolicy, Seats
from ssbrl.policies.network import Network, features_of
from ssbrl.spaces import Index, Names, is_finite

FeatureFunction: TypeAlias = Callable[[Element], ArrayLike]


class MinimaxNetworkPolicy(MinimaxPolicy):
    """One player's minimax strategy in the matrix game that a network gives for an observation.

    features: turns one observation into the network's inputs. None flattens it.
    network: its outputs are Q, [A, B] flattened, then a score for each of the A + B actions, which
        is negative where that action is masked. None plays uniformly.
    """

    def __init__(
        self,
        features: FeatureFunction | None,
        network: Tree | None,
        observation_space: Space,
        seats: Seats,
        *,
        player: int = 0,
        in_turns: bool = False,
    ) -> None:
        super().__init__(observation_space, seats, player, in_turns)
        self._features = features
        self._index = Index(observation_space) if is_finite(observation_space) else None
        self._network = None if network is None else Network(**network)
        if self._network is not None:
            output = self._network(self._network.scaling[0])
            size = math.prod(self._sizes) + sum(self._sizes)
            if output.shape != (size,) or not np.isfinite(output).all():
                raise ValueError(f"A network for {self._sizes} actions gives {output}.")

    def _games(self, observation: Element) -> Games:
        states, batch = self._states(observation)
        if self._network is None:
            ties = np.zeros((1, len(states), *self._sizes))
            return Games(ties, self._unmasked(len(states)), batch)
        inputs = encoded(self._features, self.observation_space, states)
        check_width(self._network, inputs)
        q, *scores = split_outputs(self._network(inputs), self._sizes)
        offered = [each >= np.minimum(each.max(axis=1, keepdims=True), 0) for each in scores]
        return Games(q[None], offered, batch)

    def _states(self, observation: Element) -> tuple[Ints | Floats, tuple[int, ...]]:
        """Return observations as a log numbers them, and the shape of their batch, () or (n,)."""
        if self._index is not None:
            numbers = self._index.numbers(observation)
            return numbers.reshape(-1), numbers.shape
        flat = features_of(self.observation_space, observation)
        return flat.reshape(-1, *self.observation_space.shape or ()), flat.shape[:-1]

    def get_settings(self) -> Tree:
        network = self._network and self._network._asdict()
        return {"features": self._features, "network": network} | super().get_settings()

    def __repr__(self) -> str:
        return f"MinimaxNetworkPolicy(player {self._player}, {self._actions.size} actions)"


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
