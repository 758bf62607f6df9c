"""The Markov chain of a pair of strategies, and the passes over it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints, Sparse
from ssbrl.compiled import in_threads, kernel, thread_slices
from ssbrl.linalg import Rows, row_product


class Chain(NamedTuple):
    """The discounted chances P [S, S] of a pair of strategies, in a block of rows for each core.

    In single precision they are quicker to read, and exact enough for a step.
    """

    blocks: list[tuple[slice, Rows]]
    states: int

    @classmethod
    def of(
        cls, rows: Rows, row: Floats, column: Floats, discount: float, precision: type
    ) -> "Chain":
        states, blocks = len(row), []
        width = row.shape[1] * column.shape[1]

        def mix(part: slice) -> None:
            source = rows.after(part.start * width)
            # Only the pages that are written to take up memory.
            most = rows.first[part.stop * width] - source.first[0]
            first = np.zeros(part.stop - part.start + 1, np.int64)
            out = Rows(first, np.empty(most, np.int32), np.empty(most, precision))
            _mix(source, row[part], column[part], discount, np.zeros(states, np.int64), out)
            blocks.append((part, Rows(first, out.targets[: first[-1]], out.chances[: first[-1]])))

        in_threads(mix, states, least=rows.share(states))
        return cls(sorted(blocks, key=lambda block: block[0].start), states)

    @classmethod
    def split(cls, rows: Rows, precision: type) -> "Chain":
        states = len(rows.first) - 1
        parts = thread_slices(states, least=rows.share(states))
        return cls([(part, _block(rows, part, precision)) for part in parts], states)

    def advance(self, vector: Floats, total: Floats) -> Floats:
        """Return P @ vector, and add it to a total."""
        product = np.empty_like(vector)

        def work(chosen: slice) -> None:
            for part, rows in self.blocks[chosen]:
                _multiply(rows, vector, product[part], total[part])

        in_threads(work, len(self.blocks), least=1)
        return product

    def relax(self, vector: Floats, sweeps: int) -> Floats:
        """Return x after Gauss and Seidel's sweeps of x = vector + P x, to and fro."""
        x = np.zeros(self.states)
        for turn in range(sweeps):
            for part, rows in self.blocks[:: 1 if turn % 2 else -1]:
                _relax(rows, part.start, turn % 2 == 0, vector, x)
        return x

    def solve_banded(self, vector: Floats, reach: int) -> Floats:
        """Return x = vector + P x, where no move changes a state's number by more than reach."""
        from scipy.linalg import solve_banded

        bands = np.zeros((self.states, 2 * reach + 1))
        bands[:, reach] = 1.0
        for part, rows in self.blocks:
            _subtract_bands(rows, part.start, bands)
        return solve_banded((reach, reach), bands.T, vector, overwrite_ab=True, check_finite=False)

    def system(self) -> Sparse:
        """Return I - P."""
        shapes = [(rows[::-1], (len(rows.first) - 1, self.states)) for _, rows in self.blocks]
        chain = sparse.vstack([sparse.csr_array(*each) for each in shapes], format="csr")
        return sparse.eye_array(self.states, format="csr") - chain

    def dense_system(self) -> Floats:
        """Return the same as an array."""
        system = np.eye(self.states)
        for part, rows in self.blocks:
            owners = np.repeat(np.arange(part.start, part.stop), np.diff(rows.first))
            np.subtract.at(system, (owners, rows.targets), rows.chances)
        return system


def _block(rows: Rows, part: slice, precision: type) -> Rows:
    entries = slice(rows.first[part.start], rows.first[part.stop])
    first = rows.first[part.start : part.stop + 1]
    chances: Floats = rows.chances[entries].astype(precision, copy=False)
    return Rows(first - first[0] if first[0] else first, rows.targets[entries], chances)


@kernel
def reach_of(rows: Rows, width: int, most: int) -> int:
    """Return the most that a move changes a state's number by, or any number past `most`."""
    reach = 0
    for state in range((len(rows.first) - 1) // width):
        for entry in range(rows.first[state * width], rows.first[(state + 1) * width]):
            reach = max(reach, abs(rows.targets[entry] - state))
        if reach > most:
            break
    return reach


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
def _multiply(rows: Rows, vector: Floats, product: Floats, total: Floats) -> None:
    for row in range(len(product)):
        product[row] = row_product(rows, row, vector)
        total[row] += product[row]


@kernel
def _relax(rows: Rows, offset: int, backwards: bool, vector: Floats, x: Floats) -> None:
    count = len(rows.first) - 1
    for step in range(count):
        row = count - 1 - step if backwards else step
        total, leaving = vector[offset + row], 1.0
        for entry in range(np.uint64(rows.first[row]), np.uint64(rows.first[row + 1])):
            if rows.targets[entry] == offset + row:
                leaving -= rows.chances[entry]
            else:
                total += rows.chances[entry] * x[np.uint64(rows.targets[entry])]
        x[offset + row] = total if leaving == 1 else total * (1 / leaving)


@kernel
def _subtract_bands(rows: Rows, offset: int, bands: Floats) -> None:
    for row in range(len(rows.first) - 1):
        for entry in range(rows.first[row], rows.first[row + 1]):
            target = rows.targets[entry]
            bands[target, bands.shape[1] // 2 + offset + row - target] -= rows.chances[entry]
