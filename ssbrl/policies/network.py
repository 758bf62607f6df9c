"""A neural network in NumPy, so that playing a policy needs no torch."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Element, Floats, Space
from ssbrl.io.archive import Tree
from ssbrl.spaces import digits

ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "Identity": lambda x: x,
    "ReLU": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
}
MOST_DEVIATIONS = 10


class Scaling(NamedTuple):
    """Turns features [..., d] into a network's inputs: (x - shift) / scale, clipped."""

    shift: Floats
    scale: Floats

    def __call__(self, features: Floats) -> Floats:
        inputs = (features - self.shift) / self.scale
        return inputs.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS).astype(np.float32)


class Network(NamedTuple):
    """A perceptron from features [..., d] to outputs.

    A layer is (weights [inputs, outputs], bias, activation): x -> activation(x weights + bias).
    """

    scaling: tuple[Floats, Floats]
    layers: Sequence[tuple[Floats, Floats, str]]

    def __call__(self, features: Floats) -> Floats:
        self.check_inputs(features)
        x = Scaling(*self.scaling)(features)
        for weights, bias, activation in self.layers:
            x = ACTIVATIONS[activation](x @ weights + bias)
        return x.astype(float)

    def scores(self, space: Space, observation: Element) -> Floats:
        """Return the outputs for one observation or a batch, which it flattens."""
        return self(features_of(space, observation))

    @property
    def saved(self) -> Tree:
        return self._asdict()

    def check_inputs(self, features: Floats) -> None:
        if features.shape[-1] != (width := len(self.layers[0][0])):
            raise ValueError(
                f"The network takes {width} features, but got {features.shape[-1]}. Pass the "
                "features that it was trained with."
            )

    def check_sizes(self, inputs: int, outputs: int) -> None:
        output = self(np.ones(inputs))
        if output.shape != (outputs,) or not np.isfinite(output).all():
            raise ValueError(f"The network should give {outputs} numbers, but gives {output}.")


def features_of(space: Any, x: Element) -> Floats:
    """Return [d] for one observation or [n, d] for a batch, laid out as Gymnasium's `flatten`.

    A Box gives its values, and each finite component a one-hot vector.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple):
        if isinstance(x, Mapping):
            pairs = [(part, x[key]) for key, part in dict(space).items()]
        else:
            pairs = list(zip(space, x if isinstance(x, tuple) else np.transpose(x), strict=True))
        return np.concatenate([features_of(part, value) for part, value in pairs], axis=-1)

    array = np.asarray(x, dtype=float)
    batch = array.shape[: array.ndim - len(space.shape)]
    if array.shape != batch + space.shape or len(batch) > 1 or not np.isfinite(array).all():
        raise ValueError(f"An observation must be finite and fit {space}, but got {x!r}.")
    columns = array.reshape(*batch, math.prod(space.shape))
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return columns
    components = [
        columns[..., [at]] == np.arange(start, start + size)
        for at, (size, start) in enumerate(digits(space))
    ]
    hot = np.concatenate(components, axis=-1)
    if np.count_nonzero(hot) != columns.size:
        raise ValueError(f"Unknown observation {x!r}: it is outside the space, {space}.")
    return hot.astype(np.float32)
