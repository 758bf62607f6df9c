import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from ssbrl.linalg import solve_sparse


@pytest.mark.parametrize("size", [5, 2_000])
@pytest.mark.parametrize("scale", [0, 1e-12, 1e12])
@pytest.mark.parametrize("mixes", [False, True])
def test_chains_that_mix_fast_or_slowly_are_solved_at_any_scale(size, scale, mixes):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(size), 3)
    columns = rng.integers(size, size=len(rows)) if mixes else (rows + 1) % size
    chain = sparse.csr_array((np.full(len(rows), 0.9999 / 3), (rows, columns)), shape=(size, size))
    matrix, expected = sparse.eye_array(size, format="csr") - chain, scale * rng.random(size)
    assert_allclose(solve_sparse(matrix, matrix @ expected), expected, atol=1e-8 * scale)


@pytest.mark.parametrize("size", [5, 300])
def test_a_singular_system_raises_the_same_error_at_any_size(size):
    with pytest.raises(np.linalg.LinAlgError):
        solve_sparse(sparse.diags_array(np.arange(size, dtype=float), format="csr"), np.ones(size))
