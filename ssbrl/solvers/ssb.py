"""Three ways to an unbeatable policy of an OutcomeMDP.

Each returns occupancies [S, A], the expected number of times that each action is taken in each
state, and its number of iterations. Normalised by state, occupancies are one randomised policy with
the same outcomes as the mixture that they came from. The largest entry of `phi` is scaled to 1.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints
from ssbrl.errors import ConvergenceError
from ssbrl.matrix_games import HIGHS_OPTIONS, equilibria
from ssbrl.models import OutcomeMDP
from ssbrl.models.starts import Occupancy, contests
from ssbrl.solvers.bellman import OUTLIER
from ssbrl.solvers.responses import ResponseOracle

OutcomeMethod: TypeAlias = Callable[[ResponseOracle, Floats, float, int], tuple[Floats, int]]

IDLE_ROUNDS = 15
PLAIN_ROUNDS = 15
PULL = 0.6


def each_start(
    model: OutcomeMDP, method: OutcomeMethod, tol: float, max_iterations: int
) -> tuple[Occupancy, int]:
    """Run a method on each of a model's contests. Return their sum, and the most iterations."""
    occupancy, iterations = Occupancy(model), 0
    for contest in contests(model):
        oracle, phi = ResponseOracle(contest.model), contest.model.preference.matrix
        found, taken = method(oracle, phi / (phi.max() or 1.0), tol, max_iterations)
        occupancy.add(contest, found)
        iterations = max(iterations, taken)
    return occupancy, iterations


def stakes(phi: Floats, outcomes: Floats) -> float:
    """Return the largest preference, unless it dwarfs those against the outcomes that occur."""
    defeats = phi.max(axis=0)
    if not defeats.any():
        return 1.0
    usual = max(outcomes @ defeats, defeats[defeats > 0].min())
    return float(defeats.max() if defeats.max() <= OUTLIER * usual else usual)


def double_oracle(
    oracle: ResponseOracle, phi: Floats, tol: float, max_iterations: int
) -> tuple[Floats, int]:
    """Grow a set of policies by best responses to their equilibrium (Gilbert et al., 2015)."""
    members = [oracle.respond(phi.mean(axis=1))[0]]
    outcomes, last_used = oracle.outcomes(members[0])[None], np.zeros(1)
    weights, best_gap, best = np.ones(1), np.inf, (members, np.ones(1))
    anchor, anchor_gap, pull = outcomes[0], np.inf, 0.0
    for iteration in range(1, max_iterations + 1):
        mixed = weights @ outcomes
        rival = mixed + pull * (anchor - mixed)
        response, gap = oracle.respond(phi @ rival)
        if gap < anchor_gap:
            anchor, anchor_gap = rival, gap
        if pull == 0 and gap < best_gap:
            best_gap, best = gap, (members, weights)
        if pull == 0 and gap <= tol and gap <= tol * stakes(phi, mixed):
            break
        reached, was_pulled = oracle.outcomes(response), pull > 0
        # The equilibrium of a few policies swings about. Responding to a point that is nearer the
        # best so far finds better ones (Wentges, 1997), for as long as they beat the equilibrium.
        is_worth = anchor_gap > tol and reached @ phi @ mixed > tol
        pull = PULL if is_worth and PLAIN_ROUNDS <= iteration < max_iterations - 1 else 0.0
        if (outcomes == reached).all(axis=1).any():
            if not was_pulled:
                break  # Only rounding keeps the gap open.
            pull = 0.0
            continue
        # Idle policies slow the small game down. Patience grows, so that none is dropped for ever.
        last_used[weights > 0] = iteration
        kept = np.flatnonzero(last_used > iteration - IDLE_ROUNDS - iteration // 25)
        members = [*(members[k] for k in kept), response]
        outcomes = np.concatenate([outcomes[kept], reached[None]])
        last_used = np.append(last_used[kept], iteration)
        weights = equilibria((outcomes @ phi @ outcomes.T)[None]).row[0]

    occupancy = np.zeros(oracle.model.mask.shape)
    for member, weight in zip(*best, strict=True):
        if weight > 0:
            _add(occupancy, member, weight * oracle.flow(member))
    return occupancy, iteration


def fictitious_play(
    oracle: ResponseOracle, phi: Floats, tol: float, max_iterations: int
) -> tuple[Floats, int]:
    """Best-respond to the average of all earlier responses (Gilbert et al., 2016, Algorithm 1)."""
    occupancy, total = np.zeros(oracle.model.mask.shape), np.zeros(len(phi))
    best_gap, best = np.inf, occupancy
    response, _ = oracle.respond(phi.mean(axis=1))
    for iteration in range(1, max_iterations + 1):
        flow = oracle.flow(response)
        _add(occupancy, response, flow)
        total += flow[len(occupancy) :]
        response, gap = oracle.respond(phi @ total / iteration)
        if gap < best_gap:
            best_gap, best = gap, occupancy / iteration
        if gap <= tol and gap <= tol * stakes(phi, total / iteration):
            break
    return best, iteration


def linear_program(
    oracle: ResponseOracle, phi: Floats, tol: float, max_iterations: int
) -> tuple[Floats, int]:
    """Solve one LP in the occupancies x, their outcomes p, and a best response's values v.

    Minimise start' v, where x is a flow that ends in p, and v bounds every action's value when the
    outcomes pay phi p.
    """
    from scipy.optimize import linprog

    model = oracle.model
    live = np.flatnonzero(model.is_reachable)
    rows = np.flatnonzero(model.mask & model.is_reachable[:, None])
    table = model.moves.matrix(model.n_columns)[rows]
    leaving = sparse.eye_array(model.n_states, format="csr")[rows // model.n_actions][:, live]
    balance, ending = leaving - table[:, live], table[:, model.n_states :]
    identity, no_x = sparse.eye_array(len(phi)), sparse.csr_array((len(rows), len(rows)))
    # The payoffs phi p are variables of their own, which keeps the constraints sparse.
    blocks = [
        [no_x, None, ending, -balance],
        [balance.T, None, None, None],
        [ending.T, -identity, None, None],
        [None, sparse.csr_array(phi), -identity, None],
    ]
    constraints = sparse.block_array(blocks, format="csr")
    free = 2 * len(phi) + len(live)
    found = linprog(
        np.concatenate([np.zeros(len(rows) + 2 * len(phi)), model.start[live]]),
        A_ub=constraints[: len(rows)],
        b_ub=np.zeros(len(rows)),
        A_eq=constraints[len(rows) :],
        b_eq=np.concatenate([model.start[live], np.zeros(2 * len(phi))]),
        bounds=[(0, None)] * len(rows) + [(None, None)] * free,
        method="highs-ipm",
        options={**HIGHS_OPTIONS, "maxiter": max_iterations},
    )
    occupancy = np.zeros(model.mask.shape)
    if found.x is not None:
        occupancy.flat[rows] = found.x[: len(rows)].clip(min=0)
    elif found.status != 1:
        raise ConvergenceError(f'HiGHS failed: {found.message} Use method="double_oracle".')
    return occupancy, int(found.nit)


def _add(occupancy: Floats, actions: Ints, flow: Floats) -> None:
    occupancy[np.arange(len(actions)), actions] += flow[: len(actions)]
