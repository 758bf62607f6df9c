"""What a feature map is, and the maps that are random or a user's own.

A map gives an observation either k features, which every joint action repeats with weights of its
own, or d features for each action: [A, d] in an MDP and [A, B, d] in a game.
"""

import inspect
import math
from collections.abc import Callable
from typing import Self, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Element, Floats
from ssbrl.io.archive import Savable, Tree
from ssbrl.spaces import Index

MAX_WEIGHTS = 10_000
MAX_FEATURE_ENTRIES = 200_000_000

Encoder: TypeAlias = Callable[[Floats], Floats]


class FeatureMap(Savable):
    """A recipe for features. `actions` is (A,) in an MDP and (A, B) in a game.

    Its attributes are its settings, and nothing else.
    """

    def table(self, states: Index, actions: tuple[int, ...]) -> Floats:
        """Return the features of all the finite `states`, given the numbers of `actions`."""
        raise NotImplementedError

    def encoder(self, space: spaces.Box, actions: tuple[int, ...]) -> Encoder:
        """Return the function from a batch in a continuous `space` to features for `actions`."""
        raise ValueError(
            f"{type(self).__name__} needs finite observations, but they are continuous: {space}. "
            "Use FourierFeatures, RBFFeatures, PolynomialFeatures or a function."
        )

    def fitted_settings(self, observations: Floats) -> Tree:
        """Return the settings that this map leaves to a log's continuous `observations`."""
        return {}

    def get_settings(self) -> Tree:
        return {name.removeprefix("_"): value for name, value in vars(self).items()}

    def __repr__(self) -> str:
        given = [f"{k}={value!r}" for k, value in self.get_settings().items() if value is not None]
        return f"{type(self).__name__}({', '.join(given)})"


class GaussianFeatures(FeatureMap):
    """Independent N(0, 1) features for each (s, a, b), as in Pérolat et al. (2016).

    size: d, the number of features, and so of weights.
    seed: fixes the features.

    >>> ssbrl.LSPI(gym.make("ssbrl/GarnetMG-v0"), features=ssbrl.GaussianFeatures(7)).weights.shape
    (7,)
    """

    def __init__(self, size: int, *, seed: int = 0) -> None:
        self._size = checks.whole_number("size", size)
        self._seed = checks.whole_number("seed", seed, least=0)

    def table(self, states: Index, actions: tuple[int, ...]) -> Floats:
        shape = (states.size, *actions, self._size)
        check_feature_size(self._size, entries=math.prod(shape))
        # A stream of its own, unrelated to a problem or a log that was given the same seed.
        return np.random.default_rng([self._seed, *shape]).standard_normal(shape)


class FunctionFeatures(FeatureMap):
    """Features from a function of your own.

    function: takes an observation. It returns [k], which each action repeats with weights of its
        own, or else [A, d] or, in a game, [A, B, d].
    batched: whether it takes n observations, laid out as a vector env would, and returns [n, ...].

    >>> squares = ssbrl.FunctionFeatures(lambda x: x**2, batched=True)
    >>> ssbrl.LSPI(gym.make("CartPole-v1"), features=squares, discount=0.9).weights.shape
    (8,)
    """

    def __init__(self, function: Callable[[Element], ArrayLike], *, batched: bool = False) -> None:
        try:
            inspect.signature(function).bind("observation")
        except TypeError as error:
            raise ValueError(
                f"A feature function must take the observation alone, but {error}. Return [A, d], "
                "or [A, B, d] in a game, for features that depend on the action."
            ) from None
        except ValueError:
            pass  # Compiled functions have no signature to check.
        self._features = function  # named as the argument by which `load` asks for it
        self._batched = checks.one_of("batched", batched, (False, True))

    def table(self, states: Index, actions: tuple[int, ...]) -> Floats:
        def encoded(count: int) -> Floats:
            if self._batched:
                return self._encode(states.elements(np.arange(count)), count=count)
            return self._encode(map(states.element, range(count)), count=count)

        first = encoded(1)
        repeats = math.prod(actions) if first.ndim == 2 else 1
        check_feature_size(first.shape[-1] * repeats, entries=states.size * first.size)
        return encoded(states.size)

    def encoder(self, space: spaces.Box, actions: tuple[int, ...]) -> Encoder:
        return self._encode

    def _encode(self, observations: Element, *, count: int | None = None) -> Floats:
        function, count = self._features, count or len(observations)
        # Each result is copied at once, since the function may reuse one array.
        if not self._batched:
            return _numbers([_numbers(function(x)) for x in observations])
        features = _numbers(function(observations))
        if features.shape[:1] != (count,):
            raise ValueError(
                f"A batched feature function must return shape ({count}, ...) for {count} "
                f"observation(s), but returned shape {features.shape}."
            )
        return features

    @classmethod
    def from_settings(cls, settings: Tree) -> Self:
        return cls(settings["features"], batched=settings["batched"])


def _numbers(found: ArrayLike) -> Floats:
    try:
        return np.array(found, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The feature function must return numbers, always in the same shape: {error}"
        ) from None


def check_feature_size(weights: int, *, entries: int = 0) -> None:
    """Refuse features whose linear system, or whose table, is too large to hold."""
    if weights > MAX_WEIGHTS:
        raise ValueError(
            f"These features have {weights:,} weights, past the limit of {MAX_WEIGHTS:,} for a "
            "dense system. Use fewer, or one-hot features (features=None), which stay sparse."
        )
    if entries > MAX_FEATURE_ENTRIES:
        raise ValueError(
            f"These features fill a table of {entries:,} entries, past the limit of "
            f"{MAX_FEATURE_ENTRIES:,}. Use fewer, or one-hot features (features=None)."
        )
