"""An estimate with everything that its interval needs, in a form that adds and subtracts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.metrics.results import Estimate

# Fewer effective episodes than this tell too little about their own spread.
FEWEST_EPISODES = 10
SHARES = (0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Linearised:
    """An estimate to first order. Pairs are [2]: downwards, then upwards.

    influence: [E], what each of the log's episodes adds to the error.
    bias: a pair, how far off what the log lacks may put it.
    sensitivity: a pair, how far one more episode, of an extreme kind, would move it.
    episodes: the effective number.
    variance: beyond that of the influences.
    """

    value: float
    influence: Floats
    bias: Floats
    sensitivity: Floats
    episodes: float
    variance: float = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.value + other.value,
            self.influence + other.influence,
            self.bias + other.bias,
            np.maximum(self.sensitivity, other.sensitivity),
            min(self.episodes, other.episodes),
            (np.sqrt(self.variance) + np.sqrt(other.variance)) ** 2,
        )

    def __sub__(self, other: Self) -> Self:
        return self + other * -1

    def __mul__(self, factor: float) -> Self:
        way = slice(None, None, -1 if factor < 0 else 1)
        return type(self)(
            self.value * factor,
            self.influence * factor,
            self.bias[way] * abs(factor),
            self.sensitivity[way] * abs(factor),
            self.episodes,
            self.variance * factor**2,
        )

    def widened(self, *, bias: Floats | float = 0.0, variance: float = 0.0) -> Self:
        return replace(self, bias=self.bias + bias, variance=self.variance + variance)

    def within(self, bounds: tuple[float, float]) -> Callable[[float], Estimate]:
        return partial(self.estimate, bounds=bounds)

    def estimate(self, confidence: float, bounds: tuple[float, float]) -> Estimate:
        """Return Student's interval, stretched as Wilson's is towards outcomes that are rare."""
        from scipy.special import stdtrit

        z = stdtrit(self.episodes - 1, (1 + confidence) / 2)
        variance = self.influence @ self.influence + self.variance
        # If the truth lay further out, so would more episodes, and the variance would be larger.
        distance = np.maximum(self.sensitivity * self.episodes, 1e-100)
        growth = np.maximum(self.sensitivity - variance / distance, 0)
        shift = z**2 / 2 * growth / (1 + z**2 / self.episodes)
        down, up = shift + np.sqrt(shift**2 + z**2 * variance) + self.bias
        return Estimate(*np.clip(self.value + np.array([0, -down, up]), *bounds).tolist())


def differences(bounds: tuple[float, float]) -> tuple[float, float]:
    """Return the bounds on a difference of two numbers that have these."""
    return bounds[0] - bounds[1], bounds[1] - bounds[0]
