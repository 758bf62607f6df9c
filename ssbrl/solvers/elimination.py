"""Solving x = b + P x by removing one state after another, where that adds few transitions.

It does in a queue, an inventory or a deterministic model. I - P is diagonally dominant, so any
order is stable, and a good one can be kept from one policy to the next.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.compiled import kernel
from ssbrl.linalg import Rows

# Both for each entry of P: the most operations, and the most entries that are kept.
MOST_WORK, MOST_FILL = 30, 12
FREE_WORK = 30_000  # less than any other method spends on getting started


class _Row(NamedTuple):
    """The row that is being reduced. States go by their places in the order."""

    chances: Floats  # [S]
    owners: Ints  # [S], the last row that had an entry there
    earlier: Ints  # its entries that are still to be substituted


def eliminated(chain: Rows, order: Ints, vector: Floats) -> Floats | None:
    """Return x, or None as soon as removing the states in this order proves too costly."""
    states, room = len(order), MOST_FILL * len(chain.targets) + len(order)
    places = np.empty(states, np.int32)
    places[order] = np.arange(states)
    # Only the pages that are written to take up memory.
    onward = Rows(np.zeros(states + 1, np.int64), np.empty(room, np.int32), np.empty(room))
    row = _Row(np.empty(states), np.full(states, -1), np.empty(states, np.int32))
    x = vector[order]
    return x[places] if _eliminate(chain, order, places, row, onward, x) else None


@kernel
def _eliminate(chain: Rows, order: Ints, places: Ints, row: _Row, onward: Rows, x: Floats) -> bool:
    """Rewrite each row to lead only to later states, into `onward`, then substitute backwards."""
    states, size = len(order), 0
    allowance = MOST_WORK * (1 + len(chain.targets) // states)
    budget = FREE_WORK + allowance * (states // 16)
    for place in range(states):
        if budget < 0 or size + states - place > len(onward.targets):
            return False
        budget += allowance
        row.chances[place], row.owners[place] = 0.0, place
        source, at, weight, waiting = chain, np.int64(order[place]), 1.0, 0
        is_own = True
        while True:
            for entry in range(np.uint64(source.first[at]), np.uint64(source.first[at + 1])):
                target = np.uint64(source.targets[entry])
                target = np.uint64(places[target]) if is_own else target
                if row.owners[target] != place:
                    row.chances[target], row.owners[target] = 0.0, place
                    if np.int64(target) < place:
                        row.earlier[waiting] = target
                        waiting += 1
                    else:
                        onward.targets[size] = target
                        size += 1
                row.chances[target] += weight * source.chances[entry]
            budget -= source.first[at + 1] - source.first[at] + waiting
            if waiting == 0:
                break
            # The earliest first, since it may lead to the others.
            best = 0
            for slot in range(1, waiting):
                best = slot if row.earlier[slot] < row.earlier[best] else best
            waiting -= 1
            at, row.earlier[best] = np.int64(row.earlier[best]), row.earlier[waiting]
            source, weight, is_own = onward, row.chances[at], False
            x[place] += weight * x[at]
        leaving = 1.0 - row.chances[place]
        if leaving <= 0:
            return False
        x[place] /= leaving
        for entry in range(onward.first[place], size):
            onward.chances[entry] = row.chances[onward.targets[entry]] / leaving
        onward.first[place + 1] = size
    for place in range(states - 1, -1, -1):
        for entry in range(onward.first[place], onward.first[place + 1]):
            x[place] += onward.chances[entry] * x[onward.targets[entry]]
    return True
