"""The sparse table that every model keeps its dynamics in."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ssbrl.aliases import Bools, Floats, Ints, Sparse
from ssbrl.compiled import kernel


@dataclass(frozen=True)
class Moves:
    """What can follow each row, where a row is a state with an action for each player.

    Row r owns the entries first[r]:first[r + 1]. Unlike in a sparse matrix, a row may list one
    successor twice, with different rewards or endings.
    """

    first: Ints  # [rows + 1]
    successors: Ints  # [entries]
    probabilities: Floats  # [entries]
    ends: Bools  # [entries], whether the episode terminates
    rewards: Floats  # [entries]

    @classmethod
    def from_lengths(
        cls,
        lengths: ArrayLike,
        successors: ArrayLike,
        probabilities: ArrayLike,
        ends: ArrayLike,
        rewards: ArrayLike,
    ) -> Self:
        return cls(
            np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]),
            np.asarray(successors, dtype=np.int32),
            np.asarray(probabilities, dtype=float),
            np.asarray(ends, dtype=bool),
            np.asarray(rewards, dtype=float),
        )

    @property
    def lengths(self) -> Ints:
        return np.diff(self.first)

    def spread(self, per_row: ArrayLike) -> Floats:
        """Repeat each row's value for each of its entries."""
        return np.repeat(np.ravel(per_row), self.lengths)

    def totals(self, per_entry: Floats) -> Floats:
        """Add up each row's entries."""
        if (filled := self.first[1:] > self.first[:-1]).all() and len(filled):
            return np.add.reduceat(per_entry, self.first[:-1], dtype=float)
        totals = np.zeros(len(filled))
        totals[filled] = np.add.reduceat(per_entry, self.first[:-1][filled], dtype=float)
        return totals

    def expected_rewards(self, *, absolute: bool = False) -> Floats:
        """Return each row's mean reward, or the mean of its size."""
        means = np.zeros(len(self.first) - 1)
        _expect(self.first, self.probabilities, self.rewards, absolute, means)
        return means

    def divided(self, per_row: Floats, *, in_place: bool = False) -> "Moves":
        """Return the rows with each one's probabilities divided by its value."""
        probabilities = self.probabilities if in_place else self.probabilities.copy()
        _divide(self.first, per_row, probabilities)
        return replace(self, probabilities=probabilities)

    def take(self, rows: Ints) -> "Moves":
        """Return the given rows, in that order."""
        first = np.append(0, np.cumsum(self.first[1:][rows] - self.first[rows]))
        columns = (self.successors, self.probabilities, self.ends, self.rewards)
        taken = [np.empty(first[-1], column.dtype) for column in columns]
        for column, out in zip(columns, taken, strict=True):
            _gather(self.first, rows, column, out)
        return Moves(first, *taken)

    def keep(self, wanted: Bools) -> "Moves":
        """Return the same rows with only the wanted entries."""
        if wanted.all():
            return self
        columns = (self.successors, self.probabilities, self.ends, self.rewards)
        lengths = self.totals(wanted).astype(int)
        return Moves.from_lengths(lengths, *(column[wanted] for column in columns))

    def mixed(self, weights: Floats) -> "Moves":
        """Merge every k consecutive rows into one, given weights [rows / k, k]."""
        weighted = replace(self, probabilities=self.probabilities * self.spread(weights))
        merged = replace(weighted, first=self.first[:: weights.shape[-1]].copy())
        return merged.keep(merged.probabilities > 0)

    def ended(self, rows: Bools, successors: Ints) -> "Moves":
        """Return a table in which the flagged rows end at once in their `successors`, unpaid."""
        if not rows.any():
            return self
        count, entries = len(rows), len(self.successors)
        stops = Moves(
            np.concatenate([self.first, entries + 1 + np.arange(count)]),
            np.concatenate([self.successors, successors], dtype=np.int32),
            np.concatenate([self.probabilities, np.ones(count)]),
            np.concatenate([self.ends, np.ones(count, dtype=bool)]),
            np.concatenate([self.rewards, np.zeros(count)]),
        )
        return stops.take(np.arange(count) + count * rows)

    def matrix(self, columns: int) -> Sparse:
        """Return the probabilities as CSR [rows, columns], sharing this table's memory."""
        first = self.first.astype(np.int32) if self.first[-1] < 2**31 else self.first
        arrays = (self.probabilities, self.successors, first)
        return sparse.csr_array(arrays, shape=(len(first) - 1, columns))


@kernel
def _expect(first: Ints, chances: Floats, rewards: Floats, absolute: bool, means: Floats) -> None:
    for row in range(len(means)):
        for entry in range(np.uint64(first[row]), np.uint64(first[row + 1])):
            means[row] += chances[entry] * (abs(rewards[entry]) if absolute else rewards[entry])


@kernel
def _divide(first: Ints, per_row: Floats, chances: Floats) -> None:
    for row in range(len(per_row)):
        for entry in range(np.uint64(first[row]), np.uint64(first[row + 1])):
            chances[entry] /= per_row[row]


@kernel
def _gather(first: Ints, rows: Ints, column: Floats, out: Floats) -> None:
    size = 0
    for row in rows:
        for entry in range(np.uint64(first[row]), np.uint64(first[row + 1])):
            out[size] = column[entry]
            size += 1
