"""Games in turns: a stage game is one player's choice, and sweeps can prove their own result.

Charge the first player a tiny toll on every step, and iterate until no value moves by more than a
part of it. Then that player's choices gain on those values at every step, whatever the other does,
so they secure them, and play cannot go on for ever without paying for it. A toll on the second
player gives the bound from above. Where the other player can keep a loop going to collect tolls,
the sweeps never settle, and prove nothing. Between equal choices, the toll picks the quicker.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.linalg import EPSILON
from ssbrl.matrix_games import equilibria
from ssbrl.matrix_games.simplex import Answers
from ssbrl.models import MarkovGame
from ssbrl.models.turns import by_mover, by_seat
from ssbrl.policies import one_hot
from ssbrl.solvers.sweeps import Limits, Turns, sweep_turns

MOST_SWEEPS = 1_000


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
    parts, turns = game.components, Turns.of(game)
    values, rows = np.zeros((3, game.n_states)), np.full((3, game.n_states), -1)

    def settles(run: int, toll: float, accuracy: float) -> bool:
        limits, values[run] = Limits(MOST_SWEEPS, accuracy, gives_up=True), values[0]
        return sweep_turns(parts, turns._replace(toll=toll), limits, values[run], rows[run])

    digits = (4 + game.longest_row) * EPSILON
    if not settles(0, 0.0, digits * game.largest_reward):
        return None
    # A bound on the rounding of one backup, with room for the values to move by the tolls.
    size = game.largest_reward + np.abs(values[0]).max() + np.finfo(float).tiny / EPSILON
    rounding = digits * size
    for run, toll in ((1, 3 * rounding), (2, -3 * rounding)):
        if not (settles(run, toll, rounding) and np.abs(values[run]).max() <= 1.1 * size):
            return None
    plain, lower, upper = values
    choices = np.where(game.to_move == 0, rows[1], rows[2]) % game.shape[1]
    error = float((upper - lower).max())
    return Proof(plain.clip(lower, upper), *_strategies(game, choices), error)


def settles_within(game: MarkovGame, steps: int) -> bool:
    """Say whether undiscounted values have stopped depending on the time left, at so many steps."""
    undiscounted, values = game.discounted(1.0), np.zeros(game.n_states)
    for _ in range(steps):
        before, values = values, stage_equilibria(game, undiscounted.q(values)).lower
        if np.abs(values - before).max() <= 1e-12 * np.abs(values).max():
            return True
    return False


def _strategies(game: MarkovGame, choices: Ints) -> tuple[Floats, Floats]:
    assert game.to_move is not None
    chosen = one_hot(choices, game.shape[1])
    return by_seat(game.to_move, chosen, game.n_actions, game.n_opponent_actions)
