"""Minimax backups of a network on a log, and the batches of states that it is fitted on."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ssbrl.agents.deep.q_network import middle_range
from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.data import Transitions, step_weights
from ssbrl.data.counts import Counts
from ssbrl.data.discount import has_one_length
from ssbrl.models import turns
from ssbrl.policies.minimax import minimax
from ssbrl.policies.network import Network, Scaling
from ssbrl.policies.q_functions import split_outputs
from ssbrl.training.batch import Batch

BATCH_STATES = 256


class Minibatch(NamedTuple):
    """n states, with all their rows."""

    inputs: Floats  # [n, d], scaled
    masks: Bools | None  # [n, A + B], unless the log masks nothing
    cells: Ints  # [rows], places in Q, [n, A * B], flattened
    targets: Floats  # [rows]
    weights: Floats  # [rows], which sum to 1 on average


class Backups:
    """A log or a model, with its counts, the features of their states, [S, d], and a discount.

    by_mover: whether the network's outputs are the mover's actions and payoffs, as in an MDP.
    """

    def __init__(
        self, log: Batch, counts: Counts, features: Floats, discount: float, by_mover: bool
    ) -> None:
        roots = np.sqrt(counts.tries)  # Repeats are surer, but an opponent seeks out the rare rows.
        if isinstance(log, Transitions):
            counts = replace(counts, weights=step_weights(log))
        counts = counts.paying(_without_offset(log, counts, discount))
        self._counts, self._features, self._discount = counts, features, discount
        self._masks, self._cells = counts.masks, counts.choices % math.prod(counts.shape[1:])
        self._signs = np.ones(len(features))  # [S], of the first player's payoff in the network's
        if by_mover:
            self._signs, mask = _movers(*counts.masks)
            self._masks = (mask, np.ones((len(mask), 1), dtype=bool))
            self._cells = counts.actions + counts.replies
        self.sizes = (self._masks[0].shape[1], self._masks[1].shape[1])
        self._is_masked = not all(mask.all() for mask in self._masks)
        self._firsts = np.searchsorted(counts.owners, np.arange(len(features) + 1))
        self._acted = np.flatnonzero(counts.visits)
        self._weights = counts.tries / roots / np.sum(counts.tries / roots)
        # No value passes that of repeating the worst choice, or the best, for ever.
        repeated = counts.rewards / np.maximum(1 - discount * (1 - counts.ending), 1e-9)
        self._range = repeated.min(), repeated.max()

    def batches(self, network: Network, count: int, rng: np.random.Generator) -> list[Minibatch]:
        """Return random batches, solving only the games that they need, however long the log."""
        size, total = min(BATCH_STATES, len(self._acted)), len(self._acted)
        drawn = rng.choice(self._acted, min(count * size, total), replace=False)
        needed, targets = self._rows_of(drawn)[0], np.zeros(len(self._weights))
        targets[needed] = self._targets(network, needed)
        pairs = math.prod(self.sizes)

        def batch(states: Ints) -> Minibatch:
            rows, places = self._rows_of(states)
            return Minibatch(
                Scaling(*network.scaling)(self._features[states]),
                np.hstack([mask[states] for mask in self._masks]) if self._is_masked else None,
                places * pairs + self._cells[rows],
                targets[rows],
                self._weights[rows] * (total / size),
            )

        return [batch(states) for states in np.resize(drawn, (count, size))]

    def _targets(self, network: Network, rows: Ints) -> Floats:
        counts = self._counts
        onward, values = counts.onward[rows], np.zeros(len(counts.states))
        if len(reached := np.unique(onward.indices)):
            parts = np.array_split(reached, math.ceil(len(reached) / BATCH_STATES))  # for the cache
            outputs = np.vstack([network(self._features[part]) for part in parts])
            q, _ = split_outputs(outputs, self.sizes)
            masks = (mask[reached] for mask in self._masks)
            values[reached] = self._signs[reached] * minimax(q[None], *masks, even_ties=False)[0][0]
        # A network's errors can feed on themselves, but not past what the rewards allow.
        targets = counts.rewards[rows] + self._discount * (onward @ values.clip(*self._range))
        return self._signs[counts.owners[rows]] * targets

    def _rows_of(self, states: Ints) -> tuple[Ints, Ints]:
        """Return the rows of some states, and for each row its state's place among them."""
        ends = self._firsts[states + 1]
        lengths = ends - self._firsts[states]
        places = np.repeat(np.arange(len(states)), lengths)
        return np.arange(len(places)) + (ends - lengths.cumsum())[places], places


def _movers(own: Bools, other: Bools) -> tuple[Floats, Bools]:
    """Return [S] of 1 where the first player moves and -1 elsewhere, and the mover's mask.

    Where neither has a choice, either sign will do.
    """
    to_move = other[:, 1:].any(axis=1).astype(int)
    return 1.0 - 2 * to_move, turns.by_mover(to_move, own, other)


def _without_offset(log: Batch, counts: Counts, discount: float) -> Floats:
    """Return the steps' rewards, less what every policy earns alike, which would drown the rest."""
    ends = counts.successors[counts.step_edges] >= len(counts.states)
    is_timed = (
        ends.all() or not ends.any() or (isinstance(log, Transitions) and has_one_length(log))
    )
    rewards = counts.step_rewards.copy()
    for steps, is_alike in ((~ends, is_timed), (ends, is_timed or discount == 1)):
        if is_alike and steps.any():
            rewards[steps] -= np.clip(0, *middle_range(rewards[steps]))
    return rewards
