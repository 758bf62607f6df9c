"""Policies that see only the observation, in a model where several states look alike.

The best such policy is hard to find (Littman, 1994). These are tried: the equilibrium's actions,
pooled over the states of each observation; the actions that are best in those states on average,
as in QMDP (Littman et al., 1995); and a few steps of policy iteration from there.
"""

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.models import OutcomeMDP
from ssbrl.models.starts import contests
from ssbrl.policies import normalised, one_hot
from ssbrl.solvers.responses import ResponseOracle

IMPROVEMENTS = 5
STEP_COST = 1e-6  # Of actions that are otherwise as good, the quickest cannot go round in circles.
LEAST_VISITS = 1e-12  # so that an observation where a policy never goes still gets an action


class Memoryless:
    """observations: [S], the number of each state's. A table has a row for each of `shown`."""

    def __init__(self, model: OutcomeMDP, observations: Ints) -> None:
        self.shown, self._rows = np.unique(observations, return_inverse=True)
        self._contests = [(each, ResponseOracle(each.model)) for each in contests(model)]
        self._mask, self._scale = model.mask, model.preference.matrix.max() or 1.0
        self._is_acyclic = model.order is not None

    def loss(self, table: Floats) -> float:
        """Return what a rival who sees the states gains, as a share of the largest preference."""
        chances, loss = normalised(table[self._rows] * self._mask, self._mask), 0.0
        for (chance, model, states, _), oracle in self._contests:
            loss += (
                chance
                * oracle.respond(model.preference.matrix @ oracle.outcomes(chances[states]))[1]
            )
        return loss / self._scale

    def best(self, occupancy: Floats) -> Floats:
        """Return the table that loses least, given the equilibrium's occupancy [S, A]."""
        best = self._pooled(occupancy, slice(None))
        least, chances, followed = self.loss(best), normalised(occupancy, self._mask), None
        payoffs = [
            contest.model.preference.matrix @ oracle.outcomes(chances[contest.states]) / self._scale
            for contest, oracle in self._contests
        ]
        is_barred = self._pooled(~self._mask, slice(None)) > 0
        for _ in range(IMPROVEMENTS * self._is_acyclic):
            if least <= STEP_COST:
                break
            scores = np.zeros(best.shape)
            for ((chance, _, states, _), oracle), paid in zip(self._contests, payoffs, strict=True):
                visits = oracle.flow(chances[states])[: oracle.model.n_states] + LEAST_VISITS
                q = oracle.action_values(
                    paid, -STEP_COST, None if followed is None else followed[states]
                )
                scores += self._pooled(chance * visits[:, None] * q, states)
            table = one_hot(np.where(is_barred, -np.inf, scores).argmax(axis=1), best.shape[1])
            chances = normalised(table[self._rows] * self._mask, self._mask)
            followed = chances > 0
            if (loss := self.loss(table)) < least:
                best, least = table, loss
        return best

    def _pooled(self, amounts: Floats, states: Ints | slice) -> Floats:
        """Add up some states' rows by observation."""
        rows, size = self._rows[states], len(self.shown)
        return np.column_stack([np.bincount(rows, column, size) for column in amounts.T])
