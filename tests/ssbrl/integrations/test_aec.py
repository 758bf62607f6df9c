"""PettingZoo's envs in which agents take turns."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils import parallel_to_aec

import ssbrl
from ssbrl.cli import main


class Nim(AECEnv):
    """Take one stone or two from seven, and win with the last. The masks are in the infos."""

    metadata = {"name": "nim"}  # noqa: RUF012
    possible_agents = ("left", "right")

    def __init__(self, shows_turn=True, dtype=np.int8):
        self.shows_turn, self.dtype = shows_turn, dtype

    def observation_space(self, agent):
        return spaces.Box(np.array([0, 0]), np.array([7, 1]), dtype=self.dtype)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.array([self.stones, self.shows_turn and agent == "right"], self.dtype)

    def reset(self, seed=None, options=None):
        self.agents, self.stones = list(self.possible_agents), 7
        self.truncations = dict.fromkeys(self.agents, False)
        self.hand_to("left")

    def step(self, action):
        self.stones -= 1 + action
        self.hand_to("left" if self.agent_selection == "right" else "right")

    def hand_to(self, mover):
        self.agent_selection, is_over = mover, self.stones == 0
        self.terminations = dict.fromkeys(self.agents, is_over)
        self.rewards = {agent: is_over * (-1 if agent == mover else 1) for agent in self.agents}
        self.infos = {agent: {"action_mask": [1, self.stones > 1]} for agent in self.agents}


def tic_tac_toe():
    pytest.importorskip("pygame")
    from pettingzoo.classic import tictactoe_v3

    return tictactoe_v3.env()


def corners(points):
    """One feature for each position of Nim."""
    return np.eye(16)[int(points[0] + 8 * points[1])]


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_both_seats_learn_to_leave_a_multiple_of_three(dtype):
    env = Nim(dtype=dtype)
    agent = ssbrl.LSPI(env, features=None if dtype is np.int8 else corners, discount=0.9)
    ssbrl.train(agent, env, steps=500, seed=0)
    for stones, seat in ((7, 0), (5, 0), (4, 0), (2, 0), (5, 1), (4, 1), (2, 1)):
        policy, shown = (agent.policy, agent.opponent_policy)[seat], np.array([stones, seat], dtype)
        assert policy.distribution(shown)[stones % 3 - 1] == 1
    assert ssbrl.evaluate(env, agent.policy, episodes=20, seed=0).reward.mean == 1


def test_a_turn_that_does_not_show_is_refused():
    with pytest.raises(ValueError, match="must show whose turn it is"):
        ssbrl.collect(Nim(shows_turn=False), steps=200, seed=0)


def test_agents_who_are_only_asked_in_turn_still_move_at_once():
    game = ssbrl.from_openspiel("matrix_brps")
    env = parallel_to_aec(ssbrl.to_parallel_env(game))
    log = ssbrl.collect(env, steps=50, seed=0)
    assert (log.rewards == game.rewards[0, log.actions, log.opponent_actions]).all()


def test_tic_tac_toe_is_logged_from_each_movers_side():
    log = ssbrl.collect(tic_tac_toe(), steps=200, seed=0)
    own, other = log.observations.sum(axis=(1, 2)).T
    is_second = other > own
    assert 0.3 < is_second.mean() < 0.5
    empty = log.observations.sum(axis=3).reshape(-1, 9) == 0
    assert (np.where(is_second[:, None], log.opponent_masks, log.masks) == empty).all()
    assert not np.where(is_second, log.actions, log.opponent_actions).any()
    assert set(log.rewards[is_second]) == {0, -1}
    assert set(log.rewards[~is_second]) == {0, 1}


def test_an_illegal_move_loses():
    env = ssbrl.AgainstOpponent(tic_tac_toe(), None, player=1)
    env.reset(seed=0)
    *_, info = env.step(0)
    assert env.step(info["action_mask"].argmin())[1:3] == (-1, True)


@pytest.mark.parametrize("name", ["openspiel:nim(pile_sizes=2;3)", f"{__name__}:Nim"])
def test_the_command_line_trains_on_games_in_turns(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", name, "--steps", "500", "--save", "nim.ssbrl"]) == 0
    assert "Training ModelBasedMinimax" in capsys.readouterr().out
    assert ssbrl.load("nim.ssbrl").discount == 1


def test_the_command_line_solves_them(capsys):
    assert main(["solve", "openspiel:nim(pile_sizes=2;3)", "--discount", "0.5"]) == 0
    assert "in turns, discount 0.5" in capsys.readouterr().out
    assert main(["solve", "openspiel:kuhn_poker"]) != 0
    assert "hidden information" in capsys.readouterr().err
