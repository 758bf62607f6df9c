"""Sparse rows as kernels take them, and the order in which to sweep their states."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints, Sparse
from ssbrl.compiled import inline_kernel

EPSILON = float(np.finfo(float).eps)
ENTRIES_PER_THREAD = 400_000


class Components(NamedTuple):
    """Strongly connected components, each after all that it leads to.

    Component c is order[bounds[c]:bounds[c + 1]]. Within it the states are in descending order,
    since successors tend to have been numbered later.
    """

    labels: Ints  # [S]
    order: Ints  # [S]
    bounds: Ints

    @classmethod
    def single(cls, order: Ints) -> "Components":
        """Return all the states as one component."""
        return cls(np.zeros_like(order), order, np.array([0, len(order)]))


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


def components(first: Ints, targets: Ints) -> Components:
    """Return those of the same graph."""
    from scipy.sparse.csgraph import connected_components

    links = adjacency(first, targets)
    links.sum_duplicates()  # SciPy's search can loop for ever on a repeated link.
    labels = connected_components(links, connection="strong")[1].astype(np.int64)
    # It labels each component as it completes it, as Tarjan's does. Proofs rest on that.
    assert (np.repeat(labels, np.diff(links.indptr)) >= labels[links.indices]).all()
    order = len(labels) - 1 - np.argsort(labels[::-1], kind="stable")
    return Components(labels, order, np.append(0, np.bincount(labels).cumsum()))


@inline_kernel
def row_product(rows: Rows, row: int, values: Floats) -> float:
    total, at = 0.0, np.uint64(row)
    for entry in range(np.uint64(rows.first[at]), np.uint64(rows.first[at + np.uint64(1)])):
        total += rows.chances[entry] * values[np.uint64(rows.targets[entry])]
    return total


def solve_sparse(matrix: Sparse, vector: Floats) -> Floats:
    from scipy.sparse.linalg import spsolve

    return spsolve(matrix.tocsc(), vector)
