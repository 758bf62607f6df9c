"""Sparse rows as kernels take them, and the order in which to sweep their states."""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Floats, Ints, Sparse
from ssbrl.compiled import inline_kernel, kernel

EPSILON = float(np.finfo(float).eps)
ENTRIES_PER_THREAD = 400_000


class Components(NamedTuple):
    """Strongly connected components, each after all that it leads to.

    Component c is order[bounds[c]:bounds[c + 1]]. There too, successors come first where they can.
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


def distinct(major: Ints, minor: Ints) -> tuple[tuple[Ints, Ints], Ints]:
    """Return the distinct pairs of two arrays of whole numbers, in order, and which each is."""
    keys = major * (base := minor.max() + 1) + minor
    if keys.max() > 4 * keys.size:
        kept, which = np.unique(keys, return_inverse=True)
        return np.divmod(kept, base), which.reshape(keys.shape)
    is_met = np.bincount(keys.ravel()) > 0
    return np.divmod(np.flatnonzero(is_met), base), (is_met.cumsum() - 1)[keys]


def distinct_rows(rows: Floats) -> tuple[Ints, Ints]:
    """Return where each distinct row first stands, in their order, and which of them each row is.

    It is several times faster than np.unique(..., axis=0).
    """
    order = np.lexsort(rows.T[::-1])
    is_new = np.ones(len(rows), dtype=bool)
    is_new[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    which = np.empty(len(rows), dtype=np.int64)
    which[order] = np.cumsum(is_new) - 1
    return order[is_new], which


def components(first: Ints, targets: Ints) -> Components:
    """Return those of the graph in which state s leads to targets[first[s]:first[s + 1]]."""
    labels, finished, *scratch = (np.full(len(first) - 1, -1) for _ in range(7))
    _tarjan(first.astype(np.int64), np.asarray(targets, np.int32), labels, finished, *scratch)
    del scratch
    order = finished[np.argsort(labels[finished], kind="stable")]
    return Components(labels, order, np.append(0, np.bincount(labels).cumsum()))


@inline_kernel
def row_product(rows: Rows, row: int, values: Floats) -> float:
    total, at = 0.0, np.uint64(row)
    for entry in range(np.uint64(rows.first[at]), np.uint64(rows.first[at + np.uint64(1)])):
        total += rows.chances[entry] * values[np.uint64(rows.targets[entry])]
    return total


@kernel
def _tarjan(
    first: Ints,
    targets: Ints,
    labels: Ints,
    finished: Ints,
    number: Ints,
    low: Ints,
    edge: Ints,
    path: Ints,
    waiting: Ints,
) -> None:
    """Tarjan's (1972) search, without recursion. Every array but the graph's starts at -1.

    SciPy's does not give the order in which states finish, which saves a third of the sweeps.
    """
    numbered = done = parts = depth = waits = 0
    for root in range(len(labels)):
        if number[root] < 0:
            path[0], depth = root, 1
        while depth:
            state = path[depth - 1]
            if number[state] < 0:
                number[state], low[state], edge[state] = numbered, numbered, first[state]
                waiting[waits] = state
                numbered, waits = numbered + 1, waits + 1
            while edge[state] < first[state + 1]:
                target = targets[edge[state]]
                if number[target] < 0:
                    path[depth] = target
                    depth += 1
                    break
                if labels[target] < 0:
                    low[state] = min(low[state], low[target])
                edge[state] += 1
            else:
                finished[done] = state
                done, depth = done + 1, depth - 1
                if low[state] == number[state]:
                    while labels[state] < 0:
                        waits -= 1
                        labels[waiting[waits]] = parts
                    parts += 1
