"""Reward shaping, which leads DeepSSB through episodes too long for one payment at their end.

The guide is a second network, which is paid at every step: the env's reward, or for lasting, or for
hurrying. Of those it takes the one that ranks the episodes so far most as the preference does, by
Kendall's concordance. If none does, there is no guide.
"""

from collections.abc import Iterable

import numpy as np

from ssbrl.agents.deep.payoffs import EpisodeResult, Member, Weights
from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.preferences import PreferenceLike, as_relation

# A step pays a * reward + b for one (a, b) of these: the env's reward, lasting, or hurrying.
_PAYMENTS = np.array([[1.0, 0.0], [0.0, 1.0], [0.0, -1.0]])
# How far each must agree with the preference, from -1 to 1, and how far it is taken to before
# there are _PRIOR_PAIRS comparisons.
_LEAST_AGREEMENT = np.array([0.1, 0.5, 0.5])
_PRIOR_AGREEMENT, _PRIOR_PAIRS = np.array([1.0, 0.0, 0.0]), 4
_LASTING = 1
_SHARE, _LOSING_SHARE = 0.85, 0.1  # of the steps


class Guide:
    """Finds the payment that ranks episodes as the preference does, and says when to learn from it.

    It only proposes members. The preference decides what weight they get. It has most of the
    steps, but gives them up while it loses: its newest member was beaten, and its others trail.
    """

    def __init__(self, preference: PreferenceLike) -> None:
        self._relation = as_relation(preference)
        self._latest: dict[int | None, EpisodeResult] = {}  # by start
        self._concordance, self._pairs = np.zeros(len(_PAYMENTS)), 0
        self._has_reward = False
        self._steps, self._is_beaten = 0, False
        self._members: set[Member] = set()
        self.weights: Tree = {}

    def note_endings(self, endings: Iterable[EpisodeResult]) -> None:
        """Compare each episode with the one before it from the same start."""
        pairs = []
        for ending in endings:
            self._has_reward |= ending.earned != 0
            if ending.start in self._latest:
                pairs.append((ending, self._latest[ending.start]))
            self._latest[ending.start] = ending
        if pairs:
            outcomes = ([pair[side].outcome for pair in pairs] for side in (0, 1))
            verdicts = np.sign(self._relation.margins(*outcomes))
            gaps = np.array([(x.earned - y.earned, x.length - y.length) for x, y in pairs])
            self._concordance += verdicts @ np.sign(gaps @ _PAYMENTS.T)
            self._pairs += int(np.count_nonzero(verdicts))

    def note_round(self, steps: int, members: Iterable[Member], gain: float) -> None:
        """Count a round of its own, whose new members had that margin over the mixture."""
        self._members.update(members)
        self._steps += steps
        self._is_beaten = bool(gain < 0)

    def leads(self, mixture: Weights) -> bool:
        """Return whether its members hold most of a mixture, and forget those that have left it."""
        self._members &= mixture.keys()
        return sum(weight for member, weight in mixture.items() if member in self._members) > 0.5

    def is_needed(self) -> bool:
        """Return whether lasting is preferred, so that better play makes outcomes ever rarer."""
        return bool(self._agreement()[_LASTING] > _LEAST_AGREEMENT[_LASTING])

    def payment(self, mixture: Weights, steps: int) -> Floats | None:
        """Return the (a, b) to learn from after so many steps, or None if it is not its turn."""
        loses = self._is_beaten and not (self.leads(mixture) or self.is_needed())
        if self._steps > (_LOSING_SHARE if loses else _SHARE) * steps:
            return None
        agreement = self._agreement()
        best = int(agreement.argmax())
        return _PAYMENTS[best] if agreement[best] > _LEAST_AGREEMENT[best] else None

    def state(self) -> Tree:
        counts = (self._pairs, self._has_reward, self._steps, not self._is_beaten)
        return {"weights": self.weights, "concordance": self._concordance, "counts": counts}

    def set_state(self, state: Tree) -> None:
        self.weights, self._concordance[:] = state["weights"], state["concordance"]
        self._pairs, self._has_reward, self._steps, is_unbeaten = state["counts"]
        self._is_beaten = not is_unbeaten

    def _agreement(self) -> Floats:
        prior = _PRIOR_PAIRS * _PRIOR_AGREEMENT * self._has_reward
        return (self._concordance + prior) / (self._pairs + _PRIOR_PAIRS)
