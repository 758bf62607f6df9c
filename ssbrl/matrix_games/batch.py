"""Solving many matrix games at once, each with a certificate."""

import numpy as np
from numpy.typing import ArrayLike

from ssbrl.aliases import Bools, Floats
from ssbrl.checks import finite_array, first_true
from ssbrl.compiled import in_threads
from ssbrl.errors import ConvergenceError
from ssbrl.matrix_games.simplex import Answers, scratch_for, solve_any, solve_two_by_two

# Duality gaps, as a share of a game's range: past the first HiGHS is asked too, past the second
# there is no answer.
TRUSTED_GAP = 1e-10
CERTIFIED_GAP = 1e-8

HIGHS_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
_ENTRIES_PER_THREAD = 200_000
_NO_MASK = np.empty((0, 0), dtype=bool)


def solve_matrix_games(
    payoffs: ArrayLike, *, mask: ArrayLike | None = None, opponent_mask: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """Return (values, row, column), where row maximises and column minimises row' payoffs column.

    payoffs: [..., A, B], what the row player wins.
    mask, opponent_mask: [..., A] and [..., B], the available rows and columns; by default all.

    The results have shapes [...], [..., A] and [..., B]. Each answer is checked: neither player
    could gain more than 1e-8 of the game's range.

    >>> value, row, column = ssbrl.solve_matrix_games([[3, -1], [-1, 1]])
    >>> print(value.round(3), row.round(3), column.round(3))
    0.333 [0.333 0.667] [0.333 0.667]
    """
    payoffs = finite_array("payoffs", payoffs)
    if payoffs.ndim < 2 or 0 in payoffs.shape[-2:]:
        raise ValueError(f"payoffs must have shape [..., A, B], but has shape {payoffs.shape}.")
    *batch, rows, columns = payoffs.shape
    answers = equilibria(
        payoffs.reshape(-1, rows, columns),
        mask=_flat_mask("mask", mask, (*batch, rows)),
        opponent_mask=_flat_mask("opponent_mask", opponent_mask, (*batch, columns)),
    )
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
    masks = [_NO_MASK if each is None or each.all() else each for each in (mask, opponent_mask)]

    def work(part: slice) -> None:
        out = Answers(*[array[part] for array in answers])
        if rows == columns == 2 and not (masks[0].size or masks[1].size):
            solve_two_by_two(payoffs[part].ravel(), Answers(*[array.ravel() for array in out]))
        else:
            scratch = scratch_for(rows, columns)
            solve_any(payoffs[part], masks[0][part], masks[1][part], scratch, out)

    in_threads(work, games, least=_ENTRIES_PER_THREAD // (rows * columns))
    if not answers.relative_gap.max(initial=0.0) <= TRUSTED_GAP:
        for game in np.flatnonzero(~(answers.relative_gap <= TRUSTED_GAP)).tolist():
            kept_rows = masks[0][game] if masks[0].size else np.ones(rows, dtype=bool)
            kept_columns = masks[1][game] if masks[1].size else np.ones(columns, dtype=bool)
            _ask_highs(payoffs[game], kept_rows, kept_columns, answers, game)
    return answers


def _ask_highs(payoffs: Floats, rows: Bools, columns: Bools, answers: Answers, game: int) -> None:
    """Replace one doubtful answer by HiGHS's, if that is better."""
    from scipy.optimize import linprog

    # Halved, so that the range of the largest floats does not overflow.
    halves = payoffs[np.ix_(rows, columns)] / 2
    low, spread = halves.min(), np.ptp(halves)
    scaled = (halves - low) / spread
    ones = np.ones(len(scaled))
    found = linprog(-np.ones(scaled.shape[1]), A_ub=scaled + 1, b_ub=ones, options=HIGHS_OPTIONS)
    if found.success:
        row, column = (-found.ineqlin.marginals).clip(min=0), found.x.clip(min=0)
        row, column = row / row.sum(), column / column.sum()
        lower, upper = (row @ scaled).min(), (scaled @ column).max()
        if not answers.relative_gap[game] <= upper - lower:
            answers.row[game], answers.column[game] = 0.0, 0.0
            answers.row[game, rows], answers.column[game, columns] = row, column
            answers.lower[game] = 2 * (low + lower * spread)
            answers.upper[game] = 2 * (low + upper * spread)
            answers.relative_gap[game] = upper - lower
    if not answers.relative_gap[game] <= CERTIFIED_GAP:
        raise ConvergenceError(
            f"Matrix game {game} is too ill-conditioned to certify: its duality gap is "
            f"{answers.relative_gap[game]:.1e} of its range. Round its payoffs to fewer digits.",
            solution=(answers.lower[game], answers.row[game], answers.column[game]),
        )


def _flat_mask(name: str, mask: ArrayLike | None, shape: tuple[int, ...]) -> Bools | None:
    if mask is None:
        return None
    try:
        flat = np.broadcast_to(np.asarray(mask, dtype=bool), shape).reshape(-1, shape[-1]).copy()
    except ValueError:
        raise ValueError(f"{name} must have shape {shape}, not {np.shape(mask)}.") from None
    if (empty := ~flat.any(axis=1)).any():
        raise ValueError(f"{name} leaves game {first_true(empty)[0]} without any action.")
    return flat
