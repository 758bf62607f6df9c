"""What the policies that a learner is held against score on a model."""

from contextlib import suppress
from typing import Any

import numpy as np

from ssbrl.errors import ConvergenceError
from ssbrl.metrics.exact import exploitability, policy_error, visits_within
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.policies import PolicyLike, strategies
from ssbrl.solvers import GameSolution, solve
from ssbrl.solvers.responses import ResponseOracle
from ssbrl.solvers.turns import on_rows

UNIFORM, OPTIMUM, RICHEST = "uniform policy", "optimum", "best expected reward"


def references_for(model: OutcomeMDP | MarkovGame | None, column: str) -> dict[str, float]:
    """Return what those policies would show in a column of a history, as far as it is known."""
    measures: dict[str, Any] = {"exploitability": exploitability, "policy_error": policy_error}
    has_rewards = isinstance(model, OutcomeMDP) and model.rewards.any()
    if has_rewards:
        measures["mean_return"] = mean_reward
    if model is None or (measure := measures.get(column)) is None:
        return {}
    heights = {UNIFORM: measure(model, None)}
    with suppress(ValueError, ConvergenceError):  # as where a loop pays for ever
        heights[OPTIMUM] = measure(model, solve(model).policy) if column == "mean_return" else 0.0
        if isinstance(model, OutcomeMDP) and has_rewards:
            heights[RICHEST] = round(measure(model, solve(model.as_mdp()).policy), 9)
    return {name: height for name, height in heights.items() if np.isfinite(height)}


def mean_reward(model: OutcomeMDP, policy: PolicyLike) -> float:
    """Return a policy's expected total reward."""
    oracle = ResponseOracle(model)
    return sum(
        weight * float(oracle.flow(table)[: model.n_states] @ (table * model.rewards).sum(axis=1))
        for weight, table in strategies(model, policy, 0)
    )


def return_within(game: MarkovGame, solution: GameSolution, steps: int) -> float:
    """Return the return that a solution's policies expect in so many steps."""
    policies = (solution.policy, solution.opponent_policy)
    row, column = on_rows(game, *(each.probabilities[game.observations] for each in policies))
    weights = row[:, :, None] * column[:, None, :]
    visits, _ = visits_within(game, weights.reshape(game.n_states, -1), steps, game.discount)
    return float(visits @ (weights * game.mean_rewards).sum(axis=(1, 2)))
