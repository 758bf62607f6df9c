"""Envs and vector envs as people really write them, through the one stream of steps."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import DictInfoToList
from numpy.testing import assert_array_equal

import ssbrl

LEARNERS = [ssbrl.SSBQLearning, ssbrl.ModelBasedSSB]


def choice(labels):
    """Action 0 loses and action 1 wins, whatever the order in which the env lists them."""
    preference = ssbrl.Preference.dominance([label == "win" for label in labels], labels=labels)
    rows = [[0, *(label == wanted for label in labels)] for wanted in ("lose", "win")]
    return ssbrl.ModelEnv(ssbrl.OutcomeMDP([rows], preference))


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("has_model", [True, False])
@pytest.mark.parametrize("reordered", ["preference", "second env"])
def test_outcomes_are_matched_by_label(kind, has_model, reordered):
    env, other = choice(["lose", "win"]), choice(["win", "lose"])
    agent = kind(env, preference=other.preference) if reordered == "preference" else kind(other)
    history = ssbrl.train(agent, env if has_model else gym.Wrapper(env), steps=2_000, seed=0)
    assert agent.policy.probabilities[0, 1] > 0.9
    assert not has_model or history["exploitability"][-1] < 0.1


class Scripted(gym.Env):
    """Three steps that pay `rewards`, and then a time-out that offers no action."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, rewards=(0.0, 0.0, 1.0)):
        self.rewards = rewards

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {"action_mask": np.array([0, 1])}

    def step(self, action):
        self.time += 1
        mask = np.array([0, self.time < 3])
        return self.time, self.rewards[self.time - 1], False, self.time == 3, {"action_mask": mask}


USES = {
    "train": lambda env: ssbrl.train(ssbrl.QLearning(env), env, steps=9),
    "collect": lambda env: ssbrl.collect(env, steps=9),
    "evaluate": lambda env: ssbrl.evaluate(env, None, episodes=3),
    "compare": lambda env: ssbrl.compare(env, None, None, episodes=3),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("reward", "message"),
    [(np.nan, "NaN.*step 2"), (-np.inf, "finite"), (np.ones(2), "one number")],
)
def test_a_reward_that_is_no_number_is_refused_where_it_enters(use, reward, message):
    with pytest.raises(ValueError, match=message):
        USES[use](Scripted((0.0, reward, 0.0)))


def test_a_time_out_may_offer_no_action():
    agent = ssbrl.QLearning(env := Scripted())
    ssbrl.train(agent, env, steps=9)
    assert agent.visits.tolist() == [[0, 3]] * 3 + [[0, 0]]
    assert ssbrl.collect(env, steps=3).next_masks.tolist() == [[0, 1], [0, 1], [1, 1]]


def int8(*flags):
    return np.array(flags, np.int8)


D2, D3 = gym.spaces.Discrete(2), gym.spaces.Discrete(3)
MASKED = [
    (gym.spaces.Tuple([D3, D2]), (int8(1, 0, 1), int8(0, 1))),
    (gym.spaces.Tuple([D2, D2]), (None, int8(0, 1))),
    (gym.spaces.MultiBinary(3), int8(2, 1, 0)),
    (gym.spaces.MultiBinary((2, 2)), int8([2, 2], [0, 1])),
    (gym.spaces.Dict(y=D3, x=D2), {"x": int8(0, 1), "y": int8(0, 1, 1)}),
    (gym.spaces.MultiDiscrete([[2, 2], [1, 2]]), ((int8(1, 1), int8(0, 1)), (int8(1), int8(1, 0)))),
    (gym.spaces.Tuple([D2, gym.spaces.MultiBinary(2)]), (int8(1, 1), int8(1, 2))),
]


@pytest.mark.parametrize(("space", "mask"), MASKED)
def test_a_mask_allows_just_what_the_spaces_own_sample_draws(space, mask):
    class Env(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), space

        def reset(self, *, seed=None, options=None):
            return 0, {"action_mask": mask}

        def step(self, action):
            taken.add(tuple(gym.spaces.flatten(space, action)))
            return 0, 0.0, False, False, {"action_mask": mask}

    allowed = {tuple(gym.spaces.flatten(space, space.sample(mask))) for _ in range(200)}
    for use in (
        lambda: ssbrl.train(ssbrl.QLearning(Env()), Env(), steps=200),
        lambda: ssbrl.collect(Env(), steps=200),
    ):
        taken = set()
        use()
        assert taken == allowed


def test_a_vector_env_keeps_its_mode_when_another_is_made():
    def visits(*other_modes):
        env, *_ = (
            gym.make_vec("FrozenLake-v1", 2, "sync", {"autoreset_mode": mode})
            for mode in (AutoresetMode.SAME_STEP, *other_modes)
        )
        if other_modes:  # As Gymnasium did before 1.4, by sharing one dict.
            env.metadata = env.metadata | {"autoreset_mode": other_modes[0]}
        ssbrl.train(agent := ssbrl.QLearning(env), env, steps=500, seed=0)
        return agent.visits

    assert_array_equal(visits(AutoresetMode.NEXT_STEP), visits())


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_infos_as_a_list_train_as_the_dict_does(mode):
    visits = []
    for wrap in (lambda env: env, DictInfoToList):
        env = wrap(gym.make_vec("ssbrl/Millionaire-v0", 3, "sync", {"autoreset_mode": mode}))
        ssbrl.train(agent := ssbrl.SSBQLearning(env), env, steps=500, seed=0, eval_every=500)
        visits.append(agent.visits)
    assert_array_equal(*visits)


class Patients(gym.Env):
    """Half are mild, and end at rank 2. For the others A ends at 1, and B at 0 (60%) or 4."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,), float), D2
    same_start = True

    def __init__(self, draw=None):
        self.draw = draw or (lambda env: env.np_random.random())

    def preference(self, x, y):
        assert x[0] == y[0], "two patients were compared"
        return np.sign(x[1] - y[1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.severity = self.draw(self)
        return np.array([self.severity]), {}

    def step(self, action):
        rank = 2 if self.severity < 0.5 else 4 * (self.np_random.random() < 0.4) if action else 1
        return np.zeros(1), 0.0, True, False, {"outcome": (self.severity, rank)}


class Always:
    def __init__(self, action):
        self.predict = lambda observation: (action, None)


@pytest.mark.parametrize("draw", [None, lambda _: random.choice([0.0, 1.0])])
def test_compare_pairs_episodes_by_their_start(draw):
    found = ssbrl.compare(Patients(draw), Always(0), Always(1), episodes=2_000, confidence=0.99999)
    assert found.margin.low < 0.1 < found.margin.high
    assert found.tie.low < 0.5 < found.tie.high


def test_episodes_that_share_a_start_do_not_share_their_luck():
    found = ssbrl.compare(Patients(), Always(1), Always(1), confidence=0.999, seed=0)
    assert found.win.low < 0.5 * 0.4 * 0.6 < found.win.high


def test_starts_that_never_repeat_are_refused():
    with pytest.raises(ValueError, match=r"same_start.*reset\(seed=\)"):
        ssbrl.compare(Patients(lambda _: random.random()), None, None, episodes=20)
