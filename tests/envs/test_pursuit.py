import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssbrl  # noqa: F401

EAST, NORTH_EAST, NORTH, WEST = 0, 1, 2, 4


def played(actions, **settings):
    env = gym.make("ssbrl/Pursuit-v0", **settings)
    start, steps = env.reset(seed=0)[0], [env.step(actions)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(actions))
    return env, start, steps


def test_each_moves_at_its_own_speed_and_walls_stop_them():
    _, start, steps = played([NORTH_EAST, NORTH], speed=0.02, evader_speed=0.03)
    assert_allclose(steps[0][0] - start, [0.02 / np.sqrt(2)] * 2 + [0, 0.03], atol=1e-6)
    assert_allclose(steps[-1][0][[0, 2, 3]], [1, start[2], 1])
    assert (len(steps), *steps[-1][1:4]) == (50, 0, False, True)


def test_the_evader_wins_at_the_right_side_and_the_pursuer_within_reach():
    env, start, steps = played([NORTH, EAST])
    assert [step[1] for step in steps] == [0] * int((1 - start[2]) / 0.12) + [-1]
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0])
    *_, before, last = played([WEST, EAST], reach=0.4)[2]
    gaps = [np.linalg.norm(step[0][:2] - step[0][2:]) for step in (before, last)]
    assert gaps[0] > 0.4 >= gaps[1]
    assert last[1:3] == (1, True)
    assert played([NORTH, EAST], reach=2, evader_speed=1)[2][-1][1] == 1  # A tie is a catch.
