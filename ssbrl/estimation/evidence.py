"""Choosing the models that the estimator is given, and refusing where none can support it.

A policy's support is the share of its play of which the log has evidence. The interval lets the
rest be as good or as bad as anything logged. Below 95% that is a warning, and below 75% an error,
as is a log that is worth fewer than 10 episodes of the policy.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ssbrl.aliases import Ints
from ssbrl.estimation.choices import Play
from ssbrl.estimation.counted import CountedLog
from ssbrl.estimation.doubly_robust import FULL_SUPPORT, Estimator
from ssbrl.estimation.fitted import FittedLog
from ssbrl.estimation.intervals import FEWEST_EPISODES
from ssbrl.estimation.markov import markov_steps, not_markov
from ssbrl.estimation.steps import Steps

Models: TypeAlias = CountedLog | FittedLog


class Chosen(NamedTuple):
    models: Models
    estimators: Sequence[Estimator]

    @property
    def support(self) -> float:
        return min(each.support * each.is_sound for each in self.estimators)


class Evidence:
    """A log's steps and the models of them, each of which is fitted once, if it is needed."""

    def __init__(self, steps: Steps) -> None:
        if (count := len(steps.groups)) < FEWEST_EPISODES:
            raise ValueError(
                f"An estimate needs at least {FEWEST_EPISODES} episodes, but the log has {count}."
            )
        markov, self.past = markov_steps(steps) if steps.log.is_countable else (None, None)
        self.steps = steps
        # The counts come first, since their weights do not thin out over an episode.
        self.candidates: list[Models] = [] if markov is None else [CountedLog(markov)]
        # A regression knows more only if it has something by which to pool states.
        can_pool = len(steps.log.columns.names) > 1 or self.past or steps.memory.any()
        if markov is None or can_pool or steps.log.probabilities is not None:
            self.candidates.append(FittedLog(steps))

    def choose(self, policies: dict[str, Play], folds: Ints | None = None) -> Chosen:
        """Return the first models that support all the policies, or else the best, or refuse.

        folds: [E], for policies that differ from one fold of the episodes to another.
        """
        tried = []
        for models in self.candidates:
            apart = models if folds is None else models.apart(folds)
            tried.append(Chosen(models, [estimator(apart, *each) for each in policies.items()]))
            if tried[-1].support >= FULL_SUPPORT:
                break
        best = max(tried, key=lambda each: each.support)
        for each in best.estimators:
            check_sound(each, self.past)
        return best


def estimator(models: Models, name: str, play: Play) -> Estimator:
    return Estimator(name, [(share, models.estimator(table)) for share, table in play(models.rows)])


def check_sound(estimator: Estimator, past: str | None = None) -> None:
    """Refuse an estimator that lacks evidence, and warn of one that has little."""
    if not estimator.is_sound:
        cause = f"{not_markov(past)} As it is, the log is too thin. " if past else ""
        raise ValueError(cause + estimator.refusal())
    if estimator.support < FULL_SUPPORT:
        warnings.warn(
            f"{estimator.gap()} The interval lets the rest be as good or as bad as anything in "
            "the log.",
            stacklevel=5,
        )
