"""Paying an ordinary learner for beating the episodes that a policy has played."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
from numpy.random import Generator

from ssbrl.aliases import Element, Env, Floats, Info, ResetResult, StepResult, Wrapper
from ssbrl.interaction.copies import reseed_generators
from ssbrl.interaction.signature import attribute
from ssbrl.interaction.stream import labels_of, outcome_of
from ssbrl.io.archive import digest
from ssbrl.preferences import Outcome, PreferenceLike, as_relation

# Unlisted outcomes meet every distinct one of a sample that has so few, and otherwise a few draws.
MOST_DISTINCT, DRAWS = 64, 8


class OutcomeSample:
    """Outcomes by the digest of their start, which is "" where every start is compared."""

    def __init__(
        self, preference: PreferenceLike, outcomes: Sequence[Outcome], starts: Sequence[str]
    ) -> None:
        self.preference, self._relation = preference, as_relation(preference)
        self.size = len(outcomes)
        self._pools: dict[str, list[Outcome]] = defaultdict(list)
        for start, outcome in zip(starts or [""] * self.size, outcomes, strict=True):
            self._pools[start].append(outcome)
        self._counts = {
            start: counts
            for start, pool in self._pools.items()
            if (counts := Counter(pool) if all(map(_is_hashable, pool)) else None)
            and (len(counts) <= MOST_DISTINCT or labels_of(preference))
        }
        self._payoffs: dict[tuple[str, Hashable], float] = {}

    def payoff(self, outcome: Outcome, start: str, rng: Generator) -> float:
        """Return an outcome's mean margin over those from its start, or 0 if there are none."""
        if start not in self._pools:
            return 0.0
        if start not in self._counts or not _is_hashable(outcome):
            pool = self._pools[start]
            drawn = [pool[at] for at in rng.integers(len(pool), size=min(DRAWS, len(pool)))]
            return float(self._margins(outcome, drawn).mean())
        if (start, outcome) not in self._payoffs:
            others, counts = zip(*self._counts[start].items(), strict=True)
            mean = np.average(self._margins(outcome, others), weights=counts)
            self._payoffs[start, outcome] = float(mean)
        return self._payoffs[start, outcome]

    def _margins(self, outcome: Outcome, others: Sequence[Outcome]) -> Floats:
        return self._relation.margins([outcome] * len(others), list(others))

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self  # The copies of an env share what has been compared.


class AgainstSample(Wrapper):
    """An env with plain rewards: nothing until the end, and then the outcome's payoff.

    first_seed: the sample's k-th episode had start seed first_seed + k. Under same_start every
        episode begins as one of them did, so that continuous starts have rivals too.
    """

    preference, discount, same_start = None, 1.0, False

    def __init__(self, env: Env, sample: OutcomeSample, first_seed: int) -> None:
        super().__init__(env)
        self._sample, self._first_seed = sample, first_seed
        self._shares_starts, self._start = attribute(env, "same_start"), ""
        self._rng = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        if seed is not None:
            self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(4,)))
        if self._shares_starts:
            seed = self._first_seed + int(self._rng.integers(self._sample.size))
        observation, info = self.env.reset(seed=seed, options=options)
        if self._shares_starts:
            reseed_generators(self.env, self._rng)
            self._start = digest(observation)
        return observation, info

    def step(self, action: Element) -> StepResult:
        observation, _, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            return observation, 0.0, False, False, info
        outcome = outcome_of(info, self._sample.preference)
        rest = {key: value for key, value in info.items() if key != "outcome"}
        return observation, self._sample.payoff(outcome, self._start, self._rng), True, False, rest


def _is_hashable(outcome: Outcome) -> bool:
    try:
        hash(outcome)
    except TypeError:  # A tuple is Hashable even if it holds an array.
        return False
    return True
