"""Compiled solvers for zero-sum matrix games, in which the row player maximises.

A game is first cut down to its available actions. A saddle point or the 2 x 2 closed form settles
most. The rest are scaled into [1, 2] and solved as: maximise sum(y) with M y <= 1 and y >= 0.
Whichever way the strategies were found, the bounds are computed from them and the payoffs alone.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.compiled import inline_kernel, kernel
from ssbrl.matrix_games.pivoting import LANES, pivot

TRUSTED_GAP = 1e-10
OPTIMAL = 1e-14
SMALLEST_PIVOT = 1e-11
LARGEST_ENTRY = 1e50  # so that squares cannot overflow
# How far a constraint may be overstepped in exchange for a larger, safer pivot.
SLACK = 1e-14

# Unsigned indices spare numba's test for negative ones, which would prevent vectorising.
U = np.uint64


class Answers(NamedTuple):
    """For n games of A x B: the strategies, and what each of them guarantees."""

    row: Floats  # [n, A]
    column: Floats  # [n, B]
    lower: Floats  # [n], the least that `row` wins
    upper: Floats  # [n], the most that `column` concedes
    relative_gap: Floats  # [n], upper - lower as a share of the payoffs that are played


class Scratch(NamedTuple):
    rows: Ints  # [A], the available rows
    columns: Ints  # [B]
    tableau: Floats  # [(A + 1) * width]
    entering: Floats  # [A + 1], a copy of the pivot's column
    norms: Floats  # [width], the squared length of each column
    basic: Ints  # [A], the variable of each tableau row: j for column j, B + i for row i's slack
    free: Ints  # [B], the variable of each tableau column


def scratch_for(rows: int, columns: int) -> Scratch:
    numbers = [np.empty(size, np.uint64) for size in (rows, columns, rows, columns)]
    width = columns + LANES
    floats = (np.zeros((rows + 1) * width), np.zeros(rows + 1), np.zeros(width))
    return Scratch(numbers[0], numbers[1], *floats, numbers[2], numbers[3])


@inline_kernel
def _width(n: int) -> int:
    """Return the length of a tableau row: n columns and a right-hand side, in whole vectors."""
    return (n + LANES) & -LANES


@inline_kernel
def _available(mask: Bools, game: int, size: int, chosen: Ints) -> int:
    count = 0
    for action in range(size):
        chosen[count] = action
        count += len(mask) == 0 or mask[game, action]
    return count


@inline_kernel
def _leaving_row(work: Scratch, m: int, n: int) -> int:
    """Return the row with the largest pivot among those that all but tie in the ratio test."""
    reach, width = np.inf, _width(n)
    for i in range(m):
        entry = work.entering[U(i)]
        ratio = (work.tableau[U(i * width + n)] + SLACK) / entry
        reach = min(reach, ratio if entry > SMALLEST_PIVOT else np.inf)
    leaving, largest = -1, SMALLEST_PIVOT
    for i in range(m):
        entry = work.entering[U(i)]
        entry *= work.tableau[U(i * width + n)] <= reach * entry
        leaving = i if entry > largest else leaving
        largest = max(largest, entry)
    return leaving


@inline_kernel
def _entering_column(work: Scratch, m: int, n: int) -> int:
    """Return the steepest edge, which needs fewer pivots than the lowest cost does; or -1."""
    entering, steepest = -1, 0.0
    for j in range(n):
        cost = work.tableau[U(m * _width(n) + j)]
        slope = cost * cost / (1.0 + work.norms[U(j)]) * (cost < -OPTIMAL)
        entering = j if slope > steepest else entering
        steepest = max(steepest, slope)
    return entering


@inline_kernel
def _simplex(work: Scratch, m: int, n: int, entering: int, row: Floats, column: Floats) -> None:
    """Solve the game in work.tableau from a first column, and write unnormalised strategies."""
    tableau, width = work.tableau, _width(n)
    costs = m * width
    for i in range(m):
        tableau[U(i * width + n)], row[work.rows[U(i)]] = 1.0, 0.0
        work.basic[U(i)] = n + i
    for j in range(n):
        tableau[U(costs + j)], column[work.columns[U(j)]] = -1.0, 0.0
        work.free[U(j)] = j
    tableau[U(costs + n)] = 0.0

    for _ in range(20 * (m + n)):
        for i in range(m + 1):
            work.entering[U(i)] = tableau[U(i * width + entering)]
        leaving = _leaving_row(work, m, n)
        if leaving < 0:
            break
        pivot(tableau, work.entering, work.norms, m + 1, width, leaving, entering)
        work.basic[leaving], work.free[entering] = work.free[entering], work.basic[leaving]
        entering = _entering_column(work, m, n)
        if entering < 0:
            break

    for i in range(m):
        if work.basic[i] < n:
            column[work.columns[work.basic[i]]] = max(tableau[U(i * width + n)], 0.0)
    for j in range(n):
        if work.free[j] >= n:
            row[work.rows[work.free[j] - U(n)]] = max(tableau[U(costs + j)], 0.0)


@inline_kernel
def _normalise(strategy: Floats) -> None:
    total = 0.0
    for action in range(len(strategy)):
        total += strategy[action]
    for action in range(len(strategy)):
        strategy[action] /= total


@inline_kernel
def _certify(
    payoffs: Floats,
    work: Scratch,
    m: int,
    n: int,
    origin: float,
    least: float,
    out: Answers,
    game: int,
) -> None:
    """Write what the strategies guarantee, from an `origin` that cancels any offset."""
    rows, columns, row, column = work.rows, work.columns, out.row[game], out.column[game]
    lower, upper, played = np.inf, -np.inf, 0.0
    for j in range(n):
        won = 0.0
        for i in range(m):
            won += row[rows[i]] * (payoffs[rows[i], columns[j]] - origin)
        lower = min(lower, won)
    for i in range(m):
        conceded = size = 0.0
        for j in range(n):
            term = (payoffs[rows[i], columns[j]] - origin) * column[columns[j]]
            conceded, size = conceded + term, size + abs(term)
        upper, played = max(upper, conceded), played + row[rows[i]] * size
    out.lower[game], out.upper[game] = origin + lower, origin + upper
    out.relative_gap[game] = abs(upper - lower) / (played + least)


@inline_kernel
def _solve_one(payoffs: Floats, work: Scratch, m: int, n: int, out: Answers, game: int) -> None:
    rows, columns, row, column = work.rows, work.columns, out.row[game], out.column[game]
    low, high, maximin, minimax, safe_row, safe_column = np.inf, -np.inf, -np.inf, np.inf, 0, 0
    for i in range(m):
        worst = np.inf
        for j in range(n):
            worst = min(worst, payoffs[rows[i], columns[j]])
        safe_row = i if worst > maximin else safe_row
        maximin, low = max(maximin, worst), min(low, worst)
    for j in range(n):
        worst = -np.inf
        for i in range(m):
            worst = max(worst, payoffs[rows[i], columns[j]])
        safe_column = j if worst < minimax else safe_column
        minimax, high = min(minimax, worst), max(high, worst)
    if maximin == minimax:
        row[rows[safe_row]] = column[columns[safe_column]] = 1.0
        out.lower[game], out.upper[game], out.relative_gap[game] = maximin, minimax, 0.0
        return

    # Near ties may leave a gap in the last digits of the value, or of ordinary payoffs.
    origin = min(max(0.0, maximin), minimax)
    least = 1e-5 * abs(origin) + 1e-4 * min(high - low, 1.0)
    for _ in range(2):
        scale, width = 1.0 / (high - low), _width(n)
        for i in range(m):
            for j in range(n):
                entry = 1.0 + (payoffs[rows[i], columns[j]] - low) * scale
                work.tableau[U(i * width + j)] = max(min(entry, LARGEST_ENTRY), -LARGEST_ENTRY)
        _simplex(work, m, n, safe_column, row, column)
        _normalise(row)
        _normalise(column)
        _certify(payoffs, work, m, n, origin, least, out, game)
        if out.relative_gap[game] <= TRUSTED_GAP or high - low < 100 * (minimax - maximin):
            return
        # A huge payoff has taken the others' digits. It is enough that the value lies in [1, 2].
        low, high = maximin, minimax


@kernel
def solve_any(
    payoffs: Floats, row_mask: Bools, column_mask: Bools, work: Scratch, out: Answers
) -> None:
    """Fill `out`, whose strategies must start at zero. An empty mask allows every action."""
    for game in range(len(payoffs)):
        m = _available(row_mask, game, payoffs.shape[1], work.rows)
        n = _available(column_mask, game, payoffs.shape[2], work.columns)
        _solve_one(payoffs[game], work, m, n, out, game)


@inline_kernel
def _shares(is_pure: bool, is_first: bool, first: float, second: float) -> tuple[float, float]:
    """Return two chances in proportion. The smaller is the one divided, so it keeps its digits."""
    first, second = (1.0 * is_first, 1.0 - is_first) if is_pure else (abs(first), abs(second))
    smaller = min(first, second) / (first + second)
    return (smaller, 1.0 - smaller) if first < second else (1.0 - smaller, smaller)


@kernel
def solve_two_by_two(payoffs: Floats, out: Answers) -> None:
    """Fill `out` by the closed form. All arrays are flat, so that several games go at once."""
    for game in range(len(out.lower)):
        a, b = payoffs[U(4 * game)], payoffs[U(4 * game + 1)]
        c, d = payoffs[U(4 * game + 2)], payoffs[U(4 * game + 3)]
        top, bottom, left, right = min(a, b), min(c, d), max(a, c), max(b, d)
        maximin = max(top, bottom)
        saddle = maximin == min(left, right)
        p, not_p = _shares(saddle, top >= bottom, d - c, a - b)
        q, not_q = _shares(saddle, left <= right, d - b, a - c)
        out.row[U(2 * game)], out.row[U(2 * game + 1)] = p, not_p
        out.column[U(2 * game)], out.column[U(2 * game + 1)] = q, not_q

        spread = max(left, right) - min(top, bottom)
        a, b, c, d = a - maximin, b - maximin, c - maximin, d - maximin
        lower = min(p * a + not_p * c, p * b + not_p * d)
        upper = max(q * a + not_q * b, q * c + not_q * d)
        out.lower[game], out.upper[game] = maximin + lower, maximin + upper
        out.relative_gap[game] = 0.0 if saddle else abs(upper - lower) / spread
