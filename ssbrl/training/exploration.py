"""What to play in a round of self-play, given the policies learnt so far and the log behind them.

A policy's loss is what the best response to it gains. So over finite observations each seat's
policy meets a best response in the counted model, which is optimistic about whatever the log
lacks. With a little optimism it presses the known weaknesses, and with much it seeks new ones.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from ssbrl.aliases import Bools, Element, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.data.tally import Tally
from ssbrl.policies import CategoricalPolicy, Policy, normalised
from ssbrl.policies.foreign import UniformPolicy
from ssbrl.policies.policy import Memory, Prediction
from ssbrl.spaces import Index, fits_table
from ssbrl.training.batch import table_policy

# The parts of a round: which seat responds, and how far it takes the unknown to be the best.
PARTS = ((0, 0.1), (1, 0.1), (0, 1.0), (1, 1.0))
NOISE = 0.3  # the share of steps taken at random beside a best response
NOISE_ALONE = 0.4  # and where there is none
TEMPERATURE = 0.005  # as a share of the values' range; it spreads play over near-best actions
MOST_DISCOUNT, SWEEPS = 0.99, 200


def exploring(
    log: Transitions, policies: Sequence[Policy], part: int, discount: float | None
) -> list[Policy]:
    """Return a policy for each seat, to play one of the PARTS of a round."""
    tables = [each for each in policies if isinstance(each, CategoricalPolicy)]
    spaces = (log.observation_space, log.action_space, log.opponent_space)
    if len(tables) < len(policies) or not fits_table(*spaces):
        return [Noisy(each) for each in policies]
    tally, acted = log.tally, np.unique(log.state_numbers)
    masks, shown = (tally.mask, tally.opponent_mask), Index(log.observation_space).elements(acted)
    strategies = [normalised(1.0 * mask, True) for mask in masks]

    def blend(seat: int, chances: Floats) -> None:
        strategies[seat][acted] = (1 - NOISE) * chances + NOISE * strategies[seat][acted]

    responder, optimism = PARTS[part][0] % len(tables), PARTS[part][1]
    if (seat := 1 - responder) < len(tables):
        blend(seat, tables[seat].distribution(shown, action_masks=masks[seat][acted]))
    discount = min(MOST_DISCOUNT if discount is None else discount, MOST_DISCOUNT)
    response = CountedResponse(tally, acted, strategies[seat], responder, discount)
    blend(responder, response.strategy(optimism))
    return [table_policy(log.signature, strategies[seat], seat) for seat in range(len(tables))]


class CountedResponse:
    """A player's problem in the states `acted` [n] of a tally, against `other` [S, B]."""

    def __init__(
        self, tally: Tally, acted: Ints, other: Floats, player: int, discount: float
    ) -> None:
        states, *choices = np.unravel_index(tally.rows, tally.shape)
        self.mask = (tally.opponent_mask if player else tally.mask)[acted]
        self.owners = np.searchsorted(acted, states)
        self.cells = self.owners * self.mask.shape[1] + choices[player]
        self.rewards = -tally.rewards if player else tally.rewards
        self.onward = discount * tally.continuation[:, acted]
        self.unvisited = discount * tally.continuation.sum(axis=1) - self.onward.sum(axis=1)
        self.chances = other[states, choices[1 - player]]
        self.covered = self._per_action(self.chances)  # the share of `other` that each has met

    def strategy(self, optimism: float) -> Floats:
        """Return a softened best response, [n, A]."""
        known = np.append(self._q(0.0, 0.0).max(axis=1), self.rewards)
        spread = np.ptp(known) or 1.0
        q = self._q(known.max() + spread / 10, optimism)
        return normalised(np.exp((q - q.max(axis=1)[:, None]) / (TEMPERATURE * spread)), True)

    def _q(self, upper: float, optimism: float) -> Floats:
        """Value what the log lacks like its neighbours, moved that far towards `upper`."""
        values = np.full(len(self.mask), upper)
        for _ in range(SWEEPS):
            elsewhere = values.mean() + optimism * (upper - values.mean())
            targets = self.rewards + self.onward @ values + self.unvisited * elsewhere
            usual = np.bincount(self.owners, targets) / np.bincount(self.owners)
            means = self._per_action(self.chances * targets) / self.covered.clip(min=1e-300)
            means = np.where(self.covered > 0, means, usual[:, None])
            q = np.where(
                self.mask, means + optimism * (1 - self.covered) * (upper - means), -np.inf
            )
            before, values = values, q.max(axis=1)
            if np.abs(values - before).max() <= 1e-3 * np.ptp(values):
                break
        return q

    def _per_action(self, per_row: Floats) -> Floats:
        return np.bincount(self.cells, per_row, self.mask.size).reshape(self.mask.shape)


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
        if rng.random() < NOISE_ALONE:
            action, _ = self._uniform.sample(observation, None, is_first, masks, rng)
        return action, state
