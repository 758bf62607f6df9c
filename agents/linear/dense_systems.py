"""Square dense systems that may be singular."""

import numpy as np

from ssbrl.aliases import Floats

# Singular values below this share of the largest are taken for rounding errors.
NEGLIGIBLE = 1e-13


def solve_dense(matrix: Floats, vector: Floats) -> tuple[Floats, int]:
    """Return the x of least norm that minimises |matrix @ x - vector|, and the matrix's rank.

    Features in very different units are rescaled first, and the norm is then taken in those scales.
    """
    from scipy.linalg import lapack, lstsq

    scales = _scales(matrix)
    matrix, vector = matrix * scales[:, None] * scales, vector * scales
    factors, pivots, is_singular = lapack.dgetrf(matrix)
    if not is_singular and lapack.dgecon(factors, np.linalg.norm(matrix, 1))[0] > NEGLIGIBLE:
        return scales * lapack.dgetrs(factors, pivots, vector)[0], len(vector)
    del factors
    x, _, rank, _ = lstsq(matrix, vector, NEGLIGIBLE, overwrite_a=True, lapack_driver="gelsy")
    return scales * x, int(rank)


def _scales(matrix: Floats) -> Floats:
    """Return powers of 32 that even out the diagonal. They are 1 where it is roughly even."""
    diagonal = np.abs(matrix.diagonal())
    used = diagonal > 0
    exponents = np.zeros(len(diagonal))
    if used.any():
        sizes = np.log2(diagonal[used]) / 2
        exponents[used] = np.trunc((np.median(sizes) - sizes) / 5)
    return 32.0**exponents
