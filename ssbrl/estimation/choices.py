"""What a user's policy would do in the states of a log."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeAlias, TypeGuard

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.estimation.steps import Steps
from ssbrl.policies import (
    CategoricalPolicy,
    MixturePolicy,
    Policy,
    PolicyLike,
    TabularPolicy,
    as_policy,
    one_hot,
)
from ssbrl.policies.foreign import ArrayPolicy, FunctionPolicy, UniformPolicy, second_seat_of
from ssbrl.spaces import Index

BATCH = 8_192
REPEATS = 200  # of questions to a policy that gives no chances, to notice that it draws its actions
SEATS = ("action_space", "opponent_space")

Mixture: TypeAlias = list[tuple[float, Policy]]  # each member, after its weight
# A policy's chances [rows, A] at some of a log's rows, for each member after its weight.
Play: TypeAlias = Callable[[Ints], list[tuple[float, Floats]]]

_NO_CHANCES = (
    "An estimate from a log needs a policy's probabilities, but this one draws its actions or "
    "keeps a state. Pass an ssbrl policy, an array [S, A], an SB3 model over Discrete actions, or "
    "a function or an object whose predict always answers an observation in the same way."
)


def steps_for(
    log: Transitions,
    policies: Sequence[PolicyLike],
    opponent: PolicyLike,
    player: int,
    discount: float = 1.0,
) -> Steps:
    """Return a log's steps, in the actions of some policies and of any opponent."""
    checks.one_of("player", player, (0,) if log.opponent_space is None else (0, 1))
    if opponent is not None and log.opponent_space is None:
        raise ValueError("An opponent needs a game, but the log has no opponent_actions.")
    for policy in policies:
        log = _with_actions_of(log, policy, player)
    if opponent is not None:
        log = _with_actions_of(log, opponent, 1 - player)
    return Steps.of(log, player, discount, is_joint=opponent is not None)


def _with_actions_of(log: Transitions, thing: PolicyLike, player: int) -> Transitions:
    """Return the log with a policy's actions, where its own were inferred from those it shows."""
    policy, signature = _unwrapped(thing, player), log.signature
    own = getattr(signature, SEATS[player])
    acted = getattr(policy, "action_space", own)
    if _is_bare(policy) and (not isinstance(own, spaces.Discrete) or own.n == acted.n):
        return log
    return log.within(replace(signature, **{SEATS[player]: acted}))


def members(log: Transitions, thing: PolicyLike, player: int) -> Mixture:
    """Return (weight, policy) pairs for a seat of the log. Only a mixture has several."""
    policy = _unwrapped(thing, player)
    if isinstance(policy, MixturePolicy):
        weighted = zip(policy.weights.tolist(), policy.members, strict=True)
        return [(weight, members(log, each, player)[0][1]) for weight, each in weighted if weight]
    if _is_bare(policy) and log.is_countable:
        # A table may leave out final states, and a log may never reach some of a table's.
        table, size = policy.probabilities, Index(log.observation_space).size
        if len(table) > log.states.max() and (
            len(table) < size or isinstance(log.observation_space, spaces.Discrete)
        ):
            policy = type(policy)(table[np.minimum(np.arange(size), len(table) - 1)])
    return [(1.0, as_policy(policy, log, player))]


def play_of(steps: Steps, thing: PolicyLike, seat: int) -> Play:
    mixture = members(steps.log, thing, seat)
    return lambda rows: [(w, chances_at(steps.log, rows, each, seat)) for w, each in mixture]


def always(action: int, size: int) -> Play:
    return lambda rows: [(1.0, one_hot(np.full(len(rows), action), size))]


def against(steps: Steps, own: Play, opponent: PolicyLike) -> Play:
    """Return the joint play of both seats; or a player's own, if the opponent is the logged one."""
    if opponent is None:
        return own
    other = play_of(steps, opponent, 1 - steps.player)
    first, second = (other, own) if steps.player else (own, other)
    return lambda rows: [
        (weight * share, paired(chances, replies))
        for (weight, chances), (share, replies) in product(first(rows), second(rows))
    ]


def paired(first: Floats, second: Floats) -> Floats:
    """Return the chance of each pair of actions, [n, A * B], from [n, A] and [n, B]."""
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


def chances_at(log: Transitions, rows: Ints, policy: Policy, player: int) -> Floats:
    """Return [rows, A]: a policy's chance of each action, at the observations of some rows."""
    states, places = log.states[rows], np.arange(len(rows))
    masks = log.opponent_masks if player else log.masks
    if log.is_countable:
        states, places = np.unique(states, return_inverse=True)
        masks = log.counts.masks[player][log.counts.states.searchsorted(states)]
    elif masks is None:
        masks = np.ones((len(rows), Index(policy.action_space, role="action").size), dtype=bool)
    else:
        masks = masks[rows]
    return _chances(log, policy, states, masks)[places]


def mean_chances(log: Transitions, rows: Ints, mixture: Mixture, player: int) -> Floats:
    """Return the same, averaged over the members of a mixture."""
    return np.sum([share * chances_at(log, rows, each, player) for share, each in mixture], axis=0)


def _chances(log: Transitions, policy: Policy, states: Ints, masks: Bools) -> Floats:
    if isinstance(policy, UniformPolicy):
        return masks / masks.sum(axis=1, keepdims=True)
    chances = _asked(log, policy, states, masks)
    if isinstance(policy, FunctionPolicy) or not isinstance(policy, CategoricalPolicy):
        again = np.arange(REPEATS) % len(states)
        if (_asked(log, policy, states[again], masks[again]) != chances[again]).any():
            raise ValueError(_NO_CHANCES)
    return chances


def _asked(log: Transitions, policy: Policy, states: Ints, masks: Bools) -> Floats:
    if isinstance(policy, CategoricalPolicy):
        parts = (slice(at, at + BATCH) for at in range(0, len(states), BATCH))
        shown = ((log.observations_of(states[part]), masks[part]) for part in parts)
        return np.concatenate([policy.distribution(x, action_masks=mask) for x, mask in shown])
    rng, actions = np.random.default_rng(0), Index(policy.action_space, role="action")
    cases = zip(_one_by_one(log, states), masks, strict=True)
    answers = [policy.sample(observation, None, True, mask, rng) for observation, mask in cases]
    if answers[0][1] is not None:
        raise ValueError(_NO_CHANCES)
    return one_hot(np.array([actions(action) for action, _ in answers]), actions.size)


def _one_by_one(log: Transitions, states: Ints) -> Iterable[Element]:
    if log.is_countable:
        return map(Index(log.observation_space).element, states.tolist())
    batch = log.observations_of(states)
    if names := batch.dtype.names:
        return (dict(zip(names, row, strict=True)) for row in batch.tolist())
    return batch


def _unwrapped(thing: PolicyLike, player: int) -> PolicyLike:
    thing = second_seat_of(thing) if player else thing
    if isinstance(thing, np.ndarray | list | tuple):
        return ArrayPolicy(checks.finite_array("policy", thing, ndim=2))
    return thing if hasattr(thing, "predict") else getattr(thing, "policy", thing)


def _is_bare(policy: PolicyLike) -> TypeGuard[TabularPolicy]:
    """Say whether a policy has the default spaces, and so is no more than its table."""
    return isinstance(policy, TabularPolicy) and all(
        isinstance(space, spaces.Discrete) and space.start == 0
        for space in (policy.observation_space, policy.action_space)
    )
