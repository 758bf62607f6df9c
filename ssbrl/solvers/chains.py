"""The Markov chain of a pair of strategies, and the passes over it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints, Sparse
from ssbrl.compiled import in_threads, kernel, thread_slices
from ssbrl.linalg import Rows, components, row_product


class Chain(NamedTuple):
    """The discounted chances P [S, S] of a pair of strategies, in a block of rows for each core."""

    blocks: list[tuple[slice, Rows]]
    states: int

    @classmethod
    def of(cls, rows: Rows, row: Floats, column: Floats, discount: float) -> "Chain":
        states, blocks = len(row), []
        width = row.shape[1] * column.shape[1]

        def mix(part: slice) -> None:
            source = rows.after(part.start * width)
            # Only the pages that are written to take up memory.
            most = rows.first[part.stop * width] - source.first[0]
            first = np.zeros(part.stop - part.start + 1, np.int64)
            out = Rows(first, np.empty(most, np.int32), np.empty(most))
            _mix(source, row[part], column[part], discount, np.zeros(states, np.int64), out)
            blocks.append((part, Rows(first, out.targets[: first[-1]], out.chances[: first[-1]])))

        in_threads(mix, states, least=rows.share(states))
        return cls(sorted(blocks, key=lambda block: block[0].start), states)

    @classmethod
    def split(cls, rows: Rows) -> "Chain":
        states = len(rows.first) - 1
        parts = thread_slices(states, least=rows.share(states))
        return cls([(part, _block(rows, part)) for part in parts], states)

    def rounded(self) -> "Chain":
        """Return it in single precision, which is quicker to read, and exact enough for a step."""
        blocks = [
            (part, rows._replace(chances=rows.chances.astype(np.float32)))
            for part, rows in self.blocks
        ]
        return Chain(blocks, self.states)

    def advance(self, vector: Floats, total: Floats) -> tuple[Floats, float, float]:
        """Return P @ vector with its least and greatest entries, and add it to a total."""
        product, ranges = np.empty_like(vector), []

        def work(chosen: slice) -> None:
            for part, rows in self.blocks[chosen]:
                ranges.append(_multiply(rows, vector, product[part], total[part]))

        in_threads(work, len(self.blocks), least=1)
        lows, highs = zip(*ranges, strict=True)
        return product, min(lows), max(highs)

    def relaxation(self, heights: Floats | None, sweeps: int) -> Callable[[Floats], Floats]:
        """Return the function from b to x, after Gauss and Seidel's sweeps of x = b + P x.

        Play tends to climb the heights, or to descend them. Sweeps begin where it goes to.
        """
        rows, places, scales = self.rows(), np.empty(self.states, np.int32), np.empty(self.states)
        order = components(*rows[:2]).order if heights is None else np.argsort(-heights)
        places[order] = np.arange(self.states)
        onward = Rows(*map(np.empty_like, rows))
        descends = _without_loops(rows, order, places, onward, scales)

        def relaxed(vector: Floats) -> Floats:
            x = np.zeros(self.states)
            _relax(onward, scales * vector[order], sweeps, descends, x)
            return x[places]

        return relaxed

    def rows(self) -> Rows:
        """Return the blocks as one."""
        if len(self.blocks) == 1:
            return self.blocks[0][1]
        firsts, *entries = zip(*(rows for _, rows in self.blocks), strict=True)
        lengths = np.concatenate([[0], *map(np.diff, firsts)])
        return Rows(lengths.cumsum(), *map(np.concatenate, entries))

    def system(self) -> Sparse:
        """Return I - P."""
        chain = sparse.csr_array(self.rows()[::-1], (self.states, self.states))
        return sparse.eye_array(self.states, format="csr") - chain

    def dense_system(self) -> Floats:
        """Return the same as an array."""
        (first, targets, chances), size = self.rows(), self.states
        cells = np.repeat(np.arange(size) * size, np.diff(first)) + targets
        return np.eye(size) - np.bincount(cells, chances, size**2).reshape(size, size)


def span(low: float, high: float, can_end: bool) -> float:
    """Return the width of a range of values, which takes in the 0 of an ending if there is one."""
    return max(high, 0.0) - min(low, 0.0) if can_end else high - low


def _block(rows: Rows, part: slice) -> Rows:
    entries = slice(rows.first[part.start], rows.first[part.stop])
    first = rows.first[part.start : part.stop + 1]
    return Rows(first - first[0], rows.targets[entries], rows.chances[entries])


@kernel
def _mix(
    source: Rows, row: Floats, column: Floats, discount: float, slots: Ints, out: Rows
) -> None:
    """Average each state's rows. `slots` remembers just past where a successor was last written."""
    size = 0
    for state in range(len(row)):
        begin = size
        for a in range(row.shape[1]):
            if row[state, a] == 0:
                continue
            for b in range(column.shape[1]):
                weight = row[state, a] * column[state, b]
                if weight == 0:
                    continue
                at = (state * row.shape[1] + a) * column.shape[1] + b
                for entry in range(np.uint64(source.first[at]), np.uint64(source.first[at + 1])):
                    target = np.uint64(source.targets[entry])
                    chance = discount * weight * source.chances[entry]
                    if weight < 1:
                        if slots[target] > begin:
                            out.chances[slots[target] - 1] += chance
                            continue
                        slots[target] = size + 1
                    out.targets[np.uint64(size)], out.chances[np.uint64(size)] = target, chance
                    size += 1
        out.first[state + 1] = size


@kernel
def _multiply(rows: Rows, vector: Floats, product: Floats, total: Floats) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for row in range(len(product)):
        product[row] = value = row_product(rows, row, vector)
        total[row] += product[row]
        low, high = (value if value < low else low), (value if value > high else high)
    return low, high


@kernel
def _without_loops(rows: Rows, order: Ints, places: Ints, out: Rows, scales: Floats) -> bool:
    """Renumber the rows, and solve each for its own state. Say if most play goes to later ones."""
    size = out.first[0] = 0
    drift = 0.0
    for row, state in enumerate(order):
        leaving = 1.0
        for entry in range(rows.first[state], rows.first[state + 1]):
            if rows.targets[entry] == state:
                leaving -= rows.chances[entry]
            else:
                out.targets[size] = places[rows.targets[entry]]
                out.chances[size] = rows.chances[entry]
                size += 1
        out.first[row + 1], scales[row] = size, 1 / leaving
        for entry in range(out.first[row], size):
            out.chances[entry] *= scales[row]
            drift += out.chances[entry] * np.sign(out.targets[entry] - row)
    return drift > 0


@kernel
def _relax(rows: Rows, vector: Floats, sweeps: int, backwards: bool, x: Floats) -> None:
    for _ in range(sweeps):
        for step in range(len(x)):
            row = np.uint64(len(x) - 1 - step if backwards else step)
            x[row] = vector[row] + row_product(rows, row, x)
