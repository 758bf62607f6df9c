"""Cycles of a preference: x beats y beats ... beats x, which no ranking can express."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from ssbrl.aliases import Bools, Floats


def on_a_cycle(phi: Floats) -> Bools:
    """Return [outcomes]: whether a chain of wins leads from each outcome back to itself."""
    _, groups = sparse.csgraph.connected_components(sparse.csr_array(phi > 0), connection="strong")
    return np.bincount(groups)[groups] > 1


def count_triangles(phi: Floats) -> int:
    """Return how many sets of three outcomes form a cycle."""
    beats = (phi > 0).astype(np.float32)
    return round((beats @ beats * beats.T).sum(dtype=float) / 3)


def shortest_cycles(phi: Floats, through: Iterable[int]) -> Iterator[list[int]]:
    """Yield a shortest cycle through each of some outcomes, unless an earlier one took it in."""
    graph, pending = sparse.csr_array(phi > 0), on_a_cycle(phi)
    for start in through:
        if pending[start]:
            nearest, parents = sparse.csgraph.breadth_first_order(graph, start)
            cycle = [int(nearest[(phi[nearest, start] > 0).argmax()])]
            while cycle[-1] != start:
                cycle.append(int(parents[cycle[-1]]))
            pending[cycle] = False
            yield cycle[::-1]
