"""The outcomes of a comparing function, which has no list of them: numbered as they are met."""

from collections import namedtuple
from collections.abc import Hashable, Mapping
from itertools import islice, permutations

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.errors import NoModelError
from ssbrl.io.archive import Tree
from ssbrl.preferences.priorities import Priorities, ranges_of
from ssbrl.preferences.relation import CHECKED_REPEATS, Comparator, Outcome, answers
from ssbrl.spaces import is_missing, plain

MOST_COMPARED = 2_000  # outcomes, since the function is called for every pair


class MetOutcomes:
    """Outcomes that are equal in value share a number, be they arrays, lists or dicts."""

    def __init__(self, compare: Comparator) -> None:
        self._compare = compare
        self._outcomes: list[Outcome] = []
        self._numbers: dict[Hashable, int] = {}
        self._compared, self._margins = np.zeros(0, np.int64), np.zeros((0, 0))

    def __len__(self) -> int:
        return len(self._outcomes)

    @property
    def labels(self) -> list[Hashable]:
        """Each outcome in a hashable form."""
        return list(self._numbers)

    def number(self, outcome: Outcome) -> int:
        try:
            number = self._numbers.setdefault(_hashable(outcome), len(self))
        except TypeError:
            raise NoModelError(
                f"To be counted, an outcome must be hashable, an array, a list or a dict, but one "
                f"is {outcome!r}. Return a tuple of what decides, or learn with DeepSSB."
            ) from None
        if number == len(self):
            self._outcomes.append(plain(outcome))  # A vector env makes numbers NumPy's.
        return number

    def matrix(self, numbers: Ints) -> Floats:
        """Return the margins [n, n] between some outcomes [n], asking only about new pairs."""
        if len(numbers) > MOST_COMPARED:
            raise NoModelError(
                f"There are more than {MOST_COMPARED:,} distinct outcomes, too many to compare in "
                "pairs. Round or group them, or learn with DeepSSB."
            )
        if isinstance(self._compare, Priorities):
            return _by_priority(self._compare, [self._outcomes[each] for each in numbers])
        if len(new := np.setdiff1d(numbers, self._compared)):
            self._add(new)
        places = np.zeros(len(self), np.int64)
        places[self._compared] = np.arange(len(self._compared))
        return self._margins[np.ix_(places[numbers], places[numbers])]

    def _add(self, numbers: Ints) -> None:
        known, compared = len(self._compared), np.append(self._compared, numbers)
        outcomes, margins = (
            [self._outcomes[x] for x in compared],
            np.pad(self._margins, (0, len(numbers))),
        )
        for at in range(known, len(outcomes)):
            new, earlier = [outcomes[at]] * at, outcomes[:at]
            won, lost = answers(self._compare, new, earlier), answers(self._compare, earlier, new)
            margins[at, :at], margins[:at, at] = (won - lost) / 2, (lost - won) / 2
        if known < CHECKED_REPEATS:
            _check_consistent(self._compare, outcomes)
        self._compared, self._margins = compared, margins

    def get_state(self) -> Tree:
        # A file has no named tuples.
        fields = [getattr(each, "_fields", None) for each in self._outcomes]
        values = [
            x if names is None else tuple(x)
            for x, names in zip(self._outcomes, fields, strict=True)
        ]
        return {"values": values, "fields": fields}

    def set_state(self, state: Tree) -> None:
        vars(self).update(vars(MetOutcomes(self._compare)))
        for value, fields in zip(state["values"], state["fields"], strict=True):
            self.number(value if fields is None else namedtuple("Outcome", fields)(*value))


def _hashable(outcome: Outcome) -> Hashable:
    if isinstance(outcome, np.ndarray):
        outcome = outcome.tolist()
    if isinstance(outcome, list | tuple):
        return tuple(map(_hashable, outcome))
    if isinstance(outcome, Mapping):
        return tuple((key, _hashable(outcome[key])) for key in sorted(outcome, key=str))
    return None if is_missing(outcome) else plain(outcome)


def _by_priority(priorities: Priorities, outcomes: list[Outcome]) -> Floats:
    margins = np.zeros((len(outcomes), len(outcomes)))
    for least, bar in zip(*ranges_of(priorities, outcomes), strict=True):
        wins = least[:, None] > bar
        margins = np.where(margins == 0, 1.0 * wins - wins.T, margins)
    return margins


def _check_consistent(compare: Comparator, outcomes: list[Outcome]) -> None:
    if len(outcomes) < 2:
        return
    pairs = list(islice(permutations(outcomes, 2), CHECKED_REPEATS))
    first, second = zip(*pairs * (CHECKED_REPEATS // len(pairs)), strict=True)
    if (answers(compare, first, second) != answers(compare, first, second)).any():
        raise NoModelError(
            "The preference gave two answers about one pair of outcomes, so one call for each "
            "pair cannot stand for it. Wrap it in a Judge with labels, or learn with DeepSSB."
        )
