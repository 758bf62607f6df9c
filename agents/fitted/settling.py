"""When fitted Q-iteration should stop.

Its targets have settled when they change by little beside their noise, or only jitter as they are
refitted. Where caution is called for, each backup also adds the regressions' errors to those of the
last, until the policy gets worse. So there it may stop early: once the change is within the noise
and a few times caution's margin, and the last policy has little regret under the new fit.
"""

from collections import deque

import numpy as np

from ssbrl.agents.fitted.advantages import Advantages, offered
from ssbrl.agents.fitted.regressions import Fit
from ssbrl.aliases import Bools, Floats
from ssbrl.data import Transitions
from ssbrl.policies.minimax import minimax
from ssbrl.policies.policy import normalised
from ssbrl.regression.design import affordable_rows

LITTLE_CHANGE = 0.05  # as a share of the noise
JITTER = 1.2  # Two changes add up to twice one in a drift, and to about one in jitter.
EARLY_CHANGE = 3.0  # as a multiple of caution x noise
LITTLE_REGRET = 0.05  # as a share of the regret of uniform play


class Settling:
    def __init__(self, log: Transitions, targets: Floats, caution: float) -> None:
        self._log, self._targets, self._caution = log, deque([targets], maxlen=3), caution
        self._advantages: Advantages | None = None
        self.change = np.inf

    def has_settled(self, fit: Fit, targets: Floats) -> bool:
        """Take note of a fit and the targets that it led to, and say whether to stop."""
        self._targets.append(targets)
        last, self._advantages = self._advantages, fit.advantages
        # A shift of every target changes no policy, so a change is measured by its spread.
        self.change, of_two = (float(np.std(targets - self._targets[at])) for at in (-2, 0))
        if self.change <= LITTLE_CHANGE * fit.noise:
            return True
        if last is None:
            return False
        if of_two <= JITTER * self.change:
            return True
        if self.change > min(EARLY_CHANGE * self._caution, 1) * fit.noise:
            return False
        return _plays_as_well(last, fit.advantages, self._log)


def _plays_as_well(last: Advantages, new: Advantages, log: Transitions) -> bool:
    """Say whether the last fit's strategies are all but the best in the new fit's games."""
    rows = affordable_rows(len(log), 100 * new.sizes[0] * new.sizes[1])
    masks = [None if each is None else each[rows] for each in (log.masks, log.opponent_masks)]
    (q, supported), (last_q, _) = (each.payoffs(log.points[rows]) for each in (new, last))
    choices: list[Bools] = list(map(offered, supported, masks))

    def duality_gap(own: Floats, other: Floats) -> float:
        best = np.einsum("nab,nb->na", q, other).max(axis=1, where=choices[0], initial=-np.inf)
        worst = np.einsum("nab,na->nb", q, own).min(axis=1, where=choices[1], initial=np.inf)
        return float(np.mean(best - worst))

    _, own, other = minimax(last_q[None], *choices)
    uniform = [normalised(1.0 * each, True) for each in choices]
    return duality_gap(own[0], other[0]) <= LITTLE_REGRET * duality_gap(*uniform)
