"""The Bellman operator of a Markov game, its certificate, and Newton's step on its residual.

(T v)(s) is the value of the matrix game Q(s) = r(s) + discount * P(s) v. The residual is T v - v.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints
from ssbrl.compiled import kernel
from ssbrl.errors import ConvergenceError
from ssbrl.linalg import DENSE_SIZE, EPSILON, solve_sparse
from ssbrl.models import MarkovGame
from ssbrl.solvers.howard import Mdp
from ssbrl.solvers.total_reward import bounded_optimum
from ssbrl.solvers.turns import on_rows, stage_equilibria

MAX_SWEEPS = 300
# A reward that is this many times larger than others is of another order, like a penalty.
OUTLIER = 100


class Backup(NamedTuple):
    """One application of T. But for rounding, it proves |estimate - v*| <= gap / 2."""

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
        self.largest_reward = float(game.reward_sizes.max(where=game.playable, initial=0.0))
        self._longest_row = int(game.moves.lengths.max())

    @cached_property
    def future(self) -> float:
        """The most discounted steps that can follow the first."""
        discount = self.game.discount
        return _lifetime(self.game) - 1 if discount == 1 else discount / (1 - discount)

    def rounding(self, backup: Backup, reward: float) -> float:
        """Return a bound on what rounding hides from a gap, if no reward is larger than this."""
        operations = (
            6 + self._longest_row + (min(self.game.shape[1:]) > 1) * sum(self.game.shape[1:])
        )
        step = operations * EPSILON * (reward + np.abs(backup.values).max())
        return float(2 * (1 + self.future) * step + 4 * EPSILON * abs(backup.shift))

    def contested_reward(self, backup: Backup) -> float:
        """Return the largest reward against either strategy, but for plainly losing replies."""
        game, largest = self.game, 0.0
        if game.to_move is not None:
            return self.largest_reward
        huge = 8 * (np.abs(backup.values).max() + np.abs(backup.residual).max())
        for product, strategy, sign, mask in (
            ("sa,sab->sb", backup.row, 1, game.opponent_mask),
            ("sb,sab->sa", backup.column, -1, game.mask),
        ):
            costs = sign * np.einsum(product, strategy, game.rewards.reshape(game.shape))
            sizes = np.einsum(product, strategy, game.reward_sizes)
            is_losing = (sizes > huge) & (costs > sizes / 2)
            largest = max(largest, sizes.max(where=mask & ~is_losing, initial=0.0))
        return float(largest)

    def drift(self, backup: Backup) -> float:
        """Return how far the values could move with the last digit of the probabilities."""
        return (
            (self._longest_row > 1) * EPSILON * self.future * float(np.abs(backup.estimate).max())
        )

    def scales(self, row: Floats, column: Floats) -> tuple[float, float]:
        """Return the size of the rewards that a solution pays, and the same where it pays little.

        Both are the largest reward, unless it dwarfs those. Then a penalty that is never paid, or
        that is paid only in a trap, leaves the other states their precision.
        """
        row, column = on_rows(self.game, row, column)
        paid = np.einsum("sa,sa->s", row, np.einsum("sab,sb->sa", self.game.reward_sizes, column))
        if not paid.any():
            sizes = self.game.reward_sizes
            return (float(sizes.min(where=sizes > 0, initial=self.largest_reward or 1.0)),) * 2
        largest, small = self.largest_reward, np.quantile(paid[paid > 0], 0.1, method="lower")
        overall = largest if largest <= OUTLIER * paid.max() else paid.max()
        return float(overall), float(overall if overall <= 10 * OUTLIER * small else small)

    def __call__(self, values: Floats) -> Backup:
        games = stage_equilibria(self.game, self.game.q(values))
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
        strategies = on_rows(self.game, backup.row, backup.column)
        _mix(source, *strategies, slots, (first, successors, chances))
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
    if game.endless_states().any():
        return math.inf
    steps = np.ones(game.playable.size)
    try:
        return float(bounded_optimum(Mdp.of(game)._replace(rewards=steps, sizes=steps)).upper.max())
    except ConvergenceError:
        return math.inf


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
