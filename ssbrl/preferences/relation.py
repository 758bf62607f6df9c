"""The one protocol for preferences, whether they were given as a matrix or as a function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from ssbrl.aliases import Floats

# What info["outcome"] holds: an index where the outcomes are listed, and otherwise any object.
Outcome: TypeAlias = Any
Comparator: TypeAlias = Callable[[Outcome, Outcome], float]


@runtime_checkable
class Relation(Protocol):
    """A skew-symmetric margin between outcomes: margins(x, y) = -margins(y, x)."""

    def margins(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> Floats:
        """Return [n]: by how much each of the first outcomes beats its partner."""


class FunctionRelation(NamedTuple):
    """Asks compare(x, y) in both orders, so that a bias for either position cancels."""

    compare: Comparator

    def margins(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> Floats:
        return np.array([self.margin(x, y) for x, y in zip(first, second, strict=True)])

    def margin(self, x: Outcome, y: Outcome) -> float:
        forward, backward = self.compare(x, y), self.compare(y, x)
        try:
            verdict = (float(forward) - float(backward)) / 2
        except (TypeError, ValueError):
            verdict = np.nan
        if not np.isfinite(verdict):
            raise ValueError(
                f"compare must return finite numbers, not NaN, but fails on {x!r}, {y!r}."
            )
        return verdict


def as_relation(preference: Relation | Comparator) -> Relation:
    """Return a preference in the one form that learners and measures read."""
    return preference if isinstance(preference, Relation) else FunctionRelation(preference)
