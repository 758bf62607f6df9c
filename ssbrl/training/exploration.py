"""What to play in a round of self-play, given the policies learnt so far and the log behind them.

A policy's loss is what the best response to it gains. So over finite observations each seat's
policy meets a best response in the counted model, which is optimistic about whatever the log
lacks. With a little optimism it presses the known weaknesses, and with much it seeks new ones.
Where states cannot be counted, both seats play their policies, with few or many random steps.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import sparse

from ssbrl.aliases import Bools, Element, Floats, Ints, Space, Sparse
from ssbrl.data import Transitions
from ssbrl.data.columns import places_in
from ssbrl.data.counts import Counts
from ssbrl.linalg import Components, Rows
from ssbrl.policies import CategoricalPolicy, Policy, normalised
from ssbrl.policies.policy import Memory, Prediction, batch_shape
from ssbrl.solvers.sweeps import Limits, Turns, sweep_turns
from ssbrl.spaces import Index, fits_table

# The parts of a round: which seat responds, and how far it takes the unknown to be the best.
PARTS = ((0, 0.1), (1, 0.1), (0, 1.0), (1, 1.0))
NOISE = 0.3  # the share of steps taken at random beside a best response
NOISE_ALONE = (0.1, 0.2, 0.4, 0.8)  # and where there is none, in each part
TEMPERATURE = 0.005  # as a share of the values' range; it spreads play over near-best actions
MOST_DISCOUNT, LIMITS = 0.99, Limits(200, relative=1e-4)


def exploring(
    log: Transitions, policies: Sequence[Policy], part: int, discount: float | None
) -> list[Policy]:
    """Return a policy for each seat, to play one of the PARTS of a round."""
    tables = [each for each in policies if isinstance(each, CategoricalPolicy)]
    spaces = (log.observation_space, log.action_space, log.opponent_space)
    if len(tables) < len(policies) or not fits_table(*spaces):
        return [Noisy(each, NOISE_ALONE[part]) for each in policies]
    counts, observations = log.counts, Index(log.observation_space)
    strategies = [normalised(1.0 * mask, True) for mask in counts.masks]
    acted = counts.visits > 0

    def blend(seat: int, chances: Floats) -> None:
        strategies[seat][acted] = (1 - NOISE) * chances + NOISE * strategies[seat][acted]

    responder, optimism = PARTS[part][0] % len(tables), PARTS[part][1]
    if (seat := 1 - responder) < len(tables):
        shown, masks = observations.elements(counts.states[acted]), counts.masks[seat][acted]
        blend(seat, tables[seat].distribution(shown, action_masks=masks))
    discount = min(MOST_DISCOUNT if discount is None else discount, MOST_DISCOUNT)
    response = CountedResponse(counts, strategies[seat], responder, discount)
    blend(responder, response.strategy(optimism))
    seats = zip(tables, strategies, strict=False)
    return [OverLogged(observations, table.action_space, counts.states, x) for table, x in seats]


class OverLogged(CategoricalPolicy):
    """Chances [S, A] for a log's states [S], and uniform play in the rest, which may be vast."""

    def __init__(self, index: Index, action_space: Space, states: Ints, chances: Floats) -> None:
        super().__init__(index.space, action_space)
        self._index, self._states = index, states
        self._table = np.vstack([chances, np.full(chances.shape[1], 1 / chances.shape[1])])

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        is_batch = batch_shape(self.observation_space, observation)
        numbers = (self._index.numbers if is_batch else self._index)(observation)
        return self._table[places_in(self._states, np.asarray(numbers))]


class CountedResponse:
    """A player's MDP against `other` [S, B], over the n states that were acted in."""

    def __init__(self, counts: Counts, other: Floats, player: int, discount: float) -> None:
        acted, moves = counts.visits > 0, (counts.actions, counts.replies)
        self.mask, self.rewards = counts.masks[player][acted], (1 - 2 * player) * counts.rewards
        self.onward = discount * counts.onward[:, acted]
        self.unvisited = discount * (counts.onward @ ~acted)
        owners, width = np.cumsum(acted)[counts.owners] - 1, self.mask.shape[1]
        chances = other[counts.owners, moves[1 - player]]
        met = _grouped(chances, owners * width + moves[player], self.mask.size)
        self.covered = met.sum(axis=1)  # the share of `other` that each action has met
        # An action is a mean of logged choices: its own, or else all those of its state.
        by_state = _grouped(np.ones(len(owners)), owners, len(self.mask))
        is_untried = self.mask.ravel() & (self.covered == 0)
        self.weights = met + by_state[np.arange(self.mask.size) // width] * is_untried[:, None]

    def strategy(self, optimism: float) -> Floats:
        """Return a softened best response, [n, A]."""
        known = np.append(self._q(0.0, 0.0).max(axis=1), self.rewards)
        spread = np.ptp(known) or 1.0
        q = self._q(known.max() + spread / 10, optimism)
        return normalised(np.exp((q - q.max(axis=1)[:, None]) / (TEMPERATURE * spread)), True)

    def _q(self, upper: float, optimism: float) -> Floats:
        """Value what the log lacks like its neighbours, moved that far towards `upper`."""
        states, hope = len(self.mask), optimism * (1 - self.covered)
        means = sparse.diags_array((1 - hope) / self.weights.sum(axis=1).clip(min=1e-300))
        means = means @ self.weights
        rewards = means @ (self.rewards + self.unvisited * optimism * upper) + hope * upper
        rewards = np.append(np.where(self.mask.ravel(), rewards, -np.inf), 0.0)
        # One more state stands for those that were never acted in. It leads to any of the rest.
        elsewhere = (means @ self.unvisited)[:, None] * (1 - optimism)
        blocks = [[means @ self.onward, elsewhere], [np.full((1, states), 1 / states), None]]
        onward = sparse.block_array(blocks, format="csr")
        owned = np.append(np.arange(states + 1) * self.mask.shape[1], len(rewards))
        values, parts = np.full(states + 1, upper), Components.single(np.arange(states, -1, -1))
        mdp = Turns.of_mdp(Rows.of(onward), owned, rewards)
        sweep_turns(parts, mdp, LIMITS, values, np.full(states + 1, -1))
        return (rewards + onward @ values)[:-1].reshape(self.mask.shape)


def _grouped(weights: Floats, groups: Ints, size: int) -> Sparse:
    """Return the matrix [size, m] that adds up weighted choices by group."""
    return sparse.csr_array((weights, (groups, np.arange(len(groups)))), (size, len(groups)))


class Noisy(Policy):
    """Follows a policy, but takes a share of its steps at random."""

    def __init__(self, policy: Policy, share: float) -> None:
        super().__init__(policy.observation_space, policy.action_space)
        self._policy, self._share, self._actions = policy, share, Index(policy.action_space)

    def sample(
        self, observation: Element, state: Memory, is_first: Bools, masks: Bools, rng: Generator
    ) -> Prediction:
        available = range(self._actions.size) if masks is None else masks.nonzero()[0]
        is_random = len(available) == 1 or rng.random() < self._share
        # A policy with a memory must see every step. Any other is spared the work.
        if not (is_random and isinstance(self._policy, CategoricalPolicy)):
            action, state = self._policy.sample(observation, state, is_first, masks, rng)
        if is_random:
            action = self._actions.element(int(available[int(rng.random() * len(available))]))
        return action, state
