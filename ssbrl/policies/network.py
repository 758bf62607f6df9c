"""Policies that are neural networks. A perceptron runs in NumPy, so playing it needs no torch."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from ssbrl.aliases import Bools, Element, Floats, Space
from ssbrl.io.archive import Tree
from ssbrl.policies.policy import CategoricalPolicy, Memory, Policy, Prediction, softmax
from ssbrl.spaces import Index, digits, is_finite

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
    """A perceptron from features [..., d] to a score for each action, or to an action.

    A layer is (weights [inputs, outputs], bias, activation): x -> activation(x weights + bias).
    """

    scaling: tuple[Floats, Floats]
    layers: Sequence[tuple[Floats, Floats, str]]

    def __call__(self, features: Floats) -> Floats:
        x = Scaling(*self.scaling)(features)
        for weights, bias, activation in self.layers:
            x = ACTIVATIONS[activation](x @ weights + bias)
        return x.astype(float)


class Scorer(Protocol):
    """Takes one observation or a batch, and returns a score for each action, or an action."""

    saved: Tree

    def __call__(self, observation: Element) -> Floats: ...


class Perceptron:
    """A Network that flattens what it observes. `saved` holds the Network's two fields."""

    def __init__(self, observation_space: Space, saved: Tree) -> None:
        self._space, self._network, self.saved = observation_space, Network(**saved), saved

    def __call__(self, observation: Element) -> Floats:
        return self._network(features_of(self._space, observation))


def scorer_of(network: Tree | Scorer, observation_space: Space, action_space: Space) -> Scorer:
    """Return a saved network, if it leads from one space to the other, as a file's may not."""
    if not isinstance(network, dict):
        return network
    if "layers" not in network:
        from ssbrl.policies.sb3_network import SB3Network

        return SB3Network(observation_space, network)
    output = Network(**network)(np.ones(spaces.flatdim(observation_space)))
    if output.shape != (output_size(action_space),) or not np.isfinite(output).all():
        raise ValueError(f"A network for {action_space} gives {output}.")
    return Perceptron(observation_space, network)


class SoftmaxNetworkPolicy(CategoricalPolicy):
    """Chooses among finite actions by the softmax of a network's scores.

    masks: [observations, A], used where the caller gives none. A network is never taught to avoid
        a masked action, and SB3's `evaluate_policy` passes no masks.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        network: Tree | Scorer,
        masks: Bools | None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self._network = scorer_of(network, observation_space, action_space)
        self._masks = None if masks is None else np.array(masks, dtype=bool)
        if self._masks is not None and (
            self._masks.shape != (Index(observation_space).size, self._actions.size)
            or not self._masks.any(axis=1).all()
        ):
            raise ValueError("The masks must allow an action at each observation.")

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        scores = self._network(observation)
        if masks is None and self._masks is not None:
            masks = self._masks[Index(self.observation_space).numbers(observation)]
        return softmax(scores, masks)

    def get_settings(self) -> Tree:
        return super().get_settings() | {"network": self._network.saved, "masks": self._masks}


class BoxNetworkPolicy(Policy):
    """Plays a network's output as a continuous action, with [-1, 1] stretched over the Box."""

    def __init__(
        self, observation_space: Space, action_space: Space, network: Tree | Scorer
    ) -> None:
        super().__init__(observation_space, action_space)
        self._network = scorer_of(network, observation_space, action_space)

    def greedy(self) -> Policy:
        return self

    def sample(
        self, observation: Element, state: Memory, is_first: Bools, masks: Bools, rng: Generator
    ) -> Prediction:
        outputs = self._network(observation)
        return stretched(outputs, self.action_space), None

    def get_settings(self) -> Tree:
        return super().get_settings() | {"network": self._network.saved}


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


def output_size(action_space: Space) -> int:
    """Return how many outputs a network needs: one for each action, or for each entry of a Box."""
    return Index(action_space).size if is_finite(action_space) else spaces.flatdim(action_space)


def stretched(outputs: Floats, space: Any) -> Floats:
    """Return the actions in a Box that outputs [..., size] in [-1, 1] stand for."""
    shares = (outputs.reshape(outputs.shape[:-1] + space.shape) + 1) / 2
    actions = space.low + shares * (space.high - space.low)
    return actions.clip(space.low, space.high).astype(space.dtype)
