"""Both players' strategies, each proven by solving the MDP of its best response.

This needs no bound on the length of play, and it keeps each state's own digits. So it takes over
where play can be endless, and where rounding stops the methods that iterate on values.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats
from ssbrl.models import MarkovGame
from ssbrl.policies import normalised, one_hot
from ssbrl.solvers.howard import Mdp
from ssbrl.solvers.sweeps import swept
from ssbrl.solvers.total_reward import Bounds, bounded_optimum
from ssbrl.solvers.turns import on_rows, stage_equilibria

LATER_SWEEPS = 20
TIE = 1e-13


class Bracket(NamedTuple):
    """lower <= what `row` secures <= v* <= what `column` concedes <= upper, in every state."""

    row: Floats  # [S, A]
    column: Floats  # [S, B]
    values: Floats  # [S]
    lower: Floats  # [S]
    upper: Floats  # [S]
    drift: float


def strategy_iteration(game: MarkovGame, values: Floats) -> Iterator[Bracket]:
    """Yield brackets from a guess at the values, for as long as either strategy improves.

    Each is Hoffman and Karp's (1966) iteration for one player.
    """
    if game.n_opponent_actions == 1:
        best = bounded_optimum(Mdp.of(game), values if values.any() else None)
        row = one_hot(best.policy % game.n_actions, game.n_actions)
        yield Bracket(row, np.ones((len(row), 1)), *best[1:])
        return
    guesses = [values, values]
    strategies = [_greedy(game, values, player) for player in (0, 1)]
    replies = [best_reply(game, strategies[player], player, values) for player in (0, 1)]
    improving = [0, 1]
    while improving:
        yield _bracket(strategies, replies)
        for player in improving.copy():
            secured = replies[player].values * (1 if player else -1)
            is_finite = np.isfinite(secured)
            guess = swept(game, np.where(is_finite, secured, guesses[player]), LATER_SWEEPS)
            strategy = _greedy(game, guess, player)
            reply, guesses[player] = best_reply(game, strategy, player, guess), guess
            if not is_finite.all() or _concedes_less(reply, replies[player]):
                strategies[player], replies[player] = strategy, reply
            else:
                improving.remove(player)


def from_discounted(
    game: MarkovGame, row: Floats, column: Floats, values: Floats, small: float
) -> Bracket:
    """Return a bracket at discount 1, from the solution at a discount just below it.

    That is nearly optimal where its player is ahead. Elsewhere its `small` chances would add up
    over endless play, so they go (Thuijsman and Vrieze, 1992).
    """
    strategies = []
    for strategy, lead in ((row, values), (column, -values)):
        is_ahead = lead[:, None] > small * np.abs(values).max()
        is_kept = is_ahead | (strategy >= small * strategy.max(axis=1, keepdims=True))
        strategies.append(normalised(strategy * is_kept, is_kept))
    return _bracket(
        strategies, [best_reply(game, strategies[each], each, values) for each in (0, 1)]
    )


def _bracket(strategies: list[Floats], replies: list[Bounds]) -> Bracket:
    with np.errstate(invalid="ignore"):
        middle = replies[1].values / 2 - replies[0].values / 2
    drift = max(reply.drift for reply in replies)
    return Bracket(strategies[0], strategies[1], middle, -replies[0].upper, replies[1].upper, drift)


def _concedes_less(new: Bounds, old: Bounds) -> bool:
    """Say whether a reply earns surely less. It never earns more, unless rounding is at work."""
    widths = (old.upper - old.lower) + np.finfo(float).tiny
    with np.errstate(over="ignore"):
        gains = (old.values - new.values) / widths
    return bool(gains.max() > max(2.0, -2 * gains.min()))


def best_reply(game: MarkovGame, strategy: Floats, player: int, values: Floats) -> Bounds:
    """Return what the other player can win against a strategy of `player`."""
    mdp = Mdp.of(game.facing(strategy, 1 - player))
    return bounded_optimum(mdp, values if player else -values)


def _greedy(game: MarkovGame, values: Floats, player: int) -> Floats:
    """Return a strategy that is greedy for some values, and that breaks ties as they require.

    Where nothing is discounted, waiting ties with the best move. A player who is ahead has to make
    progress, and one who is behind should stall for ever if that is possible.
    """
    q = game.q(values)
    games = stage_equilibria(game, q)
    strategy = games.column if player else games.row
    if game.discount < 1:
        return strategy
    graph = game.graph
    choices = [mask.sum(axis=1) > 1 for mask in (game.mask, game.opponent_mask)]
    own, theirs = choices[player] & ~choices[1 - player], choices[1 - player] & ~choices[player]
    sizes = (graph.onward @ np.abs(values)).reshape(q.shape) + game.reward_sizes
    tied: Bools = game.playable & (np.abs(q - games.lower[:, None, None]) <= TIE * sizes)
    row, column = on_rows(game, games.row, games.column)
    played = row[:, :, None] * column[:, None, :] > 0
    tied = (played | (tied & (own | theirs)[:, None, None])).ravel()

    ahead, behind = (values < 0, values > 0) if player else (values > 0, values < 0)
    progress = graph.heading(tied, graph.distances(tied, ~ahead, theirs))
    is_safe = np.isinf(graph.distances(tied, ~behind, own))
    stalling = graph.best(1.0 * (tied & ~graph.leaves(is_safe)))
    rows = np.where(is_safe, stalling, progress)
    actions = np.divmod(game.pairs_of(rows)[1], game.n_opponent_actions)[player]
    return np.where(
        (own & (ahead | is_safe))[:, None], one_hot(actions, strategy.shape[1]), strategy
    )
