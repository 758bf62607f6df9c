import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from pettingzoo import ParallelEnv
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import BaseParallelWrapper, parallel_to_aec

import ssbrl

PAYOFFS = np.array([[3.0, -1, -9], [-2, 2, -9]])
GAMES = {
    "an env": lambda: gym.make("ssbrl/GarnetMG-v0"),
    "an endless model": lambda: ssbrl.model_of(gym.make("ssbrl/GarnetMG-v0")),
    "masks and endings": lambda: ssbrl.from_openspiel("oshi_zumo(coins=5,size=1,min_bid=1)"),
    "an MDP": lambda: ssbrl.model_of(gym.make("ssbrl/GarnetMDP-v0")),
}


class Duel(ParallelEnv):
    """Three rounds of PAYOFFS. Blue's last action is masked, as is everything once time is up."""

    metadata = {"name": "duel"}  # noqa: RUF012
    render_mode = None

    def __init__(self, masks_in="info", fee=0):
        self.possible_agents, self.masks_in, self.fee = ["red", "blue"], masks_in, fee

    def observation_space(self, agent):
        mask = spaces.MultiBinary(int(self.action_space(agent).n))
        both = spaces.Dict(observation=spaces.Discrete(1), action_mask=mask)
        return spaces.Discrete(1) if self.masks_in == "info" else both

    def action_space(self, agent):
        return spaces.Discrete(2 if agent == "red" else 3)

    def reset(self, seed=None, options=None):
        self.agents, self.round = self.possible_agents[:], 0
        return self.seen()

    def step(self, actions):
        self.round += 1
        won, over = PAYOFFS[actions["red"], actions["blue"]], self.round == 3
        ends = [dict.fromkeys(self.agents, flag) for flag in (False, over)]
        self.agents = [] if over else self.agents
        observations, infos = self.seen()
        return observations, {"red": won, "blue": -won - self.fee}, *ends, infos

    def seen(self):
        masks = {"red": [1, 1], "blue": [1, 1, 0]}
        infos = {k: {"action_mask": np.int8(v) * bool(self.agents)} for k, v in masks.items()}
        if self.masks_in == "info":
            return dict.fromkeys(masks, 0), infos
        return {k: {"observation": 0, **v} for k, v in infos.items()}, {k: {} for k in masks}


@pytest.mark.parametrize("name", GAMES)
def test_pettingzoos_own_checks_pass(name):
    parallel_api_test(ssbrl.to_parallel_env(GAMES[name]()), num_cycles=300)
    parallel_seed_test(lambda: ssbrl.to_parallel_env(GAMES[name]()), num_cycles=50)


# The checker's advice on style: it prefers arrays, boxes and observations that are not zero.
@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo.test.api_test")
def test_it_converts_to_pettingzoos_turn_based_interface():
    env = parallel_to_aec(ssbrl.to_parallel_env(GAMES["masks and endings"]()))
    api_test(env, num_cycles=50)


@pytest.mark.parametrize("name", GAMES)
def test_a_round_trip_logs_the_models_own_rewards_and_legal_moves(name):
    model = ssbrl.model_of(GAMES[name]())
    log = ssbrl.collect(ssbrl.to_parallel_env(GAMES[name]()), steps=300, seed=0)
    rewards = model.rewards.reshape(model.n_states, model.n_actions, -1)
    assert_allclose(log.rewards, rewards[log.observations, log.actions, log.opponent_actions])
    assert model.mask[log.observations, log.actions].all()
    assert model.opponent_mask[log.observations, log.opponent_actions].all()
    assert log.discount == model.discount


@pytest.mark.parametrize(
    ("name", "options", "length"),
    [("an env", {}, 200), ("an env", {"max_cycles": 3}, 3), ("an endless model", {}, 1_000)],
)
def test_truncation_empties_the_agents(name, options, length):
    env = ssbrl.to_parallel_env(GAMES[name](), **options)
    env.reset(seed=np.int64(0))
    for _ in range(length):
        _, rewards, terminated, truncated, _ = env.step(dict.fromkeys(env.agents, 0))
        assert rewards["player_0"] == -rewards["player_1"]
    assert env.agents == [] and all(truncated.values()) and not any(terminated.values())
    with pytest.raises(gym.error.ResetNeeded):
        env.step({})


def test_the_model_is_seen_only_where_no_wrapper_can_have_changed_it():
    env = GAMES["an env"]()
    assert ssbrl.solve(ssbrl.to_parallel_env(env)).value == ssbrl.solve(env).value
    for hidden in (
        ssbrl.to_parallel_env(gym.wrappers.TransformReward(env, abs)),
        ssbrl.AgainstOpponent(BaseParallelWrapper(ssbrl.to_parallel_env(env)), None),
    ):
        with pytest.raises(ssbrl.NoModelError):
            ssbrl.solve(hidden)


@pytest.mark.parametrize("masks_in", ["info", "observation"])
def test_a_users_env_is_logged_and_its_minimax_strategies_learnt(masks_in):
    log = ssbrl.collect(Duel(masks_in), steps=60, seed=0)
    assert_array_equal(log.rewards, PAYOFFS[log.actions, log.opponent_actions])
    assert log.opponent_actions.max() == 1 and not log.terminated.any()
    agent = ssbrl.ModelBasedMinimax(log, discount=0.9)
    ssbrl.train(agent, log, seed=0)
    assert_allclose(agent.policy.probabilities, [[1 / 2, 1 / 2]], atol=1e-6)
    assert_allclose(agent.opponent_policy.probabilities, [[3 / 8, 5 / 8, 0]], atol=1e-6)


def test_an_env_that_is_no_two_player_zero_sum_game_is_refused():
    crowd = Duel()
    crowd.possible_agents.append("green")
    for env, message in (
        (Duel(fee=1), "zero-sum"),
        (crowd, "two agents"),
    ):
        with pytest.raises(ValueError, match=message):
            ssbrl.collect(env, steps=5)


@pytest.mark.parametrize(
    "game", [gym.make("CartPole-v1"), gym.make("ssbrl/GardnerDice-v0"), "chess"]
)
def test_only_a_game_becomes_a_parallel_env(game):
    with pytest.raises(ValueError, match="needs a MarkovGame"):
        ssbrl.to_parallel_env(game)


def test_a_step_needs_a_valid_action_from_each_agent():
    env = ssbrl.to_parallel_env(GAMES["an env"]())
    env.reset()
    with pytest.raises(ValueError, match="actions for"):
        env.step({"player_0": 0})
    with pytest.raises(ValueError, match="Unknown action"):
        env.step({"player_0": 0, "player_1": 7})


def test_a_wrapper_that_forwards_the_model_is_not_seen_through():
    wrapped = BaseParallelWrapper(ssbrl.to_parallel_env(gym.make("ssbrl/GarnetMG-v0")))
    with pytest.raises(ssbrl.NoModelError, match="BaseParallelWrapper"):
        ssbrl.model_of(wrapped)


@pytest.mark.parametrize("limited_by", ["max_cycles", "the env", "a later edit"])
def test_the_time_limit_is_part_of_the_model(limited_by):
    game = ssbrl.MarkovGame.from_step(
        0, lambda *_: [(0.5, 0), (0.5, ssbrl.End())], 1, 0.9, opponent_actions=1
    )
    if limited_by == "the env":
        parallel = ssbrl.to_parallel_env(
            gym.wrappers.TimeLimit(ssbrl.ModelEnv(game), 2), max_cycles=9
        )
    else:
        parallel = ssbrl.to_parallel_env(game, max_cycles=2 if limited_by == "max_cycles" else 3)
    seat, preference = ssbrl.AgainstOpponent(parallel, None), ssbrl.Preference.dominance([0, 1])
    env = ssbrl.WithOutcomes(seat, lambda episode: episode.truncated, preference, observe="time")
    if limited_by == "a later edit":
        parallel.max_cycles = 2
    assert ssbrl.outcome_distribution(env, None)[1] == pytest.approx(0.25)
    assert max(ssbrl.evaluate(env, None, episodes=50, seed=0).outcomes) == 1
