"""Features of an observation's coordinates: polynomial, radial and Fourier.

Each feature is a product over coordinates, so a batch costs one multiplication per feature and
can be recomputed instead of kept.
"""

import math
from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import Self, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.features.maps import Encoder, FeatureMap, check_feature_size
from ssbrl.io.archive import Tree
from ssbrl.spaces import Index, Names

# Some envs write the largest float32 where they mean no bound.
_UNBOUNDED = 1e30

Bound: TypeAlias = ArrayLike | None


class CoordinateFeatures(FeatureMap):
    """Features of x = (observation - low) / (high - low). The bounds default to the space's."""

    def __init__(self, low: Bound, high: Bound) -> None:
        self._low = None if low is None else checks.finite_array("low", low).ravel().copy()
        self._high = None if high is None else checks.finite_array("high", high).ravel().copy()

    def _needs_bounds(self) -> bool:
        return True

    def _count(self, dimensions: int) -> int:
        """Return k, the number of features of an observation."""
        raise NotImplementedError

    def _expand(self, x: Floats) -> Floats:
        """Return the features [k, n] of scaled coordinates [dimensions, n]."""
        raise NotImplementedError

    def table(self, states: Index, actions: tuple[int, ...]) -> Floats:
        if isinstance(states.space, Names):
            raise ValueError(
                f"{type(self).__name__} needs numeric observations, but these are names. "
                "Use one-hot features (features=None), an array or a function."
            )
        sizes, starts = np.array(states.digits, dtype=float).T
        count = self._count(len(sizes))
        check_feature_size(count * math.prod(actions), entries=count * states.size)
        return self._between(starts, starts + sizes - 1)(states.columns(np.arange(states.size)))

    def encoder(self, space: spaces.Box, actions: tuple[int, ...]) -> Encoder:
        check_feature_size(self._count(space.low.size) * math.prod(actions))
        return self._between(space.low.ravel().astype(float), space.high.ravel().astype(float))

    def _between(self, low: Floats, high: Floats) -> Encoder:
        """Return the encoder for a space with these bounds."""
        low, high = _bound("low", self._low, low), _bound("high", self._high, high)
        is_given = self._low is not None or self._high is not None
        if is_given and (empty := low >= high).any():
            at = empty.argmax()
            raise ValueError(
                f"low must be below high, but coordinate {at} has {low[at]:g} and {high[at]:g}."
            )
        unbounded = np.maximum(-low, high) > _UNBOUNDED
        if self._needs_bounds() and unbounded.any():
            raise ValueError(
                f"{type(self).__name__} needs finite bounds, but the observation space has none "
                f"for coordinate(s) {np.flatnonzero(unbounded).tolist()}. Pass low= and high=, "
                "around the observations that matter."
            )
        offset = np.where(unbounded, 0.0, low)
        width = np.where(unbounded | (low == high), 1.0, high - offset)
        return partial(self._encode, offset, width)

    def _encode(self, offset: Floats, width: Floats, observations: Floats) -> Floats:
        x = (observations.reshape(len(observations), len(offset)) - offset) / width
        return np.ascontiguousarray(self._expand(np.ascontiguousarray(x.T)).T)


class PolynomialFeatures(CoordinateFeatures):
    """Every monomial of an observation's coordinates up to some degree, lowest first.

    degree: the highest total degree.
    low, high: the range of each coordinate, or one number for all; by default, the space's bounds.
        It is scaled to [0, 1]. An unbounded coordinate is left as it is.

    >>> env = gym.make("MountainCar-v0")  # 2 coordinates and 3 actions
    >>> ssbrl.LSPI(env, features=ssbrl.PolynomialFeatures(degree=2), discount=0.9).weights.shape
    (18,)
    """

    def __init__(self, *, degree: int = 2, low: Bound = None, high: Bound = None) -> None:
        self._degree = checks.whole_number("degree", degree, least=0)
        super().__init__(low, high)

    def _needs_bounds(self) -> bool:
        return False

    def _count(self, dimensions: int) -> int:
        return math.comb(dimensions + self._degree, dimensions)

    def _expand(self, x: Floats) -> Floats:
        monomials: dict[tuple[int, ...], Floats] = {(): np.ones(x.shape[1])}
        for degree in range(1, self._degree + 1):
            for factors in combinations_with_replacement(range(len(x)), degree):
                monomials[factors] = monomials[factors[:-1]] * x[factors[-1]]
        return np.array(list(monomials.values()))


class RBFFeatures(CoordinateFeatures):
    """A constant, then exp(-|x - c|^2 / (2 sigma^2)) for each c of a grid, in C order.

    centers: the number of cells along each coordinate. c is in the middle of each.
    width: sigma, in cells.
    low, high: the range of each coordinate, or one number for all. Without either, a learner lays
        the grid over the bulk of its first log's continuous observations, and clips.

    >>> env = gym.make("MountainCar-v0")  # 2 coordinates and 3 actions
    >>> ssbrl.LSPI(env, features=ssbrl.RBFFeatures(centers=3), discount=0.9).weights.shape
    (30,)
    """

    _clip = False  # A fitted grid holds coordinates within one cell, or its bumps would vanish.

    def __init__(
        self, *, centers: int = 3, width: float = 1.0, low: Bound = None, high: Bound = None
    ) -> None:
        self._centers = checks.whole_number("centers", centers)
        self._width = checks.number("width", width, low=0, above=True)
        super().__init__(low, high)

    def _needs_bounds(self) -> bool:
        return self._low is not None or self._high is not None

    def fitted_settings(self, observations: Floats) -> Tree:
        if self._needs_bounds():
            return {}
        # A grid over the whole range is too coarse where most of the observations are. So half a
        # cell's share of them is left outside at each end, unless the rest are all alike.
        x, outside = observations.reshape(len(observations), -1), 0.5 / max(self._centers, 2)
        least, low, high, most = np.quantile(x.astype(float), [0, outside, 1 - outside, 1], axis=0)
        low, high = np.where(low < high, [low, high], [least, most + (least == most)])
        return {"low": low, "high": high, "clip": True}

    def _count(self, dimensions: int) -> int:
        return 1 + self._centers**dimensions

    def _expand(self, x: Floats) -> Floats:
        x = (x * self._centers).clip(-1, self._centers + 1) if self._clip else x * self._centers
        cells = x[:, None] - np.arange(0.5, self._centers)[:, None]
        bumps = _products(np.exp(-0.5 * (cells / self._width) ** 2))
        return np.vstack([np.ones(x.shape[1]), bumps])

    @classmethod
    def from_settings(cls, settings: Tree) -> Self:
        features = cls(**{name: value for name, value in settings.items() if name != "clip"})
        vars(features).update({"_clip": True} if settings.get("clip") else {})
        return features


class FourierFeatures(CoordinateFeatures):
    """cos(pi c . x) for each c in {0, ..., order}^dimensions, in C order.

    order: the highest frequency along each coordinate. 1 is coarse: a pendulum needs about 5.
    low, high: the range of each coordinate, or one number for all; by default, the space's bounds.
        It is scaled to x in [0, 1], and clipped, since the waves would repeat outside.

    >>> env = gym.make("MountainCar-v0")  # 2 coordinates and 3 actions
    >>> ssbrl.LSPI(env, features=ssbrl.FourierFeatures(order=1), discount=0.9).weights.shape
    (12,)
    """

    def __init__(self, *, order: int = 1, low: Bound = None, high: Bound = None) -> None:
        self._order = checks.whole_number("order", order, least=0)
        super().__init__(low, high)

    def _count(self, dimensions: int) -> int:
        return (self._order + 1) ** dimensions

    def _expand(self, x: Floats) -> Floats:
        turn = np.exp(1j * np.pi * x.clip(0, 1))
        powers = np.ones((len(x), self._order + 1, x.shape[1]), dtype=complex)
        for power in range(self._order):
            np.multiply(powers[:, power], turn, out=powers[:, power + 1])
        return _products(powers).real


def _bound(name: str, given: Floats | None, default: Floats) -> Floats:
    if given is not None and given.size not in (1, default.size):
        raise ValueError(
            f"{name} must be one number or have shape {default.shape}, like an observation, but "
            f"has shape {given.shape}."
        )
    return default if given is None else np.broadcast_to(given, default.shape)


def _products(factors: Floats) -> Floats:
    """Return all products of one factor a coordinate: [dimensions, m, n] to [m^dimensions, n]."""
    count = factors.shape[-1]
    return reduce(lambda left, right: (left[:, None] * right).reshape(-1, count), factors)
