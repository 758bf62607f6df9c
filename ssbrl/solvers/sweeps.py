"""Value iteration in place, one strongly connected component after another.

One kernel serves where a single player chooses in each state, and one where both do at once.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.compiled import inline_kernel, kernel
from ssbrl.linalg import Components, Rows, row_product
from ssbrl.matrix_games.simplex import Answers, Scratch, scratch_for, solve_any
from ssbrl.models import MarkovGame

ACCURACY = 1e-14


class Turns(NamedTuple):
    """An MDP or a game in turns. State s chooses among the rows owned[s]:owned[s + 1]."""

    rows: Rows
    owned: Ints  # [S + 1]
    rewards: Floats  # [rows], to the player who moves; -inf where the row is unavailable
    to_move: Ints  # [S], as int8
    discount: float
    toll: float = 0.0  # what the first player pays on every step

    @classmethod
    def of(cls, game: MarkovGame) -> "Turns":
        to_move = np.zeros(game.n_states, np.int8) if game.to_move is None else game.to_move
        paid = game.mean_rewards * (1 - 2 * to_move)[:, None, None]
        owned = np.arange(game.n_states + 1) * game.shape[1]
        rewards = np.where(game.playable, paid, -np.inf).ravel()
        return cls(game.onward, owned, rewards, to_move, game.discount)

    @classmethod
    def of_mdp(cls, rows: Rows, owned: Ints, rewards: Floats) -> "Turns":
        """Return an MDP whose chances take in its discount."""
        return cls(rows, owned, rewards, np.zeros(len(owned) - 1, np.int8), 1.0)


class Limits(NamedTuple):
    """A component has settled once no value moves by more than absolute + relative * largest."""

    sweeps: int  # the most of each component
    absolute: float = 0.0
    relative: float = 0.0
    tie: float = 0.0  # the share of its value by which a row must beat the one that is held
    gives_up: bool = False  # whether to stop at the first component that does not settle


def swept(game: MarkovGame, values: Floats, most: int, *, order: Ints | None = None) -> Floats:
    """Return values [S] after up to `most` sweeps of each component: v*, if play cannot loop.

    order: all the states, to sweep together instead, and roughly: no matrix game is solved, and a
        value moves only as far as pure strategies show that it must.
    """
    values, (_, rows, columns) = values.copy(), game.shape
    parts = game.components if order is None else Components.single(order)
    if columns == 1:
        limits = Limits(most, relative=ACCURACY)
        sweep_turns(parts, Turns.of(game), limits, values, np.full(len(values), -1))
        return values
    out = Answers(np.zeros((1, rows)), np.zeros((1, columns)), *np.empty((3, 1)))
    tables = (game.onward, game.mean_rewards.ravel(), game.discount)
    masks = (game.mask.copy(), game.opponent_mask.copy())
    scratch = (np.zeros((1, rows, columns)), scratch_for(rows, columns), out)
    _sweep_matrices(parts, *tables, *masks, most, order is not None, values, *scratch)
    return values


@inline_kernel
def _next_state(parts: Components, part: int, sweep: int, step: int) -> int:
    """Every third sweep goes backwards, to carry news the other way."""
    forwards, backwards = parts.bounds[part] + step, parts.bounds[part + 1] - 1 - step
    return parts.order[np.uint64(backwards if sweep % 3 == 2 else forwards)]


@kernel
def sweep_turns(
    parts: Components, turns: Turns, limits: Limits, values: Floats, chosen: Ints
) -> bool:
    """Update values [S] and the chosen rows [S], or -1 for none. Say if every component settled."""
    is_settled = True
    for part in range(len(parts.bounds) - 1):
        for sweep in range(limits.sweeps):
            change = size = 0.0
            for step in range(parts.bounds[part + 1] - parts.bounds[part]):
                s = np.uint64(_next_state(parts, part, sweep, step))
                sign, best, held, top = 1.0 - 2 * turns.to_move[s], -np.inf, -np.inf, 0
                for row in range(turns.owned[s], turns.owned[s + np.uint64(1)]):
                    onward = sign * turns.discount * row_product(turns.rows, row, values)
                    value = turns.rewards[np.uint64(row)] + onward
                    held = value if row == chosen[s] else held
                    best, top = (value, row) if value > best else (best, top)
                if best - held > limits.tie * abs(best):
                    chosen[s] = top
                value = sign * best - turns.toll
                change, size = max(change, abs(value - values[s])), max(size, abs(value))
                values[s] = value
            if change <= limits.absolute + limits.relative * size:
                break
        else:
            is_settled = False
            if limits.gives_up:
                break
    return is_settled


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
def _sweep_matrices(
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
        for sweep in range(most):
            change = size = 0.0
            for step in range(parts.bounds[part + 1] - parts.bounds[part]):
                s = _next_state(parts, part, sweep, step)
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
