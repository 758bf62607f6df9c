"""Treating arrays, Stable-Baselines3 models and anything with `predict` as policies.

SB3 is recognised by what it can do, so that nothing here imports it.
"""

import inspect
from typing import Any

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.interaction.masks import component_masks
from ssbrl.policies.policy import CategoricalPolicy, Policy, normalised, one_hot
from ssbrl.policies.tabular import TabularPolicy
from ssbrl.spaces import Index, Names, digits, is_finite

_NETWORK_BATCH = 8_192


class ArrayPolicy(TabularPolicy):
    """A user's bare array, which is taken at its word even where it picks a masked action."""


class UniformPolicy(CategoricalPolicy):
    """Every available action is as likely. It is asked about one observation at a time."""

    def _chances(self, observation: Any, masks: Any) -> Floats:
        return np.full(self._actions.size, 1 / self._actions.size)


class ActorPolicy(CategoricalPolicy):
    """An SB3 network over Discrete actions: an actor's distribution, or DQN's greedy action."""

    def __init__(self, network: Any) -> None:
        super().__init__(network.observation_space, network.action_space)
        self._network = network

    def _chances(self, observation: Any, masks: Any) -> Floats:
        network, size = self._network, self._actions.size
        network.set_training_mode(False)
        tensor, is_batch = network.obs_to_tensor(observation)
        if hasattr(network, "q_net"):
            scores = _to_numpy(network.q_net(tensor))
        else:
            scores = _to_numpy(network.get_distribution(tensor).distribution.logits)
        if masks is not None:
            scores = np.where(masks, scores, -np.inf)
        if hasattr(network, "q_net"):
            chances = one_hot(scores.argmax(axis=1), size)
        else:
            chances = np.exp(scores - scores.max(axis=1, keepdims=True))
            chances /= chances.sum(axis=1, keepdims=True)
        return chances if is_batch else chances[0]


class PredictingPolicy(Policy):
    """Any other object with SB3's `predict`. It draws with its own generator."""

    def __init__(self, model: Any, observation_space: Any, action_space: Any) -> None:
        super().__init__(observation_space, action_space)
        self._model = model
        self._accepts = inspect.signature(model.predict).parameters

    def _sample(
        self, observation: Any, state: Any, episode_start: Any, masks: Any, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        offered = {"state": state, "episode_start": np.atleast_1d(episode_start)}
        offered["action_masks"] = component_masks(self.action_space, masks)
        arguments = {name: value for name, value in offered.items() if name in self._accepts}
        action, state = self._model.predict(observation, **arguments)
        return action[()] if isinstance(action, np.ndarray) else action, state


class RandomPolicy(Policy):
    """Samples a continuous action space."""

    def _sample(
        self, observation: Any, state: Any, episode_start: Any, masks: Any, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        self.action_space.seed(int(rng.integers(2**63)))
        return self.action_space.sample(), None


def as_policy(policy: Any, observation_space: Any, action_space: Any) -> Policy:
    """Return whatever a user passed as a policy for these spaces. None is the uniform policy."""
    if policy is None:
        kind = UniformPolicy if is_finite(action_space) else RandomPolicy
        return kind(observation_space, action_space)
    if not hasattr(policy, "predict"):
        if callable(policy):
            raise ValueError(
                "A policy cannot be a bare function. Pass an ssbrl policy, an array [S, A], an SB3 "
                "model, or an object whose predict(observation) returns (action, state)."
            )
        table = checks.finite_array("policy", policy, ndim=2)
        return ArrayPolicy(table, observation_space=observation_space, action_space=action_space)
    if not isinstance(policy, Policy):
        network = getattr(policy, "policy", policy)
        is_sb3 = hasattr(network, "obs_to_tensor") and not hasattr(network, "lstm_actor")
        if not (is_sb3 and isinstance(network.action_space, spaces.Discrete)):
            return PredictingPolicy(policy, observation_space, action_space)
        policy = ActorPolicy(network)
    if isinstance(policy, TabularPolicy) and _is_numbered(policy):
        if policy.observation_space != observation_space or policy.action_space != action_space:
            wanted = {"observation_space": observation_space, "action_space": action_space}
            return type(policy)(policy.probabilities, **wanted)
    elif is_finite(action_space) and policy.action_space != action_space:
        raise ValueError(
            f"The policy acts in {policy.action_space}, but this problem in {action_space}."
        )
    elif not _can_read(policy, observation_space):
        raise ValueError(
            f"The policy observes {policy.observation_space}, but this problem shows "
            f"{observation_space}. Use the env, with the wrappers, that the policy was made for."
        )
    return policy


def respects_masks(policy: Policy) -> bool:
    """Say whether a policy is shown the action masks. Arrays and plain SB3 models are not."""
    if isinstance(policy, ActorPolicy):
        return "action_masks" in inspect.signature(policy._network.predict).parameters
    return not isinstance(policy, ArrayPolicy)


def chances_at(policy: Policy, index: Index, observations: Any, masks: Any) -> Floats:
    """Return [n, A]: what a policy does at numbered observations, whose masks are given."""
    if not isinstance(policy, CategoricalPolicy):
        raise ValueError(
            "Exact measures need a policy's probabilities: pass an ssbrl policy, an array or an "
            "SB3 model over Discrete actions, or estimate with evaluate and compare."
        )
    if isinstance(policy, UniformPolicy):
        return masks / masks.sum(axis=1, keepdims=True)
    if isinstance(policy, TabularPolicy) and policy.observation_space == index.space:
        table = policy.probabilities[observations]
        return normalised(table * masks, masks) if respects_masks(policy) else table
    parts = [slice(at, at + _NETWORK_BATCH) for at in range(0, len(observations), _NETWORK_BATCH)]
    shown = respects_masks(policy)
    chances = [
        policy.distribution(
            index.elements(observations[part]), action_masks=masks[part] if shown else None
        )
        for part in parts
    ]
    return np.concatenate(chances)


def _can_read(policy: Policy, shown: Any) -> bool:
    """Say whether finite observations fit. A table looks each one up, so its range may differ."""
    known = policy.observation_space
    if not (is_finite(known) and is_finite(shown)):
        return True
    if isinstance(policy, ActorPolicy):
        return list(digits(known)) == list(digits(shown))
    return isinstance(known, Names) or len(list(digits(known))) == len(list(digits(shown)))


def _is_numbered(policy: TabularPolicy) -> bool:
    """Say whether a policy has the default spaces, and so is no more than its table."""
    both = (policy.observation_space, policy.action_space)
    return all(isinstance(space, spaces.Discrete) and space.start == 0 for space in both)


def _to_numpy(tensor: Any) -> Floats:
    return tensor.detach().cpu().numpy().astype(float)
