from itertools import product

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl.features import basis_for

SPACE = Box(np.array([0.0, -2.0]), np.array([4.0, 2.0]), dtype=float)
POINTS = np.random.default_rng(0).uniform(SPACE.low, SPACE.high, (6, 2))
X, Y = ((POINTS - SPACE.low) / 4).T
BUMPS = [
    np.exp(-((X - a) ** 2 + (Y - b) ** 2) / (2 * 0.5**2))
    for a, b in product((0.25, 0.75), repeat=2)
]


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (ssbrl.PolynomialFeatures(), [X**0, X, Y, X * X, X * Y, Y * Y]),
        (
            ssbrl.FourierFeatures(order=2),
            [np.cos(np.pi * (a * X + b * Y)) for a, b in product(range(3), repeat=2)],
        ),
        (ssbrl.RBFFeatures(centers=2), [X**0, *BUMPS]),
        (lambda x: [1, x[0]], [X**0, POINTS[:, 0]]),
        (ssbrl.FunctionFeatures(lambda x: x**2, batched=True), POINTS.T**2),
    ],
)
def test_features_follow_their_formulas_and_repeat_for_each_action(features, expected):
    basis = basis_for(features, SPACE, Discrete(3), None)
    assert_allclose(basis.encode(POINTS), np.transpose(expected), atol=1e-12)
    assert basis.size == 3 * len(expected)


def test_gaussian_features_are_standard_and_fixed_by_their_seed():
    first, again, other = (
        basis_for(
            ssbrl.GaussianFeatures(100, seed=seed), Discrete(50), Discrete(2), Discrete(2)
        ).table
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert_allclose([first.mean(), first.std(), (first * other).mean()], [0, 1, 0], atol=0.03)


@pytest.mark.parametrize("kind", [ssbrl.LSPI, ssbrl.BRMPI])
@pytest.mark.filterwarnings("ignore:BRMPI on continuous states")
def test_repeated_features_equal_the_same_blocks_written_out(kind):
    rng = np.random.default_rng(1)
    states, (own, other) = rng.random((2, 1_500, 2)), rng.integers(2, size=(2, 1_500))
    log = ssbrl.Transitions(
        states[0], own, rng.random(1_500), states[1], opponent_actions=other, discount=0.8
    )
    weights = []
    for features in (lambda x: [1, *x], lambda x: np.kron(np.eye(4), [1, *x]).reshape(2, 2, 12)):
        ssbrl.train(agent := kind(log, features=features), log, iterations=3)
        weights.append(agent.weights)
    assert_allclose(*weights, atol=1e-8)


@pytest.mark.parametrize(
    ("features", "space", "message"),
    [
        (None, SPACE, "need finite observations"),
        (ssbrl.GaussianFeatures(3), SPACE, "needs finite observations"),
        (ssbrl.FourierFeatures(), Box(-np.inf, np.inf, (2,)), r"coordinate\(s\) \[0, 1\].*low="),
        (ssbrl.FourierFeatures(low=[0, 0, 0]), SPACE, r"shape \(2,\).*\(3,\)"),
        (ssbrl.RBFFeatures(low=5), SPACE, "low must be below high"),
        (ssbrl.FourierFeatures(order=9), Box(0, 1, (30,)), "past the limit"),
        (lambda state, action: [1], SPACE, "the observation alone"),
    ],
)
def test_unsuitable_features_are_refused_with_a_remedy(features, space, message):
    with pytest.raises(ValueError, match=message):
        basis_for(features, space, Discrete(2), None)
