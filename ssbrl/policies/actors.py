"""Policies whose network gives a score for each action, or the action itself."""

from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from ssbrl.aliases import Bools, Element, Floats, Space
from ssbrl.io.archive import Tree
from ssbrl.policies.network import Network
from ssbrl.policies.policy import CategoricalPolicy, Memory, Policy, Prediction, softmax
from ssbrl.policies.sb3_network import SB3Network
from ssbrl.spaces import Index, is_finite

Scorer: TypeAlias = Network | SB3Network


def scorer_of(network: Tree | Scorer, observation_space: Space, action_space: Space) -> Scorer:
    """Return a saved network, if it leads from one space to the other, as a file's may not."""
    if not isinstance(network, dict):
        return network
    if "layers" not in network:
        return SB3Network(network)
    scorer = Network(**network)
    scorer.check_sizes(spaces.flatdim(observation_space), output_size(action_space))
    return scorer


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
        scores = self._network.scores(self.observation_space, observation)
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
        outputs = self._network.scores(self.observation_space, observation)
        return stretched(outputs, self.action_space), None

    def get_settings(self) -> Tree:
        return super().get_settings() | {"network": self._network.saved}


def output_size(action_space: Space) -> int:
    """Return how many outputs a network needs: one for each action, or for each entry of a Box."""
    return Index(action_space).size if is_finite(action_space) else spaces.flatdim(action_space)


def stretched(outputs: Floats, space: Any) -> Floats:
    """Return the actions in a Box that outputs [..., size] in [-1, 1] stand for."""
    shares = (outputs.reshape(outputs.shape[:-1] + space.shape) + 1) / 2
    actions = space.low + shares * (space.high - space.low)
    return actions.clip(space.low, space.high).astype(space.dtype)
