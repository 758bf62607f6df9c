"""What every agent promises."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import ssbrl
from tests.agents.cases import CASES, behaviour


@pytest.fixture(params=CASES, scope="module")
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def trained(case):
    return case.trained()


def test_an_untrained_agent_has_a_playable_policy(case):
    agent, env = case.fresh()
    assert len(ssbrl.collect(env, steps=20, policy=agent.policy, seed=0)) == 20


def test_training_changes_the_policy_but_not_one_handed_out_earlier(case):
    agent, env = case.fresh()
    earlier, before = agent.policy, behaviour(agent.policy)
    ssbrl.train(agent, env, seed=0, **case.budget)
    assert_array_equal(behaviour(earlier), before)
    assert not np.array_equal(behaviour(agent.policy), before)


def test_the_contract_that_users_agents_meet(case):
    ssbrl.check_agent(case.build, gym.make(case.env), steps=min(case.budget["steps"], 1_500))


def test_another_seed_gives_another_result(case, trained):
    other = case.trained(seed=2)[0]
    assert not np.array_equal(behaviour(other.policy), behaviour(trained[0].policy))


def test_the_history_ends_on_the_exact_exploitability_where_there_is_a_model(case, trained):
    agent, env, history = trained
    if case.env in ("Blackjack-v1", "CartPole-v1"):
        assert "exploitability" not in history.columns
    else:
        problem = ssbrl.model_of(env, discount=0.99) if case.env == "Taxi-v4" else env
        exact = ssbrl.exploitability(problem, agent.policy)
        assert history["exploitability"][-1] == pytest.approx(exact)


def test_agent_and_policy_load_as_they_were_saved(trained, tmp_path):
    agent = trained[0]
    ssbrl.save(agent, tmp_path / "agent")
    ssbrl.save(agent.policy, tmp_path / "policy")
    loaded = ssbrl.load(tmp_path / "agent")
    assert type(loaded) is type(agent)
    assert_array_equal(behaviour(loaded.policy), behaviour(agent.policy))
    assert_array_equal(behaviour(ssbrl.load(tmp_path / "policy")), behaviour(agent.policy))


def test_a_pickled_copy_goes_on_learning_as_the_original_does(case):
    agent, env, _ = case.trained()
    twin = pickle.loads(pickle.dumps(agent))
    for each in (agent, twin):
        ssbrl.train(each, env, seed=5, **case.budget)
    assert_array_equal(behaviour(twin.policy), behaviour(agent.policy))


def test_a_source_with_other_spaces_is_refused(case):
    with pytest.raises(ValueError, match="was built for the observation space"):
        ssbrl.train(case.fresh()[0], gym.make("ssbrl/Millionaire-v0"), steps=100)


@pytest.mark.parametrize("name", ["SSBQLearning", "QLearning", "DeepSSB", "LSPI-CartPole"])
def test_learnt_policies_run_in_stable_baselines(name):
    agent, env, _ = CASES[name].trained()
    returns, _ = evaluate_policy(agent.policy, Monitor(env), 3, return_episode_rewards=True)
    assert len(returns) == 3
