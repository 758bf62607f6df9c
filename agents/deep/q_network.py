"""DeepMinimax's first network, and the changes of scale that leave its Q as it is."""

import math
from itertools import pairwise

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.policies.network import Network, Scaling
from ssbrl.policies.q_functions import output_count

# An outlier lies beyond the middle nine tenths of a feature by this many times their range.
OUTLYING = 3


def drawn(
    features: Floats, hidden: tuple[int, ...], sizes: tuple[int, int], rng: np.random.Generator
) -> Network:
    """Return a new network for features like these, [n, d], whose Q is 0 everywhere."""
    scaling = _scaling_of(features)
    spreads = [math.sqrt(2 / max(np.mean((scaling(features) ** 2).sum(axis=1), dtype=float), 1))]
    spreads += [math.sqrt(2 / width) for width in hidden[:-1]] + [0.0]
    widths = pairwise([features.shape[1], *hidden, output_count(sizes)])
    layers = [
        (rng.normal(0, spread / 2, shape), np.zeros(shape[1]))
        for spread, shape in zip(spreads, widths, strict=True)
    ]
    return assembled(scaling, layers, 1.0)


def assembled(
    scaling: tuple[Floats, Floats], layers: list[tuple[Floats, Floats]], units: Floats | float
) -> Network:
    """Return the network of some (weights, bias), whose outputs are multiplied by units."""
    *hidden, (weights, bias) = layers
    rectified = [(w.astype(np.float32), b.astype(np.float32), "ReLU") for w, b in hidden]
    return Network(scaling, [*rectified, (weights * units, bias * units, "Identity")])


def output_units(unit: float, sizes: tuple[int, int]) -> Floats:
    """Return `unit` for each output that is a part of Q, and 1 for the masks' scores."""
    units = np.full(output_count(sizes), unit)
    units[math.prod(sizes) : math.prod(sizes) + sum(sizes)] = 1
    return units


def restored(saved: Tree, sizes: tuple[int, int]) -> Network:
    if "unit" in saved:  # format version 2
        return assembled(saved["scaling"], saved["layers"], output_units(saved["unit"], sizes))
    return Network(**saved)


def for_features(network: Network, features: Floats) -> Network:
    """Return the same function, with inputs that are standardised for features [n, d]."""
    network.check_inputs(features)
    (old_shift, old_scale), (shift, scale) = network.scaling, _scaling_of(features)
    (weights, bias, _), *rest = network.layers
    moved = bias + ((shift - old_shift) / old_scale) @ weights
    first = (weights * (scale / old_scale)[:, None], moved)
    return assembled((shift, scale), [first, *(layer[:2] for layer in rest)], 1.0)


def _scaling_of(features: Floats) -> Scaling:
    """Return what standardises features, but for flags, whose rare ones would become huge."""
    scaling = Scaling(np.zeros(features.shape[1]), np.ones(features.shape[1]))
    for at in np.flatnonzero(((features != 0) & (features != 1)).any(axis=0)):
        values = features[:, at].astype(float)
        low, high = middle_range(values)
        if reach := OUTLYING * (high - low):
            values = values.clip(low - reach, high + reach)
        scaling.shift[at] = mean = values.mean()
        if (deviation := values.std()) > 1e-6 * abs(mean):
            scaling.scale[at] = deviation
    return scaling


def middle_range(values: Floats) -> tuple[float, float]:
    """Return the ends of the middle nine tenths, which leave out at least one value of many."""
    ordered = np.sort(values)
    left_out = min(math.ceil(len(ordered) / 20), (len(ordered) - 1) // 2)
    return ordered[left_out], ordered[-1 - left_out]
