"""A reward for each step, which leads DeepSSB through episodes too long for one payment."""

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
# Its least share of the steps: in long episodes, in short ones, and where it seems to mislead.
_LONG_SHARE, _SHORT_SHARE, _TRAILING_SHARE = 0.85, 0.5, 0.1


class Guide:
    """Finds the payment that ranks episodes as the preference does, and says when to learn from it.

    It only proposes members. The preference decides what weight they get.
    """

    def __init__(self, preference: PreferenceLike) -> None:
        self._relation = as_relation(preference)
        self._latest: dict[int | None, EpisodeResult] = {}  # by start
        self._concordance, self._pairs = np.zeros(len(_PAYMENTS)), 0
        self._has_reward = False
        self._steps, self._is_gaining = 0, True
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
        self._members.update(members)
        self._steps += steps
        self._is_gaining = gain > 0

    def leads(self, mixture: Weights) -> bool:
        """Return whether its members hold most of a mixture, and forget those that have left it."""
        self._members &= mixture.keys()
        return sum(weight for member, weight in mixture.items() if member in self._members) > 0.5

    def share(self, mixture: Weights, is_long: bool) -> float:
        """Return the least share of the steps that it should have."""
        if is_long:
            return _LONG_SHARE
        # Where lasting is preferred, episodes may be short only because play is still poor.
        may_lengthen = self._agreement()[_LASTING] > _LEAST_AGREEMENT[_LASTING]
        return _SHORT_SHARE if may_lengthen or self.leads(mixture) else _TRAILING_SHARE

    def payment(self, due: float) -> Floats | None:
        """Return the (a, b) to learn from in the next round, or None if it is not the guide's.

        due: how many steps it should have had by now. While it gains, it may have more.
        """
        if not self._is_gaining and self._steps >= due:
            return None
        agreement = self._agreement()
        best = int(agreement.argmax())
        return _PAYMENTS[best] if agreement[best] > _LEAST_AGREEMENT[best] else None

    def state(self) -> Tree:
        counts = (self._pairs, self._has_reward, self._steps, self._is_gaining)
        return {"weights": self.weights, "concordance": self._concordance, "counts": counts}

    def set_state(self, state: Tree) -> None:
        self.weights, self._concordance[:] = state["weights"], state["concordance"]
        self._pairs, self._has_reward, self._steps, self._is_gaining = state["counts"]

    def _agreement(self) -> Floats:
        prior = _PRIOR_PAIRS * _PRIOR_AGREEMENT * self._has_reward
        return (self._concordance + prior) / (self._pairs + _PRIOR_PAIRS)
