"""Exact measures of a policy, from a model."""

from collections.abc import Iterator
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.errors import ConvergenceError
from ssbrl.linalg import EPSILON
from ssbrl.models import MarkovGame, Model, OutcomeMDP, Problem, model_of
from ssbrl.models.graphs import Graph
from ssbrl.models.starts import Contest, Occupancy, contests, is_split
from ssbrl.policies import PolicyLike, TabularPolicy, normalised, one_hot, policy_over, strategies
from ssbrl.solvers.minimax import Optimum, optimum
from ssbrl.solvers.responses import Response, ResponseOracle
from ssbrl.solvers.soonest import ending_soonest

Members: TypeAlias = list[tuple[float, Floats]]  # the weight and table [S, A] of each in a mixture

# The share of the values that rounding may leave in doubt, since a measure reports no gap.
WIDEST_ERROR = 1e-5
TOL = 1e-8  # as in solve

_optima: WeakKeyDictionary[MarkovGame, Optimum] = WeakKeyDictionary()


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
    return _outcomes(ResponseOracle(model), _members(model, policy), slice(None))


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
        return policy_over(model, _best_rival(model, policy, player))
    strategy = _only(model, strategies(model, policy, player))[0][1]
    seat = model.players - 1 - player
    mdp = model if model.players == 1 else model.facing(strategy, seat)
    return policy_over(model, ending_soonest(mdp, _optimum(mdp), TOL).row, player=seat)


def exploitability(problem: Problem, policy: PolicyLike, *, player: int = 0) -> float:
    """Return what a best response gains against a policy, which is 0 exactly at an optimum.

    For outcomes it is max_q phi(q, p), and `policy` may be the distribution p itself. With
    same_start, it is the mean over starts of that, for a rival who knows the start. For games
    and MDPs it is v* less the policy's value against a best response, averaged over the start.
    It is infinite for a policy that can be made to pay for ever.

    problem: a model, or an env that has one.
    policy: an ssbrl policy, an array [observations, actions], an SB3 model, or None for uniform.
    player: in a game, whose policy it is: 0 or 1.

    >>> dice = gym.make("ssbrl/GardnerDice-v0")
    >>> round(ssbrl.exploitability(dice, ssbrl.solve(dice).policy.greedy()), 3)
    0.167
    """
    model = model_of(problem)
    if isinstance(model, OutcomeMDP):
        responses = _responses(model, policy, player)
        return sum(contest.chance * max(best.value, 0.0) for contest, *_, best in responses)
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
    starts = game.start > 0
    shortfall = game.start[starts] @ (_optimum(game).values - values)[starts]
    return max(float(0.0 - shortfall if player else shortfall), 0.0)


def _q_error(game: MarkovGame, values: Floats) -> float:
    best, earned = (game.q(each)[game.playable] for each in (_optimum(game).values, values))
    return float(np.linalg.norm(best - earned) / (np.linalg.norm(best) or 1.0))


def visits_within(
    model: Model, weights: Floats, steps: int, discount: float = 1.0
) -> tuple[Floats, float]:
    """Return the expected visits [S] in so many steps, and the chance that play goes on after.

    weights: [S, rows of a state], the chance that each is played.
    discount: counts as a chance of ending.
    """
    backward = discount * Graph.of(model.moves.mixed(weights), model.n_states).onward.T
    visits, running = np.zeros(model.n_states), model.start
    for _ in range(steps):
        visits, running = visits + running, backward @ running
        if running.sum() < EPSILON**2:
            break
    return visits, float(running.sum())


def _members(model: OutcomeMDP, policy: PolicyLike) -> Members:
    """Return a policy's tables, once sure that they stay within what the model describes."""
    members, horizon = strategies(model, policy, 0), model.view.horizon
    for _, table in members:
        if horizon and table[~model.mask].any() and visits_within(model, table, horizon)[1] > TOL:
            raise ValueError(
                f"This policy takes unavailable actions, and so can reach the horizon of {horizon} "
                "steps, which the model leaves out. Give those actions a probability of 0, or "
                "estimate with evaluate and compare."
            )
    return members


def _outcomes(oracle: ResponseOracle, members: Members, states: Ints | slice) -> Floats:
    return np.sum([weight * oracle.outcomes(table[states]) for weight, table in members], axis=0)


def _responses(
    model: OutcomeMDP, rival: PolicyLike, player: int
) -> Iterator[tuple[Contest, ResponseOracle, Floats, Response]]:
    """Yield for each contest what the outcomes score against a rival, and the best response."""
    checks.one_of("player", player, (0,))
    is_distribution = isinstance(rival, list | tuple | np.ndarray) and np.ndim(rival) == 1
    if is_distribution and is_split(model):
        raise ValueError(
            "With same_start, one distribution over outcomes does not say what follows each "
            "start. Pass the policy."
        )
    members = [] if is_distribution else _members(model, rival)
    for contest in contests(model):
        oracle, preference = ResponseOracle(contest.model), contest.model.preference
        if is_distribution:
            outcomes = preference.checked_distribution(
                "The outcome distribution", np.asarray(rival)
            )
        else:
            outcomes = _outcomes(oracle, members, contest.states)
        payoffs = preference.matrix @ outcomes
        yield contest, oracle, payoffs, oracle.respond_surely(payoffs)


def _best_rival(model: OutcomeMDP, rival: PolicyLike, player: int) -> Floats:
    """Return weights [S, A] for one policy that is a best response from every start."""
    occupancy, actions = Occupancy(model), np.zeros(model.mask.shape)
    for contest, oracle, _, response in _responses(model, rival, player):
        actions[contest.states] = chosen = one_hot(response.actions, model.n_actions)
        if is_split(model):
            occupancy.add(contest, chosen * oracle.flow(chosen)[: len(chosen), None])
    if not is_split(model):
        return actions
    table = normalised(occupancy.total, actions + model.mask * ~actions.any(axis=1, keepdims=True))
    for contest, oracle, payoffs, response in _responses(model, rival, player):
        earned = payoffs @ oracle.outcomes(table[contest.states])
        if response.value - earned > 1e-9 * np.ptp(payoffs):
            occupancy.refuse_disputes()
    return table


def _optimum(game: MarkovGame) -> Optimum:
    if game not in _optima:
        found = optimum(game)
        game.refuse_unbounded(~np.isfinite(found.values))
        _optima[game] = _converged(found)
    return _optima[game]


def _converged(found: Optimum) -> Optimum:
    if found.error <= TOL * found.scale or found.is_rounded_within(WIDEST_ERROR):
        return found
    raise ConvergenceError(
        f"The values that this measure needs are known only to within {found.error:.3g}. Use a "
        "lower discount, or masks in place of huge penalties."
    )


def _guaranteed(game: MarkovGame, policy: PolicyLike, player: int) -> Floats:
    """Return the first player's values [S] when `player`'s policy meets its best response."""
    members = _only(game, strategies(game, policy, player))
    lost = sum(
        share * _converged(optimum(game.facing(table, 1 - player))).values
        for share, table in members
    )
    # The optimum is finite, so a policy can only be infinitely worse.
    return np.where(np.isfinite(lost), lost, np.inf) * (1 if player else -1)


def _only(game: MarkovGame, members: Members) -> Members:
    if len(members) > 1 and game.players == 2:
        raise ValueError(
            "An opponent can learn which member of a mixture it faces, so no stationary best "
            "response measures it. Measure its members one by one."
        )
    return members
