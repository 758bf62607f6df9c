"""Mehrotra's (1992) interior-point method for one large, dense matrix game.

It keeps strategies x and y, and slacks s = upper - M y and z = M' x - lower, all positive. Each
step is one Cholesky factorisation, and their number hardly grows with the game.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats

MOST_STEPS = 60
STEP_SHARE = 0.995


class Point(NamedTuple):
    x: Floats
    s: Floats
    y: Floats
    z: Floats

    @property
    def gap(self) -> float:
        return float(self.x @ self.s + self.y @ self.z)

    def moved(self, step: "Point", share: float) -> "Point":
        """Go a share of the way to the boundary, or else the whole step."""
        sizes = [
            1 / max(1.0, (-change / at).max() / share)
            for at, change in zip(self, step, strict=True)
        ]
        first, second = min(sizes[0], sizes[3]), min(sizes[1], sizes[2])
        sizes = [first, second, second, first]
        return Point(*(at + size * by for at, size, by in zip(self, sizes, step, strict=True)))


def solve_inside(payoffs: Floats) -> tuple[Floats, Floats]:
    """Return the best strategies that it finds for a game [A, B] whose range is about 1."""
    if payoffs.shape[1] > len(payoffs):
        return solve_inside(-payoffs.T)[::-1]
    x, y = (np.full(size, 1 / size) for size in payoffs.shape)
    conceded, won = payoffs @ y, x @ payoffs
    room = max(conceded.max() - won.min(), 1e-3)
    point = Point(x, conceded.max() + room - conceded, y, won - won.min() + room)
    for _ in range(MOST_STEPS):
        try:
            point = _stepped(payoffs, point)
        except np.linalg.LinAlgError:
            break
        if point.gap < 1e-8:
            # By now the supports may show, and the rest is one linear system for each player.
            rows, columns = point.x > point.s, point.y > point.z
            x, y = (
                _levelled(-payoffs.T, columns, rows, point.x),
                _levelled(payoffs, rows, columns, point.y),
            )
            if (payoffs @ y).max() - (x @ payoffs).min() <= 1e-14 or point.gap < 1e-15:
                break
    row = max((point.x / point.x.sum(), x), key=lambda each: (each @ payoffs).min())
    return row, min((point.y / point.y.sum(), y), key=lambda each: (payoffs @ each).max())


def _stepped(payoffs: Floats, point: Point) -> Point:
    from scipy.linalg import blas, cho_factor, cho_solve

    x, s, y, z = point
    # The unknowns are the changes in y and in the upper bound. The last row, which only repeats
    # that y sums to 1, keeps their matrix from turning singular at the optimum.
    weighted, ones = np.empty((len(x) + 1, len(y) + 1)), np.append(np.ones(len(y)), 0.0)
    weighted[:-1, :-1], weighted[:-1, -1], weighted[-1] = payoffs, -1.0, ones
    weights = np.append(x / s, (x / s).mean() / len(y))
    weighted *= np.sqrt(weights)[:, None]
    normal = blas.dsyrk(1.0, weighted.T)
    normal[np.diag_indices(len(normal))] *= 1 + 1e-15
    normal[np.diag_indices(len(y))] += z / y
    factors = cho_factor(normal, overwrite_a=True, check_finite=False)
    lowering = cho_solve(factors, ones, check_finite=False)
    # Rounding leaves the slacks a little off, and each step puts that right.
    s_error, z_error = (each - each.mean() for each in (s + payoffs @ y, z - x @ payoffs))

    def towards(row_products: Floats, column_products: Floats) -> Point:
        pull, push = (row_products + x * s_error) / s - x, column_products / y - z
        target = np.append(push + z_error - pull @ payoffs, pull.sum() + x.sum() - 1)
        step = cho_solve(factors, target, check_finite=False)
        step += lowering * (1 - y.sum() - ones @ step) / (ones @ lowering)
        dy, ds = step[:-1], step[-1] - payoffs @ step[:-1]
        return Point(pull - x / s * ds, ds - s_error, dy, push - z / y * dy)

    guess = towards(0 * x, 0 * y)
    aim = (point.moved(guess, 1.0).gap / point.gap) ** 3 * point.gap / (len(x) + len(y))
    return point.moved(towards(aim - guess.x * guess.s, aim - guess.y * guess.z), STEP_SHARE)


def _levelled(payoffs: Floats, rows: Bools, columns: Bools, mix: Floats) -> Floats:
    """Return the nearest mix of the flagged columns against which the flagged rows earn alike."""
    from scipy.linalg import lstsq

    system = np.pad(payoffs[np.ix_(rows, columns)], (0, 1), constant_values=1.0)
    system[-1, -1] = 0.0
    missing = np.append(np.zeros(rows.sum()), 1.0) - system[:, :-1] @ mix[columns]
    missing[:-1] -= missing[:-1].mean() if rows.any() else 0.0
    levelled = np.zeros(len(mix))
    levelled[columns] = mix[columns] + lstsq(system, missing, 1e-12, lapack_driver="gelsy")[0][:-1]
    levelled = levelled.clip(min=0)
    return levelled / levelled.sum() if levelled.any() else mix / mix.sum()
