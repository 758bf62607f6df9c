import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import ssbrl
from ssbrl.agents.offline.least_regret import least_regret


# `rival` is SSB Q-learning's mean loss after 10^7 steps. Each row has the seeds and the
# steps that put the expected mean three standard errors or more below it, so any seeds will do.
@pytest.mark.parametrize(
    ("name", "rival", "steps", "seeds"),
    [
        ("GardnerDice", 0.0145, 10**5, 4),
        ("Millionaire", 0.0175, 10**5, 16),
        ("IntransitiveGrid", 0.0315, 10**5, 4),
        ("RaceAgainstTheClock", 0.0045, 2 * 10**5, 12),
    ],
)
def test_model_based_ssb_needs_far_fewer_samples(name, rival, steps, seeds):
    env = gym.make(f"ssbrl/{name}-v0")
    runs = [
        ssbrl.train(ssbrl.ModelBasedSSB(env), env, steps=steps, seed=seed, eval_every=steps)
        for seed in range(seeds)
    ]
    assert np.mean([history["exploitability"][-1] for history in runs]) < rival


def test_model_based_ssb_copes_with_loops():
    # Waiting goes nowhere nine times in ten, but never loses.
    transitions = [[[0.9, 0, 0.1], [0, 0.5, 0.5]]]
    env = ssbrl.ModelEnv(ssbrl.OutcomeMDP(transitions, ssbrl.Preference.dominance([0, 1])))
    ssbrl.train(agent := ssbrl.ModelBasedSSB(env), env, steps=5_000, seed=0)
    assert_allclose(agent.policy.probabilities[0], [1, 0])


def test_model_based_ssb_stores_only_the_transitions_that_it_saw(tmp_path):
    coin = ssbrl.Preference.dominance([0, 1], labels=[False, True])
    inner = gym.make("ssbrl/GarnetMDP-v0", states=100_000, actions=2, branching=2, kind=1)
    env = ssbrl.WithOutcomes(gym.Wrapper(inner), lambda end: end.total_reward > 0, coin, horizon=5)
    ssbrl.train(agent := ssbrl.ModelBasedSSB(env), env, steps=2_000, seed=0)
    assert agent.visits.sum() == 2_000
    assert sum(table.nbytes for table in agent._exploration.explorer) < 100 * 100_000


def test_least_regret_matches_a_linear_program():
    q = np.random.default_rng(0).normal(size=(20, 5, 3, 4))
    found = least_regret(q, np.ones((20, 3), bool), np.ones((20, 4), bool))
    for games, x in zip(q, found, strict=True):
        floors = np.hstack(
            [-games.transpose(0, 2, 1).reshape(-1, 3), np.repeat(np.eye(5), 4, axis=0)]
        )
        bounds = [(0, 1)] * 3 + [(None, None)] * 5
        best = linprog([0] * 3 + [-0.2] * 5, floors, np.zeros(20), [[1] * 3 + [0] * 5], [1], bounds)
        assert (x @ games).min(axis=1).mean() == pytest.approx(-best.fun, abs=1e-6)


@pytest.mark.parametrize("name", ["GarnetMDP", "GarnetMG"])
def test_model_based_minimax_is_exact_on_a_model_and_consistent_on_logs(name):
    env = gym.make(f"ssbrl/{name}-v0", states=12, actions=3, branching=3, discount=0.9)
    history = ssbrl.train(agent := ssbrl.ModelBasedMinimax(env), ssbrl.model_of(env))
    assert history.status == "converged"
    assert ssbrl.exploitability(env, agent.policy) < 1e-5
    errors = []
    for n in (100, 200_000):
        ssbrl.train(agent, ssbrl.sample(env, n, seed=1), seed=0)
        errors.append(ssbrl.policy_error(env, agent.policy))
    assert errors[1] < min(errors[0] / 5, 0.05)


def test_model_based_minimax_learns_both_seats():
    env = gym.make("ssbrl/GarnetMG-v0", branching=1)
    ssbrl.train(agent := ssbrl.ModelBasedMinimax(env), env, steps=20_000, seed=0)
    assert ssbrl.exploitability(env, agent.opponent_policy, player=1) < 0.02


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_model_based_minimax_ignores_the_scale_of_rewards(scale):
    log = ssbrl.sample(gym.make("ssbrl/GarnetMG-v0", states=10), 100, seed=0)
    tables = []
    for factor in (1, scale):
        columns = (log.observations, log.actions, log.rewards * factor, log.next_observations)
        scaled = ssbrl.Transitions(*columns, opponent_actions=log.opponent_actions, discount=0.9)
        ssbrl.train(agent := ssbrl.ModelBasedMinimax(scaled), scaled, iterations=4, seed=0)
        tables.append(agent.policy.probabilities)
    assert_allclose(*tables, atol=1e-5)


def test_model_based_minimax_refuses_continuous_states():
    with pytest.raises(ValueError, match="finite observations.*FittedQ"):
        ssbrl.ModelBasedMinimax(gym.make("CartPole-v1"), discount=0.9)
