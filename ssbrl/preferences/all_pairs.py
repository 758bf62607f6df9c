"""How each of many episodes fares against the others, under a preference that needs no asking."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints
from ssbrl.preferences.preference import Preference, as_relation
from ssbrl.preferences.priorities import Priorities, ranges_of
from ssbrl.preferences.ranges import Ranges, decided
from ssbrl.preferences.relation import (
    CHECKED_REPEATS,
    Comparator,
    FunctionRelation,
    Outcome,
    Relation,
    asked_both_ways,
)

# A function is called for every pair of distinct outcomes, unless it is noisy or they are more than
# MOST_PAIRS. Then each episode meets a random 2 * REACH others, which stand for all.
MOST_PAIRS, REACH = 2_000_000, 25


class Standing(NamedTuple):
    """For each of n episodes, sums over its rivals' weights."""

    margin: Floats  # [n], of the weight times the verdict
    win_by: Floats  # [endpoints, n], of those that it beats, by the endpoint that decides
    loss_by: Floats  # [endpoints, n]; only Priorities has more than one endpoint

    @property
    def win(self) -> Floats:
        return self.win_by.sum(axis=0)

    @property
    def loss(self) -> Floats:
        return self.loss_by.sum(axis=0)


class AllPairs:
    """Episodes that are ready to be compared, under any weights.

    outcomes: the distinct ones, as the preference takes them: positions, if it has labels.
    kinds: [n], each episode's place among them.
    groups: [n], numbers from 0. Only episodes of one group meet.

    `largest` is the largest verdict, or a bound on it.
    """

    def __init__(
        self,
        preference: Preference | Comparator,
        outcomes: Sequence[Outcome],
        kinds: Ints,
        groups: Ints | None = None,
    ) -> None:
        relation = as_relation(preference)
        groups = np.zeros_like(kinds) if groups is None else groups
        # Episodes that share a group and an outcome fare alike, so each such cell is compared once.
        keys = groups.astype(np.int64) * len(outcomes) + kinds
        cells, self._cells = np.unique(keys, return_inverse=True)
        cell_groups, cell_kinds = np.divmod(cells, max(len(outcomes), 1))
        self._record: Callable[[Floats], Standing]
        if isinstance(relation, Priorities):
            ranges = ranges_of(relation, outcomes)
            ranges = Ranges(*(each.take(cell_kinds, axis=1) for each in ranges))
            self._record, self.largest = partial(_by_priority, ranges, cell_groups), 1.0
        elif isinstance(relation, Preference):
            phi = relation.matrix[np.ix_(outcomes, outcomes)]
            self._record = partial(_by_matrix, phi, cell_groups, cell_kinds)
            self.largest = float(phi.max(initial=0))
        else:
            sizes, rng = np.bincount(cell_groups), np.random.default_rng(0)
            shuffled = np.lexsort((rng.random(len(kinds)), groups))
            sample = (relation, outcomes, kinds[shuffled], groups[shuffled])
            if sizes @ (sizes - 1) / 2 > MOST_PAIRS or _is_noisy(*sample):
                self._cells, asked = np.argsort(shuffled), Asked.among(*sample, REACH)
            else:
                asked = Asked.among(relation, outcomes, cell_kinds, cell_groups, len(cells))
            self._record, self.largest = asked.record, float(np.abs(asked.verdicts).max(initial=0))

    def against(self, weights: Floats) -> Standing:
        """Return each episode's record against those of its group, itself included.

        weights: [n], of the episodes as rivals. The record is linear in them.
        """
        record = self._record(np.bincount(self._cells, weights))
        return Standing(*(each[..., self._cells] for each in record))


class Asked(NamedTuple):
    """Pairs that were put to a function, each once."""

    left: Ints
    right: Ints
    verdicts: Floats
    scales: Floats  # how many pairs each stands for

    @classmethod
    def among(
        cls, relation: Relation, outcomes: Sequence[Outcome], kinds: Ints, groups: Ints, reach: int
    ) -> "Asked":
        """Return the verdicts between neighbours, where each group stands in a ring."""
        left, right, scales = _neighbours(groups, reach)
        first, second = (
            [outcomes[kind] for kind in kinds[side].tolist()] for side in (left, right)
        )
        if groups.any() or not isinstance(relation, FunctionRelation):
            return cls(left, right, relation.margins(first, second), scales)
        # In one group few pairs come twice, so remembering the answers would cost more than asking.
        pairs = zip(first, second, strict=True)
        verdicts = [0.0 if x is y else asked_both_ways(relation.compare, x, y) for x, y in pairs]
        return cls(left, right, np.array(verdicts), scales)

    def record(self, weights: Floats) -> Standing:
        def total(to_left: Floats, to_right: Floats) -> Floats:
            ours = np.bincount(self.left, self.scales * weights[self.right] * to_left, len(weights))
            theirs = self.scales * weights[self.left] * to_right
            return ours + np.bincount(self.right, theirs, len(weights))

        won, lost = self.verdicts > 0, self.verdicts < 0
        margin = total(self.verdicts, -self.verdicts)
        return Standing(margin, total(won, lost)[None], total(lost, won)[None])


def _neighbours(groups: Ints, reach: int) -> tuple[Ints, Ints, Floats]:
    """Return the pairs within reach round the ring of each group, and how many each stands for."""
    starts = np.searchsorted(groups, groups)
    sizes = np.searchsorted(groups, groups, "right") - starts
    places = np.arange(len(groups)) - starts
    # In a ring of even size, only one of two opposites goes to meet the other.
    ahead = np.minimum((sizes - (places >= sizes / 2)) // 2, reach)
    left = np.repeat(np.arange(len(groups)), ahead)
    steps = 1 + np.arange(len(left)) - np.repeat(ahead.cumsum() - ahead, ahead)
    right = starts[left] + (places[left] + steps) % sizes[left]
    return left, right, np.maximum((sizes[left] - 1) / (2 * reach), 1.0)


def _is_noisy(relation: Relation, outcomes: Sequence[Outcome], kinds: Ints, groups: Ints) -> bool:
    """Say whether a function changes its answer on any of a few pairs of neighbours."""
    if not isinstance(relation, FunctionRelation):
        return False
    left, right, _ = _neighbours(groups, 1)
    differing = np.flatnonzero(kinds[left] != kinds[right])
    chosen = np.random.default_rng(0).permutation(differing)[: CHECKED_REPEATS // 2]
    first, second = ([outcomes[kind] for kind in kinds[side[chosen]]] for side in (left, right))
    changed = relation.margins(first, second) != relation.margins(first, second)
    return relation.is_noisy or bool(changed.any())


def _by_priority(ranges: Ranges, groups: Ints, weights: Floats) -> Standing:
    win_by, loss_by = decided(ranges, weights, groups)
    return Standing((win_by - loss_by).sum(axis=0), win_by, loss_by)


def _by_matrix(phi: Floats, groups: Ints, kinds: Ints, weights: Floats) -> Standing:
    rivals = sparse.csr_array((weights, (groups, kinds)), (groups.max(initial=0) + 1, len(phi)))
    margin, win, loss = ((rivals @ each.T)[groups, kinds] for each in (phi, phi > 0, phi < 0))
    return Standing(margin, win[None], loss[None])
