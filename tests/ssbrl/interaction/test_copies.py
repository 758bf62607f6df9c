import threading

import gymnasium as gym
import numpy as np
import pytest

import ssbrl
from ssbrl.interaction.copies import copy_of


class Simulated(gym.Env, gym.utils.EzPickle):
    """Like MuJoCo's and Box2D's envs, it holds a simulator that only its constructor can make."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.simulator = (threading.Lock(), bytearray(1))
        self.memory = np.frombuffer(self.simulator[1], np.uint8)
        self.gravity, self.masses = 10, np.ones(2)


def test_a_copy_keeps_what_was_set_after_an_ezpickle_env_was_built():
    inner = Simulated()
    inner.gravity, inner.wind, inner.masses[0] = 3, [1], 5
    env = gym.wrappers.TimeLimit(inner, 5)
    env.reset(seed=0)
    twin = copy_of(env, np.random.default_rng(0), "").unwrapped
    assert (twin.gravity, twin.wind, twin.masses.tolist()) == (3, [1], [5, 1])
    assert twin.wind is not inner.wind
    assert twin.np_random.random() != inner.np_random.random()
    twin.memory[0] = 1
    assert (twin.simulator[1][0], inner.simulator[1][0]) == (1, 0)


def test_copies_of_a_parallel_env_repeat_no_episodes():
    env = ssbrl.AgainstOpponent(ssbrl.to_parallel_env(gym.make("ssbrl/GarnetMG-v0")), None)
    env.reset(seed=0)
    twin = copy_of(env, np.random.default_rng(0), "")
    assert [env.reset()[0] for _ in range(9)] != [twin.reset()[0] for _ in range(9)]


def test_an_env_that_cannot_be_copied_gives_the_remedy():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.lock = threading.Lock()
    with pytest.raises(ValueError, match="needs a copy.*Do this"):
        copy_of(env, np.random.default_rng(0), "Do this.")
