"""The Bellman operator of a Markov game, its certificate, and Newton's step on its residual.

(T v)(s) is the value of the matrix game Q(s) = r(s) + discount * P(s) v. The residual is T v - v.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.errors import ConvergenceError
from ssbrl.linalg import EPSILON
from ssbrl.models import MarkovGame
from ssbrl.solvers.chains import Chain
from ssbrl.solvers.greedy import Greedy
from ssbrl.solvers.howard import Mdp
from ssbrl.solvers.linear import ChainSolver
from ssbrl.solvers.total_reward import bounded_optimum
from ssbrl.solvers.turns import on_rows, stage_equilibria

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
        self.terminates = game.can_terminate
        self.largest_reward, self._longest_row = game.largest_reward, game.longest_row
        self.solver = ChainSolver(game.n_states)
        self.aim = 0.0  # a gap past which more accuracy may be wasted
        self._scaled: tuple[Floats, Floats, tuple[float, float]] | None = None
        self._greedy = Greedy(game) if Greedy.suits(game) else None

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
            costs = sign * np.einsum(product, strategy, game.mean_rewards)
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
        if self._scaled is None or self._scaled[0] is not row or self._scaled[1] is not column:
            self._scaled = (row, column, self._scales(*on_rows(self.game, row, column)))
        return self._scaled[2]

    def _scales(self, row: Floats, column: Floats) -> tuple[float, float]:
        paid = np.einsum("sa,sab,sb->s", row, self.game.reward_sizes, column)
        if not paid.any():
            sizes = self.game.reward_sizes
            return (float(sizes.min(where=sizes > 0, initial=self.largest_reward or 1.0)),) * 2
        largest, small = self.largest_reward, np.quantile(paid[paid > 0], 0.1, method="lower")
        overall = largest if largest <= OUTLIER * paid.max() else paid.max()
        return float(overall), float(overall if overall <= 10 * OUTLIER * small else small)

    def __call__(self, values: Floats) -> Backup:
        game = self.game
        if self._greedy:
            residual = self._greedy.back_up(values) - values
            row, column = self._greedy.row, np.ones((len(values), 1))
            low, high, duality_gap = residual.min(), residual.max(), 0.0
        else:
            row, column, lower, upper, _ = stage_equilibria(game, game.q(values))
            below, above = lower - values, upper - values
            low, high, duality_gap = below.min(), above.max(), float((above - below).max())
            residual = (below + above) / 2
        low, high = self.extremes(low, high)
        gap, shift = self.future * (high - low) + duality_gap, self.future * (high + low) / 2
        return Backup(values, residual, row, column, shift, gap)

    def extremes(self, low: float, high: float) -> tuple[float, float]:
        """Widen a residual's range to take in the terminal state, whose residual is 0."""
        return (min(low, 0.0), max(high, 0.0)) if self.terminates else (low, high)

    def centred(self, vector: Floats) -> Floats:
        """Drop the constant part, which changes no strategy unless play can terminate."""
        return vector if self.terminates else vector - vector.sum() / len(vector)

    def chain(self, backup: Backup) -> Chain:
        """Return discount * P when both players are greedy."""
        if self._greedy and self._greedy.row is backup.row:
            return self._greedy.chain()
        strategies = on_rows(self.game, backup.row, backup.column)
        return Chain.of(self.game.onward, *strategies, self.game.discount)

    def newton_step(self, backup: Backup) -> Floats:
        """Return x with (I - discount * P) x = the residual, for the greedy pair of strategies."""
        return self.solver.solve(self.chain(backup), backup.residual, heights=backup.values)

    def rough_step(self, backup: Backup, accuracy: float) -> Floats:
        """Return a centred x that shrinks the span of the residual by about that factor."""
        chain, residual = self.chain(backup), self.centred(backup.residual)
        step = self.solver.step(chain, residual, accuracy, backup.values, self.terminates)
        return self.centred(step)


def _lifetime(game: MarkovGame) -> float:
    """Return a bound on the expected length of an episode, whoever plays and however."""
    if game.endless_states().any():
        return math.inf
    steps = np.ones(game.playable.size)
    try:
        return float(bounded_optimum(Mdp.of(game)._replace(rewards=steps, sizes=steps)).upper.max())
    except ConvergenceError:
        return math.inf
