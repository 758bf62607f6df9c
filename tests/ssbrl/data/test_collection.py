import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl


def small_game():
    rng = np.random.default_rng(0)
    chances, rewards = rng.dirichlet(np.ones(3), (3, 2, 2)), rng.normal(size=(3, 2, 2))
    return ssbrl.MarkovGame(chances, rewards, 0.9, mask=[[1, 1], [1, 0], [1, 1]]), chances, rewards


@pytest.mark.parametrize("source", ["collect", "sample"])
def test_a_log_follows_the_model_and_its_masks(source):
    game, chances, rewards = small_game()
    if source == "sample":
        log = ssbrl.sample(game, 12_000, seed=0)
    else:
        log = ssbrl.collect(ssbrl.ModelEnv(game), steps=12_000, seed=0)
    rows = (log.observations, log.actions, log.opponent_actions)
    assert (len(log), log.discount, log.coverage().fraction) == (12_000, 0.9, 1)
    assert_allclose(log.rewards, rewards[rows])
    assert_array_equal(log.next_masks, game.mask[log.next_observations])
    counts = np.zeros(chances.shape)
    np.add.at(counts, (*rows, log.next_observations), 1)
    assert not counts[1, 1].any()
    logged = counts[game.mask]
    assert_allclose(logged / logged.sum(axis=-1, keepdims=True), chances[game.mask], atol=0.06)


def test_sample_is_uniform_over_what_is_available():
    counts = ssbrl.sample(small_game()[0], 50_000, seed=1).coverage().counts
    assert_allclose(counts[counts > 0], [5_000] * 10, rtol=0.05)


def test_a_seed_fixes_the_log():
    env = gym.make("CartPole-v1")
    first, again, other = (ssbrl.collect(env, steps=100, seed=seed) for seed in (1, 1, 2))
    assert_array_equal(first.observations, again.observations)
    assert not np.array_equal(first.actions, other.actions)


def test_a_time_limit_neither_terminates_nor_joins_episodes():
    log = ssbrl.collect(gym.make("CartPole-v1", max_episode_steps=3), steps=9, seed=0)
    assert not log.terminated.any()
    joined = (log.next_observations[:-1] == log.observations[1:]).all(axis=1)
    assert joined.tolist() == [True, True, False, True, True, False, True, True]


def test_both_players_follow_their_policies():
    first, second = np.eye(2)[[1, 0, 0]], np.eye(2)[[0, 1, 1]]
    env = ssbrl.ModelEnv(small_game()[0])
    log = ssbrl.collect(env, steps=50, policy=first, opponent=second, seed=0)
    assert_array_equal(log.actions, log.observations == 0)
    assert_array_equal(log.opponent_actions, log.observations != 0)


def test_tuple_observations_become_rows():
    log = ssbrl.collect(gym.make("Blackjack-v1"), steps=50, seed=0)
    assert tuple(log.observations[0]) == gym.make("Blackjack-v1").reset(seed=0)[0]
    assert log.terminated[log.actions == 0].all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ssbrl.collect(gym.make("CartPole-v1"), steps=0), "steps must be"),
        (lambda: ssbrl.collect("CartPole-v1"), "gym.make"),
        (lambda: ssbrl.collect(small_game()[0]), "ModelEnv"),
        (lambda: ssbrl.collect(gym.make("Pendulum-v1")), "actions must be finite"),
        (lambda: ssbrl.collect(gym.make_vec("CartPole-v1", 2)), "single env"),
        (lambda: ssbrl.collect(gym.make("FrozenLake-v1"), opponent=[[1]]), "needs a game"),
        (
            lambda: ssbrl.collect(
                gym.wrappers.TimeAwareObservation(gym.make("CartPole-v1"), flatten=False)
            ),
            "Flatten",
        ),
        (lambda: ssbrl.sample(gym.make("CartPole-v1"), 10), "no model"),
        (lambda: ssbrl.sample(small_game()[0], -1), "n must be"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
