"""Games in turns: a stage game is one player's choice, and sweeps can prove their own result.

Charge the first player a tiny toll on every step, and iterate until no value moves by more than a
part of it. Then that player's choices gain on those values at every step, whatever the other does,
so they secure them, and play cannot go on for ever without paying for it. A toll on the second
player gives the bound from above. Where the other player can keep a loop going to collect tolls,
the sweeps never settle, and prove nothing.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.compiled import kernel
from ssbrl.linalg import EPSILON, Components, Rows, swept_state
from ssbrl.matrix_games import equilibria
from ssbrl.matrix_games.simplex import Answers
from ssbrl.models import MarkovGame
from ssbrl.models.turns import by_mover, by_seat
from ssbrl.policies import one_hot

MOST_SWEEPS = 1_000


class Swept(NamedTuple):
    values: Floats  # [S]
    choices: Ints  # [S], the mover's action
    is_settled: bool


class Proof(NamedTuple):
    """`row` secures the values, and `column` concedes them, to within `error`."""

    values: Floats  # [S]
    row: Floats  # [S, A]
    column: Floats  # [S, B]
    error: float


def stage_equilibria(game: MarkovGame, q: Floats) -> Answers:
    """Return the solution of each state's matrix game, given q in the shape of the game's table."""
    if game.to_move is None:
        return equilibria(q, mask=game.mask, opponent_mask=game.opponent_mask)
    scores = np.where(game.playable, q * (1 - 2 * game.to_move)[:, None, None], -np.inf)
    choices = scores[:, :, 0].argmax(axis=1)
    values = q[np.arange(len(q)), choices, 0]
    return Answers(*_strategies(game, choices), values, values.copy(), np.zeros(len(q)))


def on_rows(game: MarkovGame, row: Floats, column: Floats) -> tuple[Floats, Floats]:
    """Return both players' strategies as weights for the two axes of the game's table."""
    if game.to_move is None:
        return row, column
    return by_mover(game.to_move, row, column), np.ones((len(row), 1))


def proven_by_tolls(game: MarkovGame) -> Proof | None:
    """Return the solution of a game in turns, unless its sweeps do not settle."""
    reward = float(game.reward_sizes.max(where=game.playable, initial=0.0))
    digits = (4 + int(game.moves.lengths.max())) * EPSILON
    plain = swept_in_turns(game, np.zeros(game.n_states), MOST_SWEEPS, digits * reward, hasty=True)
    # A bound on the rounding of one backup, with room for the values to move by the tolls.
    size = reward + np.abs(plain.values).max() + np.finfo(float).tiny / EPSILON
    rounding = digits * size
    bounds = []
    for toll in (3 * rounding, -3 * rounding) * plain.is_settled:
        bounds.append(swept_in_turns(game, plain.values, MOST_SWEEPS, rounding, toll, hasty=True))
        if not (bounds[-1].is_settled and np.abs(bounds[-1].values).max() <= 1.1 * size):
            return None
    if not bounds:
        return None
    lower, upper = bounds
    choices = np.where(game.to_move == 0, lower.choices, upper.choices)
    values, error = plain.values.clip(lower.values, upper.values), upper.values - lower.values
    return Proof(values, *_strategies(game, choices), float(error.max()))


def settles_within(game: MarkovGame, steps: int) -> bool:
    """Say whether undiscounted values have stopped depending on the time left, at so many steps."""
    undiscounted, values = game.discounted(1.0), np.zeros(game.n_states)
    for _ in range(steps):
        before, values = values, stage_equilibria(game, undiscounted.q(values)).lower
        if np.abs(values - before).max() <= 1e-12 * np.abs(values).max():
            return True
    return False


def swept_in_turns(
    game: MarkovGame,
    values: Floats,
    most: int,
    accuracy: float,
    toll: float = 0.0,
    *,
    hasty: bool = False,
) -> Swept:
    """Sweep each component up to `most` times, until no value moves by more than `accuracy`.

    toll: what the first player pays on every step.
    hasty: whether to give up at the first component that does not settle.
    """
    values, choices = values.copy(), np.zeros(game.n_states, np.int32)
    rewards = game.mean_rewards.reshape(game.shape[:2])
    rows = Rows(game.moves.first, game.moves.successors, game.moves.probabilities)
    tables = (rows, game.moves.ends, rewards, game.to_move, game.discount, toll)
    is_settled = _sweep_turns(game.components, *tables, most, accuracy, hasty, values, choices)
    return Swept(values, choices, is_settled)


def _strategies(game: MarkovGame, choices: Ints) -> tuple[Floats, Floats]:
    assert game.to_move is not None
    chosen = one_hot(choices, game.shape[1])
    return by_seat(game.to_move, chosen, game.n_actions, game.n_opponent_actions)


@kernel
def _sweep_turns(
    parts: Components,
    rows: Rows,
    ends: Bools,
    rewards: Floats,
    to_move: Ints,
    discount: float,
    toll: float,
    most: int,
    accuracy: float,
    hasty: bool,
    values: Floats,
    choices: Ints,
) -> bool:
    is_settled, width = True, rewards.shape[1]
    for part in range(len(parts.bounds) - 1):
        for turn in range(most):
            change = 0.0
            for step in range(parts.bounds[part + 1] - parts.bounds[part]):
                s = swept_state(parts, part, turn, step)
                sign, best = 1.0 - 2 * to_move[s], -np.inf
                for a in range(width):
                    begin, end = rows.first[s * width + a], rows.first[s * width + a + 1]
                    onward = 0.0
                    for entry in range(np.uint64(begin), np.uint64(end)):
                        if not ends[entry]:
                            onward += rows.chances[entry] * values[np.uint64(rows.targets[entry])]
                    q = sign * (rewards[s, a] + discount * onward - toll)
                    if begin < end and q > best:
                        best, choices[s] = q, a
                change, values[s] = max(change, abs(sign * best - values[s])), sign * best
            if change <= accuracy:
                break
        else:
            is_settled = False
            if hasty:
                break
    return is_settled
