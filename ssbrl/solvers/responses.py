"""The two passes that every exact answer about outcomes is made of.

Backward, to the policy that earns the most of some payoffs on outcomes. Forward, to where a policy
goes. Where the model has cycles, each pass becomes a linear system.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl import checks
from ssbrl.aliases import Bools, Floats, Ints, Sparse
from ssbrl.compiled import kernel
from ssbrl.errors import ConvergenceError
from ssbrl.linalg import solve_sparse
from ssbrl.models import OutcomeMDP
from ssbrl.models.graphs import endless, reachable
from ssbrl.policies import one_hot

MAX_IMPROVEMENTS = 1_000
TOO_LONG = (
    "Under some policy, episodes are too long for their outcomes to be computed precisely. "
    "Give the model a horizon."
)


class Layers(NamedTuple):
    """An acyclic model. Its indices are unsigned, which spares numba's test for negative ones."""

    order: Ints
    first: Ints
    successors: Ints
    probabilities: Floats
    mask: Bools


class ResponseOracle:
    """Finds best responses in an OutcomeMDP, and where a policy ends."""

    def __init__(self, model: OutcomeMDP) -> None:
        self.model = model
        self._start = np.concatenate([model.start, np.zeros(len(model.preference))])
        self._certain = np.ones((model.n_states, 1))
        self._actions = model.mask.argmax(axis=1).astype(np.uint32)
        self._layers = None
        if model.order is not None:
            moves = model.moves
            indices = (model.order.view(np.uint64), moves.first.view(np.uint64))
            entries = (moves.successors.view(np.uint32), moves.probabilities)
            self._layers = Layers(*indices, *entries, model.mask)

    def respond(self, payoffs: Floats) -> tuple[Ints, float]:
        """Return the actions [S] that earn the most of payoffs [F], and what they earn."""
        values = np.zeros(len(self._start))
        values[self.model.n_states :] = payoffs
        if self._layers is None:
            self._improve(values)
        else:
            _backward(self._layers, values, self._actions)
        return self._actions.copy(), float(self._start @ values)

    def flow(self, strategy: Floats) -> Floats:
        """Return [S+F]: expected visits to each state, then the chance of each outcome.

        strategy: actions [S], or their probabilities [S, A].
        """
        if self._layers is None:
            chances = strategy if strategy.ndim == 2 else one_hot(strategy, self.model.n_actions)
            return self._cyclic_flow(chances)
        flow = self._start.copy()
        if strategy.ndim == 1:
            _forward(self._layers, strategy[:, None], self._certain, flow)
        else:
            every_action = np.arange(strategy.size, dtype=np.uint32) % strategy.shape[1]
            _forward(self._layers, every_action.reshape(strategy.shape), strategy, flow)
        return flow

    def outcomes(self, strategy: Floats) -> Floats:
        return self.flow(strategy)[self.model.n_states :].copy()

    def _cyclic_flow(self, chances: Floats) -> Floats:
        model, flow = self.model, np.zeros(len(self._start))
        chain, only = model.moves.mixed(chances), np.ones((model.n_states, 1), dtype=bool)
        live = np.flatnonzero(reachable(chain, only, model.start > 0))
        if chances[~model.mask].any() and endless(chain, only)[live].any():
            raise ValueError(
                "This policy can run for ever, by taking unavailable actions, so it has no "
                "distribution over outcomes. Give those actions a probability of 0."
            )
        leaving = chain.matrix(len(flow))[live]
        staying = sparse.eye_array(len(live)) - leaving[:, live]
        flow[live] = _solved(staying.T, model.start[live]).clip(min=0)
        outcomes = (leaving.T @ flow[live])[model.n_states :]
        _check_ends(outcomes.sum())
        flow[model.n_states :] = outcomes / outcomes.sum()
        return flow

    def _improve(self, values: Floats) -> None:
        """Howard's policy iteration, from the last response."""
        model, live = self.model, np.flatnonzero(self.model.is_reachable)
        table, payoffs = model.transitions, values.copy()
        for _ in range(MAX_IMPROVEMENTS):
            followed = table[live * model.n_actions + self._actions[live]]
            staying = sparse.eye_array(len(live)) - followed[:, live]
            values[live] = _solved(staying, followed @ payoffs)
            q = np.where(model.mask, (table @ values).reshape(model.mask.shape), -np.inf)[live]
            gain = q.max(axis=1) - q[np.arange(len(live)), self._actions[live]]
            better = gain > 1e-13 * np.abs(payoffs).max()
            if not better.any():
                _check_ends(_solved(staying, followed[:, model.n_states :].sum(axis=1)))
                return
            self._actions[live[better]] = q[better].argmax(axis=1)
        raise ConvergenceError(TOO_LONG)


def _solved(matrix: Sparse, vector: Floats) -> Floats:
    try:
        return solve_sparse(matrix.tocsr(), vector)
    except np.linalg.LinAlgError:
        raise ConvergenceError(TOO_LONG) from None


def _check_ends(chances: Floats | float) -> None:
    """Every policy ends for sure, so any other computed chance of ending is rounding error."""
    if not np.abs(chances - 1).max() <= checks.SUM_TOLERANCE:
        raise ConvergenceError(TOO_LONG)


@kernel
def _backward(layers: Layers, values: Floats, actions: Ints) -> None:
    width = np.uint64(layers.mask.shape[1])
    for position in range(len(layers.order) - 1, -1, -1):
        state = layers.order[position]
        best, choice = -np.inf, np.uint64(0)
        for action in range(width):
            row, value = state * width + action, 0.0
            for entry in range(layers.first[row], layers.first[row + np.uint64(1)]):
                value += layers.probabilities[entry] * values[layers.successors[entry]]
            value = value if layers.mask[state, action] else -np.inf
            choice = np.uint64(action) if value > best else choice
            best = max(best, value)
        values[state], actions[state] = best, choice


@kernel
def _forward(layers: Layers, actions: Ints, chances: Floats, flow: Floats) -> None:
    """Each state takes actions[state, k] with chances[state, k]."""
    width = np.uint64(layers.mask.shape[1])
    for state in layers.order:
        for k in range(actions.shape[1]):
            mass = flow[state] * chances[state, k]
            if mass > 0:
                row = state * width + actions[state, k]
                for entry in range(layers.first[row], layers.first[row + np.uint64(1)]):
                    flow[layers.successors[entry]] += mass * layers.probabilities[entry]
