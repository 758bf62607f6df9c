"""Which states can be reached, in what order, and whether play can go on for ever.

Throughout, `allowed` [S, k] flags which of each state's k rows may be played.
"""

import numpy as np

from ssbrl.aliases import Bools, Ints
from ssbrl.compiled import kernel
from ssbrl.models.moves import Moves


def reachable(moves: Moves, allowed: Bools, start: Bools) -> Bools:
    """Flag the states that an episode can be in."""
    seen = start.copy()
    _search(*_edges(moves, allowed), seen, np.empty(len(seen), np.int64))
    return seen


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
    order = np.empty(states, np.int64)
    placed = _sort(first, targets, waiting, order)
    return order[:placed] if placed == live.sum() else None


def endless(moves: Moves, allowed: Bools) -> Bools:
    """Flag the states from which some way of playing is sure never to end."""
    states, width = allowed.shape
    staying = allowed.ravel() & (moves.totals(moves.ends) == 0)
    arrivals = moves.keep(moves.spread(staying)).matrix(states).tocsc()
    options = staying.reshape(states, width).sum(axis=1)
    first, rows = arrivals.indptr.astype(np.int64), arrivals.indices.astype(np.int64)
    _peel(first, rows, width, staying, options, np.empty(states, np.int64))
    return options > 0


def _edges(moves: Moves, allowed: Bools) -> tuple[Ints, Ints]:
    """Return the state-to-state graph as CSR pointers and targets."""
    kept = moves.keep(moves.spread(allowed) & ~moves.ends)
    return kept.first[:: allowed.shape[1]].copy(), kept.successors


@kernel
def _search(first: Ints, targets: Ints, seen: Bools, stack: Ints) -> None:
    size = 0
    for state in range(len(seen)):
        stack[size] = state
        size += seen[state]
    while size:
        size -= 1
        state = stack[size]
        for edge in range(first[state], first[state + 1]):
            if not seen[targets[edge]]:
                seen[targets[edge]] = True
                stack[size] = targets[edge]
                size += 1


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


@kernel
def _peel(first: Ints, rows: Ints, width: int, staying: Bools, options: Ints, stack: Ints) -> None:
    """Strike out each row that may lead to a state with no row left, until none does."""
    size = 0
    for state in range(len(options)):
        stack[size] = state
        size += options[state] == 0
    while size:
        size -= 1
        state = stack[size]
        for edge in range(first[state], first[state + 1]):
            row = rows[edge]
            if staying[row]:
                staying[row] = False
                options[row // width] -= 1
                if options[row // width] == 0:
                    stack[size] = row // width
                    size += 1
