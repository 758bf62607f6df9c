"""Newton's step, x = residual + P x, in the way that suits how values travel through the model.

Where they mix quickly, as in a Garnet, a few powers of P are enough. Where they do not, a narrow
model such as a queue has cheap factors, and a wide one such as a grid is best swept in place.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ssbrl.aliases import Floats, Sparse
from ssbrl.linalg import DENSE_SIZE, factorised, solve_sparse
from ssbrl.models import MarkovGame
from ssbrl.solvers.chains import Chain, reach_of

MOST_POWERS = 300
SLOW_RATE = 0.93
# One policy may mix slowly in a model that does not.
SLOW_STEPS = 3
WIDEST_BAND = 24
MOST_PLANAR_STATES = 20_000


class StepSolver:
    """Solves one step after another, and learns from each how to take the next."""

    def __init__(self, game: MarkovGame) -> None:
        self.game = game
        self.wants_sweeps = False  # whether the last step showed that the model is slow and wide
        self._slow_steps, self._has_cheap_factors = 0, False

    def step(self, chain: Callable[[type], Chain], residual: Floats, accuracy: float) -> Floats:
        """Return x, or with an accuracy, an x that shrinks the residual's span by about that.

        chain: gives P in a precision.
        """
        self.wants_sweeps = False
        if len(residual) <= DENSE_SIZE:
            return np.linalg.solve(chain(float).dense_system(), residual)
        if accuracy > 0 and not self._has_cheap_factors:
            step, is_done = self._summed(chain(np.float32), residual, accuracy)
            if is_done:
                return step
            self._slow_steps += 1
            if self._reach <= WIDEST_BAND:
                self._has_cheap_factors = True
            elif self._slow_steps <= SLOW_STEPS:
                if self._slow_steps == SLOW_STEPS:
                    self._judge(chain(float).system())
                return step
        if self._reach <= WIDEST_BAND:
            return chain(float).solve_banded(residual, self._reach)
        system = chain(float).system()
        return (
            factorised(system)(residual)
            if self._has_cheap_factors
            else solve_sparse(system, residual)
        )

    def _summed(self, chain: Chain, residual: Floats, accuracy: float) -> tuple[Floats, bool]:
        """Return the sum of P^k residual, and whether it reached the accuracy."""
        unit = np.abs(residual).max() or 1.0
        term = (residual / unit).astype(np.float32)
        total, spans = term.copy(), [self._span(term)]
        while spans[-1] > accuracy * spans[0] and len(spans) <= MOST_POWERS:
            term = chain.advance(term, total)
            spans.append(self._span(term))
            is_slow = len(spans) > 8 and spans[-1] > SLOW_RATE**4 * spans[-5]
            if is_slow and self._slow_steps < SLOW_STEPS:
                break
        return unit * total.astype(float), spans[-1] <= accuracy * spans[0]

    def _span(self, term: Floats) -> float:
        low, high = term.min(), term.max()
        return max(high, 0.0) - min(low, 0.0) if self.game.can_terminate else high - low

    def _judge(self, system: Sparse) -> None:
        """Decide by the band that the best numbering leaves, which bounds the fill of factors."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        states, entries = self.game.n_states, system.tocoo()
        places = np.argsort(reverse_cuthill_mckee(system))
        band = np.abs(places[entries.row] - places[entries.col]).max(initial=0)
        is_narrow = band <= WIDEST_BAND or self.game.longest_row == 1
        self.wants_sweeps = not is_narrow
        self._has_cheap_factors = is_narrow or band**2 <= 4 * states <= 4 * MOST_PLANAR_STATES

    @cached_property
    def _reach(self) -> int:
        return reach_of(self.game.onward, math.prod(self.game.shape[1:]), WIDEST_BAND)
