"""The tabular learners under a Judge."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl

GRID = "ssbrl/IntransitiveGrid-v0"


def judge_of(env, *, budget=200, seed=0, wrong=0.0, calls=None):
    """Its labels are in the reverse of the env's order."""
    truth, rng = env.get_wrapper_attr("preference"), np.random.default_rng(seed)

    def ask(x, y):
        if calls is not None:
            calls.append((x, y))
        return truth.matrix[truth.index(x), truth.index(y)] * (-1 if rng.random() < wrong else 1)

    return ssbrl.Judge(ask, labels=truth.labels[::-1], budget=budget, seed=seed)


def judged(env, judge, **options):
    agent = ssbrl.ModelBasedSSB(env, preference=judge)
    return agent, ssbrl.train(agent, env, **{"steps": 2_000, "seed": 0, **options})


def test_noisy_verdicts_give_a_small_true_loss():
    env, losses = gym.make("ssbrl/Millionaire-v0"), []
    for seed in range(5):
        judge = judge_of(env, budget=500, seed=seed, wrong=0.2)
        agent, _ = judged(env, judge, steps=100_000, seed=seed, eval_every=100_000)
        losses.append(ssbrl.exploitability(env, agent.policy))
    assert np.mean(losses) < 0.1  # The best expected prize has 0.29.


def test_the_budget_is_spread_over_the_run_and_looking_costs_nothing():
    env, calls, others = gym.make(GRID), [], []
    agent, history = judged(env, judge := judge_of(env, calls=calls), eval_every=100)
    assert history["asked"][-1] == len(calls) == 200
    assert 0 < history["asked"][9] < 100
    estimated = ssbrl.model_of(env).preferring(judge.preference.matched(judge.labels[::-1]))
    assert history["exploitability"][-1] == ssbrl.exploitability(estimated, agent.policy)
    twin, _ = judged(env, judge_of(env, calls=others), eval_every=2_000, compiled=False)
    assert calls == others
    assert_array_equal(twin.policy.probabilities, agent.policy.probabilities)


def test_the_envs_own_judge_is_asked_from_a_vector_env():
    judge = ssbrl.Judge(lambda x, y: y - x, labels=[0, 1], budget=30, seed=0)
    doors = ssbrl.MarkovGame([[[0, 1]] * 2, [[0, 1]] * 2], [[1, 0], [0, 0]], 0.9, start=[1, 0])

    def make():
        return ssbrl.WithOutcomes(
            ssbrl.ModelEnv(doors), lambda end: int(end.total_reward), judge, horizon=1
        )

    agent, history = judged(gym.vector.SyncVectorEnv([make] * 2), None, steps=300)
    assert history["asked"][-1] == 30
    assert_allclose(agent.policy.distribution(0), [0, 1])
    with pytest.raises(ValueError, match=r"ModelBasedSSB.*preference=judge\.preference"):
        ssbrl.SSBQLearning(make())
    env = make()
    ssbrl.train(
        agent := ssbrl.SSBQLearning(env, preference=judge.preference), env, steps=999, seed=0
    )
    assert agent.policy.distribution(0)[1] > 0.9


def test_files_keep_the_verdicts_so_none_is_paid_for_twice(tmp_path):
    env, calls = gym.make(GRID), []
    whole, history = judged(env, judge_of(env))

    def crash(_, row):
        if row["steps"] == 1_200:
            raise ZeroDivisionError

    options = {"checkpoint": tmp_path / "run", "checkpoint_every": 1_160}
    with pytest.raises(ZeroDivisionError):
        judged(env, judge_of(env), callbacks=crash, **options)
    agent, resumed = judged(env, judge_of(env, calls=calls), **options)
    assert resumed.rows == history.rows
    assert len(calls) == 200 - history["asked"][28] < 200
    ssbrl.save(agent, tmp_path / "agent")
    with pytest.raises(ValueError, match="preference="):
        ssbrl.load(tmp_path / "agent")
    loaded = ssbrl.load(tmp_path / "agent", preference=judge_of(env, calls=(calls := [])))
    assert_array_equal(loaded.policy.probabilities, whole.policy.probabilities)
    assert (loaded.preference.asked, calls) == (200, [])


def test_answers_to_different_prompts_are_never_compared():
    prompts, labels = 4, [(prompt, answer) for prompt in range(4) for answer in range(3)]
    table = np.dstack([np.zeros((prompts, 3, prompts)), np.eye(12).reshape(prompts, 3, 12)])
    blank = ssbrl.Preference(np.zeros((12, 12)), labels=labels)
    model = ssbrl.OutcomeMDP(table, blank, start=[0.25] * prompts, same_start=True)

    def ask(x, y):
        assert x[0] == y[0]
        return (x[1] == x[0] % 3) - (y[1] == y[0] % 3)

    agent, _ = judged(ssbrl.ModelEnv(model), ssbrl.Judge(ask, labels=labels, budget=80, seed=0))
    assert_allclose(agent.policy.probabilities[:prompts], np.eye(3)[[0, 1, 2, 0]], atol=0.01)


def test_a_judge_must_list_the_envs_outcomes():
    env = gym.make(GRID)
    with pytest.raises(ValueError, match="labels=.*DeepSSB"):
        ssbrl.ModelBasedSSB(env, preference=ssbrl.Judge(max, features=np.ravel))
    with pytest.raises(ValueError, match="outcome"):
        ssbrl.ModelBasedSSB(env, preference=ssbrl.Judge(max, labels=["x", "y"]))
