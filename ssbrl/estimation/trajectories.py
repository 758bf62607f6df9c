"""Weights that follow whole episodes, and so hold whether or not the state is Markov.

A step's weight is the product, over its episode so far, of the policy's chance of each action over
the logger's. At each time, products are scaled to the share of the policy's episodes that is still
going. So an episode that was cut off hands its weight on to the others (Kaplan and Meier, 1958).
A product is capped at the root of the number of episodes (Ionides, 2008), which leaves the rest of
its step to the model of values.
"""

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.estimation.doubly_robust import Errors, Values, reach_of
from ssbrl.estimation.intervals import FEWEST_EPISODES
from ssbrl.estimation.overlap import described
from ssbrl.estimation.steps import Steps

# How much further a perfect fit of the logger may move an estimate, per unit that its trees did.
PROPENSITY_BIAS = 1.5


class TrajectoryWeights:
    """ratios: [n], of each step's action. fewest: the effective episodes that a time must have.

    horizon: the first time that has fewer. From there on, the model of values is on its own.
    entering: [n], a step's weight before its own action. beyond: [n], what it hands to that model.
    """

    def __init__(self, steps: Steps, ratios: Floats, fewest: float = FEWEST_EPISODES) -> None:
        self.steps, time, length = steps, steps.time, steps.time.max() + 2
        with np.errstate(divide="ignore"):
            logs = steps.so_far(np.log(ratios))
        products = np.exp(logs.clip(max=100))
        capped = np.minimum(products, np.sqrt(len(steps.groups)))
        self.shares, earlier = _shares(capped, time), _shares(steps.before(capped, 1), time)
        self.survival = steps.discount * np.bincount(time, self.shares * ~steps.is_over, length)
        going = np.append(1, self.survival.cumprod()[:-1])

        squares = np.bincount(time, self.shares**2, length)
        is_thin = np.where(squares > 0, fewest * going * squares > 1 + 1e-6, going > 0)
        is_thin[0] = not squares[0]  # A thin first step shows in the effective episodes.
        self.horizon = int(is_thin.argmax()) if is_thin.any() else length
        self.whole = going[time] * self.shares * (time < self.horizon)
        kept = np.bincount(time, capped) / np.bincount(time, products).clip(1e-300)
        self.weights = self.whole * kept[time]
        self.entering = going[time] * earlier * (time <= self.horizon)
        self.beyond = steps.discount * self.whole * (time + 1 == self.horizon) * ~steps.is_over
        self.support = float(1 - self.beyond.sum()) if self.horizon else 0.0

    def errors(self, rewards: Floats, values: Values) -> Errors:
        bias = self.beyond @ np.abs(values.extremes - values.successors[:, None])
        # What the cap leaves uncorrected is taken to be two standard errors.
        left = (self.whole - self.weights) @ values.surprises(rewards, self.steps.discount)
        heavy = reach_of(self.weights)[1]
        return Errors(self._by_step(rewards, values), heavy, bias, (left / 2) ** 2)

    def _by_step(self, rewards: Floats, values: Values) -> Floats:
        """Return [n]: what each step adds by chance, given that each time's weights are scaled."""
        steps, time = self.steps, self.steps.time
        surprises = values.surprises(rewards, steps.discount)
        # The scaling makes up for whatever the values miss alike in all the states of a time.
        missed = np.bincount(time, self.shares * surprises * (time < self.horizon), time.max() + 2)
        for at in range(len(missed) - 2, -1, -1):
            missed[at] += self.survival[at] * missed[at + 1]
        later = steps.discount * missed[time + 1] * ~steps.is_over
        return self.weights * (surprises + later - missed[time])

    def gap(self) -> str:
        if self.beyond @ self.steps.is_cut > self.beyond.sum() / 2:
            return f"the log's episodes are cut off before they end, by step {self.horizon}"
        return (
            f"past step {self.horizon}, it takes runs of actions that the logger seldom or never "
            "took"
        )


class PolicyWeights(TrajectoryWeights):
    """The weights of a policy with chances [n, A], and what it does that the logger hardly did.

    propensities: the logger's fitted chances [n, A], or its logged probabilities [n].
    simpler: the same by a simpler fit, unless they are known.
    lacking: [n], the share of the policy's play at each step of which there is no evidence.
    """

    def __init__(
        self, steps: Steps, chances: Floats, propensities: Floats, simpler: Floats | None = None
    ) -> None:
        super().__init__(steps, ratios := _ratios(steps, chances, propensities))
        self.chances, self.simpler = chances, simpler
        if propensities.ndim == 1:
            # Ratios average 1, less the policy's chance of an action that the logger never takes.
            mean = max(np.average(ratios, weights=self.entering), 1e-300)
            variance = max(self.entering**2 @ (ratios**2 / mean - 1), 0)  # if they did average 1
            is_plain = self.entering @ (1 - ratios) > 3 * np.sqrt(variance)
            self.lacking = (1 - ratios) * is_plain
        else:
            is_rare = chances > 2 * np.sqrt(len(steps.groups)) * propensities
            self.lacking = np.sum(chances * is_rare, axis=1)
        self.unsupported = float(self.entering @ self.lacking)
        self.support = max(self.support - self.unsupported, 0.0)

    def errors(self, rewards: Floats, values: Values) -> Errors:
        steps, errors = self.steps, super().errors(rewards, values)
        lacking = self.entering * self.lacking.clip(0)
        worth = lacking @ values.states / max(lacking.sum(), 1e-300)
        bias = errors.bias + self.unsupported * np.abs(values.extremes - worth)
        if self.simpler is not None:
            # A logger whom a simpler fit gets wrong may be only partly learnt by this one, too.
            simpler = TrajectoryWeights(steps, _ratios(steps, self.chances, self.simpler))
            moved = (self.weights - simpler.weights) @ values.surprises(rewards, steps.discount)
            bias += PROPENSITY_BIAS * np.maximum([-moved, moved], 0)
        return errors._replace(bias=bias)

    def gap(self) -> str:
        if self.horizon and self.unsupported < self.beyond.sum() / 2:
            return super().gap()
        words, rows = described(self.steps.log, self.lacking, self.entering)
        action = (self.entering * self.lacking)[rows].clip(0) @ self.chances[rows]
        taken = self.steps.action_name(int(action.argmax()))
        return f"it takes {taken!r} {words}, which the logger seldom or never did"


def _ratios(steps: Steps, chances: Floats, propensities: Floats) -> Floats:
    taken = (np.arange(len(chances)), steps.actions)
    return chances[taken] / (propensities if propensities.ndim == 1 else propensities[taken])


def _shares(amounts: Floats, time: Floats) -> Floats:
    return amounts / np.bincount(time, amounts).clip(1e-300)[time]
