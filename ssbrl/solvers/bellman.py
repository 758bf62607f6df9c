"""The Bellman operator of a Markov game, its certificate, and Newton's step on its residual.

(T v)(s) is the value of the matrix game Q(s) = r(s) + discount * P(s) v. The residual is T v - v.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints
from ssbrl.compiled import kernel
from ssbrl.linalg import DENSE_SIZE, solve_sparse
from ssbrl.matrix_games import equilibria
from ssbrl.models import MarkovGame

MAX_SWEEPS = 300


class Backup(NamedTuple):
    """One application of T, and what it proves: estimate - gap / 2 <= v* <= estimate + gap / 2."""

    values: Floats  # [S], v
    residual: Floats  # [S]
    row: Floats  # [S, A], greedy for v
    column: Floats  # [S, B]
    shift: float  # the constant that best carries T v to v*
    gap: float

    @property
    def estimate(self) -> Floats:
        return self.values + self.residual + self.shift


class Bellman:
    def __init__(self, game: MarkovGame) -> None:
        self.game = game
        self.terminates = bool(game.moves.ends.any())
        # The most discounted steps that can follow the first.
        self.future = _lifetime(game) - 1 if game.discount == 1 else 1 / (1 - game.discount) - 1

    def q(self, values: Floats) -> Floats:
        """Return [S, A, B]."""
        q = self.game.continuation @ (self.game.discount * values)
        q += self.game.rewards.ravel()
        return q.reshape(self.game.shape)

    def __call__(self, values: Floats) -> Backup:
        games = equilibria(
            self.q(values), mask=self.game.mask, opponent_mask=self.game.opponent_mask
        )
        below, above = games.lower - values, games.upper - values
        low, high = self.extremes(below.min(), above.max())
        duality_gap = float((above - below).max())
        gap = self.future * (high - low) + duality_gap
        shift = self.future * (high + low) / 2
        return Backup(values, (below + above) / 2, games.row, games.column, shift, gap)

    def extremes(self, low: float, high: float) -> tuple[float, float]:
        """Widen a residual's range to take in the terminal state, whose residual is 0."""
        return (min(low, 0.0), max(high, 0.0)) if self.terminates else (low, high)

    def centred(self, vector: Floats) -> Floats:
        """Drop the constant part, which changes no strategy unless play can terminate."""
        return vector if self.terminates else vector - vector.mean()

    def chain(self, backup: Backup) -> sparse.csr_array:
        """Return discount * P [S, S] when both players are greedy."""
        table, states = self.game.continuation, self.game.n_states
        first, slots = np.zeros(states + 1, table.indptr.dtype), np.full(states, -1, np.int64)
        # Only the pages that are written to take up memory.
        successors, chances = np.empty(table.nnz, table.indices.dtype), np.empty(table.nnz)
        source = (table.indptr, table.indices, table.data)
        _mix(source, backup.row, backup.column, slots, (first, successors, chances))
        arrays = (self.game.discount * chances[: first[-1]], successors[: first[-1]], first)
        return sparse.csr_array(arrays, shape=(states, states))

    def newton_step(self, backup: Backup, residual: Floats, *, accuracy: float = 0.0) -> Floats:
        """Return x with (I - discount * P) x = residual, for the greedy pair of strategies.

        With `accuracy`, stop once the span of what is left has shrunk by that factor.
        """
        chain = self.chain(backup)
        step = np.zeros(len(residual))
        if accuracy > 0 and len(step) > DENSE_SIZE:
            enough = accuracy * self._span(residual)
            for _ in range(MAX_SWEEPS):
                step += residual
                residual = chain @ residual
                if self._span(residual) <= enough:
                    return step + residual
            residual = self.centred(residual)
        return step + solve_sparse(sparse.eye_array(len(step), format="csr") - chain, residual)

    def _span(self, residual: Floats) -> float:
        low, high = self.extremes(residual.min(), residual.max())
        return high - low


def _lifetime(game: MarkovGame) -> float:
    """Return a bound on the expected length of an episode, whoever plays and however."""
    steps = np.zeros(game.n_states)
    playable = game.playable.reshape(game.n_states, -1)
    sweeps = 0
    while True:
        onward = (game.continuation @ steps).reshape(playable.shape)
        longer = 1 + (onward * playable).max(axis=1)
        growth = float((longer - steps).max())
        steps, sweeps = longer, sweeps + 1
        # steps / (1 - growth) is at least 1 + P of itself under any play, so it is a bound.
        if growth <= 0.5 or (growth < 1 - 1e-9 and sweeps >= 1_000):
            return float(steps.max()) / (1 - growth)
        if sweeps > 2 * game.n_states + 10_000:
            raise ValueError("Episodes are too long to solve undiscounted. Use a discount below 1.")


@kernel
def _mix(
    source: tuple[Ints, Ints, Floats],
    row: Floats,
    column: Floats,
    slots: Ints,
    target: tuple[Ints, Ints, Floats],
) -> None:
    """Average each state's CSR rows. `slots` remembers where a successor was last written."""
    first, successors, chances = source
    new_first, new_successors, new_chances = target
    size = 0
    for state in range(len(row)):
        begin = size
        for a in range(row.shape[1]):
            if row[state, a] == 0:
                continue
            for b in range(column.shape[1]):
                weight = row[state, a] * column[state, b]
                if weight == 0:
                    continue
                at = (state * row.shape[1] + a) * column.shape[1] + b
                for entry in range(np.uint64(first[at]), np.uint64(first[at + 1])):
                    successor = np.uint64(successors[entry])
                    if slots[successor] < begin:
                        slots[successor] = size
                        new_successors[size], new_chances[size] = successor, weight * chances[entry]
                        size += 1
                    else:
                        new_chances[slots[successor]] += weight * chances[entry]
        new_first[state + 1] = size
