"""Policies at work: in a seat of an env, or laid over the states of a model."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.interaction.signature import attribute, signature_of
from ssbrl.models import Model
from ssbrl.policies.foreign import as_policy, chances_at, respects_masks
from ssbrl.policies.mixture import MixturePolicy
from ssbrl.policies.policy import Policy, normalised
from ssbrl.policies.tabular import HiddenStatePolicy, TabularPolicy
from ssbrl.spaces import Index


class Player:
    """Plays a policy in one seat of an env, and carries its state through an episode."""

    def __init__(self, policy: Any, env: Any, player: int) -> None:
        self.policy = policy_for(env, policy, player)
        self._shown_masks = respects_masks(self.policy)
        self._state: Any = None

    def act(self, observation: Any, mask: Any, is_first: bool, rng: np.random.Generator) -> Any:
        state = None if is_first else self._state
        shown = mask if self._shown_masks else None
        action, self._state = self.policy._sample(observation, state, is_first, shown, rng)
        return action


def policy_for(problem: Any, policy: Any, player: int) -> Policy:
    """Return a user's policy for one seat of a problem, checked against its spaces."""
    signature = signature_of(problem)
    checks.one_of("player", player, (0,) if signature.opponent_space is None else (0, 1))
    acted = signature.opponent_space if player else signature.action_space
    if not hasattr(policy, "predict") and isinstance(getattr(policy, "policy", None), Policy):
        policy = policy.policy  # An agent, or a solution.
    if isinstance(policy, HiddenStatePolicy):
        return policy
    if isinstance(policy, MixturePolicy):
        members = [policy_for(problem, member, player) for member in policy.members]
        return MixturePolicy(members, policy.weights)
    model = problem if isinstance(problem, Model) else attribute(problem, "model")
    table = policy.probabilities if isinstance(policy, TabularPolicy) else policy
    if (
        isinstance(model, Model)
        and isinstance(table, list | tuple | np.ndarray)
        and signature.observation_space == model.observation_space
        and isinstance(model.observation_space, spaces.Discrete)
        and np.iterable(table)
        and len(table) == model.n_states < model.observation_space.n
    ):
        # Nothing is chosen in a final state, so a table may leave those rows out.
        table = checks.finite_array("policy", table, ndim=2)
        table = model.by_observation(table, 1 / table.shape[1])
        policy = type(policy)(table) if isinstance(policy, TabularPolicy) else table
    return as_policy(policy, signature.observation_space, acted)


def strategies(model: Model, policy: Any, player: int) -> list[tuple[float, Floats]]:
    """Return a policy as weighted tables [S, A] over a model's states; several for a mixture."""
    policy = policy_for(model, policy, player)
    if isinstance(policy, MixturePolicy):
        return [
            (weight, strategies(model, member, player)[0][1])
            for weight, member in zip(policy.weights, policy.members, strict=True)
            if weight > 0
        ]
    mask = model.opponent_mask if player else model.mask
    if isinstance(policy, HiddenStatePolicy):
        if policy.probabilities.shape != mask.shape:
            raise ValueError("This policy is over the hidden states of another model.")
        return [(1.0, policy.probabilities)]
    return [(1.0, chances_at(policy, Index(model.observation_space), model.observations, mask))]


def policy_over(model: Model, weights: Floats, *, player: int = 0) -> TabularPolicy:
    """Return the policy that plays in proportion to weights [S, A] over a model's states."""
    chances = normalised(weights, model.opponent_mask if player else model.mask)
    acted = (model.view.opponent_space or spaces.Discrete(1)) if player else model.action_space
    if model.shared_observation is not None:
        return HiddenStatePolicy(chances, action_space=acted)
    table = model.by_observation(chances, 1 / chances.shape[1])
    return TabularPolicy(table, observation_space=model.observation_space, action_space=acted)
