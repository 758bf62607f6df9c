import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssbrl


def learn(kind, name, steps, seed=0, **options):
    env = gym.make(name)
    ssbrl.train(agent := kind(env, **options), env, steps=steps, seed=seed, eval_every=steps)
    return agent, env


def test_ssb_q_learning_follows_a_transcription_of_algorithm_3():
    env = gym.make("ssbrl/IntransitiveGrid-v0")
    agent, phi = ssbrl.SSBQLearning(env, epsilon=0), env.unwrapped.preference.matrix
    q, visits, p, episodes = np.zeros_like(agent.q), np.zeros_like(agent.q), np.zeros(3), 0
    state, _ = env.reset(seed=0)
    rng = np.random.default_rng(0)
    # Long enough to pass the step sizes that are looked up, and reach those from the series.
    for _ in range(30_000):
        action = rng.integers(2)
        following, reward, terminated, truncated, info = env.step(action)
        agent.observe(state, action, reward, following, terminated, truncated, info)
        target = (phi @ p)[info["outcome"]] if terminated else q[following].max()
        visits[state, action] += 1
        q[state, action] += (target - q[state, action]) / visits[state, action] ** 0.55
        state = following
        if terminated:
            episodes += 1
            p += (np.eye(3)[info["outcome"]] - p) / episodes
            state, _ = env.reset()
    assert visits.max() > 5_000
    assert_allclose(agent.q, q, atol=1e-10)
    assert_allclose(agent.frequencies, p)


def test_the_papers_example_7():
    agent = ssbrl.SSBQLearning(gym.make("ssbrl/GardnerDice-v0"), epsilon=0, step_exponent=2 / 3)
    state, counts = agent.get_state(), np.array([10, 0, 10, 10, 10, 10])
    state["q"][:2], state["visits"][:2] = [[0.1, 0.2], [0.3, -0.7]], [[20, 30], [20, 10]]
    state["counts"][0], state["scores"] = counts, agent.preference.matrix @ counts
    agent.set_state(state)
    assert (agent.act(0), agent.act(1)) == (1, 0)
    agent.observe(0, 1, 0.0, 1, False, False, {})
    agent.observe(1, 0, 3.0, 4, True, False, {"outcome": 2})
    assert_allclose([agent.q[0, 1], agent.q[1, 0]], [0.21, 0.3 + 0.13 * (-2 / 5 - 0.3)], atol=2e-3)
    assert_allclose(agent.frequencies, np.array([10, 0, 11, 10, 10, 10]) / 51)


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("GardnerDice", 0.02),
        ("Millionaire", 0.025),
        ("IntransitiveGrid", 0.04),
        ("RaceAgainstTheClock", 0.008),
    ],
)
def test_the_papers_settings_give_a_nearly_unbeatable_policy(name, most):
    losses = []
    for seed in range(20):
        agent, env = learn(ssbrl.SSBQLearning, f"ssbrl/{name}-v0", 10**7, seed)
        losses.append(ssbrl.exploitability(env, agent.policy))
        assert_allclose(ssbrl.outcome_distribution(env, agent.policy), agent.frequencies, atol=2e-3)
    assert np.mean(losses) <= most


def test_exploring_episodes_count_only_in_the_real_frequencies():
    agent, env = learn(ssbrl.SSBQLearning, "ssbrl/Millionaire-v0", 10**6, epsilon=0.3)
    expected = 0.7 * agent.frequencies + 0.3 * ssbrl.outcome_distribution(env, None)
    assert_allclose(agent.real_frequencies, expected, atol=5e-3)


def test_an_expected_utility_reduces_ssb_q_learning_to_q_learning():
    sixes = ssbrl.Preference.expectation([0, 0, 0, 0, 0, 1])
    agent, _ = learn(ssbrl.SSBQLearning, "ssbrl/GardnerDice-v0", 10**5, preference=sixes)
    assert_allclose(agent.frequencies, [0, 0, 5 / 6, 0, 0, 1 / 6], atol=0.01)


def test_q_learning_finds_the_optimal_values_of_taxi():
    agent, env = learn(ssbrl.QLearning, "Taxi-v4", 5 * 10**6)
    assert env.unwrapped.initial_state_distrib @ agent.q.max(axis=1) == pytest.approx(
        6.327464, abs=1e-4
    )


@pytest.mark.parametrize(
    ("terminated", "truncated", "q"), [(True, False, 1), (False, True, 10), (True, True, 1)]
)
def test_only_termination_stops_bootstrapping(terminated, truncated, q):
    env = ssbrl.ModelEnv(ssbrl.MarkovGame([[[1]]], [[1]], 0.9))
    agent = ssbrl.QLearning(env, step_exponent=0.1)
    for _ in range(1_000):
        agent.observe(0, 0, 1.0, 0, terminated, truncated, {})
    assert agent.q.item() == pytest.approx(q)


def bandit():
    return ssbrl.ModelEnv(ssbrl.MarkovGame([[[1]] * 4], [[0] * 4], 0.5))


def test_q_learning_explores_its_share_of_steps_and_breaks_ties_at_random():
    agent = ssbrl.QLearning(bandit(), epsilon=0.2, seed=0)
    for action in (1, 3):
        agent.observe(0, action, 1.0, 0, True, False, {})
    shares = np.bincount([agent.act(0) for _ in range(10_000)]) / 10_000
    assert_allclose(shares, [0.05, 0.45, 0.05, 0.45], atol=0.025)


def test_q_learning_recommends_a_known_cost_over_an_untried_action():
    agent = ssbrl.QLearning(bandit())
    agent.observe(0, 2, -1.0, 0, True, False, {})
    assert agent.policy.probabilities[0].tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("options", [{"epsilon": 1}, {"epsilon": np.nan}, {"step_exponent": 0}])
def test_bad_rates_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ssbrl.SSBQLearning(gym.make("ssbrl/GardnerDice-v0"), **options)
