import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssbrl
from ssbrl import MarkovGame, MixturePolicy, TabularPolicy
from tests.oracles import random_game, random_outcome_problem, random_policy

DICE, GAME = gym.make("ssbrl/GardnerDice-v0"), gym.make("ssbrl/GarnetMG-v0")
COIN = TabularPolicy(np.full((50, 2), 0.5))


@pytest.mark.parametrize("cyclic", [False, True])
def test_measures_of_outcomes_agree_with_the_lp(cyclic):
    for seed in range(15):
        problem = random_outcome_problem(seed, cyclic=cyclic)
        model, policy = problem.model(), random_policy(np.random.default_rng(seed), problem.mask)
        p = problem.outcomes(policy)
        assert_allclose(ssbrl.outcome_distribution(model, policy), p, atol=1e-12)
        response = ssbrl.best_response(model, policy).probabilities
        assert not response[: len(policy)][~problem.mask].any()
        losses = [ssbrl.exploitability(model, rival) for rival in (policy, p, p.tolist())]
        assert_allclose(
            [*losses, problem.outcomes(response) @ problem.phi @ p], problem.loss(p), atol=1e-9
        )


@pytest.mark.parametrize("player", [0, 1])
def test_measures_of_games_agree_with_the_lp(player):
    for seed in range(15):
        problem = random_game(seed)
        game, mask = problem.model(), problem.opponent_mask if player else problem.mask
        policy = random_policy(np.random.default_rng(seed), mask)
        best, earned = ssbrl.solve(game, tol=1e-11).values, problem.guaranteed(policy, player)
        loss = ssbrl.exploitability(game, policy, player=player)
        assert loss == pytest.approx(np.abs(best - earned).mean(), abs=1e-7)

        playable = problem.mask[:, :, None] & problem.opponent_mask[:, None]
        q_best, q_earned = problem.q(best)[playable], problem.q(earned)[playable]
        error = np.linalg.norm(q_best - q_earned) / np.linalg.norm(q_best)
        assert ssbrl.policy_error(game, policy, player=player) == pytest.approx(error, abs=1e-7)

        response = ssbrl.best_response(game, policy, player=player).probabilities
        pair = (response, policy) if player else (policy, response)
        assert_allclose(np.einsum("sa,sb,sab->s", *pair, problem.q(earned)), earned, atol=1e-7)


def test_in_an_mdp_the_best_response_is_the_optimum_and_a_mixture_averages():
    game = MarkovGame(np.ones((1, 2, 1)), [[0, -1]], 0.5)
    members = [TabularPolicy([[1, 0]]), TabularPolicy([[0, 1]])]
    assert ssbrl.best_response(game, members[1]).probabilities.tolist() == [[1, 0]]
    assert ssbrl.exploitability(game, MixturePolicy(members, [0.25, 0.75])) == pytest.approx(1.5)


def test_the_error_is_its_numerator_where_the_optimal_q_is_zero():
    masked = MarkovGame(np.ones((1, 2, 1)), [[0, -1]], 0.5, mask=[[1, 0]])
    assert ssbrl.policy_error(masked, None) == 0
    assert ssbrl.policy_error(masked, [[0, 1]]) == pytest.approx(1)


def test_an_ssbrl_policy_is_masked_but_a_bare_array_is_taken_at_its_word():
    model = ssbrl.OutcomeMDP(
        [[[0, 1, 0], [0, 0, 1]]], ssbrl.Preference.dominance([0, 1]), mask=[[1, 0]]
    )
    for policy, expected in (([[0.1, 0.9]], [0.1, 0.9]), (TabularPolicy([[0.1, 0.9]]), [1, 0])):
        assert_allclose(ssbrl.outcome_distribution(model, policy), expected)
        played = ssbrl.evaluate(ssbrl.ModelEnv(model), policy, episodes=300, seed=0)
        assert_allclose(played.distribution, expected, atol=0.06)


def test_a_solution_stands_for_its_policy():
    assert ssbrl.exploitability(DICE, ssbrl.solve(DICE)) < 1e-8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ssbrl.outcome_distribution(GAME, None), "WithOutcomes"),
        (lambda: ssbrl.policy_error(DICE, None), "as_mdp"),
        (lambda: ssbrl.exploitability(DICE, [0.5, 0.5]), "over 6 outcomes"),
        (lambda: ssbrl.exploitability(DICE, np.ones((2, 2))), "sum to 1"),
        (lambda: ssbrl.exploitability(DICE, np.full((2, 2), np.nan)), "NaN"),
        (lambda: ssbrl.exploitability(DICE, np.array(1)), "2 dimension"),
        (lambda: ssbrl.exploitability(DICE, COIN), r"shape \(8, 2\)"),
        (lambda: ssbrl.exploitability(DICE, None, player=1), "player"),
        (lambda: ssbrl.exploitability(GAME, None, player=2), "player"),
        (lambda: ssbrl.exploitability(GAME, MixturePolicy([COIN] * 2, [0.5] * 2)), "one by one"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_policy_for_other_observations_is_refused():
    pairs = gym.spaces.MultiDiscrete([2, 2])
    policy = TabularPolicy(np.eye(2)[[0, 0, 1, 1]], observation_space=pairs)
    with pytest.raises(ValueError, match="The policy observes MultiDiscrete"):
        ssbrl.outcome_distribution(DICE, policy)


def test_a_policy_that_reaches_a_horizon_by_unavailable_actions_is_refused():
    def step(_, action):  # An illegal move wastes a turn.
        return [(1, "start", 0) if action else (1, ssbrl.End(), 1)]

    game = ssbrl.MarkovGame.from_step("start", step, 2, 1, available=lambda _: [0])
    done = ssbrl.Preference.dominance([0, 1])
    env = ssbrl.WithOutcomes(ssbrl.ModelEnv(game), lambda x: int(x.terminated), done, horizon=3)
    for measure in (ssbrl.outcome_distribution, ssbrl.exploitability):
        with pytest.raises(ValueError, match="can reach the horizon of 3 steps"):
            measure(env, [[0.5, 0.5]])
    assert ssbrl.outcome_distribution(env, [[1 - 1e-4, 1e-4]]) == pytest.approx([0, 1], abs=1e-8)
