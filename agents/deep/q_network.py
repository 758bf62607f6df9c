"""DeepMinimax's first network, and the changes of scale that leave its Q as it is."""

import math
from itertools import pairwise

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.policies.network import Network
from ssbrl.policies.q_functions import output_count


def drawn(
    features: Floats, hidden: tuple[int, ...], sizes: tuple[int, int], rng: np.random.Generator
) -> Network:
    """Return a new network for features like these, [n, d], whose Q is 0 everywhere."""
    shift, scale = _scaling_of(features)
    spreads = [math.sqrt(2 / max(np.mean((((features - shift) / scale) ** 2).sum(axis=1)), 1))]
    spreads += [math.sqrt(2 / width) for width in hidden[:-1]] + [0.0]
    widths = pairwise([len(shift), *hidden, output_count(sizes)])
    layers = [
        (rng.normal(0, spread / 2, shape), np.zeros(shape[1]))
        for spread, shape in zip(spreads, widths, strict=True)
    ]
    return assembled((shift, scale), layers, 1.0)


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


def _scaling_of(features: Floats) -> tuple[Floats, Floats]:
    """Return what standardises features, but for flags, whose rare ones would become huge."""
    mean, deviation = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
    is_flag = ((features == 0) | (features == 1)).all(axis=0)
    varies = ~is_flag & (deviation > 1e-6 * np.abs(mean))
    return np.where(is_flag, 0.0, mean), np.where(varies, deviation, 1.0)
