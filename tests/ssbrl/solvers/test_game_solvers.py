from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssbrl
from ssbrl import MarkovGame
from ssbrl.solvers import minimax
from ssbrl.solvers.bellman import Bellman
from tests.oracles import random_game, van_der_wal

SAFE = [None, "shapley", "hoffman_karp"]
UNSAFE = ["pollatschek_avi_itzhak", "filar_tolwinski"]


def badger(choices):
    table = np.eye(3)[[[choices], [[1, 1]], [[2, 2]]]]
    return MarkovGame(table, np.repeat([-(0.5**0.5), 0.5, -0.5], 2).reshape(3, 1, 2), 0.6)


@pytest.mark.parametrize("seed", range(20))
def test_every_method_finds_the_fixed_point_or_says_that_it_did_not(seed):
    problem = random_game(seed)
    game = problem.model()
    exact = ssbrl.solve(game, tol=1e-11).values
    assert_allclose(problem.backup(exact), exact, atol=1e-8)
    for method in SAFE + UNSAFE:
        try:
            solution = ssbrl.solve(game, method=method)
            assert solution.gap <= 1e-8 * np.abs(problem.rewards).max()
        except ssbrl.ConvergenceError as error:
            assert method in UNSAFE
            solution = error.solution
        assert np.abs(solution.values - exact).max() <= solution.gap + 1e-10
        assert solution.value == pytest.approx(solution.values.mean())
        assert not solution.policy.probabilities[~problem.mask].any()
        assert not solution.opponent_policy.probabilities[~problem.opponent_mask].any()


@pytest.mark.parametrize("method", [None, "shapley"])
def test_the_gap_of_an_early_stop_bounds_the_values_and_both_policies(method):
    for seed in range(15):
        problem = random_game(seed)
        exact = ssbrl.solve(problem.model(), tol=1e-11).values
        rough = ssbrl.solve(problem.model(), method=method, tol=2)
        worst = problem.guaranteed(rough.policy.probabilities)
        best = problem.guaranteed(rough.opponent_policy.probabilities, player=1)
        assert np.abs([rough.values - exact, worst - exact, best - exact]).max() <= rough.gap + 1e-8


def test_the_default_converges_on_deterministic_games_where_newtons_method_cycles():
    failures = 0
    for instance in range(60):
        env = gym.make(
            "ssbrl/GarnetMG-v0", states=12, branching=1, discount=0.99, instance=instance
        )
        assert ssbrl.exploitability(env, ssbrl.solve(env).policy) < 1e-7
        try:
            ssbrl.solve(env, method="pollatschek_avi_itzhak")
        except ssbrl.ConvergenceError:
            failures += 1
    assert failures > 0


@pytest.mark.parametrize("kind", [1, 2])
@pytest.mark.parametrize("name", ["GarnetMDP", "GarnetMG"])
def test_sparse_evaluation_agrees_with_shapley(name, kind):
    env = gym.make(f"ssbrl/{name}-v0", states=400, kind=kind, branching=3, discount=0.9)
    expected = ssbrl.solve(env, method="shapley").values
    for method in (None, "hoffman_karp"):
        assert_allclose(ssbrl.solve(env, method=method).values, expected, atol=1e-7)


@pytest.mark.parametrize("method", [*SAFE, "filar_tolwinski"])
def test_van_der_wals_game_is_worth_eight(method):
    assert ssbrl.solve(van_der_wal(), method=method).value == pytest.approx(8, abs=1e-7)


def test_pollatschek_and_avi_itzhak_cycle_on_van_der_wals_game():
    backups = minimax.pollatschek_avi_itzhak(Bellman(van_der_wal()))
    assert_allclose([backup.values[0] for backup in islice(backups, 9)], [0, 12, 4])
    with pytest.raises(ssbrl.ConvergenceError, match='"newton", which always converges'):
        ssbrl.solve(van_der_wal(), method="pollatschek_avi_itzhak")
    assert ssbrl.solve(van_der_wal(), method="newton").value == pytest.approx(8)


def test_filar_and_tolwinski_halve_the_step_that_would_cycle():
    backups = minimax.filar_tolwinski(Bellman(van_der_wal()))
    assert_allclose([backup.values[0] for backup in islice(backups, 3)], [0, 12, 8])


@pytest.mark.parametrize("method", SAFE)
@pytest.mark.parametrize("choices", [[1, 2], [2, 1]])
def test_the_game_of_badger_huang_and_petrik_has_its_published_values(method, choices):
    values = ssbrl.solve(badger(choices), method=method).values
    assert_allclose(values, [-1.457107, 1.25, -1.25], atol=1e-6)


def test_filar_and_tolwinski_stall_where_no_armijo_step_exists():
    with pytest.raises(ssbrl.ConvergenceError, match="always converges"):
        ssbrl.solve(badger([1, 2]), method="filar_tolwinski")


@pytest.mark.parametrize("method", SAFE + UNSAFE)
def test_the_big_match_is_worth_five(method):
    def step(state, row, column):
        if state != "play":
            return [(1, state, state)]
        payoff = int(row != column)
        return [(1, payoff if row else "play", payoff)]

    solution = ssbrl.solve(
        MarkovGame.from_step("play", step, 2, 0.9, opponent_actions=2), method=method
    )
    assert solution.value == pytest.approx(5, abs=1e-7)
    assert_allclose(solution.policy.probabilities[0], [10 / 11, 1 / 11], atol=1e-7)


@pytest.mark.parametrize("method", SAFE + UNSAFE)
def test_the_chain_walk_heads_for_the_middle(method):
    left, right = np.eye(4)[[0, 0, 1, 2]], np.eye(4)[[1, 2, 3, 3]]
    table = np.stack([0.9 * left + 0.1 * right, 0.1 * left + 0.9 * right], axis=1)
    game = MarkovGame(table, [[0, 0], [1, 1], [1, 1], [0, 0]], 0.9)
    solution = ssbrl.solve(game, method=method)
    assert_allclose(solution.values, [8.1, 9.1, 9.1, 8.1], atol=1e-7)
    assert_allclose(solution.policy.probabilities[:, 1], [1, 1, 0, 0])


@pytest.mark.parametrize("method", SAFE + UNSAFE)
@pytest.mark.parametrize("reward", [0, 1, 1e-9, -1e9])
def test_zero_rewards_duplicate_actions_and_near_ties_stop_every_method(method, reward):
    rewards = reward * np.broadcast_to([1, 1, 1 + 2e-16], (10, 3))
    solution = ssbrl.solve(MarkovGame(np.full((10, 3, 10), 0.1), rewards, 0.9), method=method)
    assert_allclose(solution.values, 10 * reward, rtol=1e-8)


@pytest.mark.parametrize(("terminated", "value"), [(None, 10), ([[True]], 1)])
def test_only_termination_stops_the_sum_of_rewards(terminated, value):
    env = ssbrl.ModelEnv(MarkovGame([[[1]]], [[1]], 0.9, terminated=terminated))
    assert ssbrl.solve(gym.wrappers.TimeLimit(env, 1)).value == pytest.approx(value)


def test_a_discount_of_one_is_solved_where_every_policy_ends():
    game = MarkovGame([[[0.999, 0.001]], [[0, 1]]], [[1], [7]], 1, terminated=[False, True])
    assert_allclose(ssbrl.solve(game).values, [1000, 0], atol=1e-7)


def test_a_tolerance_below_rounding_raises_at_once():
    with pytest.raises(ssbrl.ConvergenceError, match="Raise tol") as caught:
        ssbrl.solve(gym.make("ssbrl/GarnetMG-v0"), tol=1e-18)
    assert caught.value.solution.gap < 1e-12
    assert caught.value.solution.iterations < 1_000


@pytest.mark.parametrize("instance", [3, 13, 35])
def test_the_default_does_not_crawl_where_newton_stalls_at_a_high_discount(instance):
    env = gym.make("ssbrl/GarnetMG-v0", branching=1, kind=2, discount=0.99999, instance=instance)
    solution = ssbrl.solve(env, tol=1e-4, max_iterations=1_000)
    assert ssbrl.exploitability(env, solution.policy) < 1e-2
