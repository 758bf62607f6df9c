"""Of the best policies at a discount of 1, the one that ends soonest.

Waiting costs nothing there, so a policy can be optimal and yet dawdle past any time limit. The
fewest expected steps, by the actions that tie for best, is a shortest-path problem. Its solution
is kept only if it is proven to be as good.
"""

from contextlib import suppress

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.errors import ConvergenceError
from ssbrl.models import MarkovGame
from ssbrl.policies import one_hot
from ssbrl.solvers.howard import Howard, Mdp
from ssbrl.solvers.minimax import Optimum
from ssbrl.solvers.strategy_iteration import TIE, best_reply

LEAST_SAVING = 1e-9  # in steps


def ending_soonest(game: MarkovGame, best: Optimum, tol: float) -> Optimum:
    """Return an optimum whose gap is still within tol, and whose players waste no steps.

    Where both players choose at once, a tie is no sign of a safe action, so nothing changes.
    """
    if game.discount < 1 or not game.is_turn_based or best.is_soonest:
        return best
    strategies, losses = [best.row, best.column], [0.0]
    is_game = game.n_opponent_actions > 1
    for player in range(1 + is_game):
        mdp = game.facing(strategies[1 - player], player) if is_game else game
        values = -best.values if player else best.values
        with suppress(ConvergenceError):
            quickest = _quickest(mdp, strategies[player], values)
            if (quickest != strategies[player]).any():
                loss = float((values + best_reply(game, quickest, player, best.values).upper).max())
                if best.gap + loss <= tol * best.scale:
                    strategies[player], losses = quickest, [*losses, loss]
    return best._replace(row=strategies[0], column=strategies[1], error=best.error + max(losses))


def _quickest(game: MarkovGame, strategy: Floats, values: Floats) -> Floats:
    """Return an MDP's quickest strategy [S, A] among the actions that tie with this one's."""
    graph, played = game.graph, strategy.ravel() > 0
    sizes = graph.onward @ np.abs(values) + game.reward_sizes.ravel()
    is_level = game.q(values).ravel() >= values[graph.owners] - TIE * sizes
    tied = played | (is_level & game.playable.ravel())
    if (tied == played).all():
        return strategy
    # To come to rest in a loop is to end, where no best action leads to a real ending.
    resting = graph.end_components(played).inside & np.isinf(graph.distances(tied))[graph.owners]
    mdp = Mdp.of(game)._replace(usable=tied, rewards=-np.ones(len(tied))).stopped(resting)
    howard = Howard(mdp, np.arange(game.n_states))
    costs, policy = howard.per_exit(mdp.rewards), howard.ending_policy(1.0 * played[howard.sources])
    policy, _ = howard.improve(costs, policy, 0 * values, np.full(len(costs), LEAST_SAVING))
    return one_hot(howard.sources[policy] % game.n_actions, game.n_actions)
