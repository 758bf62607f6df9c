"""The two passes that every exact answer about outcomes is made of.

Backward, to the policy that earns the most of some payoffs on outcomes. Forward, to where a policy
goes. Where the model has cycles, each pass becomes a linear system.
"""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.compiled import inline_kernel, kernel
from ssbrl.errors import ConvergenceError
from ssbrl.linalg import EPSILON, Rows
from ssbrl.models import OutcomeMDP
from ssbrl.models.graphs import Graph
from ssbrl.policies import one_hot
from ssbrl.solvers.chains import Chain
from ssbrl.solvers.howard import TOO_LONG, Howard, Mdp, negligible
from ssbrl.solvers.linear import ChainSolver
from ssbrl.solvers.total_reward import bounded_optimum

REFINEMENTS = 16
LOST_MASS = 1e-15
WIDEST_BOUNDS = 1e-7


class Response(NamedTuple):
    actions: Ints  # [S]
    value: float
    ceiling: float  # what no policy earns more than, rounding included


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
        self._policy: Ints | None = None
        self._solver, self._layers = ChainSolver(model.n_states), None
        if model.order is not None:
            moves = model.moves
            indices = (model.order.view(np.uint64), moves.first.view(np.uint64))
            entries = (moves.successors.view(np.uint32), moves.probabilities)
            self._layers = Layers(*indices, *entries, model.mask)

    def respond(self, payoffs: Floats) -> tuple[Ints, float]:
        """Return the actions [S] that earn the most of payoffs [F], and what they earn."""
        if self._layers is None:
            values = self._improve(payoffs)
            return self._actions.copy(), float(self.model.start @ values)
        value = self._earned(payoffs, 0.0)
        return self._actions.copy(), value

    def respond_surely(self, payoffs: Floats) -> Response:
        """Return the same with a proof, for payoffs of which the best policy earns 0 or more."""
        model = self.model
        if self._layers is not None:
            # The values that such a policy meets are, on average, no larger than twice the prize.
            rounding = 2 * EPSILON * (1 + model.moves.lengths.max()) * max(payoffs.max(), 0.0)
            ceiling = self._earned(payoffs, rounding) + rounding * np.count_nonzero(model.start)
            return Response(*self.respond(payoffs), ceiling)
        bounds = bounded_optimum(self._paying(payoffs))
        value, lower, upper = (float(model.start @ each) for each in bounds[1:4])
        if not upper - lower <= WIDEST_BOUNDS * np.abs(payoffs).max():
            raise ConvergenceError(TOO_LONG)
        rounding = EPSILON * np.count_nonzero(model.start) * (model.start @ np.abs(bounds.upper))
        return Response(bounds.policy % model.n_actions, value, upper + rounding)

    def action_values(self, payoffs: Floats, bonus: float, allowed: Bools | None) -> Floats:
        """Return [S, A] in an acyclic model: what each action earns, with a bonus for each step.

        allowed: [S, A], the actions of which the best is taken afterwards; by default all.
        """
        assert self._layers is not None
        model, values = self.model, np.append(0 * self.model.start, payoffs)
        layers = self._layers if allowed is None else self._layers._replace(mask=_frozen(allowed))
        _backward(layers, bonus, values, self._actions)
        return (model.moves.matrix(model.n_columns) @ values).reshape(model.mask.shape)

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

    def flow_error(self, flow: Floats) -> float:
        """Return a bound on the relative rounding error of a flow's outcomes."""
        moves = self.model.moves
        if self._layers is None:
            # Absorption chances are ratios of sums of products, with one factor from each row.
            return LOST_MASS + 5 * EPSILON * np.count_nonzero(flow)
        arrivals = np.bincount(moves.successors, minlength=len(flow))
        return EPSILON * float(flow @ (arrivals + moves.lengths.max() + self.model.n_actions))

    def _earned(self, payoffs: Floats, bonus: float) -> float:
        values = np.zeros(len(self._start))
        values[self.model.n_states :] = payoffs
        _backward(self._layers, bonus, values, self._actions)
        return float(self._start @ values)

    def _cyclic_flow(self, chances: Floats) -> Floats:
        model, states = self.model, self.model.n_states
        chain = model.moves.mixed(chances)
        live = (graph := Graph.of(chain, states)).reachable(model.start > 0)
        if chances[~model.mask].any() and graph.endless(live)[live].any():
            raise ValueError(
                "This policy can run for ever, by taking unavailable actions, so it has no "
                "distribution over outcomes. Give those actions a probability of 0."
            )
        chain = chain.keep(chain.spread(live))
        backward = Chain.split(Rows.of(chain.keep(~chain.ends).matrix(states).T.tocsr()))
        rows = Rows(chain.first, chain.successors, chain.probabilities)
        # The mass that is yet to be moved on, in two floats, since far more passes through.
        visits, mass, dust = np.zeros(states), self._start.copy(), np.zeros(len(self._start))
        with suppress(np.linalg.LinAlgError):
            for _ in range(REFINEMENTS):
                step = self._solver.solve(backward, (mass + dust)[:states], 1e-9) * live
                visits += step
                _move(rows, step, mass, dust)
                if np.abs(mass + dust)[:states].sum() <= LOST_MASS:
                    return np.append(visits, (mass + dust)[states:]).clip(min=0)
        raise ConvergenceError(TOO_LONG)

    @cached_property
    def _mdp(self) -> Mdp:
        model, nothing = self.model, np.zeros(self.model.mask.size)
        mdp = Mdp(model.graph, model.mask.ravel(), nothing, nothing, model.moves.lengths, 1.0)
        return mdp.stopped(mdp.usable & ~model.is_reachable[model.graph.owners])

    @cached_property
    def _howard(self) -> Howard:
        return Howard(self._mdp, np.arange(self.model.n_states))

    def _paying(self, payoffs: Floats) -> Mdp:
        """Return the MDP that pays for the outcomes."""
        model = self.model
        table, paid = model.moves.matrix(model.n_columns), np.append(0 * model.start, payoffs)
        return self._mdp._replace(rewards=table @ paid, sizes=table @ np.abs(paid))

    def _improve(self, payoffs: Floats) -> Floats:
        """Run policy iteration from the last response, and return its values [S]."""
        howard = self._howard
        rewards = howard.per_exit(self._paying(payoffs).rewards)
        policy = howard.quickest_policy() if self._policy is None else self._policy
        slack = np.full(len(rewards), negligible(np.abs(rewards)))
        self._policy, values = howard.improve(rewards, policy, 0 * self.model.start, slack)
        self._actions[:] = howard.sources[self._policy] % self.model.n_actions
        return values


def _frozen(mask: Bools) -> Bools:
    """Return a mask that is read-only like a model's, so that one compiled kernel serves both."""
    return np.broadcast_to(np.ascontiguousarray(mask), mask.shape)


@inline_kernel
def _add(mass: Floats, dust: Floats, at: int, amount: float) -> None:
    """Add to mass[at], and keep in dust[at] exactly what that rounds away (Knuth's two-sum)."""
    total = mass[at] + amount
    share = total - mass[at]
    dust[at] += (mass[at] - (total - share)) + (amount - share)
    mass[at] = total


@kernel
def _move(chain: Rows, visits: Floats, mass: Floats, dust: Floats) -> None:
    for state in range(len(visits)):
        for entry in range(chain.first[state], chain.first[state + 1]):
            _add(mass, dust, state, -visits[state] * chain.chances[entry])
            _add(mass, dust, chain.targets[entry], visits[state] * chain.chances[entry])


@kernel
def _backward(layers: Layers, bonus: float, values: Floats, actions: Ints) -> None:
    """Each step earns `bonus` too."""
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
        values[state], actions[state] = best + bonus, choice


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
