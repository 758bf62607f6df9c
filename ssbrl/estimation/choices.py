"""What a user's policy would do in the states of a log."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias, TypeGuard

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.policies import (
    CategoricalPolicy,
    MixturePolicy,
    Policy,
    PolicyLike,
    TabularPolicy,
    as_policy,
    one_hot,
)
from ssbrl.policies.foreign import ArrayPolicy, UniformPolicy
from ssbrl.spaces import Index, is_finite

BATCH = 8_192
FEWEST_ASKS = 1_000  # of a policy with only `predict`, to notice that it draws its actions
SEATS = ("action_space", "opponent_space")

Mixture: TypeAlias = list[tuple[float, Policy]]  # each member, after its weight


def with_actions_of(log: Transitions, thing: PolicyLike, player: int) -> Transitions:
    """Return the log with a policy's actions, where its own were inferred from those it shows."""
    policy, signature = _unwrapped(thing), log.signature
    own = getattr(signature, SEATS[player])
    acted = getattr(policy, "action_space", own)
    if _is_bare(policy) and (not isinstance(own, spaces.Discrete) or own.n == acted.n):
        return log
    return log.within(replace(signature, **{SEATS[player]: acted}))


def members(log: Transitions, thing: PolicyLike, player: int) -> Mixture:
    """Return (weight, policy) pairs for a seat of the log. Only a mixture has several."""
    policy = _unwrapped(thing)
    if isinstance(policy, MixturePolicy):
        weighted = zip(policy.weights.tolist(), policy.members, strict=True)
        return [(weight, members(log, each, player)[0][1]) for weight, each in weighted if weight]
    if _is_bare(policy) and is_finite(log.observation_space):
        # A table may leave out final states, and a log may never reach some of a table's.
        table, size = policy.probabilities, Index(log.observation_space).size
        if len(table) > log.state_numbers.max() and (
            len(table) < size or isinstance(log.observation_space, spaces.Discrete)
        ):
            policy = type(policy)(table[np.minimum(np.arange(size), len(table) - 1)])
    return [(1.0, as_policy(policy, log, player))]


def chances_at(log: Transitions, rows: Ints, policy: Policy, player: int) -> Floats:
    """Return [rows, A]: a policy's chance of each action, at the observations of some rows."""
    size = Index(policy.action_space, role="action").size
    shown: Callable[[Ints], Element]
    masks = log.opponent_masks if player else log.masks
    if is_finite(log.observation_space):
        index, states = Index(log.observation_space), log.state_numbers[rows]
        masks = (log.tally.opponent_mask if player else log.tally.mask)[states]
        shown = index.elements
    else:
        states, shown = log.state_numbers[rows], np.array
        masks = np.ones((len(rows), size), dtype=bool) if masks is None else masks[rows]
    if isinstance(policy, UniformPolicy):
        return masks / masks.sum(axis=1, keepdims=True)
    if not isinstance(policy, CategoricalPolicy):
        asks, cases = max(FEWEST_ASKS // len(rows), 2), zip(states, masks, strict=True)
        chosen = [_deterministic_action(policy, shown(state), mask, asks) for state, mask in cases]
        return one_hot(np.array(chosen), size)
    chances = np.empty((len(rows), size))
    for part in (slice(at, at + BATCH) for at in range(0, len(rows), BATCH)):
        chances[part] = policy.distribution(shown(states[part]), action_masks=masks[part])
    return chances


def mean_chances(log: Transitions, rows: Ints, mixture: Mixture, player: int) -> Floats:
    """Return the same, averaged over the members of a mixture."""
    return np.sum([share * chances_at(log, rows, each, player) for share, each in mixture], axis=0)


def _deterministic_action(policy: Policy, observation: object, mask: Bools, asks: int) -> int:
    rng, actions = np.random.default_rng(0), Index(policy.action_space, role="action")
    answers = [policy.sample(observation, None, True, mask, rng) for _ in range(asks)]
    chosen = {actions(action) for action, _ in answers}
    if len(chosen) > 1 or answers[0][1] is not None:
        raise ValueError(
            "An estimate from a log needs a policy's probabilities, but this one draws its actions "
            "or keeps a state. Pass an ssbrl policy, an array [S, A], an SB3 model over Discrete "
            "actions, or an object whose predict always answers an observation in the same way."
        )
    return chosen.pop()


def _unwrapped(thing: PolicyLike) -> PolicyLike:
    if isinstance(thing, np.ndarray | list | tuple):
        return ArrayPolicy(checks.finite_array("policy", thing, ndim=2))
    return thing if hasattr(thing, "predict") else getattr(thing, "policy", thing)


def _is_bare(policy: PolicyLike) -> TypeGuard[TabularPolicy]:
    """Say whether a policy has the default spaces, and so is no more than its table."""
    return isinstance(policy, TabularPolicy) and all(
        isinstance(space, spaces.Discrete) and space.start == 0
        for space in (policy.observation_space, policy.action_space)
    )
