"""MultiDiscrete actions, masked in Gymnasium's way or in MaskablePPO's."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO

import ssbrl


class Dials(gym.Env):
    """The first dial cannot be set to its top, nor the second to 0."""

    observation_space = gym.spaces.Discrete(1)
    preference = ssbrl.Preference.dominance([0, 1])

    def __init__(self, sizes, joined):
        self.action_space = gym.spaces.MultiDiscrete(sizes)
        parts = (np.arange(sizes[0]) < sizes[0] - 1, np.arange(sizes[1]) > 0)
        self.mask = np.concatenate(parts) if joined else tuple(x.astype(np.int8) for x in parts)

    def action_masks(self):
        return self.mask

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert action[0] < self.action_space.nvec[0] - 1
        assert action[1] > 0
        return 0, float(action[0]), True, False, {"outcome": int(action[0])}


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("sizes", [[3, 2], [2, 2]])
@pytest.mark.parametrize(
    "kind", [ssbrl.SSBQLearning, ssbrl.ModelBasedSSB, ssbrl.LSPI, ssbrl.DeepSSB]
)
def test_learners_obey_the_mask_and_find_the_best_setting(kind, sizes, joined):
    env = Dials(sizes, joined)
    agent = kind(env, **({"discount": 0.5} if kind is ssbrl.LSPI else {}))
    ssbrl.train(agent, env, steps=800, seed=0)
    assert ssbrl.evaluate(env, agent.policy, episodes=50, seed=0).reward.mean >= 0.8 * (
        sizes[0] - 2
    )
    env.step(agent.policy.predict(0, action_masks=env.mask)[0])


@pytest.mark.parametrize("joined", [False, True])
def test_a_vector_env_is_masked_too(joined):
    env = gym.vector.SyncVectorEnv([lambda: Dials([3, 2], joined)] * 2)
    ssbrl.train(agent := ssbrl.ModelBasedSSB(env), env, steps=200, seed=0)
    assert np.flatnonzero(agent.visits).tolist() == [1, 3]


def test_maskable_ppo_is_shown_masks_in_its_own_form():
    model = MaskablePPO("MlpPolicy", Dials([3, 2], True), seed=0)
    assert set(ssbrl.evaluate(Dials([3, 2], False), model, episodes=40).outcomes) == {0, 1}


def test_a_bare_matrix_is_not_taken_for_a_preference():
    env = Dials([3, 2], True)
    env.preference = env.preference.matrix
    with pytest.raises(ValueError, match=r"Preference\(matrix\)"):
        ssbrl.SSBQLearning(env)
