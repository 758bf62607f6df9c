"""What the estimates return."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from ssbrl.aliases import Element, Floats
from ssbrl.preferences import Outcome


@dataclass(frozen=True)
class Estimate:
    """A mean and its confidence interval.

    mean: the estimate, which `float` gives too.
    low, high: the ends of the interval.

    >>> print(ssbrl.Estimate(0.5, 0.25, 0.75))
    0.5 [0.25, 0.75]
    """

    mean: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.mean

    def __str__(self) -> str:
        width, digits = self.high - self.low, 4
        if 0 < width < np.inf:  # Far from 0, it takes more digits to tell the ends apart.
            digits += min(int(np.log10(max(abs(self.mean) / width / 10, 1))), 4)
        return f"{self.mean:.{digits}g} [{self.low:.{digits}g}, {self.high:.{digits}g}]"


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What a policy does.

    reward, length: an episode's undiscounted return, and its number of steps.
    chances: of each outcome, by label. Empty unless the env lists its outcomes, or the log has any.
    returns, outcomes: each played episode's, the latter from info["outcome"]. Empty for a log.
    support: the share of the policy's play about which a log has evidence; 1 if it was played.
    effective_episodes: about how many played episodes a log is worth; None if it was played.
    single_action: by a log, the best action to give everyone. None if the policy was played, or if
        the log supports no action that is always available.
    gain_over_single: the policy's return less that action's, from the same episodes.
    """

    reward: Estimate
    length: Estimate
    chances: dict[Hashable, Estimate]
    returns: Floats = field(repr=False)
    outcomes: list[Outcome] = field(repr=False)
    support: float = field(default=1.0, kw_only=True)
    effective_episodes: float | None = field(default=None, kw_only=True)
    single_action: Element = field(default=None, kw_only=True)
    gain_over_single: Estimate | None = field(default=None, kw_only=True)

    @property
    def distribution(self) -> Floats:
        """The share of episodes that end in each outcome."""
        return np.array([chance.mean for chance in self.chances.values()])


@dataclass(frozen=True)
class Comparison:
    """One policy against another.

    margin: the mean verdict on a pair of episodes. Above 0, it favours the first.
        Where verdicts are 1, 0 or -1, it is the net benefit.
    win, tie, loss: the chance of each, for the first.
    win_ratio: wins over losses. It is infinite if nothing was lost, and NaN if all were ties.
    support, effective_episodes: as in an Evaluation, for whichever policy has less.
    single_action: by a log, the action for everyone over which the first has its least margin.
    gain_over_single: that margin. Both are None where they would be in an Evaluation.
    """

    margin: Estimate
    win: Estimate
    tie: Estimate
    loss: Estimate
    win_ratio: Estimate = field(kw_only=True)
    support: float = field(default=1.0, kw_only=True)
    effective_episodes: float | None = field(default=None, kw_only=True)
    single_action: Element = field(default=None, kw_only=True)
    gain_over_single: Estimate | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class CrossValidation:
    """What an agent learns from a log, scored on episodes that it did not learn from.

    value: the learnt policy's return, at the agent's discount.
    gain: how far it beats the logged behaviour, in `measure`.
    logged: the logged behaviour's return.
    chances: under a preference, each outcome's for the policy and for the logged behaviour.
    measure: "return", or "margin" for an agent with a preference.
    against: "the logged opponent" in a game, and otherwise None.
    support, effective_episodes, single_action: as in an Evaluation.
    gain_over_single: how far the policy beats `single_action`, in `measure`.
    win_ratio: under a preference, as in a Comparison with the logged behaviour.
    """

    value: Estimate
    gain: Estimate
    logged: Estimate
    chances: dict[Hashable, tuple[Estimate, Estimate]]
    measure: str
    against: str | None
    support: float
    effective_episodes: float
    _: KW_ONLY
    single_action: Element = None
    gain_over_single: Estimate | None = None
    win_ratio: Estimate | None = None

    @property
    def verdict(self) -> str:
        """A sentence on whether the log shows an improvement."""
        against = f" against {self.against}" if self.against else ""
        if self.gain.low > 0:
            return f"The log shows an improvement on the logged behaviour{against}."
        if self.gain.high < 0:
            return f"The log shows that the policy is worse than the logged behaviour{against}."
        return (
            f"The log does not show an improvement on the logged behaviour{against}: the policy "
            "may be better or worse."
        )

    def __str__(self) -> str:
        value = f"Return {self.value}, where the logged behaviour has {self.logged}.\n"
        is_paid = self.measure == "return" or self.logged.high > self.logged.low
        gains = f"Gain in {self.measure} {self.gain}.\n"
        if self.win_ratio is not None:
            gains += f"Win ratio {self.win_ratio}.\n"
        if self.gain_over_single is not None:
            gains += f"Gain over always taking {self.single_action!r} {self.gain_over_single}.\n"
        return f"{value * is_paid}{gains}{self.verdict}"
