"""DeepMinimax's network as plain arrays, and the changes of scale that leave its Q as it is."""

import math
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.policies.network import Network


class QNetwork(NamedTuple):
    """A perceptron with Q(s, a, b) = unit * (V(s) + F(s, a) + G(s, b) + H(s, a, b)).

    So each transition also teaches the pairs of actions that were not played with it.

    scaling: the shift and the scale of the features, each [d].
    layers: (weights, bias). The last gives H, the scores of both masks, F, G and V, in that order.
    """

    scaling: tuple[Floats, Floats]
    unit: float
    layers: list[tuple[Floats, Floats]]

    @classmethod
    def drawn(
        cls,
        features: Floats,
        hidden: tuple[int, ...],
        sizes: tuple[int, int],
        rng: np.random.Generator,
    ) -> Self:
        """Return a new network for features like these, [n, d], whose Q is 0 everywhere."""
        shift, scale = _scaling_of(features)
        spreads = [math.sqrt(2 / max(np.mean((((features - shift) / scale) ** 2).sum(axis=1)), 1))]
        spreads += [math.sqrt(2 / width) for width in hidden[:-1]] + [0.0]
        widths = pairwise([len(shift), *hidden, math.prod(sizes) + 2 * sum(sizes) + 1])
        layers = [
            (rng.normal(0, spread / 2, shape), np.zeros(shape[1]))
            for spread, shape in zip(spreads, widths, strict=True)
        ]
        return cls((shift, scale), 1.0, layers)

    def for_features(self, features: Floats) -> Self:
        """Return the same function, with inputs that are standardised for features [n, d]."""
        (old_shift, old_scale), (weights, bias) = self.scaling, self.layers[0]
        shift, scale = _scaling_of(features)
        moved = bias + ((shift - old_shift) / old_scale) @ weights
        first = (weights * (scale / old_scale)[:, None], moved)
        return self._replace(scaling=(shift, scale), layers=[first, *self.layers[1:]])

    def in_unit(self, unit: float, sizes: tuple[int, int]) -> Self:
        """Return the same function, with outputs that count in another unit."""
        weights, bias = self.layers[-1]
        factors = np.full(len(bias), self.unit / unit)
        factors[math.prod(sizes) : math.prod(sizes) + sum(sizes)] = 1
        last = (weights * factors, bias * factors)
        return self._replace(unit=unit, layers=[*self.layers[:-1], last])

    def plain(self, sizes: tuple[int, int]) -> Network:
        """Return the network that a policy plays, whose last layer has the parts of Q summed."""
        *hidden, last = self.layers
        weights, bias = (
            np.concatenate([self.unit * q, scores], axis=-1).astype(np.float32)
            for q, scores in (summed(part, sizes) for part in last)
        )
        layers = [(w.astype(np.float32), b.astype(np.float32), "ReLU") for w, b in hidden]
        return Network(self.scaling, [*layers, (weights, bias, "Identity")])


def summed(parts: Any, sizes: tuple[int, int]) -> tuple[Any, Any]:
    """Return Q [..., A * B] and the masks' scores [..., A + B], from arrays or tensors."""
    pairs, batch = math.prod(sizes), parts.shape[:-1]
    own = pairs + sum(sizes)
    other = own + sizes[0]
    q = parts[..., :pairs].reshape(*batch, *sizes) + parts[..., own:other, None]
    q = q + (parts[..., other:-1] + parts[..., -1:])[..., None, :]
    return q.reshape(*batch, pairs), parts[..., pairs:own]


def _scaling_of(features: Floats) -> tuple[Floats, Floats]:
    """Return what standardises features, but for flags, whose rare ones would become huge."""
    mean, deviation = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
    is_flag = ((features == 0) | (features == 1)).all(axis=0)
    varies = ~is_flag & (deviation > 1e-6 * np.abs(mean))
    return np.where(is_flag, 0.0, mean), np.where(varies, deviation, 1.0)
