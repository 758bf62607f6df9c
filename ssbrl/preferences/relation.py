"""The one protocol for preferences, whether they were given as a matrix, a function or a judge."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from ssbrl.aliases import Floats

# What info["outcome"] holds: an index where the outcomes are listed, and otherwise any object.
Outcome: TypeAlias = Any
Comparator: TypeAlias = Callable[[Outcome, Outcome], float]

REMEMBERED_PAIRS, CHECKED_REPEATS = 250_000, 200


@runtime_checkable
class Relation(Protocol):
    """A skew-symmetric margin between outcomes: margins(x, y) = -margins(y, x)."""

    def margins(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> Floats:
        """Return [n]: by how much each of the first outcomes beats its partner."""


class FunctionRelation:
    """A function compare(x, y), whose answers about recent pairs are reused if they can be.

    The first pairs that come up again are asked again. One changed answer shows that it is noisy,
    and from then on every answer is fresh.
    """

    def __init__(self, compare: Comparator) -> None:
        self.compare, self.is_noisy = compare, False
        self._known: OrderedDict[tuple[Outcome, Outcome], float] = OrderedDict()
        self._repeats = 0

    def margins(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> Floats:
        pairs = zip(first, second, strict=True)
        return np.array([(self.ask(x, y) - self.ask(y, x)) / 2 for x, y in pairs])

    def ask(self, x: Outcome, y: Outcome) -> float:
        """Return compare(x, y) in that order alone, with any bias for a position still in it."""
        try:
            distinct = len({x, y})
        except TypeError:
            distinct = None
        if distinct == 1:
            return 0.0
        if distinct is None or self.is_noisy:
            return _answer(self.compare, x, y)
        if (x, y) in self._known:
            self._known.move_to_end((x, y))
            self._repeats += 1
            if self._repeats <= CHECKED_REPEATS:
                answer = _answer(self.compare, x, y)
                self.is_noisy = answer != self._known[x, y]
                return answer
        else:
            self._known[x, y] = _answer(self.compare, x, y)
            if len(self._known) > 2 * REMEMBERED_PAIRS:  # Each has two orders.
                self._known.popitem(last=False)
        return self._known[x, y]


def asked_both_ways(compare: Comparator, x: Outcome, y: Outcome) -> float:
    """Return the margin of x over y, from which a bias for either position has cancelled."""
    return (_answer(compare, x, y) - _answer(compare, y, x)) / 2


def answers(compare: Comparator, first: Sequence[Outcome], second: Sequence[Outcome]) -> Floats:
    """Return [n]: compare(x, y) for each pair, in that order alone."""
    found = list(map(compare, first, second))
    with suppress(TypeError, ValueError):
        if np.isfinite(numbers := np.fromiter(found, float, len(found))).all():
            return numbers
    return np.array([_answer(compare, x, y) for x, y in zip(first, second, strict=True)])


def _answer(compare: Comparator, x: Outcome, y: Outcome) -> float:
    answer = compare(x, y)
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(answer)):
            return number
    raise ValueError(f"compare must return finite numbers, not NaN, but fails on {x!r}, {y!r}.")
