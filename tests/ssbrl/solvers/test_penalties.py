"""Huge and infinite payoffs, as people write them to forbid an action."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import ssbrl
from ssbrl import End, MarkovGame, OutcomeMDP, Preference
from tests.oracles import random_game

PENALTIES = [1e4, 1e10, 1e30, 1e300, np.finfo(float).max, np.inf]
TABLE = np.array([[[1, 0], [0, 1], [1, 0]], [[0, 1]] * 3])


@pytest.mark.parametrize("method", [None, "shapley", "hoffman_karp", "pollatschek_avi_itzhak"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_penalty_forbids_an_action(penalty, method):
    solution = ssbrl.solve(MarkovGame(TABLE, [[1, -1, -penalty], [2, 2, 2]], 0.9), method=method)
    assert np.abs(solution.values - [17, 20]).max() <= solution.gap + 1e-14 < 1e-7


@pytest.mark.parametrize("penalty", PENALTIES)
def test_penalties_give_the_game_that_masks_do(penalty):
    for seed in range(10):
        problem = random_game(seed)
        rewards = np.where(problem.opponent_mask[:, None], problem.rewards, penalty)
        rewards = np.where(problem.mask[:, :, None], rewards, -penalty)
        rewards[~problem.mask[:, :, None] & ~problem.opponent_mask[:, None]] = (
            0 if penalty < 1e301 else -penalty
        )
        game = MarkovGame(problem.transitions, rewards, problem.discount, terminated=problem.ends)
        expected, solution = ssbrl.solve(problem.model()), ssbrl.solve(game)
        assert_allclose(solution.values, expected.values, atol=1e-7)
        assert solution.gap < 1e-7
        assert ssbrl.exploitability(game, expected.policy) < 1e-7


@pytest.mark.parametrize("penalty", [1e6, 1e12, 1e30])
@pytest.mark.parametrize("states", [5, 300])
def test_a_trap_leaves_the_other_states_their_digits(states, penalty):
    rng = np.random.default_rng(0)
    table, rewards = rng.dirichlet(np.full(states, 0.1), (states, 2)), rng.normal(size=(states, 2))
    expected = ssbrl.solve(MarkovGame(table, rewards, 0.95)).values
    table, rewards = np.pad(table, [(0, 1), (0, 1), (0, 1)]), np.pad(rewards, (0, 1))
    table[:, -1, -1] = table[-1, :, -1] = 1
    rewards[-1] = -penalty
    assert_allclose(ssbrl.solve(MarkovGame(table, rewards, 0.95)).values[:-1], expected, atol=1e-6)


def test_minus_infinity_masks_an_action_however_the_model_is_given():
    rewards = np.array([[1, -1, -np.inf], [2, 2, 2]])
    junk = np.where(np.isinf(rewards)[..., None], 0.7, TABLE)
    games = [
        MarkovGame(junk, rewards, 0.9),
        MarkovGame(sparse.csr_array(TABLE.reshape(6, 2)), rewards, 0.9, mask=np.ones((2, 3))),
        MarkovGame(TABLE, np.where(TABLE, rewards[..., None], 0), 0.9),
        MarkovGame.from_step(0, lambda s, a: [(1, TABLE[s, a, 1], rewards[s, a])], 3, 0.9),
    ]
    for game in games:
        assert game.mask.tolist() == [[True, True, False], [True] * 3]
        assert_allclose(ssbrl.solve(game).values, [17, 20])


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        ([[[-np.inf, 0], [0, 0]]], r"rewards\[0, 0, 0\].*whatever the other player does"),
        ([[[np.inf, np.inf], [0, 0]]], r"rewards\[0, 0, 0\]"),
        ([[[np.nan, 0], [0, 0]]], "NaN, but state 0, action 0, opponent action 0"),
        (np.full((1, 2, 2), -np.inf), "no available action"),
    ],
)
def test_other_infinities_are_refused(rewards, message):
    with pytest.raises(ValueError, match=message):
        MarkovGame(np.ones((1, 2, 2, 1)), rewards, 0.9)


@pytest.mark.parametrize("penalty", [1e4, 1e10, 1e30])
def test_a_catastrophe_that_can_be_avoided_changes_no_outcome(penalty):
    phi = np.array([[0, -1, 2, penalty], [0, 0, -3, penalty], [0, 0, 0, penalty], [0, 0, 0, 0]])
    model = OutcomeMDP.from_step(0, lambda _, a: [(1, End(a))], 4, Preference(phi - phi.T))
    solution = ssbrl.solve(model)
    assert_allclose(solution.outcomes, [1 / 2, 1 / 3, 1 / 6, 0], atol=1e-9)
    assert solution.gap < 1e-8
