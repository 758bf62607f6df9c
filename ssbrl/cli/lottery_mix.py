"""What `ssbrl lottery` finds from a file of comparisons, or from one group of its rows."""

from typing import NamedTuple, Self

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.preferences.lottery import least_norm_lottery
from ssbrl.preferences.margins import default_margin, margins_of
from ssbrl.preferences.uncertainty import MAX_LABELS, Uncertainty, uncertainty, worth_comparing
from ssbrl.readers.results import Comparisons


class Mix(NamedTuple):
    found: Comparisons
    margin: str
    phi: Floats  # [labels, labels]
    lottery: Floats  # [labels]
    errors: Uncertainty | None  # None where there is an obstacle

    @classmethod
    def of(cls, found: Comparisons, margin: str | None, rng: np.random.Generator) -> Self:
        margin = margin or default_margin(found)
        phi = margins_of(found.results, margin)
        lottery, errors = least_norm_lottery(phi), None
        if obstacle_in(found) is None:
            errors = uncertainty(found.results, lottery, rng, by_count=margin == "count")
        return cls(found, margin, phi, lottery, errors)

    @property
    def by_margin(self) -> Ints:
        """The labels by weight, and then by how they fare against the mix."""
        return np.lexsort((-(self.phi @ self.lottery).round(9), -self.lottery.round(9)))

    @property
    def by_promise(self) -> Ints:
        """The labels by weight, and then by the weight that more comparisons may give them."""
        if self.errors is None:
            return self.by_margin
        return np.lexsort((-self.errors.mean, -self.lottery.round(9)))

    def next_pairs(self, most: int, rng: np.random.Generator) -> list[list[str]]:
        """Return the pairs most worth comparing, each in random order: judges favour a position."""
        if self.errors is None:
            return []
        pairs = worth_comparing(self.found.results, self.errors.relevance, most)
        return [[self.found.labels[at] for at in pair] for pair in rng.permuted(pairs, axis=1)]


def obstacle_in(found: Comparisons) -> str | None:
    """Return what a file lacks for the uncertainty of its mix to be known."""
    if not found.places:
        return "one comparison a row, but this is a square table, which may hold rates"
    if not found.results.is_whole:
        return "whole numbers in the column of counts"
    if not 2 <= len(found.labels) <= MAX_LABELS:
        return f"from 2 to {MAX_LABELS} labels, but there are {len(found.labels):,}"
    return None
