"""Outcomes compared on endpoints in order of importance (Buyse, 2010; Pocock et al., 2012).

On each endpoint an outcome is known to lie in a range: a point if it was observed, everything later
if it is a censored time, and anything at all if it is blank. It wins if its whole range is ahead of
the other's by the least difference that counts. Otherwise the next endpoint is read.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.io.archive import Savable, Tree
from ssbrl.preferences.ranges import Ranges
from ssbrl.preferences.relation import Outcome
from ssbrl.spaces import is_blank, plain

Endpoint: TypeAlias = str | int

# A difference this near to the least that counts does count: 0.3 - 0.1 falls just short of 0.2.
_ROUNDING = 1e-9


class Priorities(Savable):
    """A comparing function: the first endpoint that tells two outcomes apart decides.

    endpoints: the most important first. Each is a key of a dict, or a position in a vector.
    lower: the endpoints on which less is better. On the others, more is.
    by: for any endpoint, the least difference that counts.
    events: for an endpoint that is a time, the flag that is 1 if it was observed and 0 if it was
        censored. Such a pair is decided only where its order is certain (Gehan, 1965).

    A blank decides nothing.

    >>> better = ssbrl.Priorities(["died", "score"], lower=["died"], by={"score": 5})
    >>> better({"died": 0, "score": 40}, {"died": 1, "score": 90})
    1.0
    >>> better({"died": 0, "score": 40}, {"died": 0, "score": 44})
    0.0
    """

    def __init__(
        self,
        endpoints: Iterable[Endpoint],
        *,
        lower: Iterable[Endpoint] = (),
        by: Mapping[Any, float] | None = None,
        events: Mapping[Any, Endpoint] | None = None,
    ) -> None:
        self.endpoints, self.lower = _keys("endpoints", endpoints), _keys("lower", lower)
        if isinstance(endpoints, set) or not 0 < len(self.endpoints) == len({*self.endpoints}):
            raise ValueError(
                f"endpoints must list one or more, each once and in order, but got {endpoints!r}."
            )
        self.by = {
            name: checks.number(f"by[{name!r}]", gap, low=0)
            for name, gap in _pairs("by", by, '{"score": 5}')
        }
        self.events = dict(_pairs("events", events, '{"death_time": "died"}'))
        _keys("The flags in events", self.events.values())
        for argument in ("lower", "by", "events"):
            for name in getattr(self, argument):
                checks.one_of(f"Each endpoint in {argument}", name, self.endpoints)

    def __call__(self, x: Outcome, y: Outcome) -> float:
        """Return 1 if x wins, -1 if y does, and 0 if no endpoint decides.

        x, y: outcomes.
        """
        return float(self.margins([x], [y])[0])

    def margins(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> Floats:
        """Return [n]: 1, 0 or -1 as each outcome of `first` fares against its partner.

        first, second: [n] outcomes, or DataFrames with one a row.
        """
        ours, theirs = ranges_of(self, first), ranges_of(self, second)
        verdicts = 1.0 * (ours.least > theirs.bar) - (theirs.least > ours.bar)
        return verdicts[(verdicts != 0).argmax(axis=0), np.arange(verdicts.shape[1])]

    def get_settings(self) -> Tree:
        """Return the constructor's arguments, with mappings as pairs: a file's keys are text."""
        lower = [name for name in self.endpoints if name in self.lower]
        by, events = (sorted(each.items(), key=repr) for each in (self.by, self.events))
        return {"endpoints": list(self.endpoints), "lower": lower, "by": by, "events": events}

    @classmethod
    def from_settings(cls, settings: Tree) -> "Priorities":
        """Return the priorities that were saved.

        settings: what `get_settings` returned.
        """
        return cls(**settings | {name: dict(settings[name]) for name in ("by", "events")})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Priorities) and self.get_settings() == other.get_settings()

    def __hash__(self) -> int:
        return hash(self.endpoints)

    def __repr__(self) -> str:
        options = {"lower": list(self.lower), "by": self.by, "events": self.events}
        given = "".join(f", {name}={value}" for name, value in options.items() if value)
        return f"Priorities({list(self.endpoints)}{given})"


def outcome_keys(priorities: Priorities) -> tuple[Endpoint, ...]:
    """Return everything that is read of an outcome: the endpoints, and then their flags."""
    return tuple(dict.fromkeys([*priorities.endpoints, *priorities.events.values()]))


def ranges_of(priorities: Priorities, outcomes: Sequence[Outcome]) -> Ranges:
    """Return what is known of some outcomes."""
    ranges = Ranges(*np.empty((2, len(priorities.endpoints), len(outcomes))))
    for place, name in enumerate(priorities.endpoints):
        least = most = _column(outcomes, name)
        if name in priorities.events:
            flags = _flags(outcomes, priorities.events[name])
            times = least + 0 * flags
            least = np.where(flags == 0, np.nextafter(times, np.inf), times)
            most = np.where(flags == 0, times + np.inf, times)
        if name in priorities.lower:
            least, most = -most, -least
        gap = priorities.by.get(name, 0.0) * (1 - _ROUNDING)
        ranges.least[place] = np.where(np.isnan(least), -np.inf, least)
        most = np.where(np.isnan(most), np.inf, most)
        # Reaching a gap is enough, though it be too small to outlast rounding.
        ranges.bar[place] = np.maximum(np.nextafter(most + gap, -np.inf), most)
    return ranges


def _column(outcomes: Any, name: Endpoint) -> Floats:
    """Return [n]: one entry of each outcome, with NaN for a blank."""
    try:
        if hasattr(outcomes, "columns"):
            cells = outcomes[name].to_list()
        else:
            cells = [_entry(outcome, name) for outcome in outcomes]
    except (LookupError, TypeError, ValueError):
        example = list(outcomes.columns) if hasattr(outcomes, "columns") else outcomes[0]
        raise ValueError(
            f"Every outcome must hold {name!r}, as a key of a dict or a position in a vector, but "
            f"not all do. The first has {example!r}."
        ) from None
    return np.array([_number(cell, name) for cell in cells], dtype=float)


def _entry(outcome: Outcome, name: Endpoint) -> Any:
    if isinstance(outcome, str):
        raise TypeError  # Its letters are no vector.
    is_field = isinstance(name, str) and name in getattr(outcome, "_fields", ())
    return getattr(outcome, str(name)) if is_field else outcome[name]


def _number(cell: Any, name: Endpoint) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        if is_blank(cell):
            return math.nan
    raise ValueError(
        f"An endpoint must be a number, a flag or blank, but {name!r} is {cell!r} in one outcome. "
        "Number its levels in their order."
    )


def _flags(outcomes: Sequence[Outcome], name: Endpoint) -> Floats:
    flags = _column(outcomes, name)
    if len(odd := flags[(flags != 0) & (flags != 1) & ~np.isnan(flags)]):
        raise ValueError(
            f"{name!r} must be 1 where the time was observed and 0 where it was censored, but is "
            f"{odd[0]:g} in one outcome. Recode it."
        )
    return flags


def _keys(argument: str, given: Iterable[Endpoint]) -> tuple[Endpoint, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    keys = tuple(map(plain, given)) if is_list else ()
    if not is_list or not all(isinstance(key, str | int) for key in keys):
        raise ValueError(f"{argument} must be a list of names or positions, but got {given!r}.")
    return keys


def _pairs(argument: str, given: Mapping[Any, Any] | None, example: str) -> list[tuple[Any, Any]]:
    if not isinstance(given, Mapping | None):
        raise ValueError(f"{argument} must be a dict, such as {example}, but got {given!r}.")
    return [(plain(name), plain(value)) for name, value in (given or {}).items()]
