"""The one protocol for preferences, whether they were given as a matrix, a function or a judge."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from ssbrl.aliases import Floats

# What info["outcome"] holds: an index where the outcomes are listed, and otherwise any object.
Outcome: TypeAlias = Any
Comparator: TypeAlias = Callable[[Outcome, Outcome], float]

REMEMBERED_PAIRS = 250_000


@runtime_checkable
class Relation(Protocol):
    """A skew-symmetric margin between outcomes: margins(x, y) = -margins(y, x)."""

    def margins(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> Floats:
        """Return [n]: by how much each of the first outcomes beats its partner."""


class FunctionRelation:
    """A function compare(x, y). It is not asked again about a recent pair of hashable outcomes."""

    def __init__(self, compare: Comparator) -> None:
        self.compare = compare
        self._known: OrderedDict[tuple[Outcome, Outcome], float] = OrderedDict()

    def margins(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> Floats:
        return np.array([self.margin(x, y) for x, y in zip(first, second, strict=True)])

    def margin(self, x: Outcome, y: Outcome) -> float:
        try:
            distinct = len({x, y})
        except TypeError:
            distinct = None
        if distinct != 2:
            return 0.0 if distinct else asked_both_ways(self.compare, x, y)
        pair, sign = ((y, x), -1) if (y, x) in self._known else ((x, y), 1)
        if pair in self._known:
            self._known.move_to_end(pair)
        else:
            self._known[pair] = asked_both_ways(self.compare, x, y)
            if len(self._known) > REMEMBERED_PAIRS:
                self._known.popitem(last=False)
        return sign * self._known[pair]


def asked_both_ways(compare: Comparator, x: Outcome, y: Outcome) -> float:
    """Return the margin of x over y, from which a bias for either position has cancelled."""
    forward, backward = compare(x, y), compare(y, x)
    try:
        margin = (float(forward) - float(backward)) / 2
    except (TypeError, ValueError):
        margin = math.nan
    if not math.isfinite(margin):
        raise ValueError(f"compare must return finite numbers, not NaN, but fails on {x!r}, {y!r}.")
    return margin


def as_relation(preference: Relation | Comparator) -> Relation:
    """Return a preference in the one form that learners and measures read."""
    return preference if isinstance(preference, Relation) else FunctionRelation(preference)
