"""What to play in a round of self-play, given the policies learnt so far and the log behind them.

A policy's loss is what the best response to it gains. So over finite observations each seat's
policy faces an optimistic best response, which values whatever the log lacks as highly as anything
that it holds. That leads play to whatever might still beat the policy, however far away it is.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from ssbrl.aliases import Bools, Element, Floats
from ssbrl.data import Transitions
from ssbrl.data.tally import Tally
from ssbrl.policies import CategoricalPolicy, Policy, normalised
from ssbrl.policies.foreign import UniformPolicy
from ssbrl.policies.policy import Memory, Prediction
from ssbrl.spaces import Index, is_finite
from ssbrl.training.batch import table_policy

RANDOM_SHARE = 0.4  # of the steps, where nothing better than chance can explore
NOISE = 0.2  # and beside an optimist
PRIOR_COUNT = 0.5  # tries that are imagined to have gone as well as can be
TEMPERATURE = 0.05  # as a share of the values' range; it spreads play over near-best actions
PATIENCE, SWEEPS = 0.99, 200


def exploring(
    log: Transitions, policies: Sequence[Policy], responder: int, discount: float | None
) -> list[Policy]:
    """Return a policy for each seat. `responder` is the one that looks for something better."""
    are_tables = all(isinstance(each, CategoricalPolicy) for each in policies)
    if not (are_tables and is_finite(log.observation_space)):
        return [Noisy(each) for each in policies]
    tally = log.tally
    masks = (tally.mask, tally.opponent_mask)
    tables = [np.ones(mask.shape) for mask in masks]
    shown = Index(log.observation_space).elements(np.arange(tally.shape[0]))
    for seat, policy in enumerate(policies):
        assert isinstance(policy, CategoricalPolicy)
        chances = policy.distribution(shown, action_masks=masks[seat])
        tables[seat] = (1 - NOISE) * chances + NOISE * normalised(1.0 * masks[seat], True)
    patience = min(1.0 if discount is None else discount, PATIENCE)
    tables[responder] = optimistic_response(tally, tables[1 - responder], responder, patience)
    return [table_policy(log.signature, tables[seat], seat) for seat in range(len(policies))]


def optimistic_response(tally: Tally, other: Floats, player: int, discount: float) -> Floats:
    """Return a player's softened best response [S, A] to `other` [S, B] in the counted model."""
    mask = tally.opponent_mask if player else tally.mask
    states, *choices = np.unravel_index(tally.rows, tally.shape)
    acted, owners = np.unique(states, return_inverse=True)
    cells = owners * mask.shape[1] + choices[player]
    rewards = -tally.rewards if player else tally.rewards
    trust = other[states, choices[1 - player]] * tally.counts / (tally.counts + PRIOR_COUNT)
    barred = np.where(mask[acted], 0.0, -np.inf)

    def swept(unknown: float) -> tuple[Floats, Floats]:
        """Return Q and V, if whatever the log lacks is worth `unknown`."""
        values = np.full(len(mask), unknown)
        for _ in range(SWEEPS):
            surplus = rewards + discount * (tally.continuation @ values) - unknown
            q = (
                unknown
                + barred
                + np.bincount(cells, trust * surplus, barred.size).reshape(barred.shape)
            )
            change = np.abs(q.max(axis=1) - values[acted]).max()
            values[acted] = q.max(axis=1)
            if change <= 1e-3 * np.ptp(values):
                break
        return q, values

    known = np.append(swept(0.0)[1], rewards)
    spread = np.ptp(known) or 1.0
    q, _ = swept(known.max() + OPTIMISM * spread)
    weights = 1.0 * mask
    weights[acted] = np.exp((q - q.max(axis=1, keepdims=True)) / (TEMPERATURE * spread))
    return (1 - OWN_NOISE) * normalised(weights, True) + OWN_NOISE * normalised(1.0 * mask, True)


OPTIMISM, OWN_NOISE = 0.1, 0.1


class Noisy(Policy):
    """Follows a policy, but takes a share of its steps at random."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.observation_space, policy.action_space)
        self._policy = policy
        self._uniform = UniformPolicy(policy.observation_space, policy.action_space)

    def sample(
        self, observation: Element, state: Memory, is_first: Bools, masks: Bools, rng: Generator
    ) -> Prediction:
        action, state = self._policy.sample(observation, state, is_first, masks, rng)
        if rng.random() < RANDOM_SHARE:
            action, _ = self._uniform.sample(observation, None, is_first, masks, rng)
        return action, state
