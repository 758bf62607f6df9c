"""What the projected and the plain Bellman residual share: linearising, and taking a full step.

With the players' strategies held fixed, the errors are linear in the weights: delta = J w - r,
where a row of J is phi(s, a, b) - gamma E phi(s', a', b').
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ssbrl.agents.linear.dense_systems import solve_dense
from ssbrl.agents.linear.newton import Proposal
from ssbrl.agents.linear.sources import Chunk, Rows
from ssbrl.aliases import Floats
from ssbrl.linalg import solve_sparse

# The Bellman operator is applied 1, 2, 4, ... times in a detour, up to this many.
MOST_SWEEPS = 2**12


@dataclass(frozen=True)
class LinearResidual:
    """A row logged c times weighs c ** count_power. `even_ties` applies at zero weights only."""

    source: Any
    ridge: float
    even_ties: bool
    count_power: float = 1.0
    pure_opponent: bool = False

    def objective(self, weights: Floats) -> Floats:
        return self._total(weights, self.source.errors(weights))

    def propose(self, weights: Floats) -> Proposal:
        return (self._sparse_step if self.source.basis.is_one_hot else self._dense_step)(weights)

    def detours(self, target: Floats) -> Iterator[Floats]:
        """Yield the Bellman operator's iterates from a table of Q.

        It contracts, so they reach any objective that a kink has kept the line search from.
        Features have no such operator.
        """
        if not self.source.basis.is_one_hot:
            return
        weights = target.copy()
        for sweep in range(1, MOST_SWEEPS + 1):
            ((rows, errors),) = self.source.errors(weights[None])
            backed_up = rows.features @ weights - errors[:, 0]
            weights = rows.features.T @ (self._shrinkage(rows) * backed_up)
            if sweep.bit_count() == 1:
                yield weights

    def ridge_unit(self) -> float:
        """Return the mean diagonal of the features' weighted Gram matrix."""
        groups = (rows for chunk in self.source.chunks() for rows in chunk.groups)
        trace = sum(self._weighing(rows) @ (rows.features**2).sum(axis=1) for rows in groups)
        return float(trace / self.source.basis.size)

    def _total(self, weights: Floats, errors: Iterable[tuple[Rows, Floats]]) -> Floats:
        """Return f, [m], from weights [m, d] and the errors [n, m] of each group of rows."""
        raise NotImplementedError

    def _accumulate(self, matrix: Floats, vector: Floats, rows: Rows, jacobian: Floats) -> None:
        """Add some rows to the system that a full step solves. `jacobian` may be overwritten."""
        raise NotImplementedError

    def _slope(self, excess: Floats, direction: Floats, change: Floats) -> float:
        """Return f's slope along a direction, given matrix @ w - vector and matrix @ direction."""
        raise NotImplementedError

    def _dense_step(self, weights: Floats) -> Proposal:
        matrix, vector = np.diag(np.full(len(weights), self.ridge)), np.zeros(len(weights))
        for chunk in self.source.chunks():
            chances = -self.source.discount * self._chances(chunk, weights)
            following = self.source.basis.expected(chunk.successors, chances)
            for rows in chunk.groups:
                jacobian = rows.onward @ following
                jacobian[:, rows.columns] += rows.features
                self._accumulate(matrix, vector, rows, jacobian)
        target, rank = solve_dense(matrix, vector)
        direction = target - weights
        slope = self._slope(matrix @ weights - vector, direction, matrix @ direction)
        return Proposal(target, slope, rank)

    def _sparse_step(self, weights: Floats) -> Proposal:
        (chunk,) = self.source.chunks()
        (rows,) = chunk.groups
        chances = self._chances(chunk, weights)
        played = np.flatnonzero(chances)
        entries = (chances.ravel()[played], (played // chances.shape[1], played))
        play = sparse.csr_array(entries, shape=(len(chances), chances.size))
        target = self._solve_table(rows, play, weights)
        # With the strategies fixed f is quadratic, so a central difference is its exact slope.
        ends = np.array([target, 2 * weights - target])
        errors = rows.errors(ends, (play @ ends.T).T, self.source.discount)
        ahead, behind = self._total(ends, [(rows, errors)])
        return Proposal(target, (ahead - behind) / 2, rank=len(rows.counts))

    def _solve_table(self, rows: Rows, play: Any, weights: Floats) -> Floats:
        """Return a full step's table when v = play @ Q. Entries that were never logged are 0.

        The others solve Q = shrinkage * (r + gamma E v), which is a system in v alone.
        """
        shrinkage = self._shrinkage(rows)
        play = (play @ rows.features.T) @ sparse.diags_array(shrinkage)
        system = sparse.eye_array(play.shape[0]) - self.source.discount * (play @ rows.onward)
        values = solve_sparse(system.tocsr(), play @ rows.rewards)
        logged = shrinkage * (rows.rewards + self.source.discount * (rows.onward @ values))
        return rows.features.T @ logged

    def _chances(self, chunk: Chunk, weights: Floats) -> Floats:
        even_ties = self.even_ties and not weights.any()
        return self.source.chances(chunk, weights, even_ties=even_ties, pure=self.pure_opponent)

    def _weighing(self, rows: Rows) -> Floats:
        return rows.counts**self.count_power

    def _shrinkage(self, rows: Rows) -> Floats:
        """Return what the ridge leaves of each entry of a table."""
        return self._weighing(rows) / (self._weighing(rows) + self.ridge)
