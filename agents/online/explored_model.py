"""The model that an explorer's counts support.

Each action has a pessimistic prior worth half a sample, which ends in the unknown outcome. That
discounts a lucky few samples.
"""

import numpy as np
from scipy import sparse

from ssbrl.agents.online.explorer import Explorer
from ssbrl.agents.tabular.cautious_model import CautiousModel
from ssbrl.aliases import Ints
from ssbrl.models import OutcomeMDP
from ssbrl.policies import normalised
from ssbrl.preferences import Preference

PRIOR_COUNT = 0.5


def explored_model(explorer: Explorer, outcomes: int, same_start: bool) -> CautiousModel:
    """Return the model over the states that were acted in, in order of discovery."""
    known = explorer.known[: explorer.summary["known"][0]].copy()
    model = _model(explorer, known, outcomes, same_start) if len(known) else None
    return CautiousModel(model, known, explorer.mask.shape)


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
