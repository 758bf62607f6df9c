"""Choosing how to reweight a log, and refusing where it cannot support an answer."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import TypeAlias

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.estimation.counted import CountedModel
from ssbrl.estimation.importance import ImportanceWeights
from ssbrl.estimation.intervals import FEWEST_EPISODES, Linearised
from ssbrl.estimation.steps import Steps

LEAST_SUPPORT, FULL_SUPPORT = 0.75, 0.95

# A policy as weighted tables [S, A] over the states of some Steps. None is the logger.
WeightedTables: TypeAlias = Sequence[tuple[float, Floats | None]]
Weighting: TypeAlias = Callable[[Floats | None], CountedModel | ImportanceWeights]


class Estimator:
    """A log, reweighted to look like one policy's play.

    weights: [n], about how often an episode of the policy takes each step.
    support: the share of the policy's episodes about which the log has evidence throughout.
    """

    def __init__(self, name: str, tables: WeightedTables, method: Weighting) -> None:
        self.name, self.parts = name, [(share, method(table)) for share, table in tables]
        self.weights: Floats = reduce(add, (share * part.weights for share, part in self.parts))
        self.support = float(sum(share * part.support for share, part in self.parts))
        errors = [share / np.sqrt(max(part.effective_episodes, 1e-9)) for share, part in self.parts]
        self.effective_episodes = float(sum(errors) ** -2)

    def mean(self, rewards: Floats) -> Linearised:
        """Return the expected sum of rewards [n] over an episode."""
        total = reduce(add, (part.mean(rewards) * share for share, part in self.parts))
        return replace(total, episodes=self.effective_episodes)

    def shortcoming(self) -> str | None:
        """Return why the log cannot support an estimate, if it cannot."""
        if self.support < LEAST_SUPPORT:
            return (
                f"{self.gap()} An estimate needs {LEAST_SUPPORT:.0%}. Log more of that play, or "
                "keep the policy closer to the logged behaviour."
            )
        if not self.effective_episodes >= FEWEST_EPISODES - 1e-6:
            return (
                f"For {self.name}, the log is worth only {self.effective_episodes:.1f} effective "
                f"episodes, because few of its steps are like that play. An estimate needs "
                f"{FEWEST_EPISODES}. Log more, or keep the policy closer to the logged behaviour."
            )
        return None

    def gap(self) -> str:
        _, worst = max(self.parts, key=lambda each: each[0] * (1 - each[1].support))
        return f"The log supports {self.support:.0%} of the play of {self.name}: {worst.gap()}."


def estimators(steps: Steps, policies: dict[str, WeightedTables]) -> list[Estimator]:
    """Return an estimator for each policy, all by one method, or refuse and say why."""
    tried = []
    for method in _methods(steps):
        tried.append([Estimator(name, tables, method) for name, tables in policies.items()])
        if _least_support(tried[-1]) >= FULL_SUPPORT:
            break
    best = max(tried, key=_least_support)
    for each in best:
        if refusal := each.shortcoming():
            raise ValueError(refusal)
    for each in best:
        if each.support < FULL_SUPPORT:
            warnings.warn(
                f"{each.gap()} The interval assumes that the rest is no better and no worse than "
                "anything in the log.",
                stacklevel=4,
            )
    return best


def check_estimable(steps: Steps) -> None:
    """Refuse a log that could not support an estimate of any policy."""
    if (count := len(steps.groups)) < FEWEST_EPISODES:
        raise ValueError(
            f"An estimate needs at least {FEWEST_EPISODES} episodes, but the log has {count}."
        )
    if steps.is_tabular:
        return
    if steps.log.probabilities is None:
        raise ValueError(
            "Over continuous observations an estimate needs the logger's chance of each action "
            "that it took, but the log has no `probabilities` (in a file, the column probability). "
            "Add them, or bin the observations."
        )
    if steps.player or steps.is_joint:
        raise ValueError(
            "A log's probabilities are the first player's, so over continuous observations it can "
            "estimate only player 0 against the logged opponent. Bin the observations."
        )


def _methods(steps: Steps) -> Iterator[Weighting]:
    check_estimable(steps)
    if steps.is_tabular:
        yield partial(CountedModel, steps)
    logged = None if steps.player or steps.is_joint else steps.log.probabilities
    if logged is None and steps.memory.any():
        # What is remembered thins the counts, though the logger's frequencies are still well known.
        logged = steps.frequencies()
    if logged is not None:
        yield partial(ImportanceWeights, steps, probabilities=logged)


def _least_support(found: Sequence[Estimator]) -> float:
    return min(0.0 if each.shortcoming() else each.support for each in found)
