"""Our envs, policies and measures inside real Stable-Baselines3 pipelines."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sb3_contrib import ARS, QRDQN, MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

import ssbrl

DICE, MILLIONAIRE = "ssbrl/GardnerDice-v0", "ssbrl/Millionaire-v0"
FINITE = [
    DICE,
    MILLIONAIRE,
    "ssbrl/IntransitiveGrid-v0",
    "ssbrl/RaceAgainstTheClock-v0",
    "ssbrl/GarnetMDP-v0",
]
every_algorithm = pytest.mark.parametrize("algorithm", [PPO, DQN, MaskablePPO])


def trained(algorithm, envs):
    settings = (
        {"learning_starts": 8, "buffer_size": 64}
        if algorithm is DQN
        else {"n_steps": 16, "n_epochs": 1}
    )
    small = {"batch_size": 16, "policy_kwargs": {"net_arch": [8]}, "seed": 0, "device": "cpu"}
    return algorithm("MlpPolicy", envs, **settings, **small).learn(32)


def timed(env):
    longer = ssbrl.Preference.dominance([0, 1])
    return ssbrl.WithOutcomes(env, lambda e: e.length > 3, longer, observe="time", horizon=8)


@every_algorithm
@pytest.mark.parametrize("name", FINITE)
def test_each_algorithm_trains_on_each_env_and_can_be_measured(algorithm, name):
    model = trained(algorithm, make_vec_env(name, 2, seed=0))
    assert model.num_timesteps == 32
    assert ssbrl.exploitability(gym.make(name), model) > 0


def test_each_algorithm_trains_in_fresh_subprocesses():
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "spawn"}}
    envs = make_vec_env(f"ssbrl:{MILLIONAIRE}", 2, seed=0, **options)
    try:
        assert [trained(each, envs).num_timesteps for each in (PPO, DQN, MaskablePPO)] == [32] * 3
    finally:
        envs.close()


@every_algorithm
def test_the_exact_measures_see_what_the_model_itself_would_do(algorithm):
    model = trained(algorithm, make_vec_env(MILLIONAIRE, 2, seed=0))
    env = gym.make(MILLIONAIRE)
    masks = env.unwrapped.model.mask
    states = np.repeat(np.arange(len(masks)), 1_000)
    options = {"action_masks": masks[states]} if algorithm is MaskablePPO else {}
    actions, _ = model.predict(states, deterministic=algorithm is DQN, **options)
    observed = np.eye(9)[actions].reshape(len(masks), 1_000, 9).mean(axis=1)
    exact = ssbrl.outcome_distribution(env, model)
    assert_allclose(exact, ssbrl.outcome_distribution(env, observed), atol=0.025)
    assert_allclose(ssbrl.evaluate(env, model, episodes=100, seed=0).distribution, exact, atol=0.15)
    found = ssbrl.compare(
        env, model, ssbrl.solve(env).policy, episodes=300, confidence=0.999, seed=0
    )
    assert (
        found.margin.low
        <= env.unwrapped.preference(exact, ssbrl.solve(env).outcomes)
        <= found.margin.high
    )


@pytest.mark.parametrize(
    ("algorithm", "name", "wrapper"),
    [
        (MaskablePPO, "ssbrl/GarnetMG-v0", partial(ssbrl.AgainstOpponent, policy=None, player=1)),
        (MaskablePPO, MILLIONAIRE, timed),
        (DQN, "FrozenLake-v1", timed),
        (PPO, "FrozenLake-v1", timed),
    ],
)
def test_our_wrappers_serve_as_the_wrapper_class(algorithm, name, wrapper):
    envs = make_vec_env(name, 2, seed=0, wrapper_class=wrapper)
    assert 0 <= ssbrl.exploitability(envs.envs[0], trained(algorithm, envs)) < np.inf


def test_a_model_with_continuous_actions_is_estimated():
    env = gym.make("ssbrl/Investment-v0")
    model = trained(PPO, make_vec_env(env.spec.id, 2, seed=0))
    found = ssbrl.compare(env, model, None, episodes=10, seed=0)
    assert found.win.mean + found.tie.mean + found.loss.mean == pytest.approx(1)


def test_our_policies_keep_their_randomness_in_evaluate_policy():
    members = [ssbrl.TabularPolicy([row] * 8) for row in ([1, 0], [0, 1])]
    # Redrawing the member within an episode would throw die B, whose faces are 3 and 6.
    for policy, faces in (
        (ssbrl.MixturePolicy(members, [0.5, 0.5]), {1, 4, 2, 5}),
        (ssbrl.solve(gym.make(DICE)).policy, {1, 2, 3, 4, 5, 6}),
    ):
        envs = make_vec_env(DICE, 3, seed=0)
        rewards, _ = evaluate_policy(policy.seed(0), envs, 300, return_episode_rewards=True)
        assert set(rewards) == faces


def test_a_vec_env_or_a_model_of_another_env_is_refused_by_name():
    envs = make_vec_env("FrozenLake8x8-v1", 2)
    model = trained(PPO, envs)
    for measure in (ssbrl.exploitability, ssbrl.evaluate):
        with pytest.raises(ValueError, match="single env"):
            measure(envs, model)
    with pytest.raises(ValueError, match=r"observes Discrete\(64\).*shows Discrete\(16\)"):
        ssbrl.evaluate(gym.make("FrozenLake-v1"), model)


@pytest.mark.parametrize("algorithm", [QRDQN, ARS])
def test_a_model_without_a_distribution_is_measured_by_its_greedy_action(algorithm):
    env = gym.make(DICE)
    options = {"zero_policy": False} if algorithm is ARS else {"buffer_size": 8}
    model = algorithm("MlpPolicy", env, seed=0, **options)
    table = np.eye(2)[model.predict(np.arange(8), deterministic=True)[0]]
    assert_allclose(ssbrl.outcome_distribution(env, model), ssbrl.outcome_distribution(env, table))
    both = [ssbrl.evaluate(env, each, episodes=20, seed=0).reward.mean for each in (model, table)]
    assert both[0] == both[1]


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_a_model_sees_observations_as_its_vec_normalize_showed_them(name):
    envs = VecNormalize(make_vec_env(name))
    envs.obs_rms.mean, envs.obs_rms.var = 1.0, 4.0
    model, seen = PPO("MlpPolicy", envs), []
    model.policy.mlp_extractor.policy_net.register_forward_pre_hook(lambda _, x: seen.append(x[0]))
    ssbrl.evaluate(env := gym.make(name), model, episodes=2, seed=0)
    assert_allclose(seen[0][0], (env.reset(seed=0)[0] - 1) / 2, atol=1e-6)


def test_the_callback_counts_the_outcomes_of_a_judge():
    judge = ssbrl.Judge(lambda x, y: x - y, labels=[0, 1, 2])

    def make():
        return ssbrl.SSBReward(ssbrl.WithOutcomes(gym.make(DICE), lambda end: 1, judge))

    model = PPO("MlpPolicy", make_vec_env(make), gamma=1, n_steps=16, batch_size=16, n_epochs=1)
    model.learn(16, callback=(callback := ssbrl.SSBCallback()))
    assert callback.frequencies.tolist() == [0, 1, 0]
