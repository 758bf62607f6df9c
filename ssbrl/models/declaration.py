"""Turning a start state and a step function into tables."""

import math
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product, starmap, zip_longest
from operator import itemgetter, sub
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.errors import NoModelError
from ssbrl.models.moves import Moves

MAX_STATES = 500_000  # of a model that is found behind an env, often unasked
MAX_DECLARED = 2_000_000
_BATCH = 64  # rows: few enough that their entries are gone before Python looks for garbage

Step: TypeAlias = Callable[..., Iterable[Sequence[Any]] | None]
Start: TypeAlias = Hashable | Mapping[Any, float]
Available: TypeAlias = Callable[[Any], Iterable[int]] | None
ToMove: TypeAlias = Callable[[Any], int] | None


@dataclass(frozen=True)
class End:
    """What a step function gives in place of a next state when the episode is over.

    outcome: in an OutcomeMDP, the label of how the episode ended. A MarkovGame ignores it.
    """

    outcome: Hashable = None


class Explored(NamedTuple):
    """In `moves`, an ending entry's successor is -1 less the number that `ending` gave it."""

    states: list[Hashable]
    start: Floats
    moves: Moves
    masks: list[Bools]  # each player's; in a game in turns, the mover's alone
    to_move: Ints | None


class _Numbering(dict[Hashable, int]):
    """Numbers states as they are first looked up, and an End as -1 less what `ending` gives it."""

    def __init__(self, ending: Callable[[Hashable], int], max_states: int) -> None:
        self.states: list[Hashable] = []
        self._ending, self._max_states = ending, checks.whole_number("max_states", max_states)

    def __missing__(self, state: Hashable) -> int:
        if isinstance(state, End):
            number = -1 - self._ending(state.outcome)
        elif state is End:
            raise ValueError("To end an episode give End() or End(label), not the class End.")
        else:
            if (number := len(self.states)) >= self._max_states:
                check_size(number + 1, self._max_states)
            self.states.append(state)
        self[state] = number
        return number


def explore(
    start: Start,
    step: Step,
    sizes: Sequence[int],
    available: Sequence[Available],
    ending: Callable[[Hashable], int],
    max_states: int,
    to_move: ToMove = None,
) -> Explored:
    """Enumerate breadth first. `sizes` and `available` have one entry for each player."""
    numbers = _Numbering(ending, max_states)
    try:
        chances = dict(start) if isinstance(start, Mapping) and start else {start: 1.0}
    except TypeError:
        raise ValueError(
            "start must be a hashable state, like a tuple, or a dict of states and their chances, "
            f"but got {start!r}."
        ) from None
    states, movers, table = numbers.states, array("b"), _Table(numbers)
    states += chances
    numbers.update(zip(chances, range(len(chances)), strict=True))
    if to_move is not None:
        numbers.setdefault(None, -1)
    done, width = 0, math.prod(sizes) if to_move is None else max(sizes)
    while batch := states[done : done + 1 + _BATCH // width]:
        if to_move is None:
            table.add(batch, width, starmap(step, product(batch, *map(range, sizes))))
        else:
            movers.extend(players := _movers(batch, to_move))
            table.add(batch, width, _turns(batch, players, step, sizes, available))
        done += len(batch)

    numbers.clear()  # It is as large as the tables.
    moves = table.moves()
    distribution = np.pad(list(chances.values()), (0, len(states) - len(chances)))
    if to_move is not None:
        offered: list[Any] = [(moves.lengths > 0).reshape(len(states), -1)]
        return Explored(states, distribution, moves, offered, np.asarray(movers))
    filled = (moves.lengths > 0).reshape(len(states), sizes[0], -1)
    offered = [
        filled.any(axis=2 - player)
        if offer is None
        else np.array([_flags(state, size, offer) for state in states])
        for player, (size, offer) in enumerate(zip(sizes, available, strict=True))
    ]
    return Explored(states, distribution, moves, offered, None)


class _Table:
    """Takes in what `step` gives, a batch at a time, so that no Python code runs for each entry."""

    def __init__(self, numbers: _Numbering) -> None:
        self._numbers = numbers
        self._lengths, self._successors = array("i"), array("i")
        self._probabilities, self._rewards = array("d"), array("d")

    def add(self, batch: list[Hashable], width: int, results: Iterable[Any]) -> None:
        """Append `width` rows for each state of a batch."""
        entries: list[Any] = []
        first = [0]
        for result in results:
            if result is not None:
                if type(result) is not list and not hasattr(result, "__iter__"):
                    raise _malformed(result, batch[(len(first) - 1) // width])
                entries.extend(result)
            first.append(len(entries))
        size = len(self._rewards)
        try:
            if not self._add_plain(entries, first):
                self._add_checked(entries, first, batch, width)
        except TypeError:
            del self._probabilities[size:], self._rewards[size:]
            self._add_checked(entries, first, batch, width)

    def moves(self) -> Moves:
        ends = np.asarray(self._successors) < 0
        return Moves.from_lengths(
            self._lengths, self._successors, self._probabilities, ends, self._rewards
        )

    def _add_plain(self, entries: list[Any], first: list[int]) -> bool:
        """Append entries that are all of one size and all possible. Say whether they were."""
        if not set(map(type, entries)) <= {tuple, list}:
            return False
        if (sizes := set(map(len, entries))) not in ({2}, {3}):
            return False
        if 0 in (chances := [entry[0] for entry in entries]):
            return False
        self._probabilities.fromlist(chances)
        self._rewards.fromlist([x[2] for x in entries] if sizes == {3} else [0.0] * len(entries))
        self._successors.fromlist(list(map(self._numbers.__getitem__, map(itemgetter(1), entries))))
        self._lengths.fromlist(list(map(sub, first[1:], first)))
        return True

    def _add_checked(
        self, entries: list[Any], first: list[int], batch: list[Hashable], width: int
    ) -> None:
        for row, (begin, end) in enumerate(pairwise(first)):
            before = len(self._successors)
            for entry in entries[begin:end]:
                if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
                    raise _malformed(entry, batch[row // width])
                if entry[0] == 0:
                    continue
                try:
                    self._probabilities.append(entry[0])
                    self._rewards.append(entry[2] if len(entry) == 3 else 0.0)
                except TypeError:
                    raise _malformed(entry, batch[row // width]) from None
                try:
                    self._successors.append(self._numbers[entry[1]])
                except TypeError:
                    raise ValueError(
                        f"States must be hashable, like tuples: not {entry[1]!r}."
                    ) from None
            self._lengths.append(len(self._successors) - before)


def _movers(batch: list[Hashable], to_move: Callable[[Any], int]) -> list[int]:
    players = list(map(to_move, batch))
    if players.count(0) + players.count(1) < len(players):
        at = next(at for at, player in enumerate(players) if player not in (0, 1))
        raise ValueError(
            f"to_move must give 0 or 1, but gave {players[at]!r} in state {batch[at]!r}. Chance "
            "has no turns: list its results, with their probabilities, in what step gives."
        )
    return list(map(int, players))


def _turns(
    batch: list[Hashable],
    players: list[int],
    step: Step,
    sizes: Sequence[int],
    available: Sequence[Available],
) -> Iterator[Any]:
    """Yield what `step` gives for each action of the mover, asking only about available ones."""
    actions = range(max(sizes))
    if sizes[0] == sizes[1] and not any(available):
        yield from starmap(step, product(batch, actions))
        return
    for state, player in zip(batch, players, strict=True):
        flags = _flags(state, sizes[player], available[player])
        for action, is_offered in zip_longest(actions, flags):
            yield step(state, action) if is_offered else None


def check_size(states: int, max_states: int) -> None:
    if states > max_states:
        raise NoModelError(
            f"The model has more than max_states = {max_states:,} states. Raise max_states, "
            "or learn from samples instead."
        )


def _malformed(entry: object, state: Hashable) -> ValueError:
    return ValueError(
        "step must give a list of (probability, next state) or (probability, next state, reward) "
        f"entries, but gave {entry!r} in state {state!r}."
    )


def _flags(state: Hashable, size: int, offer: Available) -> list[bool]:
    offered = set(range(size) if offer is None else offer(state))
    if not offered <= set(range(size)) or any(isinstance(a, bool | np.bool_) for a in offered):
        raise ValueError(
            f"The available actions must be numbers from 0 to {size - 1}, but in state {state!r} "
            f"they are {checks.listing(offered)}."
        )
    return [action in offered for action in range(size)]
