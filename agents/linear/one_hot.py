"""A Newton step under one-hot features, whose weights are the table of Q and stay sparse."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from ssbrl.agents.linear.newton import Proposal
from ssbrl.agents.linear.sources import Errors, RowSource
from ssbrl.aliases import Floats, Sparse
from ssbrl.solvers.linear import solve_chain

# The Bellman operator is applied 1, 2, 4, ... times in a detour, up to this many.
MOST_SWEEPS = 2**12


class FixedPlay:
    """The logged table while both players keep the strategies of some weights: v = play @ Q.

    A row logged c times weighs c ** count_power against the ridge.
    """

    def __init__(
        self, source: RowSource, weights: Floats, ridge: float, count_power: float
    ) -> None:
        (chunk,) = source.chunks()
        (self.rows,) = chunk.groups
        self.source, self.weights = source, weights
        chances = source.chances(chunk, weights)
        played = np.flatnonzero(chances)
        entries = (chances.ravel()[played], (played // chances.shape[1], played))
        self.play: Sparse = sparse.csr_array(entries, shape=(len(chances), chances.size))
        self.row_weights = self.rows.counts**count_power
        self.shrinkage = self.row_weights / (self.row_weights + ridge)

    def fixed_point(self) -> Floats:
        """Return the table with Q = shrinkage * (r + gamma E v), and 0 where nothing was logged."""
        rows, discount = self.rows, self.source.discount
        play = (self.play @ rows.features.T) @ sparse.diags_array(self.shrinkage)
        values = solve_chain(discount * (play @ rows.onward), play @ rows.rewards)
        logged = self.shrinkage * (rows.rewards + discount * (rows.onward @ values))
        return rows.features.T @ logged

    def proposal(self, target: Floats, objective: Callable[[Floats, Errors], Floats]) -> Proposal:
        """Return the step to a target, given f as a function of weights and their errors."""
        # With the strategies fixed f is quadratic, so a central difference is its exact slope.
        ends = np.array([target, 2 * self.weights - target])
        errors = self.rows.errors(ends, (self.play @ ends.T).T, self.source.discount)
        ahead, behind = objective(ends, [(self.rows, errors)])
        return Proposal(target, (ahead - behind) / 2, len(self.rows.counts), self._backups(target))

    def _backups(self, weights: Floats) -> Iterator[Floats]:
        """Yield the Bellman operator's iterates. It contracts, so they pass any kink of f."""
        for sweep in range(1, MOST_SWEEPS + 1):
            ((rows, errors),) = self.source.errors(weights[None])
            weights = rows.features.T @ (self.shrinkage * (rows.features @ weights - errors[:, 0]))
            if sweep.bit_count() == 1:
                yield weights
