import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl import AgainstOpponent, MarkovGame
from tests.oracles import random_game, random_policy

GAME = "ssbrl/GarnetMG-v0"


def lopsided():
    """One state, 2 x 3 actions, each cell with its own reward, and the last reply masked."""
    rewards = [[[1, 2, 3], [4, 5, 6]]]
    return ssbrl.ModelEnv(
        MarkovGame(np.ones((1, 2, 3, 1)), rewards, 0.5, opponent_mask=[[1, 1, 0]])
    )


@pytest.mark.parametrize("player", [0, 1])
@pytest.mark.parametrize("seed", range(5))
def test_the_seats_model_is_the_best_response_problem(seed, player):
    problem = random_game(seed)
    policy = random_policy(
        np.random.default_rng(0), problem.mask if player else problem.opponent_mask
    )
    env = AgainstOpponent(ssbrl.ModelEnv(problem.model()), policy, player=player)
    expected = problem.guaranteed(policy, player=1 - player)
    assert_allclose(ssbrl.solve(env).values, -expected if player else expected, atol=1e-7)


@pytest.mark.parametrize(
    ("player", "mask", "rewards"), [(0, [1, 1], {4, 5}), (1, [1, 1, 0], {-2, -5})]
)
def test_a_seat_gets_its_own_mask_and_reward(player, mask, rewards):
    env = AgainstOpponent(lopsided(), None, player=player)
    assert env.action_space.n == len(mask)
    assert_array_equal(env.reset(seed=0)[1]["action_mask"], mask)
    assert_array_equal(env.action_masks(), mask)
    assert {env.step(1)[1] for _ in range(50)} == rewards


def test_a_games_mask_is_a_pair_in_the_info_and_flat_from_the_method():
    env = lopsided()
    assert [mask.tolist() for mask in env.reset()[1]["action_mask"]] == [[1, 1], [1, 1, 0]]
    assert env.action_masks().tolist() == [1, 1, 1, 1, 0]


def test_a_mixture_opponent_keeps_its_member_for_an_episode_and_has_no_model():
    members = [ssbrl.TabularPolicy(np.eye(3)[[reply]]) for reply in (0, 1)]
    env = AgainstOpponent(
        gym.wrappers.TimeLimit(lopsided(), 5), ssbrl.MixturePolicy(members, [0.5, 0.5])
    )
    assert set(ssbrl.evaluate(env, [[1, 0]], episodes=30, seed=0).returns) == {5, 10}
    with pytest.raises(ssbrl.NoModelError, match="stationary"):
        ssbrl.solve(env)


def test_a_seat_can_be_given_outcomes():
    seat, won = AgainstOpponent(lopsided(), None), ssbrl.Preference.dominance([0, 1])
    env = ssbrl.WithOutcomes(seat, lambda episode: episode.total_reward >= 10, won, horizon=2)
    assert ssbrl.outcome_distribution(env, [[0, 1]])[1] == pytest.approx(0.25)


@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
@pytest.mark.parametrize("player", [0, 1])
def test_both_checkers_accept_a_seat(player):
    from stable_baselines3.common import env_checker

    env = AgainstOpponent(gym.make(GAME), None, player=player)
    check_env(env, skip_render_check=True)
    env_checker.check_env(env)


@pytest.mark.parametrize(
    ("name", "policy", "player", "message"),
    [
        ("ssbrl/GarnetMDP-v0", None, 0, "needs a game"),
        (GAME, None, 2, "player"),
        (GAME, [[0.5, 0.5]], 0, r"shape \(50, 2\)"),
    ],
)
def test_bad_input_is_refused_by_name(name, policy, player, message):
    with pytest.raises(ValueError, match=message):
        AgainstOpponent(gym.make(name), policy, player=player)
