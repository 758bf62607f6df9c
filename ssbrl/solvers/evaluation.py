"""Newton's step, x = residual + P x, in the way that suits how values travel through the model.

Where they mix quickly, as in a Garnet, a few powers of P are enough. Where they do not, a narrow
model such as a queue is solved outright, and a wide one such as a grid is best swept in place.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.linalg import DENSE_SIZE, banded_order, factorised, is_planar, krylov, solve_sparse
from ssbrl.models import MarkovGame
from ssbrl.solvers.chains import Chain, span
from ssbrl.solvers.elimination import eliminated

FEWEST_ELIMINATED = 64  # states
MOST_POWERS = 300
SLOW_RATE = 0.93
# One policy may mix slowly in a model that does not, unless all its moves are local.
SLOW_STEPS = 3
MOST_PLANAR_STATES = 20_000
# With more rows to a state, a sweep costs as much as many powers do.
MOST_SWEPT_ROWS = 32
PRECONDITIONING_SWEEPS = 8
# What a step leaves of the residual is an error in the values of up to 1 / (1 - discount) times it.
ROUGHEST_STEP = 1e-3


class StepSolver:
    """Solves one step after another, and learns from each how to take the next."""

    def __init__(self, game: MarkovGame) -> None:
        self.game = game
        self.is_narrow: bool | None = None  # whether states can be eliminated; None until tried
        self._slow_steps, self._least_span = 0, np.inf
        self._is_planar: bool | None = None
        self._order: Ints = np.arange(game.n_states)

    @property
    def wants_sweeps(self) -> bool:
        """Say whether the steps so far show that the model is slow and wide."""
        is_slow = self._slow_steps == SLOW_STEPS and not self.is_narrow
        return is_slow and self.game.shape[1] <= MOST_SWEPT_ROWS

    @cached_property
    def _is_local(self) -> bool:
        """Whether neighbours have nearby numbers, as on a grid."""
        jumps = np.abs(np.diff(self.game.onward.targets[:100_000]))
        return bool(jumps.sum() < len(jumps) * self.game.n_states / 10)

    @property
    def sweep_order(self) -> Ints:
        """The states by number, which is quickest to read, unless that scatters neighbours."""
        return np.arange(self.game.n_states) if self._is_local else self._order

    def step(
        self, chain: Callable[[type], Chain], values: Floats, residual: Floats, accuracy: float
    ) -> Floats:
        """Return x, or with an accuracy, an x that shrinks the residual's span by about that.

        chain: gives P in a precision, for strategies that are greedy for these values.
        """
        if self.is_narrow and (exact := self._eliminated(chain, residual)) is not None:
            return exact
        if accuracy > 0 and len(residual) > DENSE_SIZE and self._slow_steps < SLOW_STEPS:
            return self._first_step(chain, residual, accuracy)
        if (exact := self._eliminated(chain, residual)) is not None:
            return exact
        if len(residual) <= DENSE_SIZE:
            return np.linalg.solve(chain(float).dense_system(), residual)
        whole = chain(float)
        if self._is_planar is None:
            self._is_planar = len(residual) <= MOST_PLANAR_STATES and is_planar(whole.system())
        if self._is_planar:
            return factorised(whole.system(), is_planar=True)(residual)
        if accuracy > 0 and residual.any():
            relaxed = whole.relaxation(values, PRECONDITIONING_SWEEPS)
            step, left = krylov(whole.operator(relaxed), residual, min(accuracy / 3, ROUGHEST_STEP))
            if left <= 0.5:
                return relaxed(step)
        return solve_sparse(whole.system(), residual)

    def _first_step(
        self, chain: Callable[[type], Chain], residual: Floats, accuracy: float
    ) -> Floats:
        """Return x while the model may yet prove quick, and count the signs that it is not."""
        step, spans = self._summed(chain(np.float32), residual, accuracy)
        is_done = spans[-1] <= accuracy * spans[0]
        if not is_done and (exact := self._eliminated(chain, residual)) is not None:
            return exact
        # The residual stays wide where each policy carries the news only a little further.
        self._slow_steps += not (is_done and spans[0] < self._least_span)
        if not is_done and self._is_local:
            self._slow_steps = SLOW_STEPS
        self._least_span = min(self._least_span, spans[0])
        return step

    def _eliminated(self, chain: Callable[[type], Chain], residual: Floats) -> Floats | None:
        """Return x if it comes cheaply, in the last order or in one that suits this chain."""
        if self.is_narrow is False or len(residual) <= FEWEST_ELIMINATED:
            return None
        whole = chain(float)
        step = eliminated(whole.rows(), self._order, residual)
        if step is None and len(residual) > DENSE_SIZE:
            self._order = banded_order(whole.system())
            step = eliminated(whole.rows(), self._order, residual)
        self.is_narrow = step is not None
        return step

    def _summed(self, chain: Chain, residual: Floats, accuracy: float) -> tuple[Floats, Floats]:
        """Return the sum of P^k residual, and the span of each term."""
        low, high = residual.min(), residual.max()
        unit = max(high, -low) or 1.0
        term = (residual / unit).astype(np.float32)
        total, spans = term.copy(), [span(self.game, low, high) / unit]
        while spans[-1] > accuracy * spans[0] and len(spans) <= MOST_POWERS:
            term, low, high = chain.advance(term, total)
            spans.append(span(self.game, low, high))
            if len(spans) > 8 and spans[-1] > SLOW_RATE**4 * spans[-5]:
                break
        return unit * total.astype(float), unit * np.array(spans)
