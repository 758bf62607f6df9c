import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

from ssbrl import solve_matrix_games
from ssbrl.matrix_games import batch
from ssbrl.matrix_games.rational import solve_exactly
from tests.exact_values import distributions, exact

SHAPES = [(1, 4), (2, 2), (3, 2), (3, 3), (4, 7), (5, 5), (8, 8), (10, 10), (12, 3), (20, 20)]
FAMILIES = {
    "plain": lambda g, rng: g,
    "ties": lambda g, rng: np.round(g),
    "near ties": lambda g, rng: np.round(g) + 1e-16 * g,
    "duplicate rows": lambda g, rng: g[:, rng.integers(g.shape[1], size=g.shape[1])],
    "rank 1": lambda g, rng: g[:, :, :1] @ g[:, -1:],
    "rank 2": lambda g, rng: g[:, :, :2] @ rng.normal(size=(len(g), 2, g.shape[2])),
    "zeros": lambda g, rng: 0 * g,
    "tiny": lambda g, rng: 1e-9 * g,
    "huge": lambda g, rng: 1e9 * g,
    "offset": lambda g, rng: 1e6 + g,
}


def assert_equilibria(games, values, row, column):
    """Two strategies that hold each other to the value prove it, whatever found them."""
    for strategy in (row, column):
        assert strategy.min() >= 0
        assert_allclose(strategy.sum(axis=1), 1, atol=1e-12)
    centred = games - values[:, None, None]
    slack = 1e-9 * np.ptp(games, axis=(1, 2)) + 2 * np.spacing(np.abs(values))
    assert (np.einsum("na,nab->nb", row, centred).min(axis=1) >= -slack).all()
    assert (np.einsum("nab,nb->na", centred, column).max(axis=1) <= slack).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_no_wrong_answer_on_fifty_thousand_awkward_games(family):
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        games = FAMILIES[family](rng.normal(size=(500, *shape)), rng)
        assert_equilibria(games, *solve_matrix_games(games))


def test_masked_values_agree_with_linear_programming():
    rng = np.random.default_rng(1)
    games, (rows, columns) = rng.random((60, 6, 6)) + 1, rng.random((2, 60, 6)) < 0.6
    rows[:, 5] = columns[:, 2] = True
    values, row, column = solve_matrix_games(games, mask=rows, opponent_mask=columns)
    assert not row[~rows].any()
    assert not column[~columns].any()
    for game, value, *kept in zip(games, values, rows, columns, strict=True):
        part = game[np.ix_(*kept)]
        found = linprog(-np.ones(part.shape[1]), A_ub=part, b_ub=np.ones(len(part)))
        assert value == pytest.approx(-1 / found.fun)


def test_threads_change_nothing():
    games = np.random.default_rng(2).normal(size=(3, 20_001, 3, 3))
    whole = solve_matrix_games(games)
    for together, alone in zip(whole, solve_matrix_games(games[2, -50:]), strict=True):
        assert_array_equal(together[2, -50:], alone)
    assert_equilibria(games[1], *(part[1] for part in whole))


def test_one_game_has_no_batch_axis_and_no_games_have_empty_answers():
    value, row, column = solve_matrix_games([[3, -1], [-2, 1]])
    assert_allclose([value, *row, *column], np.array([1, 3, 4, 2, 5]) / 7)
    assert [part.shape for part in solve_matrix_games(np.empty((0, 2, 3)))] == [
        (0,),
        (0, 2),
        (0, 3),
    ]


@pytest.mark.parametrize("shape", [(4, 3), (30, 20)])
def test_an_answer_that_fails_its_certificate_is_replaced(monkeypatch, shape):
    def careless(payoffs, mask, opponent_mask, work, out):
        out.row[:, 0], out.column[:, 0], out.relative_gap[:] = 1, 1, 0.5
        out.lower[:], out.upper[:] = payoffs[:, 0].min(axis=1), payoffs[:, :, 0].max(axis=1)

    monkeypatch.setattr(batch, "solve_any", careless)
    games = 1e-9 * np.random.default_rng(3).normal(size=(5, *shape))
    assert_equilibria(games, *solve_matrix_games(games))


@pytest.mark.parametrize(
    ("payoffs", "masks", "message"),
    [
        ([[1, np.nan]], {}, r"payoffs\[0, 1\] = nan"),
        ([[1, -np.inf]], {}, r"payoffs\[0, 1\] = -inf.*whole row"),
        ([[1, 2]], {"opponent_mask": [1, np.nan]}, "NaN"),
        ([1, 2], {}, r"\[..., A, B\]"),
        ([[1, 2], [3]], {}, "rectangular"),
        ([[1, 2]], {"mask": [False]}, "without any action"),
        ([[1, 2]], {"opponent_mask": [1, 1, 1]}, r"shape \(2,\)"),
    ],
)
def test_bad_input_is_named(payoffs, masks, message):
    with pytest.raises(ValueError, match=message):
        solve_matrix_games(payoffs, **masks)


@pytest.mark.parametrize("penalty", [1e6, 1e10, 1e18, 1e300, np.inf])
@pytest.mark.parametrize("size", [2, 5, 25])
def test_a_penalty_that_is_never_paid_changes_nothing(size, penalty):
    games = np.random.default_rng(4).normal(size=(40, size, size))
    padded = np.pad(games, [(0, 0), (1, 0), (0, 1)])
    padded[:, :, -1], padded[:, 0] = penalty, -penalty
    values, row, column = solve_matrix_games(padded)
    assert_equilibria(games, values, row[:, 1:], column[:, :-1])


@pytest.mark.parametrize("size", [2, 3, 6])
def test_scattered_penalties_give_the_value_that_fractions_do(size):
    rng = np.random.default_rng(5)
    games = rng.normal(size=(100, size, size))
    games *= 10.0 ** (rng.integers(6, 20, games.shape) * (rng.random(games.shape) < 0.15))
    for game, value, row, column in zip(games, *solve_matrix_games(games), strict=True):
        row, column = distributions(row), distributions(column)
        lower, upper = (row @ exact(game)).min(), (exact(game) @ column).max()
        played = max(np.abs(game) @ column.astype(float) @ row.astype(float), 1.0)
        rounding = 1e-15 * max((row @ np.abs(game)).max(), (np.abs(game) @ column)[row > 0].max())
        assert max(abs(lower - value), abs(upper - value)) <= 1e-9 * played + rounding


def test_the_simplex_method_in_whole_numbers_solves_degenerate_games():
    games = np.round(np.random.default_rng(6).normal(size=(100, 5, 4))) / 3
    assert_equilibria(games, *map(np.array, zip(*map(solve_exactly, games), strict=True)))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_interior_point_method_solves_awkward_games(family, monkeypatch):
    monkeypatch.setattr(batch, "LARGEST_TABLEAU", 0)
    rng = np.random.default_rng(7)
    for shape in [(25, 25), (21, 60), (200, 3)]:
        games = FAMILIES[family](rng.normal(size=(3, *shape)), rng)
        assert_equilibria(games, *solve_matrix_games(games))


def test_a_large_tournament_has_a_lottery_of_odd_support_beside_a_penalty():
    upper = np.triu(np.random.default_rng(8).choice([-1.0, 1.0], (400, 400)), 1)
    games = (upper - upper.T)[None]
    values, row, column = solve_matrix_games(
        np.pad(games, [(0, 0), (0, 1), (0, 0)], constant_values=-1e12)
    )
    assert_equilibria(games, values, row[:, :-1], column)
    assert np.count_nonzero(row) % 2 == 1
