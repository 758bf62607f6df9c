"""Comparing like with like: under `same_start`, each start poses a problem of its own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.models.graphs import adjacency, reached_from
from ssbrl.models.model import numbered_view
from ssbrl.models.outcome_mdp import OutcomeMDP
from ssbrl.preferences import Preference

# Starts that share their states can each have a copy of the whole model.
MOST_KEPT_ENTRIES = 5_000_000
REMEMBER_THE_START = (
    "With same_start, different starts lead to the state {state!r} and want different actions "
    'there, so a policy must remember its start. Pass observe="start" to WithOutcomes, or make the '
    "start a part of each state."
)


class Contest(NamedTuple):
    """The episodes that are compared with each other, as a model of their own."""

    chance: float
    model: OutcomeMDP
    states: Ints | slice  # its states' numbers in the whole model
    outcomes: Ints | slice  # likewise


# With the matrix that they were cut from, since a judge's preference changes.
_kept: WeakKeyDictionary[OutcomeMDP, tuple[Floats, list[Contest]]] = WeakKeyDictionary()


def is_split(model: OutcomeMDP) -> bool:
    return model.same_start and int(np.count_nonzero(model.start)) > 1


def contests(model: OutcomeMDP) -> Iterable[Contest]:
    """Return the whole model; or under same_start, what each start can lead to."""
    if not is_split(model):
        return [Contest(1.0, model, slice(None), slice(None))]
    if model in _kept and _kept[model][0] is model.preference.matrix:
        return _kept[model][1]
    return _split(model)


def _split(model: OutcomeMDP) -> Iterator[Contest]:
    """Yield each start's contest, and keep them all unless they are too large."""
    # Along every row, since a bare array of probabilities may take unavailable actions too.
    links, phi = adjacency(*model.graph.links()), model.preference.matrix
    numbers, width = np.empty(model.n_columns, np.int32), model.n_actions
    made, room = [], MOST_KEPT_ENTRIES
    for start in np.flatnonzero(model.start).tolist():
        states = np.sort(reached_from(links, start))
        moves = model.moves.take((states[:, None] * width + np.arange(width)).ravel())
        columns = np.append(states, np.unique(moves.successors[moves.ends]))
        numbers[columns] = np.arange(len(columns))
        outcomes = columns[len(states) :] - model.n_states
        part = OutcomeMDP.from_moves(
            replace(moves, successors=numbers[moves.successors]),
            Preference(phi[np.ix_(outcomes, outcomes)]),
            numbered_view(len(columns), width),
            1.0 * (states == start),
            model.mask[states],
        )
        yield (contest := Contest(float(model.start[start]), part, states, outcomes))
        if (room := room - len(moves.ends) - len(outcomes) ** 2) >= 0:
            made.append(contest)
    if room >= 0:
        _kept[model] = (phi, made)


class Occupancy:
    """Adds up how often each start's policy takes each action, to make one policy of them all."""

    def __init__(self, model: OutcomeMDP) -> None:
        self.model, self.total = model, np.zeros(model.mask.shape)
        self._is_disputed = np.zeros(model.n_states, bool)

    def add(self, contest: Contest, occupancy: Floats) -> None:
        if isinstance(contest.states, slice):
            self.total = occupancy
            return
        before = self.total[contest.states]
        # Rows are in proportion exactly where these cross products agree.
        ours = occupancy * before.sum(axis=1, keepdims=True)
        theirs = before * occupancy.sum(axis=1, keepdims=True)
        self._is_disputed[contest.states] |= (np.abs(ours - theirs) > 1e-9 * theirs).any(axis=1)
        self.total[contest.states] += contest.chance * occupancy

    def refuse_disputes(self) -> None:
        """Raise if two starts want different actions in one state."""
        if self._is_disputed.any():
            state = self.model.states[int(self._is_disputed.argmax())]
            raise ValueError(REMEMBER_THE_START.format(state=state))
