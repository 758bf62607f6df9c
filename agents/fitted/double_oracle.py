"""An unbeatable policy from a log, by the double oracle method (McMahan et al. 2003).

Against a fixed rival a preference is a reward: an episode pays its mean margin over the rival's
outcomes. A policy's outcomes are the logged ones, each weighted by how much likelier the policy
makes its episode than the logger did. The first rival is the logger. Each round fits a best
response to the rival, and the next rival is the equilibrium among the responses so far. It stops
when a response gains no more than two standard errors.
"""

import numpy as np

from ssbrl.aliases import Bools, Element, Floats
from ssbrl.data import Transitions
from ssbrl.estimation.margins import LoggedOutcomes
from ssbrl.estimation.steps import Steps
from ssbrl.estimation.trajectories import TrajectoryWeights
from ssbrl.io.archive import Tree
from ssbrl.matrix_games import solve_matrix_games
from ssbrl.policies import MixturePolicy, Policy
from ssbrl.policies.policy import CategoricalPolicy
from ssbrl.preferences import PreferenceLike


class DoubleOracle:
    """The best responses so far, and their equilibrium.

    propensities: [n], the logger's chance of each row's action.
    """

    def __init__(self, log: Transitions, preference: PreferenceLike, propensities: Floats) -> None:
        self._log, self._propensities = log, propensities
        self._outcomes = LoggedOutcomes.of(Steps.of(log, 0, 1.0), preference)
        self._episodes = self._outcomes.steps.episode[self._outcomes.rows]  # those with an outcome
        self._members: list[CategoricalPolicy] = []
        self._lotteries: list[Floats] = []  # each member's chance of each logged outcome
        self._margins: list[Floats] = []  # each logged outcome's mean margin over a member's
        self._weights = np.ones(0)
        self._rival = self._lottery(np.ones(len(log)))
        self._rival_margins = self._margins_over(self._rival)

    @property
    def rewards(self) -> Floats:
        """[n]: on an episode's last row, its mean margin over the rival."""
        last = self._log.by_episode.last[self._episodes]
        return np.bincount(last, self._rival_margins, len(self._log))

    @property
    def policy(self) -> Policy:
        playing = np.flatnonzero(self._weights)
        members = [self._members[each] for each in playing]
        if len(members) == 1:
            return members[0]
        is_one_decision = self._log.by_episode.lengths.max() == 1
        return (MeanPolicy if is_one_decision else MixturePolicy)(members, self._weights[playing])

    def add(self, response: CategoricalPolicy) -> tuple[float, bool]:
        """Keep a response if it clearly beats the rival. Return its margin, and whether it did."""
        log = self._log
        chances = response.distribution(log.observations, action_masks=log.masks)
        lottery = self._lottery(
            chances[np.arange(len(log)), log.action_numbers] / self._propensities
        )
        gains = (lottery - self._rival) * self._rival_margins
        margin = float(gains.sum())
        if self._members and margin <= 2 * np.linalg.norm(gains) + 1e-9:
            return margin, False
        self._members.append(response)
        self._lotteries.append(lottery)
        self._margins.append(self._margins_over(lottery))
        lotteries, margins = np.array(self._lotteries), np.array(self._margins)
        self._weights = solve_matrix_games((lotteries @ margins.T)[None])[1][0]
        self._rival, self._rival_margins = self._weights @ lotteries, self._weights @ margins
        return margin, True

    def _lottery(self, ratios: Floats) -> Floats:
        """Return a policy's chance of each outcome, from its importance ratio in each row."""
        outcomes, in_order = self._outcomes, ratios[self._log.by_episode.order]
        weights = TrajectoryWeights(outcomes.steps, in_order, fewest=0).whole[outcomes.rows]
        totals = np.bincount(outcomes.groups, weights)[outcomes.groups]
        return outcomes.shares[outcomes.groups] * weights / np.where(totals > 0, totals, 1)

    def _margins_over(self, lottery: Floats) -> Floats:
        outcomes = self._outcomes
        return outcomes.tournament(lottery / outcomes.shares[outcomes.groups]).margin


class MeanPolicy(CategoricalPolicy):
    """The weighted mean of some policies' chances. For one decision, that is their mixture."""

    def __init__(self, members: list[CategoricalPolicy], weights: Floats) -> None:
        super().__init__(members[0].observation_space, members[0].action_space)
        self.members, self.weights = members, weights

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        chances = [each.distribution(observation, action_masks=masks) for each in self.members]
        return np.tensordot(self.weights, chances, axes=1)

    def get_settings(self) -> Tree:
        return {"members": self.members, "weights": self.weights}

    def __repr__(self) -> str:
        return f"MeanPolicy({len(self.members)} members)"
