"""Solving many matrix games at once, each with a certificate."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ssbrl.aliases import Bools, Floats
from ssbrl.checks import finite_array, first_true, float_array
from ssbrl.compiled import in_threads
from ssbrl.errors import ConvergenceError
from ssbrl.matrix_games.interior import solve_inside
from ssbrl.matrix_games.rational import solve_exactly
from ssbrl.matrix_games.simplex import (
    TRUSTED_GAP,
    Answers,
    scratch_for,
    solve_any,
    solve_two_by_two,
)

# The duality gap, as a share of a game's range, past which there is no answer.
CERTIFIED_GAP = 1e-8
MOST_EXACT_ENTRIES = 400
# Past this many actions a side, the simplex method is the slower one, and loses its precision.
LARGEST_TABLEAU = 250

HIGHS_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
_ENTRIES_PER_THREAD = 200_000
_NO_MASK = np.empty((0, 0), dtype=bool)


def solve_matrix_games(
    payoffs: ArrayLike, *, mask: ArrayLike | None = None, opponent_mask: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """Return (values, row, column), where row maximises and column minimises row' payoffs column.

    payoffs: [..., A, B], what the row player wins. A row of -inf is unavailable, as is a
        column of +inf.
    mask, opponent_mask: [..., A] and [..., B], the available rows and columns; by default all.

    The results have shapes [...], [..., A] and [..., B]. Each answer is checked: neither player
    could gain more than 1e-8 of the game's range, and a huge payoff that is never played changes
    nothing.

    >>> value, row, column = ssbrl.solve_matrix_games([[3, -1], [-1, 1]])
    >>> print(value.round(3), row.round(3), column.round(3))
    0.333 [0.333 0.667] [0.333 0.667]
    """
    payoffs = float_array("payoffs", payoffs)
    if payoffs.ndim < 2 or 0 in payoffs.shape[-2:]:
        raise ValueError(f"payoffs must have shape [..., A, B], but has shape {payoffs.shape}.")
    *batch, rows, columns = payoffs.shape
    games = payoffs.reshape(-1, rows, columns)
    masks = {
        "mask": _flat_mask("mask", mask, (*batch, rows)),
        "opponent_mask": _flat_mask("opponent_mask", opponent_mask, (*batch, columns)),
    }
    if not np.isfinite(games).all():
        masks = {name: each.copy() for name, each in masks.items()}
        wrong = without_forbidden(games == -np.inf, games == np.inf, False, *masks.values())
        if (wrong := (wrong | np.isnan(games)).reshape(payoffs.shape)).any():
            raise ValueError(
                f"payoffs must be finite, but payoffs{list(first_true(wrong))} = "
                f"{payoffs[first_true(wrong)]}. To forbid an action, fill its whole row with -inf "
                "or its whole column with +inf."
            )
    for name, each in masks.items():
        if not each.all() and (empty := ~each.any(axis=1)).any():
            raise ValueError(f"{name} leaves game {first_true(empty)[0]} without any action.")
    answers = equilibria(games, **masks)
    # In place, since fresh memory costs more than solving a 2 x 2 game does.
    values = answers.upper
    values -= answers.lower
    values *= 0.5
    values += answers.lower
    return (
        values.reshape(batch)[()],
        answers.row.reshape(*batch, rows),
        answers.column.reshape(*batch, columns),
    )


def equilibria(
    payoffs: Floats, *, mask: Bools | None = None, opponent_mask: Bools | None = None
) -> Answers:
    """Solve games [n, A, B] that are known to be finite, C-ordered and playable.

    Among tied pure strategies the lowest index wins.
    """
    games, rows, columns = payoffs.shape
    answers = Answers(np.zeros((games, rows)), np.zeros((games, columns)), *np.empty((3, games)))
    masks = [
        _NO_MASK if each is None or each.all() else each.copy() for each in (mask, opponent_mask)
    ]

    def work(part: slice) -> None:
        out = Answers(*[array[part] for array in answers])
        if rows == columns == 2 and not (masks[0].size or masks[1].size):
            solve_two_by_two(payoffs[part].ravel(), Answers(*[array.ravel() for array in out]))
        else:
            scratch = scratch_for(rows, columns)
            solve_any(payoffs[part], masks[0][part], masks[1][part], scratch, out)

    if min(rows, columns) <= LARGEST_TABLEAU:
        in_threads(work, games, least=_ENTRIES_PER_THREAD // (rows * columns))
    else:
        answers.lower[:], answers.upper[:], answers.relative_gap[:] = -np.inf, np.inf, np.inf
    if not answers.relative_gap.max(initial=0.0) <= TRUSTED_GAP:
        for game in np.flatnonzero(~(answers.relative_gap <= TRUSTED_GAP)).tolist():
            kept_rows = masks[0][game] if masks[0].size else np.ones(rows, dtype=bool)
            kept_columns = masks[1][game] if masks[1].size else np.ones(columns, dtype=bool)
            _solve_again(payoffs[game], kept_rows, kept_columns, answers, game)
    return answers


def without_forbidden(
    losing: Bools, winning: Bools, idle: Bools, mask: Bools, opponent_mask: Bools
) -> Bools:
    """Mask, in place, the rows that are all -inf and the columns that are all +inf.

    losing, winning, idle: [n, A, B], the payoffs that are -inf, +inf, and of no account.
    Return flags for the infinite payoffs that can still be played.
    """
    void = losing | winning | idle | ~(mask[:, :, None] & opponent_mask[:, None, :])
    mask &= ~(void.all(axis=2) & losing.any(axis=2))
    opponent_mask &= ~(void.all(axis=1) & winning.any(axis=1))
    return (losing | winning) & mask[:, :, None] & opponent_mask[:, None, :]


def _solve_again(payoffs: Floats, rows: Bools, columns: Bools, answers: Answers, game: int) -> None:
    """Replace one doubtful answer: by the exact one, or in a large game by a better one."""
    part = payoffs if rows.all() and columns.all() else payoffs[np.ix_(rows, columns)]
    if part.size <= MOST_EXACT_ENTRIES:
        lower, row, column = solve_exactly(part)
        upper, gap = lower, 0.0
    else:
        lower, upper, row, column, gap = _solve_large(part)
        # Halved, so that the range of the largest floats does not overflow.
        before = abs(answers.upper[game] / 2 - answers.lower[game] / 2) / (np.ptp(part / 2) or 1.0)
        if before <= min(gap, CERTIFIED_GAP):
            return
    answers.row[game], answers.column[game] = 0.0, 0.0
    answers.row[game, rows], answers.column[game, columns] = row, column
    answers.lower[game], answers.upper[game] = lower, upper
    if not gap <= CERTIFIED_GAP:
        raise ConvergenceError(
            f"Matrix game {game} is too ill-conditioned to certify: its duality gap is "
            f"{gap:.1e} of its range. Round its payoffs to fewer digits.",
            solution=(lower, answers.row[game], answers.column[game]),
        )


def _solve_large(payoffs: Floats) -> tuple[float, float, Floats, Floats, float]:
    """Return what two strategies guarantee, those, and their gap as a share of the range."""
    floors, ceilings = payoffs.min(axis=1), payoffs.max(axis=0)
    maximin, minimax = floors.max(), ceilings.min()
    if maximin == minimax:
        row, column = np.zeros(len(floors)), np.zeros(len(ceilings))
        row[floors.argmax()] = column[ceilings.argmin()] = 1.0
        return maximin, minimax, row, column, 0.0
    middle, spread = maximin / 2 + minimax / 2, ceilings.max() / 2 - floors.min() / 2
    centred = payoffs / 2 - middle / 2
    # Penalties are first cut down to size, which is right if they are never paid.
    for unit in sorted({min(spread, 1e3 * (minimax / 2 - maximin / 2)), spread}):
        row, column = solve_inside(centred.clip(-unit, unit) / unit)
        lower, upper = (row @ centred).min(), (centred @ column).max()
        if upper - lower <= TRUSTED_GAP * unit:
            break
    return middle + 2 * lower, middle + 2 * upper, row, column, (upper - lower) / spread


def _flat_mask(name: str, mask: ArrayLike | None, shape: tuple[int, ...]) -> Bools:
    if mask is None:
        return np.ones((math.prod(shape[:-1]), shape[-1]), dtype=bool)
    flags = finite_array(name, mask) != 0
    try:
        return np.broadcast_to(flags, shape).reshape(-1, shape[-1])
    except ValueError:
        raise ValueError(f"{name} must have shape {shape}, not {np.shape(mask)}.") from None
