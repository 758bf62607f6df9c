"""Finding the model behind an env."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import ssbrl

DICE = "ssbrl/GardnerDice-v0"


class Thawing(FrozenLakeEnv):
    def step(self, action):
        return super().step(0)


class Loaded(ssbrl.ModelEnv):
    def step(self, action):
        return super().step(0)


class Lenient(wrappers.TimeLimit):
    pass


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FrozenLake-v1", 0.542026),
        ("FrozenLake8x8-v1", 0.414640),
        ("CliffWalking-v1", -12.247898),
        ("Taxi-v4", 6.327464),
    ],
)
def test_toy_text_envs_have_their_known_values(name, value):
    model = ssbrl.model_of(gym.make(name), discount=0.99)
    solution = ssbrl.solve(model)
    assert solution.value == pytest.approx(value, abs=1e-6)
    assert ssbrl.exploitability(model, solution.policy) < 1e-7


@pytest.mark.parametrize(
    ("name", "options"),
    [("FrozenLake-v1", {}), ("CliffWalkingSlippery-v1", {}), ("Taxi-v4", {"is_rainy": True})],
)
def test_a_toy_text_model_plays_exactly_like_its_env(name, options):
    env = gym.make(name, **options).unwrapped
    twin = ssbrl.ModelEnv(ssbrl.model_of(env, discount=0.9))
    assert twin.reset(seed=0)[0] == env.reset(seed=0)[0]
    for action in np.random.default_rng(0).integers(env.action_space.n, size=1_000).tolist():
        step = env.step(action)
        assert twin.step(action)[:3] == step[:3]
        if step[2]:
            assert twin.reset()[0] == env.reset()[0]


def test_bookkeeping_wrappers_and_a_slack_limit_are_seen_through():
    from stable_baselines3.common.monitor import Monitor

    env = gym.make(DICE, max_episode_steps=2, render_mode="rgb_array_list")
    assert ssbrl.model_of(Monitor(wrappers.RecordEpisodeStatistics(env))) is env.unwrapped.model
    assert ssbrl.model_of(gym.make_vec(DICE, 2, "sync")).n_states == 2


def test_a_discount_asks_for_the_reward_problem_and_ignores_a_time_limit():
    env = gym.make("ssbrl/GarnetMDP-v0")
    assert (ssbrl.model_of(env, discount=0.5).discount, ssbrl.model_of(env).discount) == (0.5, 0.99)
    cut = gym.make(DICE, max_episode_steps=1, dice=[[1], [4], [2]])
    assert ssbrl.solve(ssbrl.model_of(cut, discount=0.5)).value == pytest.approx(2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gym.make("FrozenLake-v1"), r"model_of\(env, discount=0.99\)"),
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (lambda: gym.make("Blackjack-v1"), "BlackjackEnv has no model.*evaluate"),
        (lambda: gym.make(DICE, max_episode_steps=1), "time limit of 1 "),
        (lambda: wrappers.TransformReward(gym.make(DICE), abs), "wrapper TransformReward"),
        (lambda: Lenient(gym.make(DICE), 5), "wrapper Lenient"),
        (Thawing, "Thawing overrides step"),
        (lambda: Loaded(ssbrl.model_of(gym.make(DICE))), "Loaded overrides step"),
        (lambda: DICE, "gym.make"),
        (
            lambda: gym.vector.SyncVectorEnv(
                [lambda k=k: gym.make("ssbrl/GarnetMDP-v0", instance=k) for k in (0, 1)]
            ),
            "copies.*differ",
        ),
        (
            lambda: gym.vector.SyncVectorEnv(
                [lambda k=k: FrozenLakeEnv(desc=k) for k in (["SF", "HG"], ["SH", "FG"])]
            ),
            "copies.*differ",
        ),
    ],
)
def test_an_env_whose_model_cannot_be_trusted_is_refused_by_name(build, message):
    with pytest.raises(ssbrl.NoModelError, match=message):
        ssbrl.solve(build())


def test_the_limit_on_states_is_adjustable():
    with pytest.raises(ssbrl.NoModelError, match="max_states = 15 "):
        ssbrl.model_of(gym.make("FrozenLake-v1"), discount=0.9, max_states=15)
    assert ssbrl.model_of(gym.make("FrozenLake-v1"), discount=0.9, max_states=16).n_states == 16
