"""Shapley's iteration in place, one strongly connected component after another."""

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.compiled import inline_kernel, kernel
from ssbrl.linalg import Components, Rows, row_product, swept_state
from ssbrl.matrix_games.simplex import Answers, Scratch, scratch_for, solve_any
from ssbrl.models import MarkovGame
from ssbrl.solvers.turns import swept_in_turns

ACCURACY = 1e-14


def swept(game: MarkovGame, values: Floats, most: int, *, order: Ints | None = None) -> Floats:
    """Return values [S] after up to `most` sweeps of each component: v*, if play cannot loop.

    order: all the states, to sweep together instead, and roughly: no matrix game is solved, and a
        value moves only as far as pure strategies show that it must.
    """
    if game.to_move is not None:
        return swept_in_turns(game, values, most, 0.0).values
    values, (_, rows, columns) = values.copy(), game.shape
    out = Answers(np.zeros((1, rows)), np.zeros((1, columns)), *np.empty((3, 1)))
    tables = (game.onward, game.mean_rewards.ravel(), game.discount)
    masks = (game.mask.copy(), game.opponent_mask.copy())
    scratch = (np.zeros((1, rows, columns)), scratch_for(rows, columns), out)
    parts = game.components if order is None else Components(0 * order, order, np.r_[0, len(order)])
    _sweep(parts, *tables, *masks, most, order is not None, values, *scratch)
    return values


@inline_kernel
def _pure_bounds(q: Floats, mask: Bools, opponent_mask: Bools) -> tuple[float, float]:
    maximin, minimax = -np.inf, np.inf
    for a in range(q.shape[0]):
        worst = np.inf if mask[a] else -np.inf
        for b in range(q.shape[1]):
            worst = min(worst, q[a, b] if opponent_mask[b] else np.inf)
        maximin = max(maximin, worst)
    for b in range(q.shape[1]):
        worst = -np.inf if opponent_mask[b] else np.inf
        for a in range(q.shape[0]):
            worst = max(worst, q[a, b] if mask[a] else -np.inf)
        minimax = min(minimax, worst)
    return maximin, minimax


@kernel
def _sweep(
    parts: Components,
    rows: Rows,
    rewards: Floats,
    discount: float,
    mask: Bools,
    opponent_mask: Bools,
    most: int,
    is_rough: bool,
    values: Floats,
    q: Floats,
    work: Scratch,
    out: Answers,
) -> None:
    _, actions, replies = q.shape
    for part in range(len(parts.bounds) - 1):
        for turn in range(most):
            change = size = 0.0
            for step in range(parts.bounds[part + 1] - parts.bounds[part]):
                s = swept_state(parts, part, turn, step)
                for a in range(actions):
                    for b in range(replies):
                        if mask[s, a] and opponent_mask[s, b]:
                            row = (s * actions + a) * replies + b
                            q[0, a, b] = rewards[row] + discount * row_product(rows, row, values)
                value, minimax = _pure_bounds(q[0], mask[s], opponent_mask[s])
                if is_rough:
                    value = min(max(value, values[s]), minimax)
                elif value < minimax:
                    out.row[0, :], out.column[0, :] = 0.0, 0.0
                    solve_any(q, mask[s : s + 1], opponent_mask[s : s + 1], work, out)
                    # It is only a guess, so the pure bounds are check enough.
                    value = min(max(value, (out.lower[0] + out.upper[0]) / 2), minimax)
                change, size = max(change, abs(value - values[s])), max(size, abs(value))
                values[s] = value
            if change <= ACCURACY * size:
                break
