"""DeepMinimax's first network, and the changes of scale that leave its Q as it is."""

import math
from itertools import pairwise

import numpy as np

from ssbrl.agents.deep.boards import Board
from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.policies.network import Network, Scaling
from ssbrl.policies.q_functions import output_count

# An outlier lies beyond the middle nine tenths of a feature by this many times their range.
OUTLYING = 3
UNITS_PER_FILTER = 16  # of the first hidden layer, which on a board is a convolution


def drawn(
    features: Floats,
    board: Board | None,
    hidden: tuple[int, ...],
    sizes: tuple[int, int],
    rng: np.random.Generator,
) -> Network:
    """Return a new network for features like these, [n, d], whose Q is 0 everywhere."""

    def layer(inputs: int, outputs: int, power: float) -> tuple[Floats, Floats, str]:
        """power: the expected sum of the inputs' squares."""
        weights = rng.normal(0, math.sqrt(0.5 / power), (inputs, outputs)).astype(np.float32)
        return weights, np.zeros(outputs, np.float32), "ReLU"

    scaling = _scaling_of(features, board)
    power = max(np.mean((scaling(features) ** 2).sum(axis=1), dtype=float), 1)
    if board is None:
        layers = [layer(features.shape[1], hidden[0], power)]
    else:
        kernel, bias, relu = layer(
            board.ties.max() + 1, math.ceil(hidden[0] / UNITS_PER_FILTER), power
        )
        inputs, cells = board.ties.shape
        layers = [(kernel[board.ties].reshape(inputs, -1), np.tile(bias, cells), relu)]
    widths = [len(layers[0][1]), *hidden[1:]]
    layers += [layer(inputs, outputs, inputs) for inputs, outputs in pairwise(widths)]
    last = np.zeros((widths[-1], output_count(sizes)))
    return Network(scaling, [*layers, (last, np.zeros(last.shape[1]), "Identity")])


def in_units(network: Network, units: Floats) -> Network:
    """Return the network with its outputs multiplied by units."""
    *hidden, (weights, bias, activation) = network.layers
    return network._replace(layers=[*hidden, (weights * units, bias * units, activation)])


def output_units(unit: float, sizes: tuple[int, int]) -> Floats:
    """Return `unit` for each output that is a part of Q, and 1 for the masks' scores."""
    units = np.full(output_count(sizes), unit)
    units[math.prod(sizes) : math.prod(sizes) + sum(sizes)] = 1
    return units


def for_moves(network: Network, moves: int) -> Network:
    """Return a network over one player's actions, with the outputs for the first `moves` alone."""
    *hidden, (weights, bias, activation) = network.layers
    width, first = len(bias) // 3 - 1, np.arange(moves)
    kept = np.r_[first, width + first, 2 * width, 2 * width + 1 + first, -2, -1]
    return network._replace(layers=[*hidden, (weights[:, kept], bias[kept], activation)])


def restored(saved: Tree, sizes: tuple[int, int]) -> Network:
    if "unit" not in saved:
        return Network(**saved)
    *hidden, last = saved["layers"]  # format version 2
    layers = [(weights, bias, "ReLU") for weights, bias in hidden]
    layers.append((last[0], last[1], "Identity"))
    return in_units(Network(saved["scaling"], layers), output_units(saved["unit"], sizes))


def for_features(network: Network, features: Floats, board: Board | None) -> Network:
    """Return the same function, with inputs that are standardised for features [n, d]."""
    network.check_inputs(features)
    (old_shift, old_scale), (shift, scale) = network.scaling, _scaling_of(features, board)
    (weights, bias, activation), *rest = network.layers
    moved = bias + ((shift - old_shift) / old_scale) @ weights
    rescaled = weights * (scale / old_scale)[:, None]
    first = (rescaled.astype(np.float32), moved.astype(np.float32), activation)
    return Network((shift, scale), [first, *rest])


def _scaling_of(features: Floats, board: Board | None) -> Scaling:
    """Return what standardises features, but for flags, whose rare ones would become huge.

    The cells of a board's plane are scaled alike, so that they can share weights.
    """
    groups = np.arange(features.shape[1]) if board is None else board.planes
    scaling = Scaling(np.zeros(len(groups)), np.ones(len(groups)))
    for group in np.unique(groups[((features != 0) & (features != 1)).any(axis=0)]):
        at = np.flatnonzero(groups == group)
        values = features[:, at].astype(float).ravel()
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
