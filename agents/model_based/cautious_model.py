"""The model that an explorer's counts support, and its equilibrium.

Each action is charged half a try that ended in an extra outcome, the unknown, which does a little
worse than any real one. That discounts a lucky few samples. It also makes every policy end, so the
model can be solved whatever loops the counts hold.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.agents.model_based.explorer import Explorer
from ssbrl.aliases import Floats
from ssbrl.models import OutcomeMDP
from ssbrl.policies import normalised
from ssbrl.preferences import Preference
from ssbrl.solvers.responses import ResponseOracle
from ssbrl.solvers.ssb import double_oracle

CAUTION = 0.5
MARGIN = 0.01
TOLERANCE, MAX_ROUNDS = 1e-8, 2_000


class Equilibrium(NamedTuple):
    weights: Floats  # [S, A], in proportion to the policy; all zero where nothing is known
    payoffs: Floats  # [F], what each outcome scores against it, where phi is at most 1


def with_unknown(preference: Preference) -> Preference:
    """Scale a preference to at most 1, and append the unknown outcome."""
    phi = preference.matrix / (preference.matrix.max() or 1.0)
    unknown = phi.min(axis=0, keepdims=True) - MARGIN
    return Preference(np.block([[phi, -unknown.T], [unknown, np.zeros((1, 1))]]))


def equilibrium(explorer: Explorer, preference: Preference) -> Equilibrium:
    """Solve the cautious model. `preference` includes the unknown outcome."""
    phi, weights = preference.matrix, np.zeros(explorer.mask.shape)
    known = explorer.known[: explorer.summary["known"][0]]
    if len(known) == 0:
        return Equilibrium(weights, phi[:-1, :-1].mean(axis=1))
    responder = ResponseOracle(_model(explorer, preference))
    occupancy, _ = double_oracle(responder, phi, TOLERANCE, MAX_ROUNDS)
    payoffs = phi @ responder.outcomes(normalised(occupancy, responder.model.mask))
    # The real env may lead where the equilibrium never goes in the model. Best-respond there.
    idle = np.flatnonzero(~occupancy.any(axis=1))
    occupancy[idle, responder.respond(payoffs)[0][idle]] = 1.0
    weights[known] = occupancy
    return Equilibrium(weights, payoffs[:-1])


def _model(explorer: Explorer, preference: Preference) -> OutcomeMDP:
    """Return the model over the states that were acted in, numbered in order of discovery."""
    (states, width), summary = explorer.mask.shape, explorer.summary[0]
    known, edges = explorer.known[: summary["known"]], explorer.edges[1 : 1 + summary["edges"]]
    pairs, unknown = len(known) * width, len(known) + len(preference) - 1
    numbers = np.full(len(explorer.values), unknown)
    numbers[known], numbers[states:] = np.arange(len(known)), np.arange(len(known), unknown)

    state, action = np.divmod(edges["pair"], width)
    rows = np.concatenate([numbers[state] * width + action, np.arange(pairs)])
    columns = np.concatenate([numbers[edges["successor"]], np.full(pairs, unknown)])
    counts = np.concatenate([edges["count"], np.full(pairs, CAUTION)])
    chances = counts / np.bincount(rows, weights=counts)[rows]
    return OutcomeMDP(
        sparse.csr_array((chances, (rows, columns)), shape=(pairs, unknown + 1)),
        preference,
        start=normalised(explorer.starts[known], 1.0),
        mask=explorer.mask[known],
    )
