"""Envs from PettingZoo, Stable-Baselines3 and Gymnasium that are laid out in less usual ways."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

import ssbrl
from tests.ssbrl.integrations.test_aec import Nim, tic_tac_toe


class Guess(ParallelEnv):
    """A card is dealt, and the second agent wins by naming it. `view` gives what that one sees."""

    possible_agents = ("dealer", "guesser")

    def __init__(self, view):
        self.view, self.rng = view, np.random.default_rng(0)

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.card = list(self.possible_agents), int(self.rng.integers(2))
        return self.seen(), {}

    def step(self, actions):
        won = float(actions["guesser"] == self.card)
        ends = [dict.fromkeys(self.agents, flag) for flag in (True, False)]
        return self.seen(), {"dealer": -won, "guesser": won}, *ends, {}

    def seen(self):
        return {"dealer": self.card, "guesser": self.view(self.card)}


class Unmirror:
    def predict(self, observation):
        return 1 - observation, None


class Recorder(ssbrl.OnlineAgent):
    def __init__(self, env):
        super().__init__(env, seed=0)
        self.steps = []

    def act(self, observation, *, action_masks=None, lane=0):
        if isinstance(self.action_space, spaces.Discrete):
            return 0 if action_masks is None else action_masks.argmax()
        return (lane, 5) if isinstance(self.action_space, spaces.Tuple) else {"a": lane, "b": 5}

    def observe(self, *step, lane=0):
        self.steps.append(step)


def recorded(env, steps):
    ssbrl.train(agent := Recorder(env), env, steps=steps, seed=0)
    return agent.steps


def test_a_hidden_card_is_refused():
    with pytest.raises(ValueError, match="hidden information: what 'guesser' observes"):
        ssbrl.collect(Guess(lambda card: 0), steps=50, seed=0)


def test_hidden_information_is_refused_in_turns():
    class Blindfolded(Nim):
        def observe(self, agent):
            return np.int8([0, 1]) if agent == "right" else super().observe(agent)

    with pytest.raises(ValueError, match="hidden information: what 'right' observes"):
        ssbrl.collect(Blindfolded(), steps=50, seed=0)


def test_pettingzoos_own_open_games_pass():
    pytest.importorskip("pygame")
    from pettingzoo.classic import connect_four_v3, rps_v2

    for env in (connect_four_v3.env(), rps_v2.env(), rps_v2.parallel_env()):
        assert len(ssbrl.collect(env, steps=300, seed=0)) == 300


def test_every_way_into_the_second_seat_of_a_mirrored_game_plays_it_right(tmp_path):
    env = Guess(lambda card: 1 - card)
    seat = ssbrl.AgainstOpponent(env, None, player=1)
    assert seat.reset(seed=0)[0] == 1 - env.card
    ssbrl.train(both := ssbrl.ModelBasedMinimax(env, discount=1), env, steps=300, seed=0)
    ssbrl.train(seated := ssbrl.ModelBasedMinimax(seat, discount=1), seat, steps=300, seed=0)
    assert seated.policy.predict(0)[0] == 1
    ssbrl.save(seated.policy, path := tmp_path / "policy")
    for policy in (
        Unmirror(),
        both.opponent_policy,
        seated.policy,
        ssbrl.load(path),
    ):
        assert ssbrl.evaluate(env, policy, player=1, episodes=20, seed=0).reward.mean == 1
        facing = ssbrl.AgainstOpponent(env, policy)
        assert ssbrl.evaluate(facing, None, episodes=20, seed=0).reward.mean == -1


def test_a_mask_beside_other_keys_is_obeyed():
    class Keyed(Nim):
        def observation_space(self, agent):
            parts = {"stones": spaces.Discrete(8), "seat": spaces.Discrete(2)}
            return spaces.Dict(action_mask=spaces.MultiBinary(2), **parts)

        def observe(self, agent):
            mask, self.infos = [1, self.stones > 1], {}
            return {"stones": self.stones, "seat": int(agent == "right"), "action_mask": mask}

    log = ssbrl.collect(Keyed(), steps=200, seed=0)
    assert set(log.observation_space) == {"stones", "seat"}
    assert log.terminated.sum() >= 200 // 7


@pytest.mark.parametrize("sizes", [[2, 2], [2, 3]])
def test_agents_in_turns_may_have_actions_with_parts(sizes):
    class Parts(Nim):
        def action_space(self, agent):
            return spaces.MultiDiscrete(sizes)

        def step(self, action):
            super().step(action[0])

        def hand_to(self, mover):
            super().hand_to(mover)
            mask = (np.int8([1, self.stones > 1]), np.ones(sizes[1], np.int8))
            self.infos = {agent: {"action_mask": mask} for agent in self.agents}

    ssbrl.train(agent := ssbrl.ModelBasedMinimax(Parts()), Parts(), steps=1_000, seed=0)
    assert ssbrl.evaluate(Parts(), agent.policy, episodes=20, seed=0).reward.mean == 1


def test_turns_behind_a_parallel_interface_are_played_or_named():
    disguised = turn_based_aec_to_parallel(tic_tac_toe())
    logs = [ssbrl.collect(env, steps=50, seed=0) for env in (disguised, tic_tac_toe())]
    assert (logs[0].observations == logs[1].observations).all()
    with pytest.raises(ValueError, match="take turns behind a parallel interface"):
        ssbrl.collect(BaseParallelWrapper(disguised), steps=50, seed=0)


def test_a_wrapper_that_makes_an_illegal_move_is_named():
    class Stubborn(BaseWrapper):
        def step(self, action):
            super().step(0)

    with pytest.raises(ValueError, match="illegal move, though its mask allowed"):
        ssbrl.collect(Stubborn(tic_tac_toe()), steps=10, seed=0)


def test_a_board_stays_a_box_for_others_and_is_a_table_for_us():
    from stable_baselines3 import A2C

    seat = ssbrl.AgainstOpponent(tic_tac_toe(), None)
    model = A2C("MlpPolicy", seat, seed=0).learn(10)
    assert -1 <= ssbrl.evaluate(seat, model, episodes=2, seed=0).reward.mean <= 1
    assert ssbrl.QLearning(seat).q.shape == (2**18, 9)


class Echo(gym.Env):
    """Two steps that each pay 3. The last observation is far from all others."""

    observation_space = spaces.Box(-1e6, 1e6, (1,))

    def __init__(self, actions=None):
        self.action_space = spaces.Discrete(2) if actions is None else actions

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([1e5 * (self.time == 2)]), 3.0, self.time == 2, False, {"did": action}


@pytest.mark.parametrize("copies", [2, 3])
@pytest.mark.parametrize("kind", [spaces.Tuple, spaces.Dict])
def test_each_copy_of_a_vec_env_gets_its_own_action(kind, copies):
    from stable_baselines3.common.vec_env import DummyVecEnv

    parts = {"a": spaces.Discrete(3), "b": spaces.Discrete(6)}
    space = kind(parts if kind is spaces.Dict else parts.values())
    steps = recorded(DummyVecEnv([lambda: Echo(space)] * copies), copies)
    assert [step[-1]["did"] for step in steps] == [step[1] for step in steps]


def test_vec_normalize_changes_neither_rewards_nor_last_observations():
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecNormalize

    class Negated(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            observations, rewards, *rest = self.venv.step_wait()
            return observations, -rewards, *rest

    normaliser = VecNormalize(DummyVecEnv([Echo]))
    steps = recorded(Negated(normaliser), 2)
    assert [(step[2], step[3][0]) for step in steps] == [(-3, 0), (-3, 1e5)]
    assert_allclose(normaliser.obs_rms.count, 3, atol=0.01)
    assert normaliser.normalize_obs(np.float32([1e5])) == 10


def test_a_vector_envs_mask_needs_no_marks():
    class Masked(gym.vector.VectorWrapper):
        def reset(self, **arguments):
            extras = {"action_mask": np.int8([[0, 1], [1, 0]]), "version": 3}
            return self.env.reset(**arguments)[0], extras

    steps = recorded(Masked(gym.vector.SyncVectorEnv([Echo] * 2)), 2)
    assert [step[1] for step in steps] == [1, 0]


def test_a_mask_in_a_gymnasium_observation_is_obeyed():
    space = spaces.Dict(seen=Echo.observation_space, action_mask=spaces.MultiBinary(2))
    env = gym.wrappers.TransformObservation(
        Echo(), lambda seen: {"seen": seen, "action_mask": np.int8([0, 1])}, space
    )
    assert [step[1] for step in recorded(env, 4)] == [1] * 4
