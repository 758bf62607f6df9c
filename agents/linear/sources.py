"""What a linear learner passes over: a table of distinct (s, a, b), or continuous logs in blocks.

The Bellman error of a row is delta = Q(s, a, b) - r - gamma E v(s'), with v the minimax value of Q.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from ssbrl.aliases import Bools, Floats, Ints, Sparse
from ssbrl.data import Transitions, step_weights
from ssbrl.data.counts import Counts
from ssbrl.features.basis import Basis, OneHotBasis
from ssbrl.policies import one_hot
from ssbrl.policies.minimax import minimax
from ssbrl.spaces import Index
from ssbrl.training.batch import Batch

# Rows times weights in a block: large enough for BLAS, small enough for the processor's cache.
BLOCK_ENTRIES = 2**19
LEAST_BLOCK_ROWS = 512
# How much of a user's features is kept between passes. Built-in ones are cheap to recompute.
CACHE_BYTES = 2**30
# For a discount of 1 where play can loop: every policy then has values, and a delay loses a tie.
ALMOST_ONE = 1 - 1e-6


class RowBlock(NamedTuple):
    """Some rows (s, a, b) whose features are zero outside `columns`."""

    features: Floats | Sparse  # [n, k], and sparse if one-hot
    columns: slice
    counts: Floats  # [n], weighted by any logged probabilities
    rewards: Floats  # [n], means
    onward: Sparse  # [n, successors], the share that went on to each; the rest terminated

    def errors(self, weights: Floats, values: Floats, discount: float) -> Floats:
        """Return delta, [n, m], from weights [m, d] and the successors' values [m, successors]."""
        q = self.features @ weights[:, self.columns].T
        return q - self.rewards[:, None] - discount * (self.onward @ values.T)


class Chunk(NamedTuple):
    """The features and masks of some next states, and all the rows that lead to them."""

    successors: Floats
    masks: tuple[Bools, Bools]
    groups: Iterable[RowBlock]


Errors: TypeAlias = Iterable[tuple[RowBlock, Floats]]


class RowSource:
    """Rows, and how the players choose in their next states.

    samples: how many transitions there are, which is infinite for a known model.
    scatter: the sum of the squared distances of rewards from the mean of their row.
    even_ties: whether zero weights, under which all actions tie, stand for uniform play.
    pure_opponent: whether the opponent plays its first best reply in place of a minimax strategy.
    """

    samples = math.inf
    scatter = 0.0
    even_ties = True
    pure_opponent = False

    def __init__(self, basis: Basis, discount: float) -> None:
        self.basis, self.discount = basis, discount

    def chunks(self) -> Iterator[Chunk]:
        raise NotImplementedError

    def compact(self, weights: Floats) -> Floats:
        """Return those of an agent's weights that `basis` has. The others become 0."""
        return weights

    def expanded(self, weights: Floats) -> Floats:
        """Return all of an agent's weights, given those that `basis` has."""
        return weights

    def values(self, chunk: Chunk, weights: Floats) -> Floats:
        """Return v, [m, successors], for weights [m, d]."""
        return minimax(self.basis.q(chunk.successors, weights), *chunk.masks, even_ties=False)[0]

    def errors(self, weights: Floats) -> Iterator[tuple[RowBlock, Floats]]:
        """Yield all rows with their delta, [n, m], for weights [m, d]."""
        for chunk in self.chunks():
            values = self.values(chunk, weights)
            for rows in chunk.groups:
                yield rows, rows.errors(weights, values, self.discount)

    def jacobians(self, weights: Floats) -> Iterator[tuple[RowBlock, Floats]]:
        """Yield all rows with j = phi - gamma E phi', [n, d], so that delta = j . w - r."""
        for chunk in self.chunks():
            chances = -self.discount * self.chances(chunk, weights)
            following = self.basis.expected(chunk.successors, chances)
            for rows in chunk.groups:
                jacobian = rows.onward @ following
                jacobian[:, rows.columns] += rows.features
                yield rows, jacobian

    def chances(self, chunk: Chunk, weights: Floats) -> Floats:
        """Return the strategies' mu(a) nu(b), [successors, A * B], under weights [d]."""
        q = self.basis.q(chunk.successors, weights[None])
        even_ties = self.even_ties and not weights.any()
        _, (own,), (other,) = minimax(q, *chunk.masks, even_ties=even_ties)
        if self.pure_opponent:
            replies = np.where(chunk.masks[1], np.einsum("sa,sab->sb", own, q[0]), np.inf)
            # A minimax mu makes replies tie by design, and rounding must not choose among them.
            margin = 1e-10 * np.abs(q[0]).max(axis=(1, 2))
            is_best = replies <= (replies.min(axis=1) + margin)[:, None]
            other = one_hot(is_best.argmax(axis=1), replies.shape[1])
        return (own[:, :, None] * other[:, None]).reshape(len(own), -1)

    def _blocks(self, joint: Ints) -> list[tuple[slice, Ints]]:
        """Cut rows with these joint actions into blocks: (columns, positions)."""
        size = max(BLOCK_ENTRIES // self.basis.size, LEAST_BLOCK_ROWS)
        return [
            (columns, positions[start : start + size])
            for columns, positions in self.basis.groups(joint)
            for start in range(0, len(positions), size)
        ]


class TableSource(RowSource):
    """Finite states: a row for each counted choice, and one chunk, of all the counted states."""

    def __init__(self, basis: Basis, discount: float, counts: Counts) -> None:
        super().__init__(basis, discount)
        self._counts, self.masks = counts, counts.masks
        is_whole = len(counts.states) == len(basis.table)
        self._table = basis.table if is_whole else basis.table[counts.states]
        self._joint = counts.choices % math.prod(basis.actions)
        whole = (counts.tries, counts.rewards, counts.onward)
        self._parts = [
            (columns, positions, [column[positions] for column in whole])
            for columns, positions in self._blocks(self._joint)
        ]

    def chunks(self) -> Iterator[Chunk]:
        yield Chunk(self._table, self.masks, self._gathered())

    def _gathered(self) -> Iterator[RowBlock]:
        for columns, positions, rest in self._parts:
            at = (self._counts.owners[positions], self._joint[positions])
            yield RowBlock(self.basis.taken(self._table, *at), columns, *rest)


class OneHotSource(RowSource):
    """The table of Q over the counted states, which on a board are few among all `size` of them."""

    def __init__(self, size: int, discount: float, counts: Counts, unseen: str) -> None:
        super().__init__(OneHotBasis((math.prod(counts.shape),), counts.shape[1:]), discount)
        self._size, self._counts, self.masks = size, counts, counts.allowed(unseen)
        picked = sparse.eye_array(self.basis.size, format="csr")[counts.choices]
        self._rows = RowBlock(picked, slice(None), counts.tries, counts.rewards, counts.onward)

    def chunks(self) -> Iterator[Chunk]:
        yield Chunk(self.basis.table, self.masks, [self._rows])

    def compact(self, weights: Floats) -> Floats:
        return weights.reshape(self._size, -1)[self._counts.states].ravel()

    def expanded(self, weights: Floats) -> Floats:
        return self._counts.spread(weights.reshape(self._counts.shape), self._size, 0).ravel()


def finite_source(
    basis: Basis, discount: float, batch: Batch, unseen: str
) -> tuple[RowSource, tuple[Bools, ...]]:
    """Return the rows of a log or a model over finite states, and both masks over all states."""
    counts = batch.counts if isinstance(batch, Transitions) else Counts.of_model(batch)
    size = Index(batch.observation_space).size
    if discount == 1 and counts.endless(counts.tries > 0).any():
        discount = ALMOST_ONE
    source: TableSource | OneHotSource
    if basis.is_one_hot:
        source = OneHotSource(size, discount, counts, unseen)
    else:  # Features say something of actions that were never logged; a table does not.
        source = TableSource(basis, discount, counts)
    if isinstance(batch, Transitions):
        source.samples, source.scatter = len(batch), counts.scatter.sum()
    return source, tuple(counts.spread(mask, size, True) for mask in source.masks)


class StreamSource(RowSource):
    """Continuous states: a row for each transition, and a chunk for each block of them."""

    def __init__(self, basis: Basis, discount: float, log: Transitions) -> None:
        super().__init__(basis, discount)
        self._log, self._weights, self.samples = log, step_weights(log), len(log)
        self._joint = log.action_numbers * basis.actions[1] + log.reply_numbers
        self._parts = self._blocks(self._joint)
        self.bootstraps = discount > 0 and not log.terminated.all()
        self._cached: dict[int, Chunk] = {}
        self._room = CACHE_BYTES if basis.is_slow else 0

    def chunks(self) -> Iterator[Chunk]:
        for number, part in enumerate(self._parts):
            yield self._cached.get(number) or self._encoded(number, *part)

    def _encoded(self, number: int, columns: slice, positions: Ints) -> Chunk:
        log, basis, count = self._log, self.basis, len(positions)
        shape = (count, *(log.observation_space.shape or ()))
        here = log.observations[positions].reshape(shape)
        following = log.next_observations[positions].reshape(shape)
        ended = log.terminated[positions]
        # Nothing follows an ending, so its observation need not even have features.
        following[ended] = here[ended]
        features = basis.taken(basis.encode(here), np.arange(count), self._joint[positions])
        onward = sparse.csr_array((1.0 - ended, np.arange(count), np.arange(count + 1)))
        offered = zip((log.next_masks, log.next_opponent_masks), basis.actions, strict=True)
        own, other = (
            np.ones((count, size), dtype=bool) if mask is None else mask[positions] | ended[:, None]
            for mask, size in offered
        )
        rows = RowBlock(features, columns, self._weights[positions], log.rewards[positions], onward)
        chunk = Chunk(basis.encode(following), (own, other), [rows])
        if (size := features.nbytes + chunk.successors.nbytes) <= self._room:
            self._cached[number], self._room = chunk, self._room - size
        return chunk
