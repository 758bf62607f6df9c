"""Maximal lotteries: the distributions p with (phi p)_i <= 0 for every outcome i."""

import numpy as np

from ssbrl.arrays import Floats
from ssbrl.errors import ConvergenceError
from ssbrl.matrix_games import HIGHS_OPTIONS, equilibria

NEGLIGIBLE = 1e-9


def least_norm_lottery(phi: Floats) -> Floats:
    """Return the maximal lottery of least Euclidean norm, which is unique."""
    phi = _scaled(phi)
    vertex = equilibria(phi[None]).row[0]
    # An outcome that loses to one maximal lottery is in none.
    candidates = np.flatnonzero(phi @ vertex > -NEGLIGIBLE)
    tight = np.vstack([phi[vertex > NEGLIGIBLE][:, candidates], np.ones(len(candidates))])
    # Every maximal lottery ties with each outcome of the vertex, so it is vertex + directions z.
    _, strengths, axes = np.linalg.svd(tight)
    directions = axes[np.count_nonzero(strengths > 1e-11) :].T
    if directions.size == 0:
        return vertex

    base = vertex[candidates] - directions @ (directions.T @ vertex[candidates])
    limits = np.vstack([np.eye(len(candidates)), -phi[:, candidates]])
    move = _shortest_solution(limits @ directions, -limits @ base - 1e-13)
    lottery = np.zeros(len(phi))
    lottery[candidates] = base + directions @ move
    lottery[lottery < 1e-11] = 0.0
    lottery /= lottery.sum()
    if not (phi @ lottery).max() <= 1e-8:
        raise ConvergenceError(
            "The preference is too ill-conditioned to find its least-norm lottery. "
            "The error's .solution is another maximal lottery.",
            solution=vertex,
        )
    return lottery


def lottery_ranges(phi: Floats) -> Floats:
    """Return [outcomes, 2]: the least and the most weight that any maximal lottery gives each."""
    from scipy.optimize import linprog

    phi = _scaled(phi)
    lottery = least_norm_lottery(phi)
    candidates = np.flatnonzero(phi @ lottery > -NEGLIGIBLE)
    ranges = np.column_stack([lottery, lottery])
    constraints = {"A_ub": phi[:, candidates], "b_ub": np.zeros(len(phi)), "b_eq": [1.0]}
    constraints["A_eq"] = np.ones((1, len(candidates)))
    for outcome in candidates:
        for end, sign in enumerate((1.0, -1.0)):
            found = linprog(sign * (candidates == outcome), **constraints, options=HIGHS_OPTIONS)
            if not found.success:
                raise ConvergenceError(f"HiGHS found no range for a label: {found.message}")
            if abs(sign * found.fun - lottery[outcome]) > 1e-7:
                ranges[outcome, end] = max(sign * found.fun, 0.0) + 0.0
    return ranges


def _scaled(phi: Floats) -> Floats:
    return phi / (np.abs(phi).max() or 1.0)


def _shortest_solution(matrix: Floats, bound: Floats) -> Floats:
    """Return the shortest z with matrix @ z >= bound, through its dual, a non-negative fit."""
    from scipy.optimize import nnls

    stacked = np.vstack([matrix.T, bound])
    target = np.zeros(len(stacked))
    target[-1] = 1.0
    residual = stacked @ nnls(stacked, target, maxiter=50 * len(bound))[0] - target
    return -residual[:-1] / residual[-1]
