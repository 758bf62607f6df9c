"""The equilibrium of an estimated model that has an extra outcome, the unknown.

The unknown does a little worse than any real outcome, so a chance of it discounts an action that
is little known. It also makes every policy end, whatever loops the counts hold.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.models import OutcomeMDP
from ssbrl.models.starts import Contest, contests
from ssbrl.policies import normalised
from ssbrl.solvers.responses import ResponseOracle
from ssbrl.solvers.ssb import double_oracle

MARGIN = 0.01
PRIOR_COUNT = 0.5  # the tries of each action that are taken to have ended in the unknown
IDLE_WEIGHT = 2.0**-60  # so that a start which does reach a state has the say there
TOLERANCE, MAX_ROUNDS = 1e-8, 2_000


class Equilibrium(NamedTuple):
    """K is 1, or under `same_start` the number of starts seen."""

    weights: Floats  # [S, A], in proportion to the policy; all zero where nothing is known
    outcomes: Floats  # [K, F], the chance of each start and outcome together
    payoffs: Floats  # [K, F], what each outcome scores against it, where phi is at most 1


class CautiousModel:
    """A model whose last outcome is the unknown, or None if nothing has been seen.

    known: for each of its states, the row of the weights, which have `shape`.
    """

    def __init__(self, model: OutcomeMDP | None, known: Ints, shape: tuple[int, ...]) -> None:
        self._known, self._shape = known, shape
        self.contests: list[Contest] = [] if model is None else list(contests(model))

    def equilibrium(self, matrix: Floats) -> Equilibrium:
        """Solve it under a preference matrix [F, F]."""
        phi, weights = with_unknown(matrix), np.zeros(self._shape)
        outcomes = np.zeros((max(len(self.contests), 1), len(phi)))
        payoffs = np.tile(phi[:-1, :-1].mean(axis=1), (len(outcomes), 1))
        for k, (chance, model, states, among) in enumerate(self.contests):
            occupancy, reached = _solved(model, np.ascontiguousarray(phi[among][:, among]))
            weights[self._known[states]] += chance * occupancy
            outcomes[k, among], payoffs[k] = chance * reached, (phi[:, among] @ reached)[:-1]
        return Equilibrium(weights, outcomes[:, :-1], payoffs)


def _solved(model: OutcomeMDP, phi: Floats) -> tuple[Floats, Floats]:
    """Return an equilibrium's occupancy [S, A] and its outcomes."""
    oracle = ResponseOracle(model)
    occupancy, _ = double_oracle(oracle, phi, TOLERANCE, MAX_ROUNDS)
    outcomes = oracle.outcomes(normalised(occupancy, model.mask))
    # The real env may lead where the equilibrium never goes in the model. Best-respond there.
    idle = np.flatnonzero(~occupancy.any(axis=1))
    occupancy[idle, oracle.respond(phi @ outcomes)[0][idle]] = IDLE_WEIGHT
    return occupancy, outcomes


def with_unknown(matrix: Floats) -> Floats:
    """Scale a preference to at most 1, and append the unknown outcome."""
    phi = matrix / (matrix.max(initial=0) or 1.0)
    unknown = phi.min(axis=0, keepdims=True, initial=0) - MARGIN
    return np.block([[phi, -unknown.T], [unknown, np.zeros((1, 1))]])
