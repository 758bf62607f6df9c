"""DeepSSB under a costly function or a Judge, and comparing like with like."""

import gymnasium as gym
import numpy as np
import pytest

import ssbrl

RANKS = ssbrl.Preference.dominance(range(5))
QUICK = {"algorithm_kwargs": {"n_epochs": 5, "learning_rate": 0.02}, "n_envs": 8}


class Ward(gym.Env):
    """A mild case ends at rank 2. A severe one ends at 1, or by a gamble at 0 (70%) or 4.

    Among severe cases the gamble loses by 0.4. Pooled with the many mild ones, it wins.
    """

    observation_space, action_space = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2)

    def __init__(self, preference, *, same_start=False, is_continuous=False):
        self.preference, self.same_start, self.is_continuous = preference, same_start, is_continuous

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        age = self.np_random.random() * self.is_continuous
        self.patient = np.array([self.np_random.random() < 0.35, age], np.float32)
        return self.patient, {}

    def step(self, action):
        gamble = 4 * (self.np_random.random() < 0.3)
        rank = 2 if not self.patient[0] else int(gamble) if action else 1
        is_listed = getattr(self.preference, "labels", None)
        outcome = rank if is_listed else (rank, *self.patient.tolist())
        return self.patient, 0.0, True, False, {"outcome": outcome}


def like_with_like(x, y):
    assert x[1:] == y[1:]
    return np.sign(x[0] - y[0])


def trained(env, steps=4_000, **options):
    history = ssbrl.train(agent := ssbrl.DeepSSB(env, **QUICK), env, steps=steps, seed=0, **options)
    return agent, history


def gambles(agent):
    severe = np.column_stack([np.ones(500), np.linspace(0, 1, 500)])
    return agent.policy.seed(0).predict(severe * [1, agent.stats.scaling().shift[1] > 0])[0].mean()


def test_pooled_with_mild_cases_the_gamble_wins():
    assert gambles(trained(Ward(RANKS))[0]) > 0.8


@pytest.mark.parametrize(
    ("make", "is_continuous"),
    [
        (lambda: RANKS, False),
        (lambda: like_with_like, True),
        (lambda: ssbrl.Judge(like_with_like, features=lambda x: x[:1], budget=100, seed=0), True),
    ],
    ids=["matrix", "function", "judge"],
)
def test_like_with_like_it_loses_and_no_two_starts_are_compared(make, is_continuous):
    env = Ward(make(), same_start=True, is_continuous=is_continuous)
    assert gambles(trained(env)[0]) < 0.2


def test_starts_that_ignore_the_seed_are_refused():
    class Unseeded(Ward):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    with pytest.raises(ValueError, match="same_start needs episodes that begin alike"):
        trained(Unseeded(RANKS, same_start=True, is_continuous=True))


def test_a_function_is_called_a_few_times_an_episode_and_never_twice_alike():
    asked = []

    def compare(x, y):
        asked.append((x, y))
        return np.sign(x[0] - y[0])

    _, history = trained(Ward(compare, is_continuous=True))
    assert len(set(asked)) == len(asked) < 8 * history["episodes"][-1]


def test_a_judge_is_paced_and_neither_the_history_nor_a_resumed_run_pays_twice(tmp_path):
    def judged(calls):
        ask = lambda x, y: calls.append((x, y)) or np.sign(x - y)  # noqa: E731
        return ssbrl.Judge(ask, labels=range(5), budget=60, seed=0)

    _, history = trained(Ward(judged(often := [])), eval_every=100)
    trained(Ward(judged(seldom := [])), eval_every=4_000)
    assert often == seldom and len(often) == history["asked"][-1] == 60
    assert 15 < history["asked"][19] < 45

    def crash(agent, row):
        if row["steps"] > 2_000:
            raise ConnectionError

    saving = {"checkpoint": tmp_path / "run", "checkpoint_every": 2_000, "eval_every": 2_000}
    with pytest.raises(ConnectionError):
        trained(Ward(judged([])), callbacks=crash, **saving)
    loaded = ssbrl.load(tmp_path / "run", preference=judged([]))
    assert loaded.preference.asked == history["asked"][19]
    agent, _ = trained(Ward(judged(later := [])), **saving)
    assert len(later) == 60 - history["asked"][19] and gambles(agent) > 0.8


def test_a_judge_may_list_the_outcomes_in_its_own_order_and_the_loss_is_by_its_estimate():
    env = gym.make("ssbrl/GardnerDice-v0")
    labels = env.unwrapped.preference.labels
    judge = ssbrl.Judge(lambda x, y: (x == 6) - (y == 6), labels=labels[::-1], budget=60, seed=0)
    agent = ssbrl.DeepSSB(env, preference=judge, **QUICK)
    history = ssbrl.train(agent, env, steps=2_000, seed=0)
    model = env.unwrapped.model.preferring(judge.preference.matched(labels))
    assert history["exploitability"][-1] == pytest.approx(ssbrl.exploitability(model, agent.policy))
    assert ssbrl.outcome_distribution(env, agent.policy)[5] > 0.13  # Only die B has a 6.


def test_a_judges_budget_is_spent_though_the_policy_comes_to_end_alike():
    class Choice(Ward):
        def step(self, action):
            return self.patient, 0.0, True, False, {"outcome": int(action)}

    judge = ssbrl.Judge(lambda x, y: x - y, features=lambda x: [x], budget=200, seed=0)
    trained(Choice(judge), 3_000)
    assert judge.asked == 200
