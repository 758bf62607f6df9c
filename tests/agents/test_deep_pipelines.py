"""DeepSSB with a user's own Stable-Baselines3 policies, VecEnvs and settings."""

import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ssbrl

GRID, INVESTMENT = "ssbrl/IntransitiveGrid-v0", "ssbrl/Investment-v0"
IMAGE = gym.spaces.Box(0, 255, (36, 36, 1), np.uint8)
FAR_FROM_ZERO = gym.spaces.Box(1_000, 1_001, (1,))


class Lamp(gym.Env):
    """Shows a lamp that is off or on. The outcome is whether the one action says which."""

    action_space, preference = gym.spaces.Discrete(2), ssbrl.Preference([[0, -1], [1, 0]])

    def __init__(self, space):
        self.observation_space = space

    def shown(self, is_on, space=None):
        space = self.observation_space if space is None else space
        if isinstance(space, gym.spaces.Dict):
            return {key: self.shown(is_on, part) for key, part in space.items()}
        return (space.high if is_on else space.low).copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_on = int(self.np_random.integers(2))
        return self.shown(self.is_on), {}

    def step(self, action):
        return self.shown(0), 0.0, True, False, {"outcome": int(action == self.is_on)}


class MeanBrightness(BaseFeaturesExtractor):
    def __init__(self, space, key):
        super().__init__(space, 1)
        self.key = key

    def forward(self, observations):
        return 4 * observations[self.key].flatten(1).mean(1, keepdim=True) - 2


class OwnPolicy(ActorCriticPolicy):
    pass


class Swish(torch.nn.Module):
    def forward(self, x):
        return x * x.sigmoid()


def trained(env, steps, algorithm=None, **kwargs):
    agent = ssbrl.DeepSSB(env, algorithm=algorithm, algorithm_kwargs=kwargs)
    ssbrl.train(agent, env, steps=steps, seed=0)
    return agent


def share_right(space, policy):
    return ssbrl.evaluate(Lamp(space), policy, episodes=100, seed=0).chances[1].mean


def assert_same_play(env, policy, other):
    first, second = (ssbrl.evaluate(env, each, episodes=8, seed=0) for each in (policy, other))
    assert_array_equal(first.outcomes, second.outcomes)


def test_a_convolutional_policy_learns_from_images_and_reloads_unaided(tmp_path):
    small = {"features_extractor_kwargs": {"features_dim": 16}}
    agent = trained(Lamp(IMAGE), 1_500, policy="CnnPolicy", policy_kwargs=small, n_epochs=4)
    ssbrl.save(agent.policy, tmp_path / "policy")
    assert share_right(IMAGE, ssbrl.load(tmp_path / "policy")) > 0.9


def test_an_extractor_of_the_users_learns_and_is_asked_for_on_loading(tmp_path):
    space, path = gym.spaces.Dict(view=IMAGE, dial=FAR_FROM_ZERO), tmp_path / "agent"
    own = {"features_extractor_class": MeanBrightness, "features_extractor_kwargs": {"key": "view"}}
    ssbrl.save(trained(Lamp(space), 2_000, policy_kwargs=own), path)
    with zipfile.ZipFile(path) as saved:
        assert all(name.endswith((".json", ".npy")) for name in saved.namelist())
    with pytest.raises(ValueError, match=r"load\(path, classes=\[MeanBrightness\]\)"):
        ssbrl.load(path)
    loaded = ssbrl.load(path, classes=[MeanBrightness])
    assert share_right(space, loaded.policy) > 0.9
    assert ssbrl.train(loaded, Lamp(space), steps=600).status == "finished"


@pytest.mark.parametrize(
    ("name", "algorithm", "kwargs", "classes"),
    [
        (GRID, None, {"policy_kwargs": {"activation_fn": torch.nn.GELU}}, []),
        (GRID, "PPO", {"policy": OwnPolicy}, [OwnPolicy]),
        (GRID, "DQN", {"policy_kwargs": {"activation_fn": Swish}}, [Swish]),
        (INVESTMENT, "PPO", {"use_sde": True}, []),
        (INVESTMENT, "SAC", {"use_sde": True}, []),
        (INVESTMENT, "A2C", {"policy_kwargs": {"activation_fn": torch.nn.ELU}}, []),
    ],
)
def test_any_network_resumes_and_plays_alike_once_saved(name, algorithm, kwargs, classes, tmp_path):
    env, run = gym.make(name), {"steps": 900, "seed": 0, "checkpoint": tmp_path / "run"}
    agent, again = (
        ssbrl.DeepSSB(env, algorithm=algorithm, algorithm_kwargs=kwargs, n_envs=8) for _ in "ab"
    )
    ssbrl.train(agent, env, **run)
    assert agent.oracle_weights
    ssbrl.train(again, env, **run)
    assert_same_play(env, agent.policy, again.policy)
    function = {"preference": env.unwrapped.preference} if name == INVESTMENT else {}
    loaded = ssbrl.load(tmp_path / "run", classes=classes, **function)
    assert_same_play(env, agent.policy, loaded.policy)


@pytest.mark.parametrize("kwargs", [{}, {"policy": OwnPolicy, "learning_rate": 3e-3}])
def test_a_policy_that_learnt_under_vec_normalize_plays_the_plain_env(kwargs):
    envs = VecNormalize(VecMonitor(DummyVecEnv([lambda: Lamp(FAR_FROM_ZERO)] * 8)))
    assert share_right(FAR_FROM_ZERO, trained(envs, 2_000, **kwargs).policy) > 0.9


def test_subprocesses_give_the_run_that_one_process_gives_though_they_compare_by_a_lambda():
    def make():
        lake = gym.make("FrozenLake-v1", max_episode_steps=5)
        return ssbrl.WithOutcomes(lake, lambda end: end.length, lambda x, y: x - y)

    histories = []
    for envs in (DummyVecEnv([make] * 2), SubprocVecEnv([make] * 2)):
        histories.append(ssbrl.train(ssbrl.DeepSSB(envs), envs, steps=900, seed=0))
        envs.close()
    for column in ("episodes", "response_gain"):
        assert_allclose(*(history[column] for history in histories))


@pytest.mark.parametrize("learner", [ssbrl.DeepSSB, ssbrl.SSBQLearning])
def test_a_vec_env_lends_its_preference_and_masks(learner):
    name = "ssbrl/Millionaire-v0"
    agent = learner(envs := make_vec_env(name, n_envs=8))
    ssbrl.train(agent, envs, steps=8_000, seed=0)
    losses = [ssbrl.exploitability(gym.make(name), each) for each in (agent.policy, None)]
    assert losses[0] < losses[1] - 0.02


def test_stacked_frames_are_what_the_policy_observes():
    envs = VecNormalize(VecFrameStack(make_vec_env(INVESTMENT, n_envs=4), 3))
    assert trained(envs, 700).policy.predict(np.zeros(6))[0].shape == (1,)


def test_tensorboard_gets_the_learners_figures_and_the_historys(tmp_path):
    trained(gym.make(GRID), 1_500, tensorboard_log=tmp_path)
    (folder,) = tmp_path.iterdir()
    events = EventAccumulator(str(folder)).Reload()
    assert {"train/value_loss", "ssbrl/response_gain"} <= set(events.Tags()["scalars"])
    assert events.Scalars("ssbrl/exploitability")[-1].step == 1_500


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"device": "cuda:99"}, "device must be one that PyTorch can use here"),
        ({"net_arch": [8]}, "PPO takes no .*net_arch.* under policy_kwargs"),
        ({"seed": 1}, "cannot hold .*seed"),
        ({"policy": "CnnPolicy"}, "PPO cannot be built .* only with images"),
        ({"policy_kwargs": {"width": 3}}, "PPO cannot be built .*width"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(kwargs, message):
    with pytest.raises(ValueError, match=f"(?s){message}"):
        trained(gym.make(INVESTMENT), 1_000, **kwargs)


def test_a_vec_env_that_cannot_be_followed_is_refused():
    envs = make_vec_env(INVESTMENT, n_envs=2)
    for each in (envs, gym.make_vec(INVESTMENT, 2, vectorization_mode="sync")):
        with pytest.raises(ValueError, match="has 2 copies. Leave n_envs out"):
            ssbrl.train(ssbrl.DeepSSB(each, n_envs=4), each, steps=1_000)
    with pytest.raises(ValueError, match="Put VecNormalize outermost"):
        ssbrl.DeepSSB(VecFrameStack(VecNormalize(envs), 2))
