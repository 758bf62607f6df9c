"""The best action to give everyone, which is what a policy has to beat."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ssbrl.aliases import Element, Floats
from ssbrl.estimation.choices import against, always
from ssbrl.estimation.doubly_robust import Estimator
from ssbrl.estimation.estimators import Models, estimator
from ssbrl.estimation.intervals import FEWEST_EPISODES, Linearised
from ssbrl.metrics.results import Estimate
from ssbrl.policies import PolicyLike

MOST_TRIED = 32  # of the actions, by the returns that followed them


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
        index = steps.indices[steps.seats.index(steps.player)]
        for action in _candidates(models, rewards, index.size):
            play = against(steps, always(action, index.size), opponent)
            if (single := estimator(models, "a single action", play)).is_sound:
                value, rivals = single.value(rewards), rivals + 1
                if best is None or value > best[0]:
                    best = (value, index.element(action), single)
        return None if best is None else cls(*best[1:], rivals)

    # The action was picked for looking best, which flatters it. Bonferroni's bound allows for that.

    def value(self, value: Linearised, confidence: float, bounds: tuple[float, float]) -> Estimate:
        low = value.estimate(self._raised(confidence), bounds).low
        return replace(value.estimate(confidence, bounds), low=low)

    def gain(self, gain: Linearised, confidence: float, bounds: tuple[float, float]) -> Estimate:
        high = gain.estimate(self._raised(confidence), bounds).high
        return replace(gain.estimate(confidence, bounds), high=high)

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
