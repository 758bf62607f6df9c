import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssbrl
from benchmarks.outcomes import layered_model
from ssbrl import End, OutcomeMDP, Preference
from ssbrl.solvers import ssb
from tests.oracles import random_outcome_problem

METHODS = {"double_oracle": 1e-8, "lp": 1e-8, "fictitious_play": 3e-2}
LOSE_WIN = Preference.dominance([0, 1])


def menu(phi):
    """One state, whose actions pick the outcomes."""
    return OutcomeMDP(np.eye(len(phi) + 1)[None, 1:], Preference(phi))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cyclic", [False, True])
def test_no_policy_beats_the_solution_by_more_than_its_gap(method, cyclic):
    for seed in range(6 if method == "fictitious_play" else 30):
        problem = random_outcome_problem(seed, cyclic=cyclic)
        solution = ssbrl.solve(problem.model(), method=method, tol=METHODS[method])
        table = solution.policy.probabilities[: len(problem.start)]
        assert not table[~problem.mask].any()
        assert_allclose(solution.outcomes, problem.outcomes(table), atol=1e-12)
        assert problem.loss(solution.outcomes) == pytest.approx(solution.gap, abs=1e-9)
        assert 0 <= solution.gap <= METHODS[method] * (problem.phi.max() or 1)


def test_a_cyclic_model_too_large_for_dense_algebra_is_solved():
    problem = random_outcome_problem(4, cyclic=True, states=300)
    outcomes = problem.outcomes(ssbrl.solve(problem.model()).policy.probabilities)
    assert problem.loss(outcomes) < 1e-7


@pytest.mark.parametrize("method", [None, "lp"])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_scale_of_a_preference_does_not_matter(method, scale):
    model = menu(scale * np.array([[0, -1, 2], [1, 0, -3], [-2, 3, 0]]))
    assert_allclose(ssbrl.solve(model, method=method).outcomes, [1 / 2, 1 / 3, 1 / 6], atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "phi", [[[0, 1, 0, -1], [-1, 0, 1, 1], [0, -1, 0, 1], [1, -1, -1, 0]], [[0, 0], [0, 0]], [[0]]]
)
def test_degenerate_preferences_have_an_unbeaten_answer(method, phi):
    outcomes = ssbrl.solve(menu(phi), method=method, tol=METHODS[method]).outcomes
    assert outcomes.sum() == pytest.approx(1)
    assert (phi @ outcomes).max() <= METHODS[method]


def test_an_expectation_preference_reduces_to_the_expected_reward():
    problem = random_outcome_problem(8, cyclic=True)
    utilities = np.arange(len(problem.phi)) ** 2.0
    rewards = problem.transitions[:, :, len(problem.start) :] @ utilities
    model = OutcomeMDP(
        problem.transitions, Preference.expectation(utilities), start=problem.start, rewards=rewards
    )
    assert ssbrl.solve(model).outcomes @ utilities == pytest.approx(
        ssbrl.solve(model.as_mdp()).value
    )


@pytest.mark.parametrize(
    ("method", "remedy"),
    [("double_oracle", "max_iterations"), ("lp", "double_oracle"), ("fictitious_play", "double_o")],
)
def test_stopping_short_raises_with_a_remedy_and_the_best_solution(method, remedy):
    model = ssbrl.model_of(gym.make("ssbrl/Millionaire-v0"))
    with pytest.raises(ssbrl.ConvergenceError, match=remedy) as caught:
        ssbrl.solve(model, method=method, max_iterations=1)
    best = caught.value.solution
    assert best.gap == pytest.approx(ssbrl.exploitability(model, best.policy))
    assert best.gap > 1e-3


@pytest.mark.parametrize("length", [30, 250])
def test_astronomically_long_episodes_are_refused_not_miscalculated(length):
    def step(cell, action):
        onward = End(1) if cell == length else cell + 1
        return [(0.1, onward), (0.9, max(cell - 1, 0))] if action == 0 else [(1, End(0))]

    model = OutcomeMDP.from_step(0, step, 2, LOSE_WIN)
    with pytest.raises(ssbrl.ConvergenceError, match="too long.*horizon"):
        ssbrl.outcome_distribution(model, [[1, 0]] * model.n_states)
    with pytest.raises(ssbrl.ConvergenceError, match="too long.*horizon"):
        ssbrl.solve(model)


def test_merely_long_episodes_give_a_distribution():
    model = OutcomeMDP([[[1 - 4e-9, 1e-9, 3e-9]]], LOSE_WIN)
    assert_allclose(ssbrl.solve(model).outcomes, [0.25, 0.75], rtol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "shapley"}, "double_oracle.*'shapley'"),
        ({"tol": 0}, "tol"),
        ({"tol": float("nan")}, "tol"),
        ({"max_iterations": 0}, "max_iterations"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ssbrl.solve(menu([[0]]), **arguments)


def test_a_model_that_takes_many_responses_agrees_with_the_lp():
    model = layered_model(200, 5, 20, 0)
    solution, other = ssbrl.solve(model), ssbrl.solve(model, method="lp", tol=1e-6)
    assert solution.iterations > ssb.PLAIN_ROUNDS
    assert_allclose(solution.outcomes, other.outcomes, atol=1e-5)
