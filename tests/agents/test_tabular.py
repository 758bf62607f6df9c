"""What the agents that play in finite envs share: their paths, vector envs and own loops."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl.compiled import direct
from ssbrl.interaction.pcg import borrowed, uniform

AGENTS = [ssbrl.SSBQLearning, ssbrl.QLearning, ssbrl.ModelBasedSSB]
DOMAINS = ["GardnerDice", "Millionaire", "IntransitiveGrid", "RaceAgainstTheClock"]
WIN_OR_LOSE = ssbrl.Preference.dominance([0, 1])


class Endless(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    preference, reward = WIN_OR_LOSE, 0.0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.reward, False, False, {}


def lake(observe="time"):
    goal = ssbrl.Preference.dominance([0, 1], labels=[False, True])
    env = gym.make("FrozenLake-v1")
    return ssbrl.WithOutcomes(env, lambda episode: episode.observation == 15, goal, observe=observe)


def test_the_inlined_generator_is_numpys():
    ours, theirs = np.random.default_rng(3), np.random.default_rng(3)
    with borrowed(ours) as stream:
        draw = direct(uniform)
        drawn = [draw(stream) for _ in range(1_000)]
    assert [*drawn, ours.random()] == theirs.random(1_001).tolist()


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize("name", [*DOMAINS, "lake"])
def test_the_compiled_and_python_paths_learn_the_same(kind, name):
    agents = []
    for compiled in (True, False):
        env = lake() if name == "lake" else gym.make(f"ssbrl/{name}-v0")
        agents.append(agent := kind(env))
        history = ssbrl.train(agent, env, steps=6_000, seed=4, compiled=compiled, eval_every=6_000)
        assert history.compiled is compiled
    assert_array_equal(agents[0].visits, agents[1].visits)
    assert_array_equal(agents[0].policy.probabilities, agents[1].policy.probabilities)


@pytest.mark.parametrize("kind", AGENTS)
def test_a_users_own_loop_learns_what_train_does(kind):
    env = gym.make("ssbrl/Millionaire-v0")
    trained, driven = kind(env), kind(env, seed=3)
    ssbrl.train(trained, env, steps=3_000, seed=3, eval_every=3_000)
    observation, info = env.reset(seed=3)
    for _ in range(3_000):
        action = driven.act(observation, action_masks=info["action_mask"])
        following, reward, terminated, truncated, info = env.step(action)
        driven.observe(observation, action, reward, following, terminated, truncated, info)
        observation, info = env.reset() if terminated else (following, info)
    assert_array_equal(driven.visits, trained.visits)


@pytest.mark.parametrize("kind", AGENTS)
def test_a_masked_action_is_never_tried_or_recommended(kind):
    env = gym.make("ssbrl/Millionaire-v0")
    ssbrl.train(agent := kind(env), env, steps=20_000, seed=0, eval_every=20_000)
    mask = env.unwrapped.model.mask
    assert not agent.visits[: len(mask)][~mask].any()
    assert not agent.policy.probabilities[: len(mask)][~mask].any()


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("native", [True, False])
def test_a_vector_env_gives_only_real_transitions(mode, native):
    how = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}}
    env = gym.make_vec("ssbrl/GardnerDice-v0", 7, **({"autoreset_mode": mode} if native else how))
    agent = ssbrl.SSBQLearning(env)
    history = ssbrl.train(agent, env, steps=10_001, seed=0, eval_every=20_000)
    assert agent.visits[:2].sum() == agent.visits.sum() == 10_001
    assert history["episodes"][-1] == agent.visits[0, 0] + agent.visits[1].sum()
    assert 0 <= agent.visits[0, 1] - agent.visits[1].sum() <= 7
    # Die A alone shows faces 1 and 4.
    thrown = agent.real_frequencies * history["episodes"][-1]
    assert thrown[0] + thrown[3] == pytest.approx(agent.visits[0, 0])


def test_an_async_vector_env_trains():
    env = gym.make_vec("ssbrl:ssbrl/Millionaire-v0", 2, "async", {"context": "forkserver"})
    ssbrl.train(agent := ssbrl.SSBQLearning(env), env, steps=500, seed=0)
    env.close()
    assert agent.visits.sum() == 500


def test_an_unknown_wrapper_is_stepped_and_named():
    env = gym.wrappers.TransformReward(gym.make("ssbrl/GardnerDice-v0"), lambda reward: -reward)
    history = ssbrl.train(agent := ssbrl.QLearning(env), env, steps=500, seed=0)
    assert not history.compiled
    assert agent.q.max() <= 0
    with pytest.raises(ValueError, match="compiled=True cannot apply.*TransformReward"):
        ssbrl.train(agent, env, steps=500, compiled=True)


def test_ssb_q_learning_approaches_the_optimum_of_frozen_lake():
    env = lake(observe=())
    ssbrl.train(agent := ssbrl.SSBQLearning(env), env, steps=5 * 10**7, seed=0)
    assert ssbrl.outcome_distribution(env, agent.policy)[1] == pytest.approx(0.744190, abs=0.01)


def test_seeing_the_clock_multiplies_the_steps_that_frozen_lake_needs():
    env = lake()
    history = ssbrl.train(ssbrl.SSBQLearning(env), env, steps=10**8, seed=0, eval_every=10**7)
    assert history["exploitability"][-1] < history["exploitability"][0] / 3
    ssbrl.train(agent := ssbrl.ModelBasedSSB(env), env, steps=2 * 10**6, seed=0, eval_every=10**7)
    assert ssbrl.outcome_distribution(env, agent.policy)[1] == pytest.approx(0.744190, abs=0.01)


def test_blackjack_is_learnt_over_its_tuple_observations():
    results = ssbrl.Preference.dominance([-1, 0, 1], labels=[-1, 0, 1])
    env = ssbrl.WithOutcomes(gym.make("Blackjack-v1"), lambda end: end.total_reward, results)
    ssbrl.train(agent := ssbrl.ModelBasedSSB(env), env, steps=15_000, seed=0, eval_every=15_000)
    assert ssbrl.compare(env, agent.policy, None, seed=0).margin.low > 0.05


@pytest.mark.parametrize("steps", [2_000, 10**9])
def test_an_episode_that_never_ends_is_reported(steps):
    with pytest.raises(ValueError, match="may never end.*horizon"):
        ssbrl.train(ssbrl.SSBQLearning(Endless()), Endless(), steps=steps)


def test_a_reward_of_nan_is_refused():
    env = Endless()
    env.reward = np.nan
    with pytest.raises(ValueError, match="NaN"):
        ssbrl.train(ssbrl.QLearning(env), env, steps=10)


@pytest.mark.parametrize("kind", [ssbrl.SSBQLearning, ssbrl.ModelBasedSSB])
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("FrozenLake-v1", {}, "no outcomes.*WithOutcomes"),
        ("CartPole-v1", {}, "continuous.*DeepSSB"),
        ("ssbrl/GarnetMG-v0", {}, "two-player game.*AgainstOpponent"),
        ("ssbrl/GardnerDice-v0", {"preference": WIN_OR_LOSE}, "6 outcomes.*has 2"),
        ("ssbrl/GardnerDice-v0", {"seed": -1}, "seed"),
    ],
)
def test_an_unsuitable_env_is_refused_with_a_remedy(kind, name, options, message):
    with pytest.raises(ValueError, match=message):
        kind(gym.make(name), **options)


class Corridor(gym.Env):
    """Three steps to the right reach the goal. The place is a Box of whole numbers."""

    observation_space, action_space = gym.spaces.Box(-1, 2, (2,), np.int8), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = -1
        return np.int8([-1, 0]), {}

    def step(self, action):
        self.place = max(self.place + 2 * action - 1, -1)
        return np.int8([self.place, 0]), float(self.place == 2), self.place == 2, False, {}


@pytest.mark.parametrize("kind", [*AGENTS, ssbrl.ModelBasedMinimax])
@pytest.mark.parametrize("observe", [(), "time", ("time", "return", "start")])
def test_a_box_of_whole_numbers_is_finite_for_a_table_and_a_box_for_others(kind, observe):
    options = {"observe": observe, "horizon": 4, "returns": [0]}
    env = ssbrl.WithOutcomes(Corridor(), lambda end: end.terminated, WIN_OR_LOSE, **options)
    rounds = 2 if kind is ssbrl.ModelBasedMinimax else 1
    ssbrl.train(agent := kind(env), env, steps=3_000, rounds=rounds, seed=0)
    assert ssbrl.evaluate(env, agent.policy, episodes=20, seed=0).reward.mean > 0.7
    for other in (env, ssbrl.collect(env, steps=5), ssbrl.FittedQ(env)):
        assert isinstance(other.observation_space, gym.spaces.Box)


def test_a_box_of_whole_numbers_is_counted_in_a_log_and_by_a_challenger():
    env = ssbrl.WithOutcomes(Corridor(), lambda end: end.terminated, WIN_OR_LOSE, horizon=9)
    log = ssbrl.collect(env, steps=1_000, seed=0)
    for agent in (ssbrl.ModelBasedMinimax(log), ssbrl.ModelBasedSSB(log, preference=WIN_OR_LOSE)):
        ssbrl.train(agent, log, seed=0)
        assert agent.policy.distribution(np.int8([1, 0]))[1] > 0.9
    rival = ssbrl.challenge(env, None, steps=1_000, episodes=100, seed=0)
    assert isinstance(rival.policy, ssbrl.TabularPolicy)
    assert rival.margin.low > 0
