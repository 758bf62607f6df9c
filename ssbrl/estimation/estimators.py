"""Choosing the models that the estimator is given, and refusing where none can support it."""

import warnings
from collections.abc import Iterator, Sequence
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


def choose(steps: Steps, policies: dict[str, Play], folds: Ints | None = None) -> Chosen:
    """Return the first models that support all the policies, or else the best, or refuse.

    folds: [E], for policies that differ from one fold of the episodes to another.
    """
    check_estimable(steps)
    markov, past = markov_steps(steps) if steps.log.is_countable else (None, None)
    tried = []
    for models in _candidates(steps, markov, past):
        apart = models if folds is None else models.apart(folds)
        tried.append(Chosen(models, [estimator(apart, *each) for each in policies.items()]))
        if tried[-1].support >= FULL_SUPPORT:
            break
    best = max(tried, key=lambda each: each.support)
    for each in best.estimators:
        check_sound(each, past)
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


def check_estimable(steps: Steps) -> None:
    """Refuse a log that could not support an estimate of any policy."""
    if (count := len(steps.groups)) < FEWEST_EPISODES:
        raise ValueError(
            f"An estimate needs at least {FEWEST_EPISODES} episodes, but the log has {count}."
        )


def _candidates(steps: Steps, markov: Steps | None, past: str | None) -> Iterator[Models]:
    """Yield the counts first, whose weights do not thin out over an episode."""
    if markov is not None:
        yield CountedLog(markov)
    # A regression knows more than the counts only if it has something to pool steps by.
    can_pool = len(steps.log.columns.names) > 1 or past or steps.memory.any()
    if markov is None or can_pool or steps.log.probabilities is not None:
        yield FittedLog(steps)
