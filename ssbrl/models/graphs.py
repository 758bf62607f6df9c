"""Which states can be reached, in what order, and whether play can go on for ever.

Throughout, `allowed` [S, k] flags which of each state's k rows may be played.
"""

import numpy as np

from ssbrl.aliases import Bools, Ints
from ssbrl.compiled import kernel
from ssbrl.models.moves import Moves


def reachable(moves: Moves, allowed: Bools, start: Bools) -> Bools:
    """Flag the states that an episode can be in."""
    waiting = np.where(start, 0, 1)
    _released(*_edges(moves, allowed), waiting)
    return waiting <= 0


def forward_order(moves: Moves, start: Bools) -> Ints | None:
    """Return states so that each comes before its successors, or None if play can loop.

    States that no episode reaches may be left out.
    """
    states = len(start)
    every_row = np.ones((states, (len(moves.first) - 1) // states), dtype=bool)
    owners = np.repeat(np.arange(states), np.diff(moves.first[:: every_row.shape[1]]))
    if (moves.ends | (moves.successors > owners)).all():
        return np.arange(states)
    live = reachable(moves, every_row, start)
    first, targets = _edges(moves, every_row & live[:, None])
    waiting = np.bincount(targets, minlength=states) + ~live
    order = _released(first, targets, waiting)
    return order if len(order) == live.sum() else None


def endless(moves: Moves, allowed: Bools) -> Bools:
    """Flag the states from which some way of playing is sure never to end."""
    states, width = allowed.shape
    staying = allowed.ravel() & (moves.totals(moves.ends) == 0)
    arrivals = moves.keep(moves.spread(staying)).matrix(states).tocsc()
    # A row is struck out once any successor is, and a state once all its rows are.
    first = np.append(arrivals.indptr, arrivals.nnz + 1 + np.arange(allowed.size))
    targets = np.append(states + arrivals.indices, np.arange(allowed.size) // width)
    waiting = np.append(staying.reshape(states, width).sum(axis=1), np.where(staying, 1, -1))
    _released(first, targets.astype(np.int32), waiting)
    return waiting[:states] > 0


def _edges(moves: Moves, allowed: Bools) -> tuple[Ints, Ints]:
    """Return the state-to-state graph as CSR pointers and targets."""
    kept = moves.keep(moves.spread(allowed) & ~moves.ends)
    return kept.first[:: allowed.shape[1]].copy(), kept.successors


def _released(first: Ints, targets: Ints, waiting: Ints) -> Ints:
    """Return nodes in the order that their count reaches 0, as each lowers those of its targets."""
    order = np.empty(len(waiting), np.int64)
    return order[: _sort(first, targets, waiting, order)]


@kernel
def _sort(first: Ints, targets: Ints, waiting: Ints, order: Ints) -> int:
    """Kahn's algorithm. Return how many states it could place."""
    placed = visited = 0
    for state in range(len(waiting)):
        order[placed] = state
        placed += waiting[state] == 0
    while visited < placed:
        for edge in range(first[order[visited]], first[order[visited] + 1]):
            waiting[targets[edge]] -= 1
            if waiting[targets[edge]] == 0:
                order[placed] = targets[edge]
                placed += 1
        visited += 1
    return placed
