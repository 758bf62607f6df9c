"""The model that an explorer's counts support, and its equilibrium.

Each action has a pessimistic prior worth half a sample: an extra outcome, the unknown, which does a
little worse than any real one. That discounts a lucky few samples. It also makes every policy end,
so the model can be solved whatever loops the counts hold.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ssbrl.agents.model_based.explorer import Explorer
from ssbrl.aliases import Floats, Ints
from ssbrl.models import OutcomeMDP
from ssbrl.models.starts import Contest, contests
from ssbrl.policies import normalised
from ssbrl.preferences import Preference
from ssbrl.solvers.responses import ResponseOracle
from ssbrl.solvers.ssb import double_oracle

PRIOR_COUNT = 0.5
MARGIN = 0.01
IDLE_WEIGHT = 2.0**-60  # so that a start which does reach a state has the say there
TOLERANCE, MAX_ROUNDS = 1e-8, 2_000


class Equilibrium(NamedTuple):
    """K is 1, or under `same_start` the number of starts seen."""

    weights: Floats  # [S, A], in proportion to the policy; all zero where nothing is known
    rows: Ints  # [K], as Starts numbers them
    outcomes: Floats  # [K, F], the chance of each start and outcome together
    payoffs: Floats  # [K, F], what each outcome scores against it, where phi is at most 1


class CautiousModel:
    """A model whose last outcome is the unknown, or None if nothing has been seen.

    known: for each of its states, the row of the weights, which have `shape`.
    """

    def __init__(self, model: OutcomeMDP | None, known: Ints, shape: tuple[int, ...]) -> None:
        self._known, self._shape = known, shape
        self.contests: list[Contest] = [] if model is None else list(contests(model))
        self._rows = known[model.start > 0] if model and model.same_start else np.zeros(1, int)

    @classmethod
    def explored(cls, explorer: Explorer, outcomes: int, same_start: bool) -> Self:
        """Return the model over the states that were acted in, in order of discovery."""
        known = explorer.known[: explorer.summary["known"][0]].copy()
        model = _model(explorer, known, outcomes, same_start) if len(known) else None
        return cls(model, known, explorer.mask.shape)

    def equilibrium(self, matrix: Floats) -> Equilibrium:
        """Solve it under a preference matrix [F, F]."""
        phi, weights = with_unknown(matrix), np.zeros(self._shape)
        outcomes = np.zeros((len(self._rows), len(phi)))
        payoffs = np.tile(phi[:-1, :-1].mean(axis=1), (len(self._rows), 1))
        for k, (chance, model, states, among) in enumerate(self.contests):
            occupancy, reached = _solved(model, np.ascontiguousarray(phi[among][:, among]))
            weights[self._known[states]] += chance * occupancy
            outcomes[k, among], payoffs[k] = chance * reached, (phi[:, among] @ reached)[:-1]
        return Equilibrium(weights, self._rows, outcomes[:, :-1], payoffs)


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
    phi = matrix / (matrix.max() or 1.0)
    unknown = phi.min(axis=0, keepdims=True) - MARGIN
    return np.block([[phi, -unknown.T], [unknown, np.zeros((1, 1))]])


def _model(explorer: Explorer, known: Ints, outcomes: int, same_start: bool) -> OutcomeMDP:
    states, width = explorer.mask.shape
    edges = explorer.edges[1 : 1 + explorer.summary["edges"][0]]
    pairs, unknown = len(known) * width, len(known) + outcomes
    numbers = np.full(states + outcomes, unknown)
    numbers[known], numbers[states:] = np.arange(len(known)), np.arange(len(known), unknown)

    state, action = np.divmod(edges["pair"], width)
    # The dynamics are the same whichever start an outcome was counted under.
    successors = np.minimum(edges["successor"], states + (edges["successor"] - states) % outcomes)
    rows = np.concatenate([numbers[state] * width + action, np.arange(pairs)])
    columns = np.concatenate([numbers[successors], np.full(pairs, unknown)])
    counts = np.concatenate([edges["count"], np.full(pairs, PRIOR_COUNT)])
    chances = counts / np.bincount(rows, weights=counts)[rows]
    return OutcomeMDP(
        sparse.csr_array((chances, (rows, columns)), shape=(pairs, unknown + 1)),
        Preference(np.zeros((outcomes + 1, outcomes + 1))),
        start=normalised(explorer.starts[known], 1.0),
        mask=explorer.mask[known],
        same_start=same_start,
    )
