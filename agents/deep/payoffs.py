"""The payoffs of the game between members, estimated from the outcomes of their episodes."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from ssbrl.aliases import Floats, Ints
from ssbrl.judges import Judge
from ssbrl.policies.actors import Scorer
from ssbrl.policies.network import Network
from ssbrl.preferences import Outcome, Preference, PreferenceLike, as_relation
from ssbrl.preferences.relation import FunctionRelation

# How many comparisons an episode of learning gets, and one of evaluation against each other member.
# Both are even, so that a function's bias for either position cancels.
_RIVALS, _PARTNERS = 6, 2
# How many members are kept: in all, or where each costs comparisons, beside those with weight.
_MOST_COUNTED, _MOST_IDLE = 32, 5


@dataclass(frozen=True, eq=False)
class Member:
    """A snapshot of the oracle's network, played greedily or by sampling."""

    network: Scorer
    is_greedy: bool


# It stands for all forgotten members, whose outcomes a judge can still be asked about.
FORMER = Member(Network((np.zeros(0), np.zeros(0)), []), is_greedy=True)


@dataclass(slots=True)
class EpisodeResult:
    """An episode's outcome, and how it has fared. Only those with one `start` are compared."""

    outcome: Outcome
    start: int | None = None
    total_margin: float = 0.0
    comparisons: int = 0
    earned: float = 0.0
    length: int = 0

    def strength(self) -> float:
        return self.total_margin / (self.comparisons or 1)


Weights: TypeAlias = Mapping[Member, float]
Reward: TypeAlias = Callable[[Sequence[EpisodeResult]], Floats]
Pairs: TypeAlias = tuple[list[Outcome], list[Outcome]]


class CountedPayoffs:
    """Counts outcomes, which are indices into a matrix, so that every pair is compared."""

    def __init__(self, preference: Preference | Judge) -> None:
        self._preference = preference
        self._counts: dict[Member, Ints] = {}

    def record(self, member: Member, endings: Sequence[EpisodeResult]) -> None:
        counts = np.bincount([each.outcome for each in endings], minlength=len(self._phi()))
        self._counts[member] = self._counts.get(member, 0) + counts

    def forget(self, member: Member) -> None:
        self._counts[FORMER] = self._counts.get(FORMER, 0) + self._counts.pop(member)

    def episodes(self, member: Member) -> int:
        return int(np.sum(self._counts.get(member, 0)))

    def payoff_table(self, members: Sequence[Member]) -> Floats:
        """Return [n, n]: p_i' phi p_j, where p_i are the frequencies of member i's outcomes."""
        frequencies = self._frequencies(members)
        return frequencies @ self._phi() @ frequencies.T

    def reward(self, weights: Weights, rng: Generator) -> Reward:
        """Return what pays phi(outcome, mixture), scaled to at most 1 on the outcomes seen."""
        frequencies = self._frequencies(list(weights))
        payoffs = self._phi() @ (list(weights.values()) @ frequencies)
        payoffs /= np.abs(payoffs[frequencies.any(axis=0)]).max() or np.abs(payoffs).max() or 1.0
        return lambda endings: payoffs[[each.outcome for each in endings]]

    def pairs(self, first: Weights, second: Weights, n: int, rng: Generator) -> Pairs:
        """Return n outcomes of one mixture, and their partners from another."""
        chances = (list(each.values()) @ self._frequencies(list(each)) for each in (first, second))
        ours, theirs = (rng.choice(len(each), n, p=each).tolist() for each in chances)
        return ours, theirs

    def is_crowded(self, weights: Floats) -> bool:
        return len(weights) > _MOST_COUNTED

    def deviation(self, table: Floats) -> float:
        """Return about how far one episode's margin over the mixture strays from its mean."""
        return np.abs(table).max()

    def saved(self, member: Member) -> Ints | None:
        return self._counts.get(member)

    def restore(self, member: Member, counts: Ints) -> None:
        if counts.shape != self._phi().shape[:1] or counts.min() < 0 or not counts.any():
            raise ValueError(f"A member's counts of {len(self._phi())} outcomes are {counts}.")
        self._counts[member] = counts

    def _phi(self) -> Floats:
        known = self._preference
        return (known.preference if isinstance(known, Judge) else known).matrix

    def _frequencies(self, members: Sequence[Member]) -> Floats:
        counts = np.array([self._counts[member] for member in members])
        return counts / counts.sum(axis=1, keepdims=True)


class Rivals:
    """A mixture's endings by their start, from weak to strong, each with its chance."""

    def __init__(self, weights: Weights, endings: Mapping[Member, list[EpisodeResult]]) -> None:
        entries = defaultdict(list)
        for member, weight in weights.items():
            for each in endings[member] if weight else ():
                entries[each.start].append((each, weight / len(endings[member])))
        self._pools = {}
        for start, pool in entries.items():
            ranked, chances = zip(*sorted(pool, key=lambda entry: entry[0].strength()), strict=True)
            self._pools[start] = ranked, np.cumsum(chances)

    def __contains__(self, start: int | None) -> bool:
        return start in self._pools

    def rivals(self, start: int | None, n: int, rng: Generator) -> list[EpisodeResult]:
        """Draw one ending from each n-th of a start's range, which takes out much of the noise."""
        ranked, cumulative = self._pools[start]
        marks = (rng.random(n) + np.arange(n)) / n * cumulative[-1]
        return [ranked[at] for at in cumulative.searchsorted(marks).tolist()]


class SampledPayoffs:
    """Keeps outcomes, which are any objects, and compares a few pairs for each."""

    def __init__(self, preference: PreferenceLike) -> None:
        self._relation = as_relation(preference)
        self._endings: dict[Member, list[EpisodeResult]] = defaultdict(list)
        # For a pair of members: the sum of the margins, their number, and the episodes covered.
        self._matches: dict[tuple[Member, Member], tuple[float, int, int]] = {}
        self._verdicts = 0

    def record(self, member: Member, endings: Sequence[EpisodeResult]) -> None:
        self._endings[member].extend(endings)

    def forget(self, member: Member) -> None:
        endings = self._endings.pop(member)
        if isinstance(self._relation, Judge):
            self._endings[FORMER].extend(endings)
        self._matches = {pair: known for pair, known in self._matches.items() if member not in pair}

    def episodes(self, member: Member) -> int:
        return len(self._endings[member])

    def payoff_table(self, members: Sequence[Member]) -> Floats:
        """Return [n, n]: the mean margin of an outcome of member i over one of member j."""
        if isinstance(self._relation, Judge) and self._relation.asked != self._verdicts:
            self._matches, self._verdicts = {}, self._relation.asked
        table = np.zeros((len(members), len(members)))
        for (i, first), (j, second) in combinations(enumerate(members), 2):
            table[i, j] = self._margin(first, second)
        return table - table.T

    def reward(self, weights: Weights, rng: Generator) -> Reward:
        """Return what pays the mean margin over a few of the mixture's, scaled to at most 1."""
        mixture = Rivals(weights, self._endings)
        scale = max(abs(each.strength()) for member in weights for each in self._endings[member])

        def pay(endings: Sequence[EpisodeResult]) -> Floats:
            nonlocal scale
            matched = [at for at, each in enumerate(endings) if each.start in mixture]
            pairs = [
                (endings[at], rival)
                for at in matched
                for rival in mixture.rivals(endings[at].start, _RIVALS, rng)
            ]
            margins, payoffs = self._compare(pairs, rng.random() < 0.5), np.zeros(len(endings))
            payoffs[matched] = np.reshape(margins, (-1, _RIVALS)).mean(axis=1)
            scale = max(scale, np.abs(payoffs).max())
            return payoffs / (scale or 1.0)

        return pay

    def pairs(self, first: Weights, second: Weights, n: int, rng: Generator) -> Pairs:
        """Return about n outcomes of one mixture, and their partners from another."""
        mixture, samples = Rivals(second, self._endings), [self._endings[each] for each in first]
        chosen = rng.choice(len(samples), n, p=list(first.values()))
        drawn = (samples[at][rng.integers(len(samples[at]))] for at in chosen)
        ours = [each for each in drawn if each.start in mixture]
        theirs = [mixture.rivals(each.start, 1, rng)[0] for each in ours]
        return [each.outcome for each in ours], [each.outcome for each in theirs]

    def is_crowded(self, weights: Floats) -> bool:
        return bool((weights == 0).sum() > _MOST_IDLE)

    def deviation(self, table: Floats) -> float:
        """Return about how far one episode's margin over the mixture strays from its mean."""
        sample = [each for endings in self._endings.values() for each in endings[:100]]
        return float(np.std([each.strength() for each in sample]))

    def saved(self, member: Member) -> None:
        """Return nothing: arbitrary objects would need pickle, so members are tried afresh."""

    def _margin(self, first: Member, second: Member) -> float:
        if (second, first) in self._matches:
            return -self._margin(second, first)
        # The smaller sample limits the precision, so only its growth is worth new comparisons.
        few, many = sorted((self._endings[first], self._endings[second]), key=len)
        total, count, covered = self._matches.get((first, second), (0.0, 0, 0))
        if covered < len(few):
            # The earlier ones of either may have met already, when the other sample was smaller.
            margins = self._compare(_partnered(few[covered:], many[covered:]), False)
            total += sum(margins) * (1 if few is self._endings[first] else -1)
            count += len(margins)
            self._matches[first, second] = total, count, len(few)
        return total / (count or 1)

    def _compare(self, pairs: list[tuple[EpisodeResult, EpisodeResult]], flip: bool) -> list[float]:
        """Return the pairs' margins. A function is asked once for each, in alternate orders."""
        first, second = ([pair[side].outcome for pair in pairs] for side in (0, 1))
        if isinstance(self._relation, FunctionRelation):
            ask, both = self._relation.ask, enumerate(zip(first, second, strict=True), start=flip)
            margins = [-ask(y, x) if at % 2 else ask(x, y) for at, (x, y) in both]
        else:
            margins = self._relation.margins(first, second).tolist() if pairs else []
        for (ours, theirs), margin in zip(pairs, margins, strict=True):
            ours.total_margin += margin
            theirs.total_margin -= margin
            ours.comparisons += 1
            theirs.comparisons += 1
        return margins


def _partnered(
    endings: list[EpisodeResult], others: list[EpisodeResult]
) -> list[tuple[EpisodeResult, EpisodeResult]]:
    """Pair endings with others from their start, newest first: the oldest may be a lucky streak."""
    pools: dict[int | None, deque[EpisodeResult]] = defaultdict(deque)
    for other in others:
        pools[other.start].append(other)
    pairs = []
    for ending in endings:
        for _ in range(_PARTNERS if (pool := pools[ending.start]) else 0):
            pool.rotate()
            pairs.append((ending, pool[0]))
    return pairs
