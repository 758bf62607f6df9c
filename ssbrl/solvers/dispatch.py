"""`solve`: choosing a method, and holding it to its certificate."""

from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.errors import ConvergenceError
from ssbrl.linalg import EPSILON
from ssbrl.models import MarkovGame, OutcomeMDP, Problem, model_of
from ssbrl.models.starts import contests
from ssbrl.policies import normalised, policy_over
from ssbrl.solvers import minimax, ssb
from ssbrl.solvers.responses import ResponseOracle
from ssbrl.solvers.solutions import GameSolution, OutcomeSolution
from ssbrl.solvers.soonest import ending_soonest
from ssbrl.spaces import Index

# Each method with its default cap on iterations. The first always converges, and is the default.
OUTCOME_METHODS = {
    "double_oracle": (ssb.double_oracle, 20_000),
    "lp": (ssb.linear_program, 1_000_000),
    "fictitious_play": (ssb.fictitious_play, 1_000_000),
}
GAME_METHODS = {
    "newton": (minimax.safeguarded_newton, 1_000_000),
    "shapley": (minimax.shapley, 1_000_000),
    "hoffman_karp": (minimax.hoffman_karp, 10_000),
    "pollatschek_avi_itzhak": (minimax.pollatschek_avi_itzhak, 500),
    "filar_tolwinski": (minimax.filar_tolwinski, 500),
}
# At the default tol, the share of the values up to which a gap that rounding leaves is returned.
WIDEST_GAP = 1e-2


def solve(
    problem: Problem,
    *,
    method: str | None = None,
    tol: float | None = None,
    max_iterations: int | None = None,
) -> Any:
    """Return an OutcomeSolution or a GameSolution for a model, or for an env that has one.

    At a discount of 1, in an MDP or a game in turns, it is the best policy that ends soonest.

    problem: an OutcomeMDP, a MarkovGame, or an env that has one.
    method: for outcomes, "double_oracle" (the default), "lp" or "fictitious_play". For games and
        MDPs, "newton" (the default), "shapley", "hoffman_karp", "pollatschek_avi_itzhak" or
        "filar_tolwinski".
    tol: the gap to reach, relative to the largest preference or reward, leaving out penalties that
        are never paid. Short of it, a ConvergenceError carries the best solution found. The default
        is 1e-8 (1e-3 for fictitious play), or as near to that as rounding allows.
    max_iterations: where to give up, likewise. Each method has its own default.

    "double_oracle" adds best responses to a small matrix game, and "lp" is one linear program,
    which is slow on large models. "fictitious_play" converges slowly. "newton" takes damped Newton
    steps, and falls back on value iteration ("shapley") and then on evaluating each policy against
    its best response ("hoffman_karp"). All of those converge. Full Newton steps
    ("pollatschek_avi_itzhak") can cycle, and under Armijo's rule ("filar_tolwinski") can stall.

    >>> solution = ssbrl.solve(gym.make("ssbrl/GardnerDice-v0"))
    >>> print(solution.policy.probabilities[0].round(3), solution.gap < 1e-8)
    [0.231 0.769] True
    """
    model = model_of(problem)
    if model.shared_observation is not None:
        observation = Index(model.observation_space).element(model.shared_observation)
        raise ValueError(
            f"Several states look like the observation {observation}, so no policy over "
            'observations need be optimal. Show what they differ in: pass observe="time", '
            '"return" or "start", or several of those, to WithOutcomes.'
        )
    methods: dict[str, Any] = OUTCOME_METHODS if isinstance(model, OutcomeMDP) else GAME_METHODS
    default = next(iter(methods))
    name = checks.one_of("method", default if method is None else method, methods)
    is_lenient = tol is None
    tol = (1e-3 if name == "fictitious_play" else 1e-8) if tol is None else tol
    tol = checks.number("tol", tol, low=0, above=True)
    run, most = methods[name]
    most = most if max_iterations is None else checks.whole_number("max_iterations", max_iterations)

    solver: Any = _solve_outcomes if isinstance(model, OutcomeMDP) else _solve_game
    solution, scale, is_rounded = solver(model, run, tol, most)
    if solution.gap <= tol * scale or (is_lenient and is_rounded):
        return solution
    remedy = "Rounding keeps it there. Raise tol"
    if solution.iterations >= most:
        remedy = "Raise max_iterations or tol"
    elif isinstance(model, MarkovGame) and model.discount == 1 and model.endless_states().any():
        endless = "Endless play may leave no optimum. Raise tol, or lower the discount"
        remedy = remedy if is_rounded else endless
    if name != default and not is_rounded:
        remedy = f'Use the default, method="{default}", which always converges'
    raise ConvergenceError(
        f"{name} did not converge: after {solution.iterations:,} iterations its gap is "
        f"{solution.gap:.3g}, above {tol * scale:.3g}. {remedy}.",
        solution=solution,
    )


def _solve_outcomes(
    model: OutcomeMDP, method: ssb.OutcomeMethod, tol: float, most: int
) -> tuple[OutcomeSolution, float, bool]:
    """Return the solution, what its gap is relative to, and whether only rounding is left."""
    # A little tighter, to leave room for rounding.
    occupancy, iterations = ssb.each_start(model, method, 0.9 * tol, most)
    strategy = normalised(occupancy.total, model.mask)
    outcomes, gap, scale = np.zeros(len(model.preference)), 0.0, 0.0
    for contest in contests(model):
        oracle, phi = ResponseOracle(contest.model), contest.model.preference.matrix
        flow = oracle.flow(strategy[contest.states])
        reached = flow[contest.model.n_states :]
        ceiling = min(oracle.respond_surely(phi @ reached).ceiling, (phi @ reached).max())
        rounding = (oracle.flow_error(flow) + len(phi) * EPSILON) * 2 * (reached @ phi.max(axis=0))
        outcomes[contest.outcomes] += contest.chance * reached
        gap += contest.chance * float(max(ceiling, 0.0) + rounding)
        scale += contest.chance * ssb.stakes(phi, reached) * bool(phi.any())
    if gap > tol * scale and iterations < most:
        occupancy.refuse_disputes()
    solution = OutcomeSolution(
        policy_over(model, occupancy.total), outcomes, float(gap), iterations
    )
    return solution, scale, iterations < most and gap <= 1e-6 * scale


def _solve_game(
    game: MarkovGame, method: minimax.Method, tol: float, most: int
) -> tuple[GameSolution, float, bool]:
    """Return the same for a game."""
    best = minimax.optimum(game, method=method, tol=tol, enough=tol, most=most)
    game.refuse_unbounded(~np.isfinite(best.values))
    best = ending_soonest(game, best, tol)
    policies = (policy_over(game, best.row), policy_over(game, best.column, player=1))
    value = float(game.start @ best.values)
    solution = GameSolution(*policies, best.values, value, float(best.gap), best.iterations)
    return solution, best.scale, best.is_rounded_within(WIDEST_GAP)
