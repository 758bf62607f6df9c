"""What the policies that a learner is held against score on a model."""

from contextlib import suppress
from typing import Any

import numpy as np

from ssbrl.errors import ConvergenceError
from ssbrl.metrics.exact import exploitability, policy_error, visits_within
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.policies import Policy, PolicyLike, one_hot, policy_over, strategies
from ssbrl.solvers import GameSolution, solve
from ssbrl.solvers.responses import ResponseOracle
from ssbrl.solvers.turns import on_rows

UNIFORM, OPTIMUM, RICHEST = "uniform policy", "optimum", "best expected reward"
# With so few transitions, a slow method is done long before a quick one has been compiled.
FEW_TRANSITIONS = 10_000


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
        is_loss = column != "mean_return"
        heights[OPTIMUM] = 0.0 if is_loss else measure(model, optimal_policy(model))
        if isinstance(model, OutcomeMDP) and has_rewards:
            heights[RICHEST] = round(measure(model, richest_policy(model)), 9)
    return {name: height for name, height in heights.items() if np.isfinite(height)}


def optimal_policy(model: OutcomeMDP | MarkovGame) -> Policy:
    if isinstance(model, OutcomeMDP) and len(model.moves.successors) <= FEW_TRANSITIONS:
        with suppress(ConvergenceError):
            return solve(model, method="lp").policy
    return solve(model).policy


def richest_policy(model: OutcomeMDP) -> Policy:
    """Return the policy with the best expected total reward."""
    if model.order is None or len(model.moves.successors) > FEW_TRANSITIONS:
        return solve(model.as_mdp()).policy
    onward, values = model.moves.matrix(model.n_columns), np.zeros(model.n_columns)
    rewards = np.where(model.mask, model.rewards, -np.inf)
    for _ in model.order:  # Without cycles, no episode has more steps than there are states.
        q = rewards + (onward @ values).reshape(rewards.shape)
        values[: model.n_states] = q.max(axis=1)
    return policy_over(model, one_hot(q.argmax(axis=1), model.n_actions))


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
