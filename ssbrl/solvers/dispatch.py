"""`solve`: choosing a method, and holding it to its certificate."""

from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.errors import ConvergenceError
from ssbrl.models import MarkovGame, OutcomeMDP, Problem, model_of
from ssbrl.policies import normalised, policy_over
from ssbrl.solvers import minimax, ssb
from ssbrl.solvers.bellman import Bellman
from ssbrl.solvers.responses import ResponseOracle
from ssbrl.solvers.solutions import GameSolution, OutcomeSolution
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


def solve(
    problem: Problem,
    *,
    method: str | None = None,
    tol: float | None = None,
    max_iterations: int | None = None,
) -> Any:
    """Return an OutcomeSolution or a GameSolution for a model, or for an env that has one.

    problem: an OutcomeMDP, a MarkovGame, or an env that has one.
    method: for outcomes, "double_oracle" (the default), "lp" or "fictitious_play". For games and
        MDPs, "newton" (the default), "shapley", "hoffman_karp", "pollatschek_avi_itzhak" or
        "filar_tolwinski".
    tol: the gap to reach, relative to the largest preference or reward: 1e-8 by default, or 1e-3
        for fictitious play. Short of it, a ConvergenceError carries the best solution found.
    max_iterations: where to give up, likewise. Each method has its own default.

    >>> solution = ssbrl.solve(gym.make("ssbrl/GardnerDice-v0"))
    >>> print(solution.policy.probabilities[0].round(3), solution.gap < 1e-8)
    [0.231 0.769] True
    """
    model = model_of(problem)
    if model.shared_observation is not None:
        observation = Index(model.observation_space).element(model.shared_observation)
        raise ValueError(
            f"Several states look like the observation {observation}, so no policy over "
            'observations need be optimal. Pass observe=("time",) or ("time", "return") to '
            "WithOutcomes."
        )
    methods: dict[str, Any] = OUTCOME_METHODS if isinstance(model, OutcomeMDP) else GAME_METHODS
    default = next(iter(methods))
    name = checks.one_of("method", default if method is None else method, methods)
    tol = (1e-3 if name == "fictitious_play" else 1e-8) if tol is None else tol
    tol = checks.number("tol", tol, low=0, above=True)
    run, most = methods[name]
    most = most if max_iterations is None else checks.whole_number("max_iterations", max_iterations)

    solver: Any = _solve_outcomes if isinstance(model, OutcomeMDP) else _solve_game
    solution, scale = solver(model, run, tol, most)
    if not solution.gap <= tol * scale:
        remedy = "Rounding keeps it there. Raise tol"
        if solution.iterations >= most:
            remedy = "Raise max_iterations or tol"
        if name != default:
            remedy = f'Use the default, method="{default}", which always converges'
        raise ConvergenceError(
            f"{name} did not converge: after {solution.iterations:,} iterations its gap is "
            f"{solution.gap:.3g}, above {tol * scale:.3g}. {remedy}.",
            solution=solution,
        )
    return solution


def _solve_outcomes(
    model: OutcomeMDP, method: ssb.OutcomeMethod, tol: float, most: int
) -> tuple[OutcomeSolution, float]:
    oracle, phi = ResponseOracle(model), model.preference.matrix
    scale = float(phi.max()) or 1.0
    # A little tighter, so that rounding cannot push the recomputed gap past tol.
    occupancy, iterations = method(oracle, phi / scale, 0.999 * tol, most)
    outcomes = oracle.outcomes(normalised(occupancy, model.mask))
    gap = max(oracle.respond(phi @ outcomes)[1], 0.0)
    return OutcomeSolution(policy_over(model, occupancy), outcomes, gap, iterations), scale


def _solve_game(
    game: MarkovGame, method: minimax.Method, tol: float, most: int
) -> tuple[GameSolution, float]:
    scale = minimax.reward_scale(game) or 1.0
    best, iterations = minimax.iterate(Bellman(game), method, tol * scale, most)
    values = best.estimate
    policies = (policy_over(game, best.row), policy_over(game, best.column, player=1))
    rounding = 4 * float(np.spacing(np.abs(values).max())) if values.any() else 0.0
    gap = max(float(best.gap), rounding)
    return GameSolution(*policies, values, float(game.start @ values), gap, iterations), scale
