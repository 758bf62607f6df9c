"""What can happen in a model, whatever the chances: where play can go, and whether it must end.

Throughout, `usable` flags the rows that may be played.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.aliases import Bools, Floats, Ints, Sparse
from ssbrl.compiled import kernel
from ssbrl.linalg import Rows, components
from ssbrl.models.moves import Moves


class EndComponents(NamedTuple):
    """The largest sets of states in which play can stay for ever, and go from each to each."""

    labels: Ints  # [S], shared by the states of one; any other state has its own
    inside: Bools  # [rows], those that stay in theirs


@dataclass(frozen=True)
class Graph:
    """Rows of chances, of which each state has one or more to choose from."""

    onward: Sparse  # [rows, S], the chance that play goes on in each state
    ending: Floats  # [rows], the chance that it ends
    owners: Ints  # [rows], the state of each, in ascending order

    @classmethod
    def of(cls, moves: Moves, states: int) -> "Graph":
        owners = np.repeat(np.arange(states), (len(moves.first) - 1) // states)
        ending = moves.totals(moves.probabilities * moves.ends)
        return cls(moves.keep(~moves.ends).matrix(states), ending, owners)

    @property
    def states(self) -> int:
        return int(self.onward.shape[1])

    @cached_property
    def rows(self) -> Rows:
        return Rows.of(self.onward)

    @cached_property
    def owned(self) -> Ints:
        """[S + 1]: state s has the rows owned[s]:owned[s + 1]."""
        return np.append(0, np.bincount(self.owners, minlength=self.states).cumsum())

    @cached_property
    def entry_rows(self) -> Ints:
        """The row of each entry of `onward`."""
        return np.repeat(np.arange(len(self.owners)), np.diff(self.rows.first))

    def count(self, flagged: Bools) -> Ints:
        """Return how many flagged rows each state has."""
        return np.bincount(self.owners[flagged], minlength=self.states)

    def best(self, scores: Floats) -> Ints:
        """Return each state's first row of the highest score."""
        highest = np.maximum.reduceat(scores, self.owned[:-1])
        tops = np.flatnonzero(scores == highest[self.owners])
        return tops[np.append(True, np.diff(self.owners[tops]) > 0)]

    def leaves(self, labels: Ints) -> Bools:
        """Flag the rows that may end, or lead to a state with another label than their own."""
        flags = self.ending > 0
        crossing = labels[self.rows.targets] != labels[self.owners][self.entry_rows]
        flags[self.entry_rows[crossing]] = True
        return flags

    def links(self, usable: Bools | None = None) -> tuple[Ints, Ints]:
        """Return first and targets, where state s leads to targets[first[s]:first[s + 1]]."""
        first, targets = self.rows.first[self.owned], self.rows.targets
        if usable is not None and not usable.all():
            entries = usable[self.entry_rows]
            first, targets = np.append(0, entries.cumsum())[first], targets[entries]
        return first, targets

    def reachable(self, start: Bools, usable: Bools | None = None) -> Bools:
        """Flag the states that an episode can be in."""
        (first, targets), starts = self.links(usable), np.flatnonzero(start)
        # One more state, which leads to every start.
        rooted = adjacency(np.append(first, first[-1] + len(starts)), np.append(targets, starts))
        return np.bincount(reached_from(rooted, self.states))[:-1] > 0

    def distances(self, usable: Bools, goals: Bools = False, forced: Bools = False) -> Floats:
        """Return the fewest steps in which play may end or meet a goal: 1 there, or else infinity.

        In the `forced` states an adversary picks the row, so all of theirs must lead there.
        """
        needed = np.where(forced, self.count(usable), 1) - self.count(usable & (self.ending > 0))
        steps = np.where(goals | (needed <= 0), 1.0, np.inf)
        pending, queue = usable & (self.ending == 0), np.empty(self.states, np.int64)
        _attract(self._arrivals, self.owners, pending, needed, steps, queue)
        return steps

    def heading(self, usable: Bools, distances: Floats) -> Ints:
        """Return for each state a usable row that may come nearer: the one that does so most."""
        finite, nearer = distances.clip(max=self.states + 1), self.ending > 0
        closing = finite[self.rows.targets] < finite[self.owners][self.entry_rows]
        nearer[self.entry_rows[closing]] = True
        scores = nearer * (self.states + 2) - self.onward @ finite
        return self.best(np.where(usable, scores, -np.inf))

    def endless(self, usable: Bools) -> Bools:
        """Flag the states from which some way of playing is sure never to end."""
        return np.isinf(self.distances(usable, forced=True))

    def end_components(self, usable: Bools) -> EndComponents:
        # Rows that stay put connect nothing. Set aside, they let whole chains be peeled at once.
        moving = usable & self.leaves(np.arange(self.states))
        staying = usable & ~moving
        while (endless := self.endless(moving)).any():
            moving &= endless[self.owners] & ~self.leaves(endless)
            labels = components(*self.links(moving)).labels
            if not (leaving := moving & self.leaves(labels)).any():
                return EndComponents(labels, moving | staying)
            moving &= ~leaving
        return EndComponents(np.arange(self.states), staying)

    def unbounded(self, usable: Bools, rewards: Floats, unpaid: Bools) -> tuple[Bools, Bools]:
        """Flag the states that can reach a loop that only gains, and those that may never rest.

        To rest is to end, or to stay among the `unpaid` rows, which pay nothing whatever happens.
        """
        if not (usable & ~unpaid & self.endless(usable)[self.owners] & (self.ending == 0)).any():
            return np.zeros(self.states, bool), np.zeros(self.states, bool)
        gaining = self.end_components(usable & (rewards >= 0)).inside & (rewards > 0)
        resting = self.count(self.end_components(usable & unpaid).inside) > 0
        safe = usable.copy()
        while True:
            restless = np.isinf(self.distances(safe, resting))
            if not (risky := safe & (self.onward @ restless > 0)).any():
                return self.leading_to(usable, self.count(gaining) > 0), restless
            safe &= ~risky

    def leading_to(self, usable: Bools, goals: Bools) -> Bools:
        """Flag the states from which play may meet a goal."""
        unending = Graph(self.onward, np.zeros(len(usable)), self.owners)
        return np.isfinite(unending.distances(usable, goals)) if goals.any() else goals

    @cached_property
    def _arrivals(self) -> Rows:
        return Rows.of(self.onward.tocsc())


def adjacency(first: Ints, targets: Ints) -> Sparse:
    """Return CSR [S, S] for the graph in which state s leads to targets[first[s]:first[s + 1]]."""
    arrays = (np.ones(len(targets)), targets.astype(np.int32), first.astype(np.int32))
    return sparse.csr_array(arrays, shape=(len(first) - 1,) * 2)


def reached_from(links: Sparse, state: int) -> Ints:
    """Return a state and all that it leads to."""
    from scipy.sparse.csgraph import breadth_first_order

    return breadth_first_order(links, state, return_predecessors=False).astype(np.int64)


def forward_order(moves: Moves, start: Bools) -> Ints | None:
    """Return states so that each comes before its successors, or None if play can loop.

    States that no episode reaches may be left out.
    """
    states = len(start)
    owners = np.repeat(np.arange(states), np.diff(moves.first[:: (len(moves.first) - 1) // states]))
    if (moves.ends | (moves.successors > owners)).all():
        return np.arange(states)
    graph = Graph.of(moves, states)
    live = graph.reachable(start)
    (labels, order, _), owners = components(*graph.links()), owners[~moves.ends]
    if (live[owners] & (labels[owners] == labels[graph.rows.targets])).any():
        return None
    return order[live[order]][::-1].copy()


@kernel
def _attract(
    arrivals: Rows, owners: Ints, pending: Bools, needed: Ints, steps: Floats, queue: Ints
) -> None:
    """Search backwards. A state is found once `needed` more of its rows lead to found ones."""
    size = visited = 0
    for state in range(len(steps)):
        queue[size] = state
        size += steps[state] < np.inf
    while visited < size:
        state = queue[visited]
        for entry in range(arrivals.first[state], arrivals.first[state + 1]):
            row = arrivals.targets[entry]
            if pending[row] and steps[owners[row]] == np.inf:
                pending[row] = False
                needed[owners[row]] -= 1
                if needed[owners[row]] == 0:
                    steps[owners[row]], queue[size] = steps[state] + 1, owners[row]
                    size += 1
        visited += 1
