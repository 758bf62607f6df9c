"""Maximal lotteries: the distributions p with (phi p)_i <= 0 for every outcome i."""

import itertools

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints
from ssbrl.errors import ConvergenceError
from ssbrl.matrix_games import HIGHS_OPTIONS, equilibria

NEGLIGIBLE = 1e-9
# The maximal lotteries often form a flat set, which rounding can miss altogether. So it is widened
# by the first of these shares of the largest margin that lets a solver find it.
SLACKS = (1e-13, 1e-11, 1e-9)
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
        lottery[kept] = _vertex(among)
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
    """Return the maximal lottery of least Euclidean norm, which is unique.

    Where margins of very different sizes hide that one, return another maximal lottery.
    """
    phi = _scaled(phi)
    vertex = any_lottery(phi)
    candidates, directions = _optimal_face(phi, vertex)
    if directions.size == 0:
        return vertex

    base = vertex[candidates] - directions @ (directions.T @ vertex[candidates])
    limits = np.vstack([np.eye(len(candidates)), -phi[:, candidates]])
    # With unequal slacks, no two limits are quite alike.
    shares = np.random.default_rng(0).uniform(0.5, 1, len(limits))
    for slack in SLACKS:
        move = _shortest_solution(limits @ directions, -limits @ base - slack * shares)
        if move is None:
            continue
        lottery = np.zeros(len(phi))
        lottery[candidates] = base + directions @ move
        lottery[lottery < 1e-11] = 0.0
        if (phi @ lottery).max() < (slack + NEGLIGIBLE) * lottery.sum():
            return lottery / lottery.sum()
    return vertex


def lottery_ranges(phi: Floats, lottery: Floats) -> Floats:
    """Return [outcomes, 2]: the least and the most weight that any maximal lottery gives each.

    lottery: one maximal lottery.
    """
    phi = _scaled(phi)
    candidates, directions = _optimal_face(phi, lottery)
    beats = sparse.csc_array(phi[:, candidates])
    ranges = np.column_stack([lottery, lottery])
    for outcome in candidates[np.linalg.norm(directions, axis=1) > NEGLIGIBLE]:
        for end, sign in enumerate((1.0, -1.0)):
            if ranges[outcome, end] == end:
                continue
            found = _cheapest(sign * (candidates == outcome), beats, lottery[candidates])
            # Each answer is a maximal lottery, so the outcomes that it leaves out need no search.
            ranges[candidates[found <= 0], 0] = 0.0
            weight = found[candidates == outcome].clip(0, 1).item() + 0.0
            if sign * (lottery[outcome] - weight) > 1e-7:
                ranges[outcome, end] = weight
    return ranges


def _vertex(phi: Floats) -> Floats:
    """Return the first maximal lottery that a solver of matrix games meets."""
    try:
        return equilibria(phi[None]).row[0]
    except ConvergenceError as error:
        return _cheapest(np.zeros(len(phi)), sparse.csc_array(_scaled(phi)), error.solution[1])


def _cheapest(costs: Floats, beats: sparse.csc_array, known: Floats) -> Floats:
    """Return the lottery p of least cost with beats @ p <= 0, or failing that, a `known` one."""
    from scipy.optimize import linprog

    for slack in (0.0, SLACKS[-1]):
        limits = (beats, np.full(beats.shape[0], slack), np.ones((1, len(costs))), [1.0])
        if (found := linprog(costs, *limits, options=HIGHS_OPTIONS)).success:
            return found.x
    return known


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


def _shortest_solution(matrix: Floats, bound: Floats) -> Floats | None:
    """Return the shortest z with matrix @ z >= bound, or None if rounding hides it.

    Its dual is a non-negative fit (Lawson and Hanson, 1974).
    """
    from scipy.optimize import nnls

    stacked = np.vstack([matrix.T, bound])
    target = np.zeros(len(stacked))
    target[-1] = 1.0
    try:
        weights = nnls(stacked, target, maxiter=50 * len(bound))[0]
    except RuntimeError:  # It went round in circles.
        return None
    residual = stacked @ weights - target
    # Where columns depend on one another, nnls can stop short and not say so.
    if residual[-1] >= 0 or np.abs(np.minimum(weights, residual @ stacked)).max() > NEGLIGIBLE:
        return None
    return -residual[:-1] / residual[-1]
