"""Maximal lotteries: the distributions p with (phi p)_i <= 0 for every outcome i."""

import itertools

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints
from ssbrl.errors import ConvergenceError
from ssbrl.matrix_games import HIGHS_OPTIONS, equilibria

NEGLIGIBLE = 1e-9
FIRST_LABELS = 48
PRUNED_ROUNDS = 24


def any_lottery(phi: Floats) -> Floats:
    """Return a maximal lottery, whichever is quickest to find.

    Most use few labels. So it solves among some, lets in those that beat the answer, and lets go
    those that lose the most to it.
    """
    size = len(phi)
    kept = np.sort(np.argsort(-phi.sum(axis=1), kind="stable")[:FIRST_LABELS])
    for rounds in itertools.count():
        among, lottery = phi[np.ix_(kept, kept)], np.zeros(size)
        lottery[kept] = equilibria(among[None]).row[0]
        used = np.flatnonzero(lottery)
        margins = -lottery[used] @ phi[used]
        margins[kept] = margins[kept].clip(max=0)
        if not (beaters := np.count_nonzero(margins > 1e-13 * among.max())):
            break
        ranking = np.argsort(-margins, kind="stable")
        # A mix that uses half of what it is given, and is widely beaten, will want most labels.
        is_wide = len(used) > max(FIRST_LABELS, 0.4 * len(kept)) and beaters > size / 5
        if rounds < PRUNED_ROUNDS:  # Letting labels go for ever could cycle.
            kept = np.union1d(used, ranking[beaters:][: 7 * len(used) // 4 + FIRST_LABELS // 2])
        kept = np.union1d(kept, ranking[: min(beaters, FIRST_LABELS + len(used) // 3)])
        kept = np.arange(size) if is_wide or len(kept) > 0.7 * size else kept
    return lottery


def least_norm_lottery(phi: Floats) -> Floats:
    """Return the maximal lottery of least Euclidean norm, which is unique."""
    phi = _scaled(phi)
    vertex = any_lottery(phi)
    candidates, directions = _optimal_face(phi, vertex)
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


def lottery_ranges(phi: Floats, lottery: Floats) -> Floats:
    """Return [outcomes, 2]: the least and the most weight that any maximal lottery gives each.

    lottery: one maximal lottery.
    """
    from scipy.optimize import linprog

    phi = _scaled(phi)
    candidates, directions = _optimal_face(phi, lottery)
    beats, ones = sparse.csc_array(phi[:, candidates]), np.ones((1, len(candidates)))
    constraints = {"A_ub": beats, "b_ub": np.zeros(len(phi)), "A_eq": ones, "b_eq": [1.0]}
    ranges = np.column_stack([lottery, lottery])
    for outcome in candidates[np.linalg.norm(directions, axis=1) > NEGLIGIBLE]:
        for end, sign in enumerate((1.0, -1.0)):
            if ranges[outcome, end] == end:
                continue
            found = linprog(sign * (candidates == outcome), **constraints, options=HIGHS_OPTIONS)
            if not found.success:
                raise ConvergenceError(f"HiGHS found no range for a label: {found.message}")
            # Each answer is a maximal lottery, so the outcomes that it leaves out need no search.
            ranges[candidates[found.x <= 0], 0] = 0.0
            if abs(sign * found.fun - lottery[outcome]) > 1e-7:
                ranges[outcome, end] = max(sign * found.fun, 0.0) + 0.0
    return ranges


def _optimal_face(phi: Floats, lottery: Floats) -> tuple[Ints, Floats]:
    """Return candidates and orthonormal directions: any maximal lottery is this + directions z."""
    # An outcome that loses to one maximal lottery is in none.
    candidates = np.flatnonzero(phi @ lottery > -NEGLIGIBLE)
    # Every maximal lottery ties with each outcome that this one uses.
    tight = np.vstack([phi[lottery > NEGLIGIBLE][:, candidates], np.ones(len(candidates))])
    if len(tight) >= len(candidates) and _is_well_conditioned(tight):
        return candidates, np.empty((len(candidates), 0))
    _, strengths, axes = np.linalg.svd(tight)
    return candidates, axes[np.count_nonzero(strengths > 1e-11) :].T


def _is_well_conditioned(matrix: Floats) -> bool:
    """Say so for a tall matrix, in a tenth of the time that its singular values take."""
    from scipy.linalg import lapack

    triangle = np.linalg.qr(matrix, mode="r")
    return bool(lapack.dgecon(triangle, np.abs(triangle).sum(axis=0).max())[0] > 1e-9)


def _scaled(phi: Floats) -> Floats:
    return phi / (np.abs(phi).max() or 1.0)


def _shortest_solution(matrix: Floats, bound: Floats) -> Floats:
    """Return the shortest z with matrix @ z >= bound, through its dual, a non-negative fit."""
    from scipy.optimize import lsq_linear, nnls

    stacked = np.vstack([matrix.T, bound])
    target = np.zeros(len(stacked))
    target[-1] = 1.0
    weights = nnls(stacked, target, maxiter=50 * len(bound))[0]
    slopes = (stacked @ weights - target) @ stacked
    # Where columns depend on one another, nnls can stop short and not say so. BVLS is slower.
    if np.abs(np.minimum(weights, slopes)).max() > 1e-12:
        weights = lsq_linear(stacked, target, (0, np.inf), method="bvls", tol=1e-14).x
    residual = stacked @ weights - target
    return -residual[:-1] / residual[-1]
