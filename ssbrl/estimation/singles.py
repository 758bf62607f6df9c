"""The best action to give everyone, which is what a policy has to beat.

Each action that is always available is estimated as a policy. The best was picked for looking best,
which flatters it, so its interval is widened on that side by Bonferroni's bound.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from ssbrl.aliases import Element, Floats
from ssbrl.estimation.choices import against, always
from ssbrl.estimation.doubly_robust import Estimator
from ssbrl.estimation.evidence import Models, estimator
from ssbrl.estimation.intervals import FEWEST_EPISODES
from ssbrl.metrics.results import Estimate
from ssbrl.policies import PolicyLike

MOST_TRIED = 32  # of the actions, by the returns that followed them

Interval: TypeAlias = Callable[[float], Estimate]  # from a confidence


@dataclass(frozen=True)
class SingleAction:
    """An action and its estimator. rivals: how many actions it was picked from."""

    action: Element
    estimator: Estimator
    rivals: int

    @classmethod
    def best(cls, models: Models, rewards: Floats, opponent: PolicyLike = None) -> Self | None:
        """Return the best for some rewards [n], among those that the log supports."""
        steps, best, rivals = models.steps, None, 0
        if not rewards.any():
            return None
        index = steps.indices[steps.seats.index(steps.player)]
        for action in _candidates(models, rewards, index.size):
            play = against(steps, always(action, index.size), opponent)
            if (single := estimator(models, "a single action", play)).is_sound:
                value, rivals = single.value(rewards), rivals + 1
                if best is None or value > best[0]:
                    best = (value, index.element(action), single)
        return None if best is None else cls(*best[1:], rivals)

    def value(self, interval: Interval, confidence: float) -> Estimate:
        """Return an estimate of what the action is worth."""
        return replace(interval(confidence), low=interval(self._raised(confidence)).low)

    def gain(self, interval: Interval, confidence: float) -> Estimate:
        """Return an estimate of how far a policy beats the action."""
        return replace(interval(confidence), high=interval(self._raised(confidence)).high)

    def _raised(self, confidence: float) -> float:
        return 1 - (1 - confidence) / self.rivals


def _candidates(models: Models, rewards: Floats, size: int) -> list[int]:
    """Return the actions that are always available, and were taken often enough to tell."""
    steps, log = models.steps, models.steps.log
    taken = log.reply_numbers if steps.player else log.action_numbers
    masks = log.opponent_masks if steps.player else log.masks
    tries = np.bincount(taken, minlength=size) * (True if masks is None else masks.all(axis=0))
    actions = np.flatnonzero(tries >= FEWEST_EPISODES)
    if len(actions) > MOST_TRIED:
        followed = np.bincount(taken, steps.to_come(rewards))[actions] / tries[actions]
        actions = actions[np.argsort(-followed)[:MOST_TRIED]]
    return actions.tolist()
