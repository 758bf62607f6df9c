import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ssbrl
from ssbrl import End, MarkovGame

DICE = gym.make("ssbrl/GardnerDice-v0")
DIE_A, DIE_B = [[1, 0], [1, 0]], [[0, 1], [1, 0]]


def covers(estimate, value):
    return estimate.low <= value <= estimate.high


def test_the_intervals_are_students_and_wilsons():
    found = ssbrl.evaluate(DICE, DIE_B, episodes=300, confidence=0.9, seed=0)
    student = stats.ttest_1samp(found.returns, 0).confidence_interval(0.9)
    assert_allclose([found.reward.low, found.reward.high], student)
    for face, chance in found.chances.items():
        wilson = stats.binomtest(found.outcomes.count(face - 1), 300).proportion_ci(0.9, "wilson")
        assert_allclose([chance.low, chance.high], wilson, atol=1e-12)
    assert covers(found.chances[3], 5 / 6)
    assert float(found.length) == 2


def test_a_seed_fixes_an_estimate():
    first, again, other = (
        ssbrl.evaluate(DICE, None, episodes=50, seed=s) for s in (1, np.int64(1), 2)
    )
    assert first.outcomes == again.outcomes != other.outcomes


def test_a_comparison_covers_the_exact_odds():
    found = ssbrl.compare(DICE, DIE_A, DIE_B, seed=0, confidence=0.999)
    assert covers(found.margin, 14 / 36)
    assert covers(found.win, 25 / 36)
    assert covers(found.loss, 11 / 36)
    assert found.tie.mean == 0


def test_a_policy_meets_independent_draws_of_itself():
    assert covers(ssbrl.compare(DICE, DIE_A, DIE_A, seed=0, confidence=0.999).tie, 26 / 36)


def test_without_a_preference_the_higher_return_wins_and_rounding_is_a_tie():
    def step(time, action):
        return [(1, time + 1 if time < 2 else End(), [time + 1, 3 - time, 0][action] / 10)]

    env = ssbrl.ModelEnv(MarkovGame.from_step(0, step, 3, 1))
    rising, falling, idle = (np.eye(3)[[action] * 3] for action in range(3))
    assert ssbrl.compare(env, rising, falling, episodes=2).tie.mean == 1
    assert ssbrl.compare(env, idle, falling, episodes=2).margin.mean == -1


@pytest.mark.parametrize(("player", "reward"), [(0, 3), (1, -2)])
def test_each_seat_of_a_game_is_paid_its_own_reward(player, reward):
    game = MarkovGame(np.ones((1, 2, 2, 1)), [[[1, 2], [3, 4]]], 0.9)
    env = gym.wrappers.TimeLimit(ssbrl.ModelEnv(game), 1)
    found = ssbrl.evaluate(env, [[0, 1]], opponent=[[1, 0]], player=player, episodes=2)
    assert found.reward.mean == reward


def test_a_mixture_of_plain_tables_reads_compound_observations_as_one_table_does():
    won = ssbrl.Preference.dominance([0, 1])
    env = ssbrl.WithOutcomes(DICE, lambda e: e.length == 2, won, observe="time", horizon=2)
    mixture = ssbrl.MixturePolicy([ssbrl.TabularPolicy(np.eye(2)[[1] + [0] * 23])], [1])
    assert ssbrl.evaluate(env, mixture, episodes=5).outcomes == [1] * 5


def test_continuous_actions_are_sampled_for_the_uniform_policy():
    found = ssbrl.evaluate(gym.make("Pendulum-v1", max_episode_steps=5), None, episodes=3, seed=0)
    assert (found.length.mean, found.chances) == (5, {})


def test_an_episode_that_never_ends_is_an_error():
    with pytest.raises(ValueError, match="100,000 steps.*horizon"):
        ssbrl.evaluate(ssbrl.ModelEnv(MarkovGame([[[1]]], [[1]], 0.9)), [[1]])


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (DICE, {"episodes": 1}, "episodes"),
        (DICE, {"confidence": 95}, "confidence"),
        (DICE, {"seed": -1}, "seed"),
        (DICE, {"player": 1}, "player"),
        (DICE, {"opponent": DIE_A}, "needs a game"),
        (DICE.unwrapped.model, {}, "ModelEnv"),
        (gym.make_vec(DICE.spec.id, 2), {}, "single env"),
        (DICE.spec.id, {}, "gym.make"),
    ],
)
def test_bad_input_is_refused_by_name(env, options, message):
    with pytest.raises(ValueError, match=message):
        ssbrl.compare(env, None, None, **options)
