"""DeepSSB, and the reward and callback for a user's own `model.learn()`."""

import re
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import ssbrl

GRID, INVESTMENT = "ssbrl/IntransitiveGrid-v0", "ssbrl/Investment-v0"


class Counted(gym.Wrapper):
    steps = 0

    def step(self, action):
        Counted.steps += 1
        return super().step(action)


def test_a_mixture_does_what_no_single_network_would_on_the_grid():
    env = gym.make(GRID)
    ssbrl.train(agent := ssbrl.DeepSSB(env), env, steps=12_000, seed=0)
    assert len(agent.policy.members) > 1
    assert ssbrl.exploitability(env, agent.policy) < ssbrl.exploitability(env, None) / 2


def test_it_beats_the_policy_that_earns_most_on_a_continuous_env():
    class AllIn:
        def predict(self, observation):
            return np.ones(1), None

    env = gym.make(INVESTMENT)
    ssbrl.train(agent := ssbrl.DeepSSB(env), env, steps=12_000, seed=0)
    assert ssbrl.compare(env, agent.policy, AllIn(), episodes=1_000, seed=0).win.low > 0.55


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        (GRID, "A2C"),
        (GRID, DQN),
        ("ssbrl/Millionaire-v0", PPO),
        (INVESTMENT, "SAC"),
        (INVESTMENT, "TD3"),
    ],
)
def test_each_algorithm_spends_exactly_its_budget_evaluation_included(name, algorithm):
    env, Counted.steps = Counted(gym.make(name)), 0
    history = ssbrl.train(
        ssbrl.DeepSSB(env, algorithm=algorithm, n_envs=4), env, steps=2_501, seed=0
    )
    assert Counted.steps == history["steps"][-1] == 2_501


def test_the_callers_generators_are_left_alone():
    before = torch.get_rng_state()
    ssbrl.train(ssbrl.DeepSSB(env := gym.make(GRID)), env, steps=1_000, seed=0)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("CartPole-v1", {}, "no outcomes"),
        ("ssbrl/GarnetMG-v0", {}, "two-player"),
        (GRID, {"algorithm": "SAC"}, "SAC cannot act in"),
        (GRID, {"algorithm": "Rainbow"}, "algorithm must be one of"),
    ],
)
def test_bad_settings_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        ssbrl.DeepSSB(gym.make(name), **options)


def test_the_advice_for_a_continuous_env_without_outcomes_can_be_followed():
    with pytest.raises(ValueError, match="To maximise its reward") as caught:
        ssbrl.DeepSSB(env := gym.make("CartPole-v1"))
    env = ssbrl.WithOutcomes(env, *map(eval, re.findall("`(lambda.*?)`", str(caught.value))))
    assert ssbrl.train(ssbrl.DeepSSB(env, n_envs=4), env, steps=1_000).status == "finished"


def test_the_reward_is_the_preference_against_the_rival():
    # Against die A, which shows 1 or 4, each face wins this much more often than it loses.
    margins = np.array([-5, -4, -4, 1, 6, 6]) / 6
    env = ssbrl.SSBReward(gym.make("ssbrl/GardnerDice-v0"), rival=[1 / 6, 0, 0, 5 / 6, 0, 0])
    for seed in range(20):
        env.reset(seed=seed)
        assert env.step(1)[1] == 0
        _, reward, _, _, info = env.step(seed % 2)
        assert reward == pytest.approx(margins[info["outcome"]])


def test_subprocesses_face_the_same_rival_as_one_process():
    frequencies, payoffs = [], []
    for kind in (DummyVecEnv, SubprocVecEnv):
        envs = make_vec_env(f"ssbrl:{GRID}", 2, 0, wrapper_class=ssbrl.SSBReward, vec_env_cls=kind)
        model = PPO("MlpPolicy", envs, gamma=1, n_steps=64, n_epochs=1, seed=0)
        model.learn(512, callback=(callback := ssbrl.SSBCallback()))
        frequencies.append(callback.frequencies)
        payoffs += envs.get_attr("_payoffs")
        envs.close()
    assert_allclose(*frequencies)
    assert_allclose(payoffs, [payoffs[0]] * 4)
    assert np.abs(payoffs).max() > 0.01


@pytest.mark.parametrize(
    ("wrapper", "gamma", "message"),
    [(None, 1, "needs SSBReward"), (ssbrl.SSBReward, 0.99, "gamma=1")],
)
def test_the_callback_refuses_a_set_up_that_would_learn_the_wrong_thing(wrapper, gamma, message):
    model = PPO("MlpPolicy", make_vec_env(GRID, wrapper_class=wrapper), gamma=gamma)
    with pytest.raises(ValueError, match=message):
        model.learn(10, callback=ssbrl.SSBCallback())


def test_a_budget_too_small_for_one_rollout_is_not_passed_off_as_training():
    agent = ssbrl.DeepSSB(env := gym.make(GRID), algorithm_kwargs={"n_steps": 2_048})
    with pytest.warns(RuntimeWarning, match="learnt nothing.*65,536"):
        ssbrl.train(agent, env, steps=2_000)


def test_copies_do_not_repeat_the_draws_of_an_envs_own_generator():
    draws = []

    class Noisy(gym.Wrapper):
        def reset(self, **arguments):
            draws.append(self.rng.random())
            return super().reset(**arguments)

    env = Noisy(gym.make(GRID))
    env.rng = np.random.default_rng(0)
    history = ssbrl.train(ssbrl.DeepSSB(env), env, steps=1_500, seed=0)
    assert len(set(draws)) == len(draws) > 300
    assert -1 <= history["response_gain"][-1] <= 1


def test_schedules_span_the_whole_run_and_learning_starts_once():
    seen = []

    class Watched(DQN):
        def train(self, **arguments):
            super().train(**arguments)
            rate = self.policy.optimizer.param_groups[0]["lr"]
            seen.append((Counted.steps, rate, self.exploration_rate))

    options = {"learning_starts": 2_000, "learning_rate": lambda left: 3e-3 * left}
    options |= {"exploration_initial_eps": 1, "exploration_final_eps": 0, "exploration_fraction": 1}
    env, Counted.steps = Counted(gym.make(GRID)), 0
    agent = ssbrl.DeepSSB(env, algorithm=Watched, algorithm_kwargs=options, n_envs=4)
    ssbrl.train(agent, env, steps=5_000, seed=0)
    steps, rates, exploration = np.transpose(seen)
    assert 2_000 < steps[0] < 2_700 and len(steps) > 4
    assert_allclose([rates / 3e-3, exploration], [1 - steps / 5_000] * 2)


def test_a_budget_that_ends_before_learning_starts_is_not_passed_off_as_training():
    options = {"algorithm": "DQN", "algorithm_kwargs": {"learning_starts": 2_000}, "n_envs": 4}
    with pytest.warns(RuntimeWarning, match="learnt nothing.*learning_starts"):
        ssbrl.train(ssbrl.DeepSSB(env := gym.make(GRID), **options), env, steps=1_000)


@pytest.mark.parametrize(
    "damage",
    [
        {"counts": np.ones(2, int)},
        {"counts": np.zeros(3, int)},
        {"weight": 0.5},
        {"network": {"scaling": (0, 1), "layers": [(np.zeros((2, 2)), np.zeros(2), "Identity")]}},
    ],
)
def test_a_saved_member_that_does_not_fit_is_refused_on_loading(damage, tmp_path, monkeypatch):
    state = (agent := ssbrl.DeepSSB(gym.make(GRID))).get_state()
    state["population"][0] |= damage
    monkeypatch.setattr(agent, "get_state", lambda: state)
    ssbrl.save(agent, tmp_path / "agent")
    with pytest.raises(ValueError, match="damaged"):
        ssbrl.load(tmp_path / "agent")


def test_runs_in_threads_give_what_they_give_alone():
    def weights(seed):
        env = gym.make(GRID)
        ssbrl.train(
            agent := ssbrl.DeepSSB(env, n_envs=4), env, steps=800, seed=seed, progress=False
        )
        return agent.oracle_weights

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(weights, (0, 1)))
    assert all(together)
    np.testing.assert_equal(together, [weights(0), weights(1)])
