"""Exact measures of a policy, from a model."""

from weakref import WeakKeyDictionary

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.models import MarkovGame, OutcomeMDP, Problem, model_of
from ssbrl.policies import PolicyLike, TabularPolicy, one_hot, policy_over, strategies
from ssbrl.solvers.bellman import Bellman
from ssbrl.solvers.minimax import optimum
from ssbrl.solvers.responses import ResponseOracle

_optimal_values: WeakKeyDictionary[MarkovGame, Floats] = WeakKeyDictionary()


def outcome_distribution(problem: Problem, policy: PolicyLike) -> Floats:
    """Return [F], the chance of each outcome under a policy, in the order of the labels.

    problem: a model, or an env that has one.
    policy: an ssbrl policy, an array [observations, actions], an SB3 model, or None for uniform.

    >>> winning = ssbrl.Preference.dominance([0, 1], labels=["lose", "win"])
    >>> model = ssbrl.OutcomeMDP([[[0, 1, 0], [0, 0.5, 0.5]]], winning)
    >>> ssbrl.outcome_distribution(model, None)
    array([0.75, 0.25])
    """
    model = model_of(problem)
    if not isinstance(model, OutcomeMDP):
        raise ValueError("This problem has rewards but no outcomes. Wrap its env in WithOutcomes.")
    return _outcomes(ResponseOracle(model), policy)


def best_response(problem: Problem, policy: PolicyLike, *, player: int = 0) -> TabularPolicy:
    """Return the policy that does best against a policy, or against a distribution over outcomes.

    In a game it is the other player's. In an MDP, which has no other player, it is the optimum.

    problem: a model, or an env that has one.
    policy: an ssbrl policy, an array [observations, actions], an SB3 model, or None for uniform.
    player: in a game, whose policy it is: 0 or 1.

    >>> dice = gym.make("ssbrl/GardnerDice-v0")
    >>> ssbrl.best_response(dice, None)
    TabularPolicy(8 observations, 2 actions)
    """
    model = model_of(problem)
    if isinstance(model, OutcomeMDP):
        return policy_over(model, one_hot(_respond(model, policy, player)[0], model.n_actions))
    strategy = _only(model, strategies(model, policy, player))[0][1]
    if model.players == 1:
        return policy_over(model, optimum(model).row)
    return policy_over(model, optimum(_reply(model, strategy, player)).row, player=1 - player)


def exploitability(problem: Problem, policy: PolicyLike, *, player: int = 0) -> float:
    """Return what a best response gains against a policy, which is 0 exactly at an optimum.

    For outcomes it is max_q phi(q, p), and `policy` may be the distribution p itself. For games
    and MDPs it is v* less the policy's value against a best response, averaged over the start.

    problem: a model, or an env that has one.
    policy: an ssbrl policy, an array [observations, actions], an SB3 model, or None for uniform.
    player: in a game, whose policy it is: 0 or 1.

    >>> dice = gym.make("ssbrl/GardnerDice-v0")
    >>> round(ssbrl.exploitability(dice, ssbrl.solve(dice).policy.greedy()), 3)
    0.167
    """
    model = model_of(problem)
    if isinstance(model, OutcomeMDP):
        return max(_respond(model, policy, player)[1], 0.0)
    return _shortfall(model, _guaranteed(model, policy, player), player)


def policy_error(problem: Problem, policy: PolicyLike, *, player: int = 0) -> float:
    """Return |Q* - Q_mu| / |Q*| over the available (s, a, b), as in Perolat et al. (2016).

    Q_mu is the policy's Q against a best response. Where Q* = 0, it is the numerator alone.

    problem: a model, or an env that has one.
    policy: an ssbrl policy, an array [observations, actions], an SB3 model, or None for uniform.
    player: in a game, whose policy it is: 0 or 1.

    >>> mdp = ssbrl.MarkovGame([[[1], [1]]], [[1, 0]], 0.5)
    >>> round(ssbrl.policy_error(mdp, [[0, 1]]), 3)
    0.632
    """
    game = model_of(problem)
    if not isinstance(game, MarkovGame):
        raise ValueError(
            "policy_error is for games and MDPs. For outcomes use exploitability, or pass "
            "model.as_mdp() to judge by expected reward."
        )
    return _q_error(game, _guaranteed(game, policy, player))


def game_measures(game: MarkovGame, policy: PolicyLike) -> dict[str, float]:
    """Return both measures of the first player's policy, for the price of one best response."""
    values = _guaranteed(game, policy, 0)
    return {"exploitability": _shortfall(game, values, 0), "policy_error": _q_error(game, values)}


def _shortfall(game: MarkovGame, values: Floats, player: int) -> float:
    shortfall = game.start @ (_optimum(game) - values)
    return max(float(-shortfall if player else shortfall), 0.0)


def _q_error(game: MarkovGame, values: Floats) -> float:
    bellman = Bellman(game)
    best, earned = (bellman.q(each)[game.playable] for each in (_optimum(game), values))
    return float(np.linalg.norm(best - earned) / (np.linalg.norm(best) or 1.0))


def _outcomes(oracle: ResponseOracle, policy: PolicyLike) -> Floats:
    parts = strategies(oracle.model, policy, 0)
    return np.sum([weight * oracle.outcomes(strategy) for weight, strategy in parts], axis=0)


def _respond(model: OutcomeMDP, rival: PolicyLike, player: int) -> tuple[Ints, float]:
    checks.one_of("player", player, (0,))
    oracle = ResponseOracle(model)
    if isinstance(rival, list | tuple | np.ndarray) and np.ndim(rival) == 1:
        outcomes = model.preference.checked_distribution("The outcome distribution", rival)
    else:
        outcomes = _outcomes(oracle, rival)
    return oracle.respond(model.preference.matrix @ outcomes)


def _optimum(game: MarkovGame) -> Floats:
    if game not in _optimal_values:
        _optimal_values[game] = optimum(game).estimate
    return _optimal_values[game]


def _guaranteed(game: MarkovGame, policy: PolicyLike, player: int) -> Floats:
    """Return the first player's values [S] when `player`'s policy meets its best response."""
    parts = _only(game, strategies(game, policy, player))
    replies = [weight * optimum(_reply(game, part, player)).estimate for weight, part in parts]
    return np.sum(replies, axis=0) * (1 if player else -1)


def _reply(game: MarkovGame, strategy: Floats, player: int) -> MarkovGame:
    return game.facing(strategy, 1 - player).discounted(game.discount)


def _only(game: MarkovGame, parts: list[tuple[float, Floats]]) -> list[tuple[float, Floats]]:
    if len(parts) > 1 and game.players == 2:
        raise ValueError(
            "An opponent can learn which member of a mixture it faces, so no stationary best "
            "response measures it. Measure its members one by one."
        )
    return parts
