"""The totals of who beat whom."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.io.tables import Table

MAX_OUTCOMES = 5_000


class Results(NamedTuple):
    """Comparisons so far, as [labels, labels]."""

    wins: Floats  # of the row over the column
    ties: Floats  # symmetric

    @classmethod
    def of(
        cls, labels: int, left: Ints, right: Ints, signs: Ints, counts: Floats | None = None
    ) -> Self:
        """Return the totals of verdicts [n], whose signs are positive where the left won."""
        cells = ((signs + 1) * labels + left) * labels + right
        totals = np.bincount(cells.astype(int), counts, 3 * labels**2).astype(float)
        # A label that met itself shows nothing.
        lost, tied, won = totals.reshape(3, labels, labels) * (1 - np.eye(labels))
        return cls(won + lost.T, tied + tied.T)

    @property
    def counts(self) -> Floats:
        """How often each pair has met."""
        return self.wins + self.wins.T + self.ties

    @property
    def rates(self) -> Floats:
        """Wins less losses as a share of each pair's meetings, or 0 if there were none."""
        counts = self.counts
        return (self.wins - self.wins.T) / np.where(counts > 0, counts, 1)

    @property
    def is_whole(self) -> bool:
        """Whether these can be counts, and not rates."""
        return not ((self.wins % 1).any() or (self.ties % 1).any())


class Comparisons(NamedTuple):
    labels: list[str]
    results: Results
    header: list[str]
    unread: list[str]  # the columns that played no part
    places: dict[str, int]  # of each role's column; a square table has no roles
    groups: Mapping[str, "Comparisons"] = {}  # the rows that share a value, in the role "by"

    def unmet(self) -> Bools:
        """Return [labels, labels]: which pairs of different labels were never compared."""
        return self.results.counts + np.eye(len(self.labels)) == 0


def check_labels(table: Table, labels: list[str]) -> None:
    if len(labels) > MAX_OUTCOMES:
        raise ValueError(
            f"{table.source} has {len(labels):,} labels, past the limit of {MAX_OUTCOMES:,}. "
            "Group them, or keep those that were compared most."
        )
    table.warn_of_lookalikes(labels)
