"""DeepSSB on long episodes, where a guide proposes members and the preference chooses."""

from itertools import repeat

import gymnasium as gym
import numpy as np
import pytest

import ssbrl
from ssbrl.agents.deep.guide import Guide
from ssbrl.agents.deep.payoffs import EpisodeResult
from ssbrl.agents.deep.response_env import ResponseEnv
from tests.agents.test_deep_parts import lanes_of


class Corridor(gym.Env):
    """Twenty steps, each of which may be taken to the right. Those pay `wage`."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, wage):
        self.wage = wage

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.rights = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time, self.rights = self.time + 1, self.rights + int(action)
        info = {"rights": self.rights}
        return np.float32([self.time / 20]), self.wage * action, self.time == 20, False, info


def higher(first, second):
    return np.sign(first - second)


def payment(endings):
    guide = Guide(higher)
    guide.note_endings(
        EpisodeResult(outcome, None, earned=x, length=n) for outcome, x, n in endings
    )
    chosen = guide.payment({}, 0)
    return chosen if chosen is None else chosen.tolist()


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (lambda x, n: (x, x, n), [1, 0]),
        (lambda x, n: (n, 0, n), [0, 1]),
        (lambda x, n: (-n, x, n), [0, -1]),
        (lambda x, n: (-x, x, n), None),
        (lambda x, n: (x, 0, n), None),
    ],
)
def test_the_guide_pays_for_what_the_preference_likes_or_stands_aside(ending, expected):
    draws = np.random.default_rng(0).integers(1, 100, (200, 2)).tolist()
    assert payment(ending(*pair) for pair in draws) == expected


def guided_rounds(gain, weight, *, lasting_wins=False):
    """Return how many of 100 rounds a guide takes, if its members fare so against another's."""
    guide, taken = Guide(higher), 0
    guide.note_endings(
        EpisodeResult(x, None, earned=x, length=110 + lasting_wins * x) for x in range(50)
    )
    for done in range(100):
        if guide.payment({"its own": weight, "another": 1 - weight}, 1_000 * done) is not None:
            guide.note_round(1_000, ["its own"], gain)
            taken += 1
    return taken


def test_a_guide_that_loses_gives_up_its_steps_but_may_try_again():
    assert 1 < guided_rounds(gain=-0.5, weight=0) < 25


@pytest.mark.parametrize(
    "fortune",
    [
        {"gain": 0.5, "weight": 1},
        {"gain": -0.5, "weight": 1},
        {"gain": 0, "weight": 0},
        {"gain": -0.5, "weight": 0, "lasting_wins": True},
    ],
    ids=["wins", "has an earlier member ahead", "ties", "trails while episodes lengthen"],
)
def test_any_other_has_most_of_them_but_leaves_some_to_the_preference(fortune):
    assert 50 < guided_rounds(**fortune) < 100


def rights_taken(wage, steps):
    env = ssbrl.WithOutcomes(Corridor(wage), lambda end: end.info["rights"], higher)
    ssbrl.train(agent := ssbrl.DeepSSB(env), env, steps=steps, seed=0)
    return np.mean(ssbrl.evaluate(env, agent.policy, episodes=20, seed=0).outcomes)


def test_a_reward_that_agrees_with_the_preference_leads_all_the_way():
    assert rights_taken(wage=1, steps=12_000) == 20


def test_the_preference_decides_against_the_reward():
    assert rights_taken(wage=-1, steps=30_000) > 15  # The reward wants 0, and chance gives 10.


@pytest.mark.parametrize(("reward", "time"), [(np.array([1.0, 0.0]), 5), (np.zeros_like, 0)])
def test_only_a_guide_takes_up_the_episodes_in_progress(reward, time):
    env = ResponseEnv(lanes_of([corridor := Corridor(1)], 100), is_flat=True)
    env.reward, env.start_numbers = reward, repeat(0)
    env.reset()
    for _ in range(5):
        env.step(np.ones(1, int))
    env.reset()
    assert corridor.time == time


def test_it_learns_to_last_unpaid_under_a_function_that_loading_asks_for(tmp_path):
    def longer(first, second):
        return higher(first["steps"], second["steps"])

    unpaid = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: 0.0)
    env = ssbrl.WithOutcomes(unpaid, lambda end: {"steps": end.length}, longer, horizon=150)
    ssbrl.train(agent := ssbrl.DeepSSB(env), env, steps=30_000, seed=0)
    assert ssbrl.evaluate(env, agent.policy, episodes=20, seed=0).length.mean > 66  # 3 x chance
    assert agent.guide.weights
    ssbrl.save(agent, tmp_path / "agent")
    with pytest.raises(ValueError, match=r"load\(path, preference=...\)"):
        ssbrl.load(tmp_path / "agent")
    loaded = ssbrl.load(tmp_path / "agent", preference=longer)
    np.testing.assert_equal(loaded.guide.state(), agent.guide.state())
    np.testing.assert_allclose(loaded.policy.weights, agent.policy.weights)
    assert ssbrl.train(loaded, env, steps=1_000).status == "finished"
