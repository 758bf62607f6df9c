"""Q-functions: the payoff of each pair of actions at an observation. In an MDP, B is 1."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Ints, Space
from ssbrl.features import FeaturesLike, basis_for
from ssbrl.io.archive import Savable, Tree
from ssbrl.policies.network import Network, features_of
from ssbrl.spaces import Columns, Index, Names, as_elements, is_finite

Seats: TypeAlias = tuple[Space, Space | None]  # the first player's actions, and any second's
FeatureFunction: TypeAlias = Callable[[Element], ArrayLike]


class Games(NamedTuple):
    """The matrix games of n observations."""

    q: Floats  # [m, n, A, B]; a policy is the mean of its strategies in the m versions
    masks: tuple[Bools, Bools] | None = None  # [n, A] and [n, B], if the observations tell


class QFunction(Savable):
    """What a MinimaxPolicy plays. Write `games`, and add to `get_settings`."""

    def __init__(self, observation_space: Space, seats: Seats) -> None:
        self.observation_space, self.seats = observation_space, seats
        self.sizes = action_counts(seats)

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.observation_space)

    def encode(self, observation: Element) -> Floats:
        """Return one observation, or n, as `games` takes them: by default as points [n, k]."""
        return self.columns.encode(observation)

    def games(self, states: Floats) -> Games:
        """Return the games of n encoded observations."""
        raise NotImplementedError

    def get_settings(self) -> Tree:
        return {"observation_space": self.observation_space, "seats": self.seats}


class LinearQ(QFunction):
    """Q = phi . w over continuous observations, for each of m rows of weights, [m, d]."""

    def __init__(
        self, features: FeaturesLike, weights: ArrayLike, observation_space: Space, seats: Seats
    ) -> None:
        super().__init__(observation_space, seats)
        self._features, self._basis = features, basis_for(features, observation_space, *seats)
        self._weights = checks.finite_array("weights", weights, ndim=2).copy()
        if self._weights.shape[1] != self._basis.size:
            raise ValueError(
                f"The policy has {self._weights.shape[1]} weights, but its features need "
                f"{self._basis.size}. Pass the features that it was trained with."
            )

    def encode(self, observation: Element) -> Ints | Floats:
        return _states_of(self.observation_space, observation)

    def games(self, states: Floats) -> Games:
        return Games(self._basis.q(self._basis.encode(states), self._weights))

    def get_settings(self) -> Tree:
        return {"features": self._features, "weights": self._weights} | super().get_settings()


class NetworkQ(QFunction):
    """A network whose outputs are as `split_outputs` reads them. None makes every Q zero.

    features: turns one observation into the network's inputs. None flattens it.
    """

    def __init__(
        self,
        features: FeatureFunction | None,
        network: Tree | None,
        observation_space: Space,
        seats: Seats,
    ) -> None:
        super().__init__(observation_space, seats)
        self._features, self._network = features, None if network is None else Network(**network)
        if self._network is not None:
            self._network.check_sizes(len(self._network.scaling[0]), output_count(self.sizes))

    def encode(self, observation: Element) -> Ints | Floats:
        return _states_of(self.observation_space, observation)

    def games(self, states: Ints | Floats) -> Games:
        if self._network is None:
            return Games(np.zeros((1, len(states), *self.sizes)))
        inputs = encoded(self._features, self.observation_space, states)
        q, scores = split_outputs(self._network(inputs), self.sizes)
        own, other = (
            each >= np.minimum(each.max(axis=1, keepdims=True), 0)
            for each in (scores[:, : self.sizes[0]], scores[:, self.sizes[0] :])
        )
        return Games(q[None], (own, other))

    def get_settings(self) -> Tree:
        network = self._network and self._network.saved
        return {"features": self._features, "network": network} | super().get_settings()


def action_counts(seats: Seats) -> tuple[int, int]:
    """Return (A, B)."""
    own, other = (1 if seat is None else Index(seat, role="action").size for seat in seats)
    return own, other


def output_count(sizes: tuple[int, int]) -> int:
    return math.prod(sizes) + 2 * sum(sizes) + 1


def split_outputs(outputs: Any, sizes: tuple[int, int]) -> tuple[Any, Any]:
    """Return Q [n, A, B], and scores [n, A + B] that are negative where an action is masked.

    outputs: an array or a tensor of H, the scores, F, G and V. Q is V(s) + F(s, a) + G(s, b) +
        H(s, a, b), so that each transition also teaches the pairs that were not played with it.
    """
    pairs = math.prod(sizes)
    own = pairs + sum(sizes)
    other = own + sizes[0]
    q = outputs[:, :pairs].reshape(-1, *sizes) + outputs[:, own:other, None]
    return q + (outputs[:, other:-1] + outputs[:, -1:])[:, None], outputs[:, pairs:own]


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


def _states_of(space: Space, observation: Element) -> Ints | Floats:
    """Return numbers [n] in a finite space, or points [n, *shape] of a Box."""
    if is_finite(space):
        return Index(space).numbers(observation).reshape(-1)
    points = as_elements(space, observation)
    if space.shape == (1,) and np.ndim(points) < 2:
        points = np.reshape(points, (-1, 1))
    return features_of(space, points).reshape(-1, *space.shape or ())
