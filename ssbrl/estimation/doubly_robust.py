"""The one estimator of a policy's return from a log. Over E episodes and their steps i,

    J = mean of V(first state) + sum of w_i (r_i + discount V(s'_i) - Q(s_i, a_i)).

V and Q come from a model of the policy's values. The weight w_i comes from a model of the logger,
and says how often an episode of the policy takes step i. The sum corrects what the values get
wrong, and has a mean of 0 where they are right, so J is right if either model is (Robins,
Rotnitzky and Zhao, 1994; Jiang and Li, 2016; Kallus and Uehara, 2020).

Episodes are independent, so what each adds to J gives the interval. Play of which the log has no
evidence widens it, since that play may be worth anything that the log shows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.estimation.intervals import FEWEST_EPISODES, Linearised
from ssbrl.estimation.steps import Steps

LEAST_SUPPORT, FULL_SUPPORT = 0.75, 0.95


class Values(NamedTuple):
    """A model's values of one reward under one policy."""

    starts: Floats  # [E], V of each episode's first state
    states: Floats  # [n], V(s)
    choices: Floats  # [n], Q(s, a)
    successors: Floats  # [n], V(s'), or 0 where nothing follows
    extremes: Floats  # [2], the least and the most that what follows a step is seen to be worth

    def surprises(self, rewards: Floats, discount: float) -> Floats:
        return rewards + discount * self.successors - self.choices


class Errors(NamedTuple):
    """How far off a weighted sum may be. The last two are as in a Linearised."""

    by_step: Floats  # [n], what each step adds by chance
    weight: float  # of a step on which something rare might have happened, and did not
    bias: Floats
    variance: float = 0.0


# From rewards [n], and whether a rough fit will do.
ValueModel: TypeAlias = Callable[[Floats, bool], Values]


class Weighting(Protocol):
    """A log's steps, weighted to look like one policy's play."""

    weights: Floats  # [n]
    support: float  # the share of the policy's episodes of which the log has evidence throughout

    def errors(self, rewards: Floats, values: Values) -> Errors: ...

    def gap(self) -> str:
        """Return what the log lacks most, to end a sentence."""


@dataclass(frozen=True, eq=False)
class DoublyRobust:
    """The estimator of a policy that has no memory of its own."""

    steps: Steps
    value_model: ValueModel
    weighting: Weighting

    def value(self, rewards: Floats, is_rough: bool) -> tuple[float, Floats, Values]:
        """Return J. Also the rewards that are left to chance, and the values of those."""
        steps = self.steps
        # What every ending pays alike is certain, however little the log shows of the way there.
        certain = rewards[steps.ends].min() if steps.is_sure_to_end else 0.0
        rewards = rewards - certain * steps.ends
        values = self.value_model(rewards, is_rough)
        surprises = values.surprises(rewards, steps.discount)
        value = certain + values.starts.mean() + self.weighting.weights @ surprises
        return float(value), rewards, values

    def mean(self, rewards: Floats, is_rough: bool) -> Linearised:
        value, uncertain, values = self.value(rewards, is_rough)
        certain, count = (rewards - uncertain)[self.steps.ends.argmax()], len(values.starts)
        if np.ptp(values.extremes) <= 1e-9 * np.abs(values.extremes).max():
            # Nothing better or worse has happened yet, but a return of 0 still could.
            values = values._replace(extremes=np.sort([values.extremes[0], -certain]))
        errors = self.weighting.errors(uncertain, values)
        influence = values.starts / count + np.bincount(self.steps.episode, errors.by_step)
        reach = reach_of(uncertain + self.steps.discount * values.successors - values.states)
        if not reach.any():
            reach = np.abs(certain + values.extremes - value)
        return Linearised(
            value,
            (influence - influence.mean()) * np.sqrt(count / (count - 1)),
            errors.bias,
            reach * errors.weight,
            self.samples,
            errors.variance,
        )

    @cached_property
    def effective_episodes(self) -> float:
        """About how many episodes of the policy the log is worth."""
        weights = self.weighting.weights
        return min(float(weights.sum() / max(weights @ weights, 1e-300)), len(self.steps.groups))

    @cached_property
    def samples(self) -> float:
        """How many even observations the interval rests on (Kish, 1965).

        One long episode holds many, unless it is the endings that are few.
        """
        squares = self.weighting.weights**2
        by_steps = self.weighting.weights.sum() ** 2 / max(squares.sum(), 1e-300)
        by_endings = 1 / max(squares @ self.steps.ends, 1e-300)
        return max(min(by_steps, by_endings, len(self.steps.groups)), self.effective_episodes)


class Estimator:
    """The estimator of any policy, which follows each of its parts in a share of its episodes."""

    def __init__(self, name: str, parts: Sequence[tuple[float, DoublyRobust]]) -> None:
        self.name, self.parts = name, parts
        self.weights: Floats = reduce(add, (share * x.weighting.weights for share, x in parts))
        self.support = float(sum(share * part.weighting.support for share, part in parts))
        self.effective_episodes = self._pooled([part.effective_episodes for _, part in parts])
        self.samples = self._pooled([part.samples for _, part in parts])

    def mean(self, rewards: Floats, *, is_rough: bool = False) -> Linearised:
        """Return the expected sum of rewards [n] over an episode."""
        total = reduce(add, (part.mean(rewards, is_rough) * share for share, part in self.parts))
        return replace(total, episodes=self.samples)

    def value(self, rewards: Floats) -> float:
        """Return a rough `mean`, without its errors."""
        return sum(share * part.value(rewards, True)[0] for share, part in self.parts)

    @property
    def is_sound(self) -> bool:
        return self.support >= LEAST_SUPPORT and self.samples >= FEWEST_EPISODES - 1e-6

    def refusal(self) -> str:
        """Say why the log cannot support an estimate."""
        if self.support < LEAST_SUPPORT:
            return (
                f"{self.gap()} An estimate needs {LEAST_SUPPORT:.0%}. Log more of that play, or "
                "keep the policy closer to the logged behaviour."
            )
        return (
            f"For {self.name}, the log is worth only {self.samples:.1f} effective episodes, "
            f"because few of its steps are like that play. An estimate needs {FEWEST_EPISODES}. "
            "Log more, or keep the policy closer to the logged behaviour."
        )

    def gap(self) -> str:
        _, worst = max(self.parts, key=lambda each: each[0] * (1 - each[1].weighting.support))
        return (
            f"The log supports {self.support:.0%} of the play of {self.name}: "
            f"{worst.weighting.gap()}."
        )

    def _pooled(self, sizes: Sequence[float]) -> float:
        shares = np.array([share for share, _ in self.parts])
        return float(np.sum(shares / np.sqrt(np.maximum(sizes, 1e-9))) ** -2)


def reach_of(deviations: Floats) -> Floats:
    """Return [2]: how far down and up go the deviations that make up their variance."""
    sides = ((deviations * sign).clip(0) for sign in (-1, 1))
    return np.array([np.sum(each**3) / max(each @ each, 1e-300) for each in sides])
