"""The sparse linear systems that evaluate a policy."""

import numpy as np

from ssbrl.aliases import Floats, Sparse

DENSE_SIZE = 200
KRYLOV_STEPS = 400


def solve_sparse(matrix: Sparse, vector: Floats) -> Floats:
    """Return x with matrix @ x = vector, for a non-singular sparse matrix such as I - gamma P.

    Factorising a well-mixed chain fills it in, and iterating on a slowly mixing one stalls, so
    each method covers for the other.
    """
    if len(vector) <= DENSE_SIZE:
        return np.linalg.solve(matrix.toarray(), vector)
    from scipy.sparse.linalg import bicgstab, splu

    scale = np.abs(vector).max()
    if scale == 0:
        return np.zeros(len(vector))
    # A dense first guess keeps BiCGSTAB from breaking down on a vector with few non-zeros.
    guess = np.cos(np.arange(len(vector))) * 1e-3
    with np.errstate(all="ignore"):
        x, _ = bicgstab(matrix, vector / scale, x0=guess, rtol=1e-14, maxiter=KRYLOV_STEPS)
        error = np.abs(matrix @ x - vector / scale).max()
    if error <= 1e-12 * max(1.0, np.abs(x).max()) < 1e-3:
        return x * scale
    try:
        return splu(matrix.tocsc()).solve(vector)
    except RuntimeError as error:  # As the dense path reports a matrix that rounds to singular.
        raise np.linalg.LinAlgError(str(error)) from None
