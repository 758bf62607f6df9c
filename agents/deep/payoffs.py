"""The payoffs of the game between members, estimated from the outcomes of their episodes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.io.archive import Tree
from ssbrl.preferences import Comparator, Outcome, Preference, as_relation

Reward: TypeAlias = Callable[[Outcome], float]

_RIVALS_PER_REWARD = 16
_PAIRS_PER_OUTCOME = 3
_GROWTH_BEFORE_REMATCH = 1.25
_OUTCOMES_FOR_SCALE = 50


@dataclass(frozen=True, eq=False)
class Member:
    """A snapshot of the oracle's network, played greedily or by sampling."""

    network: Tree
    is_greedy: bool


class CountedPayoffs:
    """Counts outcomes, which are indices into a preference, so that every pair is compared."""

    def __init__(self, preference: Preference) -> None:
        self._phi = preference.matrix
        self._counts: dict[Member, Ints] = {}

    def record(self, member: Member, outcomes: Sequence[Outcome]) -> None:
        counts = np.bincount(outcomes, minlength=len(self._phi))
        self._counts[member] = self._counts.get(member, 0) + counts

    def forget(self, member: Member) -> None:
        del self._counts[member]

    def episodes(self, member: Member) -> int:
        return int(np.sum(self._counts.get(member, 0)))

    def payoff_table(self, members: Sequence[Member], rng: np.random.Generator) -> Floats:
        """Return [n, n]: p_i' phi p_j, where p_i are the frequencies of member i's outcomes."""
        frequencies = self._frequencies(members)
        return frequencies @ self._phi @ frequencies.T

    def reward(self, weights: Mapping[Member, float], rng: np.random.Generator) -> Reward:
        """Return outcome -> phi(outcome, mixture), scaled to at most 1 on the outcomes seen."""
        frequencies = self._frequencies(list(weights))
        payoffs = self._phi @ (list(weights.values()) @ frequencies)
        scale = np.abs(payoffs[frequencies.any(axis=0)]).max() or np.abs(payoffs).max() or 1.0
        return (payoffs / scale).tolist().__getitem__

    def saved(self, member: Member) -> Ints | None:
        return self._counts.get(member)

    def restore(self, member: Member, counts: Ints) -> None:
        if counts.shape != self._phi.shape[:1] or counts.min() < 0 or not counts.any():
            raise ValueError(f"A member's counts of {len(self._phi)} outcomes are {counts}.")
        self._counts[member] = counts

    def _frequencies(self, members: Sequence[Member]) -> Floats:
        counts = np.array([self._counts[member] for member in members])
        return counts / counts.sum(axis=1, keepdims=True)


class SampledPayoffs:
    """Keeps outcomes, which are any objects, and asks a function about random pairs of them."""

    def __init__(self, compare: Comparator) -> None:
        self._relation = as_relation(compare)
        self._outcomes: dict[Member, list[Outcome]] = defaultdict(list)
        # For a pair of members: the first one's margin, and how many outcomes it rests on.
        self._margins: dict[tuple[Member, Member], tuple[float, int]] = {}

    def record(self, member: Member, outcomes: Sequence[Outcome]) -> None:
        self._outcomes[member].extend(outcomes)

    def forget(self, member: Member) -> None:
        del self._outcomes[member]
        self._margins = {pair: known for pair, known in self._margins.items() if member not in pair}

    def episodes(self, member: Member) -> int:
        return len(self._outcomes[member])

    def payoff_table(self, members: Sequence[Member], rng: np.random.Generator) -> Floats:
        """Return [n, n]: the mean verdict on an outcome of member i against one of member j."""
        table = np.zeros((len(members), len(members)))
        for (i, first), (j, second) in combinations(enumerate(members), 2):
            table[i, j] = self._margin(first, second, rng)
        return table - table.T

    def reward(self, weights: Mapping[Member, float], rng: np.random.Generator) -> Reward:
        """Return outcome -> its mean verdict against a few of the mixture's, scaled to about 1."""
        samples = [self._outcomes[member] for member in weights]
        sizes = np.array([len(sample) for sample in samples])
        cumulative = np.cumsum(list(weights.values()))

        def payoff(outcome: Outcome) -> float:
            # Evenly spaced marks give each member its share of the rivals, with less noise.
            marks = (rng.random() + np.arange(_RIVALS_PER_REWARD)) / _RIVALS_PER_REWARD
            members = cumulative.searchsorted(marks * cumulative[-1])
            places = (rng.random(_RIVALS_PER_REWARD) * sizes[members]).astype(int)
            rivals = [samples[m][at] for m, at in zip(members, places, strict=True)]
            return float(self._relation.margins([outcome] * len(rivals), rivals).mean())

        seen = [outcome for sample in samples for outcome in sample[:_OUTCOMES_FOR_SCALE]]
        scale = max(abs(payoff(outcome)) for outcome in seen) or 1.0
        return lambda outcome: payoff(outcome) / scale

    def saved(self, member: Member) -> None:
        """Return nothing: arbitrary objects would need pickle, so members are tried afresh."""

    def _margin(self, first: Member, second: Member, rng: np.random.Generator) -> float:
        # The smaller sample limits the precision, so only its growth is worth new comparisons.
        size = min(self.episodes(first), self.episodes(second))
        margin, known_size = self._margins.get((first, second), (0.0, 0))
        if size > known_size * _GROWTH_BEFORE_REMATCH:
            pairs = size * _PAIRS_PER_OUTCOME
            ours, theirs = (_dealt(self._outcomes[each], pairs, rng) for each in (first, second))
            margin = float(self._relation.margins(ours, theirs).mean())
            self._margins[first, second] = margin, size
        return margin


def _dealt(outcomes: list[Outcome], n: int, rng: np.random.Generator) -> list[Outcome]:
    """Return n outcomes in random order, using each as evenly as can be."""
    places = rng.permutation(np.resize(rng.permutation(len(outcomes)), n))
    return [outcomes[at] for at in places.tolist()]
