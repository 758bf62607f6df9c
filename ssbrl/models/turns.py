"""Games in turns, whose tables have a row for each action of the mover, and none for pairs.

From outside they look like any other game: the player who waits has action 0 alone, and whatever
that player does is ignored. W is the larger of A and B, and `to_move` is [S] of 0 or 1.
"""

from dataclasses import replace

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.models.moves import Moves


def are_turns(masks: Bools | None, opponent_masks: Bools | None) -> bool:
    """Say whether in each row of some masks, [n, A] and [n, B], one player has action 0 alone."""
    if masks is None or opponent_masks is None:
        return False
    return not (masks[:, 1:].any(axis=1) & opponent_masks[:, 1:].any(axis=1)).any()


def by_mover(to_move: Ints, own: Floats, other: Floats) -> Floats:
    """Return [S, W]: each state's row of own [S, A] or of other [S, B], whoever moves there."""
    table = np.zeros((len(own), max(own.shape[1], other.shape[1])), own.dtype)
    for player, rows in enumerate((own, other)):
        np.copyto(table[:, : rows.shape[1]], rows, where=(to_move == player)[:, None])
    return table


def by_seat(to_move: Ints, table: Floats, actions: int, replies: int) -> tuple[Floats, Floats]:
    """Return each player's flags or chances, [S, A] and [S, B], given the mover's, [S, W]."""
    own, other = (
        np.where((to_move == player)[:, None], table[:, :size], np.arange(size) == 0)
        for player, size in enumerate((actions, replies))
    )
    return own, other


def left_to(
    player: int, to_move: Ints, moves: Moves, strategy: Floats, playable: Bools, actions: int
) -> Moves:
    """Return `actions` rows a state for one player. In the other's turn, row 0 is `strategy`."""
    usable = playable[:, :, 0]
    own = np.ones((len(usable), actions))
    weights = by_mover(to_move, *((strategy, own) if player else (own, strategy)))
    # As in an env, an unavailable action counts as the first available one.
    weights[np.arange(len(usable)), usable.argmax(axis=1)] += weights.sum(axis=1, where=~usable)
    weights[to_move == player] = 1.0
    first = np.where(
        (to_move == player)[:, None] | (np.arange(actions) == 0),
        moves.first[:-1].reshape(usable.shape)[:, :actions],
        moves.first[usable.shape[1] :: usable.shape[1], None],
    )
    chances = moves.probabilities * moves.spread(weights)
    return replace(moves, first=np.append(first, moves.first[-1]), probabilities=chances)
