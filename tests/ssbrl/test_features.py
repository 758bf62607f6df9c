from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl.features import basis_for
from ssbrl.io import archive

SPACE = Box(np.array([0.0, -2.0]), np.array([4.0, 2.0]), dtype=float)
POINTS = np.random.default_rng(0).uniform(SPACE.low, SPACE.high, (6, 2))
X, Y = ((POINTS - SPACE.low) / 4).T
BUMPS = [
    np.exp(-((X - a) ** 2 + (Y - b) ** 2) / (2 * 0.5**2))
    for a, b in product((0.25, 0.75), repeat=2)
]


def clipped(**settings):
    return ssbrl.RBFFeatures.from_settings(settings | {"clip": True})


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (ssbrl.PolynomialFeatures(), [X**0, X, Y, X * X, X * Y, Y * Y]),
        (
            ssbrl.FourierFeatures(order=2),
            [np.cos(np.pi * (a * X + b * Y)) for a, b in product(range(3), repeat=2)],
        ),
        (ssbrl.RBFFeatures(centers=2), [X**0, *BUMPS]),
        (
            clipped(centers=1, low=[-9, 8], high=[-8, 9]),
            [X**0, np.full(6, np.exp(-(1.5**2)))],
        ),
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
        (None, SPACE, "need observations that can be counted"),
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


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("states", [np.arange(600) % 7, np.linspace(0, 1, 600)])
def test_a_function_may_reuse_one_array(states, batched):
    log = ssbrl.Transitions(states, [0] * 600, np.cos(states), states[::-1], discount=0.5)
    buffer = np.ones((600, 2))

    def reusing(x):
        rows = buffer[: np.size(x)]
        rows[:, 1] = np.ravel(x)
        return rows if batched else rows[0]

    weights = []
    for features in (ssbrl.FunctionFeatures(reusing, batched=batched), lambda x: np.r_[1, x]):
        ssbrl.train(agent := ssbrl.LSPI(log, features=features), log)
        weights.append(agent.weights)
    assert_allclose(*weights)


def test_an_array_may_be_edited_after_it_is_given(tmp_path):
    log, table = ssbrl.Transitions([0], [0], [1.0], [0], discount=0.5), np.ones((1, 1, 1))
    agent = ssbrl.LSPI(log, features=table)
    table[:] = 7
    ssbrl.save(agent, tmp_path / "agent")
    for each in (agent, ssbrl.load(tmp_path / "agent")):
        ssbrl.train(each, log)
        assert_allclose(each.weights, [2])


def test_a_table_past_the_limit_is_refused_before_it_is_filled():
    calls = []
    for features in (
        lambda s: calls.append(s) or np.ones(4_000),
        ssbrl.FunctionFeatures(lambda s: calls.append(*s) or np.ones((1, 4_000)), batched=True),
        np.broadcast_to(1, (400_000, 2, 2_000)),
    ):
        with pytest.raises(ValueError, match="1,600,000,000 entries, past the limit"):
            basis_for(features, Discrete(400_000), Discrete(2), None)
    assert calls == [0, 0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(masks=[mask[:3] for mask in state["masks"]]),
        lambda state: state.update(masks=[]),
        lambda state: state["masks"][1].fill(False),
        lambda state: state["newton"]["weights"].fill(np.nan),
        lambda state: state.update(belief=(np.zeros(3), np.zeros(3))),
    ],
)
def test_a_linear_agent_is_checked_on_loading(damage, tmp_path):
    agent = ssbrl.LSPI(gym.make("ssbrl/GarnetMG-v0"))
    damage(state := agent.get_state())
    agent.get_state = lambda: state
    archive.write(tmp_path / "agent", {"object": agent})
    with pytest.raises(ValueError, match="damaged"):
        ssbrl.load(tmp_path / "agent")


def test_a_default_grid_covers_the_bulk_of_the_first_log_and_is_kept(tmp_path):
    def log_of(x):
        return ssbrl.Transitions(x, np.arange(len(x)) % 2, np.cos(x[:, 0]), x[::-1], discount=0.5)

    # The second coordinate is nearly always 0, and the third always is.
    x = np.column_stack([np.arange(61.0), np.arange(61) == 9, np.zeros(61)])
    by_hand = clipped(low=[10, 0, 0], high=[50, 1, 1])
    agents = [ssbrl.LSPI(log_of(x), features=f, ridge=0.1) for f in (ssbrl.RBFFeatures(), by_hand)]
    for points in (x, x / 2):
        for agent in agents:
            ssbrl.train(agent, log_of(points))
        ssbrl.save(agents[0], tmp_path / "agent")
        agents[0] = ssbrl.load(tmp_path / "agent")
        assert_allclose(agents[0].weights, agents[1].weights, atol=1e-9)
        assert_array_equal(*(agent.policy.distribution(x) for agent in agents))


def swung(x, actions, rng):
    """Return the next angles and speeds of the pendulum of Lagoudakis and Parr (2003)."""
    (angle, speed), force = x.T, 50 * (actions - 1) + rng.uniform(-10, 10, len(x))
    pull = 9.8 * np.sin(angle) - 0.05 * speed**2 * np.sin(2 * angle) - 0.1 * np.cos(angle) * force
    x = x + 0.1 * np.column_stack([speed, pull / (2 / 3 - 0.1 * np.cos(angle) ** 2)])
    return x, np.abs(x[:, 0]) > np.pi / 2


@pytest.mark.parametrize(
    ("features", "ridge"),
    [
        (ssbrl.RBFFeatures(), 0),
        (ssbrl.RBFFeatures(), "auto"),
        (ssbrl.RBFFeatures(low=[-1.18, -1.5], high=[1.18, 1.5]), "auto"),
        (ssbrl.FourierFeatures(order=5), 0),
    ],
)
def test_features_balance_the_pendulum(features, ridge):
    standing = []
    for rng in map(np.random.default_rng, range(3)):
        x, rows = rng.uniform(-0.1, 0.1, (500, 2)), []
        while len(x):
            following, fell = swung(x, actions := rng.integers(3, size=len(x)), rng)
            rows.append((x, actions, -1.0 * fell, following, fell))
            x = following[~fell]
        *columns, fell = map(np.concatenate, zip(*rows, strict=True))
        log = ssbrl.Transitions(*columns, terminated=fell, discount=0.95)
        ssbrl.train(agent := ssbrl.LSPI(log, features=features, ridge=ridge), log)
        x = rng.uniform(-0.1, 0.1, (10, 2))
        for _ in range(200):
            if len(x):
                following, fell = swung(x, agent.policy.distribution(x).argmax(axis=1), rng)
                x = following[~fell]
        standing.append(len(x) / 10)
    assert np.mean(standing) > 0.8
