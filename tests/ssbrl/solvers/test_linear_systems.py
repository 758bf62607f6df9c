import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from ssbrl.linalg import components
from ssbrl.solvers.linear import solve_chain


@pytest.mark.parametrize("size", [5, 2_000])
@pytest.mark.parametrize("scale", [0, 1e-12, 1e12])
@pytest.mark.parametrize("mixes", [False, True])
def test_chains_that_mix_fast_or_slowly_are_solved_at_any_scale(size, scale, mixes):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(size), 3)
    columns = rng.integers(size, size=len(rows)) if mixes else (rows + 1) % size
    chain = sparse.csr_array((np.full(len(rows), 0.9999 / 3), (rows, columns)), shape=(size, size))
    expected = scale * rng.random(size)
    for each in (chain, chain.T):
        assert_allclose(solve_chain(each, expected - each @ expected), expected, atol=1e-8 * scale)


@pytest.mark.parametrize("size", [5, 300])
def test_a_singular_system_raises_the_same_error_at_any_size(size):
    with pytest.raises(np.linalg.LinAlgError):
        solve_chain(sparse.diags_array(np.linspace(0, 1, size)), np.ones(size))


def test_components_come_after_all_that_they_lead_to_though_links_repeat():
    targets = np.random.default_rng(0).integers(60, size=(60, 1)).repeat(3, axis=1)
    targets[::3, 0] = np.arange(20)
    labels, order, bounds = components(np.arange(61) * 3, targets.ravel())
    reaches = np.linalg.matrix_power(np.eye(60, dtype=bool) | np.eye(60)[targets].any(axis=1), 60)
    assert ((labels[:, None] == labels) == (reaches & reaches.T)).all()
    assert (labels[:, None] >= labels)[reaches].all()
    assert (labels[order] == np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))).all()
