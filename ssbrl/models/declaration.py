"""Turning a start state and a step function into tables."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Floats
from ssbrl.errors import NoModelError
from ssbrl.models.moves import Moves

MAX_STATES = 500_000

Step: TypeAlias = Callable[..., Iterable[Sequence[Any]] | None]
Start: TypeAlias = Hashable | Mapping[Any, float]
Available: TypeAlias = Callable[[Any], Iterable[int]] | None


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
    masks: list[Bools]


def explore(
    start: Start,
    step: Step,
    sizes: Sequence[int],
    available: Sequence[Available],
    ending: Callable[[Hashable], int],
    max_states: int,
) -> Explored:
    """Enumerate breadth first. `sizes` and `available` have one entry for each player."""
    max_states = checks.whole_number("max_states", max_states)
    try:
        chances = dict(start) if isinstance(start, Mapping) and start else {start: 1.0}
    except TypeError:
        raise ValueError(
            "start must be a hashable state, like a tuple, or a dict of states and their chances, "
            f"but got {start!r}."
        ) from None
    states = list(chances)
    numbers = {state: number for number, state in enumerate(states)}
    lengths, successors, probabilities, rewards = array("q"), array("i"), array("d"), array("d")
    masks = [array("b") for _ in sizes]

    def number_of(successor: Hashable) -> int:
        if isinstance(successor, End):
            return -1 - ending(successor.outcome)
        try:
            number = numbers.setdefault(successor, len(states))
        except TypeError:
            raise ValueError(f"States must be hashable, like tuples: not {successor!r}.") from None
        if number == len(states):
            if successor is End:
                raise ValueError("To end an episode give End() or End(label), not the class End.")
            states.append(successor)
            check_size(len(states), max_states)
        return number

    for state in states:
        for mask, size, offer in zip(masks, sizes, available, strict=True):
            mask.extend(_flags(state, size, offer))
        for actions in product(*map(range, sizes)):
            before = len(successors)
            entries = step(state, *actions)
            if not hasattr(entries, "__iter__") and entries is not None:
                raise _malformed(entries, state)
            for entry in entries or ():
                if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
                    raise _malformed(entry, state)
                if entry[0] != 0:
                    try:
                        probabilities.append(entry[0])
                        rewards.append(entry[2] if len(entry) == 3 else 0.0)
                    except TypeError:
                        raise _malformed(entry, state) from None
                    successors.append(number_of(entry[1]))
            lengths.append(len(successors) - before)

    moves = Moves.from_lengths(
        lengths, successors, probabilities, np.asarray(successors) < 0, rewards
    )
    filled = (moves.lengths > 0).reshape(len(states), sizes[0], -1)
    offered: list[Bools] = [np.asarray(mask, dtype=bool).reshape(len(states), -1) for mask in masks]
    offered = [
        filled.any(axis=2 - player) if offer is None else mask
        for player, (mask, offer) in enumerate(zip(offered, available, strict=True))
    ]
    distribution = np.pad(list(chances.values()), (0, len(states) - len(chances)))
    return Explored(states, distribution, moves, offered)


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
