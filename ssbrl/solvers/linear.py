"""Solving x = b + P x, where P holds the discounted chances of a Markov chain.

What suits a chain depends on how values travel through it. These are tried in order:

1. Products with P alone, where it mixes quickly, as a Garnet does.
2. Eliminating states, where it is narrow like a queue, or has no cycles.
3. Dense factors where it is small. Sparse ones where it is flat like a grid, unless values are
   known to guide sweeps.
4. Krylov's method over Gauss and Seidel's sweeps, where it is slow and wide.
5. Sparse factors after all, however they fill in.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from ssbrl.aliases import Floats, Ints, Sparse
from ssbrl.linalg import Rows
from ssbrl.solvers.chains import Chain, span
from ssbrl.solvers.elimination import eliminated

Solve: TypeAlias = Callable[[Floats], Floats]

FEWEST_ELIMINATED, MOST_DENSE = 64, 200  # states
MOST_POWERS, SLOW_RATE = 300, 0.93
# One policy may mix slowly in a model that does not, unless all its moves are local.
SLOW_STEPS = 3
QUICK_KRYLOV_STEPS, KRYLOV_STEPS = 100, 400
PRECONDITIONING_SWEEPS = 8
# What a step leaves of the residual is an error in the values of up to 1 / (1 - discount) times it.
ROUGHEST, FINEST = 1e-3, 1e-14


def solve_chain(chain: Sparse, vector: Floats) -> Floats:
    """Return x = vector + chain @ x. Play must end, or be discounted.

    For a chain's visits to each state, pass its transpose and the start.
    """
    return ChainSolver(len(vector)).solve(Chain.split(Rows.of(chain.tocsr())), vector)


class ChainSolver:
    """Solves for one policy's chain after another, and learns from each what suits the next."""

    def __init__(self, states: int) -> None:
        self.is_narrow: bool | None = None  # whether states can be eliminated; None until tried
        self.order: Ints = np.arange(states)  # one that keeps neighbours together
        self._slow_steps, self._least_span = 0, np.inf
        self._is_planar: bool | None = None
        self._needs_factors = states <= MOST_DENSE
        self._factored: tuple[Chain, Solve] | None = None

    @property
    def is_slow(self) -> bool:
        """Whether products alone have proved too slow."""
        return self._slow_steps >= SLOW_STEPS

    def solve(
        self, chain: Chain, vector: Floats, accuracy: float = FINEST, heights: Floats | None = None
    ) -> Floats:
        """Return x, but for a residual of about `accuracy` times the vector.

        heights: [S], values that play tends to climb or to descend, if any are known.
        """
        if self._factored is not None and self._factored[0] is chain:
            return self._factored[1](vector)
        self._factored = None
        if not vector.any():
            return np.zeros(len(vector))
        if (x := self._eliminated(chain, vector)) is not None:
            return x
        if not (self.is_slow or self._needs_factors or _is_local(chain)):
            if (x := _krylov(chain, np.asarray, vector, accuracy, QUICK_KRYLOV_STEPS)) is not None:
                return x
            self._slow_steps = SLOW_STEPS
        if (x := self._reordered(chain, vector)) is not None:
            return x
        if self._is_planar is None and heights is None and not self._needs_factors:
            self._is_planar = _is_planar(chain.system())
        if not (self._needs_factors or self._is_planar):
            relaxed = chain.relaxation(heights, PRECONDITIONING_SWEEPS)
            if (x := _krylov(chain, relaxed, vector, accuracy, KRYLOV_STEPS)) is not None:
                return x
        self._needs_factors, self._factored = True, (chain, self._factors(chain))
        return self._factored[1](vector)

    def step(
        self, chain: Chain, vector: Floats, accuracy: float, heights: Floats, can_end: bool
    ) -> Floats:
        """Return a rough x for Newton's method, which aims to shrink the residual's span so far."""
        if self.is_narrow or self.is_slow or self._needs_factors:
            return self.solve(chain, vector, min(accuracy / 3, ROUGHEST), heights)
        x, spans = _powers(chain.rounded(), vector, accuracy, can_end)
        if spans[-1] > accuracy * spans[0]:
            for exactly in (self._eliminated, self._reordered):
                if (exact := exactly(chain, vector)) is not None:
                    return exact
            self._slow_steps += SLOW_STEPS if _is_local(chain) else 1
        elif spans[0] >= self._least_span:  # Each policy carries the news only a little further.
            self._slow_steps += 1
        self._least_span = min(self._least_span, spans[0])
        return x

    def _eliminated(self, chain: Chain, vector: Floats) -> Floats | None:
        """Return x if it comes cheaply in the last order."""
        if self.is_narrow is False or len(vector) <= FEWEST_ELIMINATED:
            return None
        x = eliminated(chain.rows(), self.order, vector)
        self.is_narrow = None if x is None else True
        return x

    def _reordered(self, chain: Chain, vector: Floats) -> Floats | None:
        """Return x if it comes cheaply in an order that suits this chain, or else stop trying."""
        x = None
        if self.is_narrow is None and len(vector) > MOST_DENSE:
            self.order = _banded_order(chain.system())
            if (x := self._eliminated(chain, vector)) is None and _is_local(chain):
                self.order = np.arange(len(vector))  # which is quicker to read
        self.is_narrow = x is not None
        return x

    def _factors(self, chain: Chain) -> Solve:
        if chain.states <= MOST_DENSE:
            return partial(np.linalg.solve, chain.dense_system())
        from scipy.sparse.linalg import splu

        # I - P needs no pivoting, so a symmetric order will do. A busy state makes it slow to find.
        flat = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "panel_size": 2, "relax": 2}
        try:
            return splu(chain.system().tocsc(), **(flat if self._is_planar else {})).solve
        except RuntimeError as error:  # As the dense path reports a matrix that rounds to singular.
            raise np.linalg.LinAlgError(str(error)) from None


def _powers(chain: Chain, vector: Floats, accuracy: float, can_end: bool) -> tuple[Floats, Floats]:
    """Return the sum of P^k vector for as long as its terms shrink quickly, and their spans."""
    low, high = vector.min(), vector.max()
    unit = max(high, -low) or 1.0
    term = (vector / unit).astype(np.float32)
    total, spans = term.copy(), [span(low, high, can_end) / unit]
    while spans[-1] > accuracy * spans[0] and len(spans) <= MOST_POWERS:
        term, low, high = chain.advance(term, total)
        spans.append(span(low, high, can_end))
        if len(spans) > 8 and spans[-1] > SLOW_RATE**4 * spans[-5]:
            break
    return unit * total.astype(float), unit * np.array(spans)


def _krylov(
    chain: Chain, guess: Solve, vector: Floats, accuracy: float, steps: int
) -> Floats | None:
    """Return BiCGSTAB's x, unless it falls far short. `guess` is a linear preconditioner."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    def times(y: Floats) -> Floats:
        return (x := guess(y)) - chain.advance(x, np.zeros(len(x)))[0]

    scale, system = np.abs(vector).max(), LinearOperator((len(vector),) * 2, times, dtype=float)
    # A dense start keeps BiCGSTAB from breaking down on a vector with few non-zeros.
    start = np.cos(np.arange(len(vector))) * 1e-3
    with np.errstate(all="ignore"):
        y, _ = bicgstab(system, vector / scale, x0=start, rtol=accuracy, maxiter=steps)
        x, left = guess(y), np.abs(times(y) - vector / scale).max()
    rounding = min(1e-12 * np.abs(x).max(), ROUGHEST)
    return x * scale if left <= max(500 * accuracy, rounding) else None


def _banded_order(system: Sparse) -> Ints:
    """Return the states in an order that keeps each near its successors (Cuthill and McKee)."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    return reverse_cuthill_mckee(system).astype(np.int64)


def _is_planar(system: Sparse) -> bool:
    """Say whether some order leaves a band no wider than a grid's, so that factors stay sparse."""
    entries, places = system.tocoo(), np.argsort(_banded_order(system))
    band = np.abs(places[entries.row] - places[entries.col]).max(initial=0)
    return bool(band**2 <= 4 * len(places))


def _is_local(chain: Chain) -> bool:
    """Say whether neighbours have nearby numbers, as on a grid."""
    jumps = np.abs(np.diff(chain.rows().targets[:25_000]))
    return bool(jumps.sum() < len(jumps) * chain.states / 10)
