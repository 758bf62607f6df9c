"""The sparse linear systems that evaluate a policy, and the order in which to sweep them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints, Sparse
from ssbrl.compiled import inline_kernel, kernel

EPSILON = float(np.finfo(float).eps)
DENSE_SIZE = 200
ENTRIES_PER_THREAD = 400_000
KRYLOV_STEPS = 400
CHAIN_SWEEPS = 60
SWEEP_ACCURACY = 1e-6


class Components(NamedTuple):
    """Strongly connected components, each after all that it leads to.

    Component c is order[bounds[c]:bounds[c + 1]]. Within it the states are in descending order,
    since successors tend to have been numbered later.
    """

    labels: Ints  # [S]
    order: Ints  # [S]
    bounds: Ints


class Rows(NamedTuple):
    """A CSR matrix as kernels take it. Row r has the entries first[r]:first[r + 1]."""

    first: Ints
    targets: Ints
    chances: Floats

    @classmethod
    def of(cls, matrix: Sparse) -> "Rows":
        return cls(
            matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32), matrix.data
        )

    def after(self, row: int) -> "Rows":
        """Return the rows from this one on."""
        return self._replace(first=self.first[row:])

    def share(self, items: int) -> int:
        """Return how many of the items that these rows belong to are worth a thread."""
        return ENTRIES_PER_THREAD * items // max(len(self.targets), 1)


def adjacency(first: Ints, targets: Ints) -> Sparse:
    """Return CSR [S, S] for the graph in which state s leads to targets[first[s]:first[s + 1]]."""
    arrays = (np.ones(len(targets)), targets.astype(np.int32), first.astype(np.int32))
    return sparse.csr_array(arrays, shape=(len(first) - 1,) * 2)


def components(links: Sparse) -> Components:
    """Return those of a graph, whose repeated links are merged in place."""
    from scipy.sparse.csgraph import connected_components

    links.sum_duplicates()  # SciPy's search can loop for ever on them.
    labels = connected_components(links, connection="strong")[1].astype(np.int64)
    # It labels each component as it completes it, as Tarjan's does. Proofs rest on that.
    assert (np.repeat(labels, np.diff(links.indptr)) >= labels[links.indices]).all()
    order = len(labels) - 1 - np.argsort(labels[::-1], kind="stable")
    return Components(labels, order, np.append(0, np.bincount(labels).cumsum()))


class ChainSolver:
    """Solves x = b + chain @ x to a few digits, for a caller who refines x with exact residuals.

    Sweeps settle an acyclic chain at once, and a quickly absorbing one soon. A well-mixed one needs
    Krylov's method, and a slowly mixing one needs factors.

    previous: the solver of a similar chain, whose experience spares this one the vain attempts.
    """

    def __init__(self, chain: Sparse, previous: "ChainSolver | None" = None) -> None:
        self.chain, self.rows = chain, Rows.of(chain)
        self.components = components(adjacency(self.rows.first, self.rows.targets))
        self.mixes_slowly: bool = previous is not None and previous.mixes_slowly
        self._factors: Callable[[Floats], Floats] | None = None

    def __call__(self, vector: Floats) -> Floats:
        if self._factors is not None:
            return self._factors(vector)
        x, each = np.zeros(len(vector)), np.arange(len(vector) + 1)
        sweeps = 2 if self.mixes_slowly else CHAIN_SWEEPS
        if sweep(self.components, self.rows, each, vector, sweeps, x, each[:-1].copy()):
            return x
        if len(x) <= DENSE_SIZE:
            self._factors = partial(np.linalg.solve, np.eye(len(x)) - self.chain.toarray())
        else:
            matrix = sparse.eye_array(len(x), format="csr") - self.chain
            is_flat = is_planar(matrix)
            if not (self.mixes_slowly or is_flat):
                x, error = krylov(matrix, vector, 1e-9)
                if error <= 1e-3:
                    return x
            self._factors = factorised(matrix, is_planar=is_flat)
        self.mixes_slowly = True
        return self._factors(vector)


def solve_sparse(matrix: Sparse, vector: Floats) -> Floats:
    """Return x with matrix @ x = vector, for a non-singular sparse matrix such as I - gamma P.

    Factorising a well-mixed chain fills it in, and iterating on a slowly mixing one stalls, so
    each method covers for the other.
    """
    if len(vector) <= DENSE_SIZE:
        return np.linalg.solve(matrix.toarray(), vector)
    if not vector.any():
        return np.zeros(len(vector))
    x, error = krylov(matrix, vector, 1e-14)
    if error <= 1e-12 * max(1.0, np.abs(x).max() / np.abs(vector).max()) < 1e-3:
        return x
    return factorised(matrix)(vector)


def krylov(matrix: Any, vector: Floats, accuracy: float) -> tuple[Floats, float]:
    """Return BiCGSTAB's x, and its largest residual as a share of the vector's largest entry."""
    from scipy.sparse.linalg import bicgstab

    scale = np.abs(vector).max()
    # A dense first guess keeps BiCGSTAB from breaking down on a vector with few non-zeros.
    guess = np.cos(np.arange(len(vector))) * 1e-3
    with np.errstate(all="ignore"):
        x, _ = bicgstab(matrix, vector / scale, x0=guess, rtol=accuracy, maxiter=KRYLOV_STEPS)
        return x * scale, np.abs(matrix @ x - vector / scale).max()


def banded_order(matrix: Sparse) -> Ints:
    """Return the states in an order that keeps each near its successors (Cuthill and McKee)."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    return reverse_cuthill_mckee(matrix).astype(np.int64)


def is_planar(matrix: Sparse) -> bool:
    """Say whether some order leaves a band no wider than a grid's, so that factors stay sparse."""
    entries, places = matrix.tocoo(), np.argsort(banded_order(matrix))
    band = np.abs(places[entries.row] - places[entries.col]).max(initial=0)
    return bool(band**2 <= 4 * len(places))


def factorised(matrix: Sparse, *, is_planar: bool = False) -> Callable[[Floats], Floats]:
    """Return the function that solves with I - P."""
    from scipy.sparse.linalg import splu

    # I - P needs no pivoting, so a symmetric order will do. A busy state makes it slow to find.
    symmetric = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "panel_size": 2, "relax": 2}
    try:
        return splu(matrix.tocsc(), **(symmetric if is_planar else {})).solve
    except RuntimeError as error:  # As the dense path reports a matrix that rounds to singular.
        raise np.linalg.LinAlgError(str(error)) from None


@inline_kernel
def swept_state(parts: Components, part: int, turn: int, step: int) -> int:
    """Return a sweep's next state. Every third goes backwards, to carry news the other way."""
    forwards, backwards = parts.bounds[part] + step, parts.bounds[part + 1] - 1 - step
    return parts.order[backwards if turn % 3 == 2 else forwards]


@inline_kernel
def row_product(rows: Rows, row: int, values: Floats) -> float:
    total, at = 0.0, np.uint64(row)
    for entry in range(np.uint64(rows.first[at]), np.uint64(rows.first[at + np.uint64(1)])):
        total += rows.chances[entry] * values[np.uint64(rows.targets[entry])]
    return total


@kernel
def sweep(
    parts: Components,
    rows: Rows,
    owned: Ints,
    rewards: Floats,
    most: int,
    values: Floats,
    chosen: Ints,
) -> bool:
    """Run value iteration in place, up to `most` times on each component. Say if all settled.

    State s chooses among the rows owned[s]:owned[s + 1], and keeps chosen[s] unless one beats it.
    """
    settled = True
    for part in range(len(parts.bounds) - 1):
        for turn in range(most):
            change = size = 0.0
            for step in range(parts.bounds[part + 1] - parts.bounds[part]):
                state = swept_state(parts, part, turn, step)
                held = chosen[state]
                best = rewards[held] + row_product(rows, held, values)
                for row in range(owned[state], owned[state + 1]):
                    if row != held:
                        value = rewards[row] + row_product(rows, row, values)
                        if value > best + 1e-14 * abs(best):
                            best, chosen[state] = value, row
                change, size = max(change, abs(best - values[state])), max(size, abs(best))
                values[state] = best
            if change <= SWEEP_ACCURACY * size:
                break
        else:
            settled = False
    return settled
