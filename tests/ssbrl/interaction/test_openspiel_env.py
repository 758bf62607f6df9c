import pickle

import gymnasium as gym
import numpy as np
import pyspiel
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl.cli import main
from ssbrl.interaction.copies import copy_of
from ssbrl.interaction.seats import as_gymnasium

PIG, SUMO = "pig(winscore=8)", "oshi_zumo(coins=4,size=1,min_bid=1)"
NIM = "nim(pile_sizes=2;3)"


def searcher(game):
    rollouts = pyspiel.RandomRolloutEvaluator(1, 0)
    return pyspiel.MCTSBot(game, rollouts, 2, 500, 100, True, 0, False)


@pytest.mark.parametrize("name", [PIG, SUMO, "goofspiel(num_cards=3)", "tic_tac_toe"])
def test_play_earns_what_the_enumerated_game_does(name):
    def first(observation, action_masks):
        return int(np.argmax(action_masks)), None

    lowest = type("Lowest", (), {"predict": staticmethod(first)})()
    game = pyspiel.load_game(name)
    model = ssbrl.from_openspiel(game, discount=1 - 1e-9)
    chosen = np.eye(model.n_actions)[model.mask.argmax(axis=1)]
    modelled = ssbrl.collect(ssbrl.ModelEnv(model), steps=100_000, policy=chosen, seed=0)
    played = ssbrl.evaluate(game, lowest, episodes=300, confidence=0.9999, seed=0)
    exact = np.array([modelled.rewards.sum(), len(modelled)]) / modelled.terminated.sum()
    for estimate, value in zip((played.reward, played.length), exact, strict=True):
        assert estimate.low - 0.01 <= value <= estimate.high + 0.01


def test_both_seats_see_the_board_as_the_mover():
    env = as_gymnasium(pyspiel.load_game("connect_four"))
    state = env.game.new_initial_state()
    env.reset(seed=0)
    for number, column in enumerate([3, 3, 3, 3, 3, 3, 1], start=1):
        observation, *_, info = env.step((column, column))
        state.apply_action(column)
        mine, theirs, _, turn = observation.sum(axis=(1, 2))
        assert (mine, theirs, turn / 42) == (number // 2, (number + 1) // 2, number % 2)
        assert_array_equal(info["action_mask"][number % 2], state.legal_actions_mask())
        assert info["action_mask"][1 - number % 2].tolist() == [1, 0, 0, 0, 0, 0, 0]


def test_an_illegal_move_loses():
    env = as_gymnasium(pyspiel.load_game("tic_tac_toe"))
    env.reset()
    env.step((4, 0))
    assert env.step((0, 4))[1:3] == (1, True)
    with pytest.raises(gym.error.ResetNeeded):
        env.step((0, 0))


def test_a_seed_fixes_chance_and_copies_go_their_own_way():
    def rolls(env, seed):
        return ssbrl.collect(env, steps=60, policy=lambda _: 0, opponent=lambda _: 0, seed=seed)

    game = pyspiel.load_game("pig")
    env = as_gymnasium(game)
    same, other = (rolls(pickle.loads(pickle.dumps(env)), seed).observations for seed in (1, 2))
    assert_array_equal(rolls(game, 1).observations, same)
    assert (same != other).any()
    rolls(env, 1)
    twin = copy_of(env, np.random.default_rng(0), "")
    before = env.state.history()
    twin.step((0, 0))
    assert twin.state.history()[: len(before)] == env.state.history() == before


@pytest.mark.parametrize(
    ("name", "rule"),
    [("kuhn_poker", "hidden information"), ("matrix_pd", "zero-sum"), ("catch", "two players")],
)
def test_other_kinds_of_game_are_refused_by_name(name, rule):
    with pytest.raises(ValueError, match=f"{rule}.*{name}"):
        ssbrl.evaluate(pyspiel.load_game(name), None)


def test_a_table_learns_a_small_game_and_beats_a_search(tmp_path):
    game = pyspiel.load_game(NIM)  # The first player can force a win.
    ssbrl.train(agent := ssbrl.ModelBasedMinimax(game), game, steps=1_500, rounds=3, seed=0)
    ssbrl.save(agent, tmp_path / "nim.ssbrl")
    loaded = ssbrl.load(tmp_path / "nim.ssbrl")
    assert ssbrl.evaluate(game, loaded, opponent=searcher(game), episodes=20).reward.mean == 1
    assert ssbrl.evaluate(game, searcher(game), opponent=loaded, episodes=20).reward.mean == 1
    ssbrl.save(ssbrl.collect(game, steps=300, seed=0), tmp_path / "log.ssbrl")
    assert ssbrl.train(loaded, ssbrl.load(tmp_path / "log.ssbrl")).status == "converged"
    with pytest.raises(ssbrl.NoModelError, match="from_openspiel"):
        ssbrl.exploitability(game, agent)


@pytest.mark.parametrize("kind", [ssbrl.ModelBasedMinimax, ssbrl.FittedQ])
def test_a_policy_reads_openspiels_own_states(kind):
    game = pyspiel.load_game("nim(pile_sizes=1;2)")  # The first player wins by leaving one piece.
    ssbrl.train(agent := kind(game), game, steps=400, seed=0)
    state, seats = game.new_initial_state(), (agent.policy, agent.opponent_policy)
    while not state.is_terminal():
        action, _ = seats[state.current_player()].predict(state)
        assert action in state.legal_actions()
        state.apply_action(action)
    assert state.returns() == [1, -1]
    with pytest.raises(ValueError, match="No player is to move"):
        agent.policy.predict(state)
    with pytest.raises(ValueError, match="not learnt by playing tic_tac_toe"):
        agent.policy.predict(pyspiel.load_game("tic_tac_toe").new_initial_state())


def test_a_rival_finds_the_reply_where_both_move_at_once():
    rock = ssbrl.challenge(pyspiel.load_game("matrix_rps"), lambda _: 0, steps=1_000, episodes=20)
    assert_allclose(rock.margin.mean, 1)


def test_a_bot_is_told_the_moves_that_it_did_not_make():
    class Follower(pyspiel.Bot):
        def restart(self):
            self.own = game.new_initial_state()

        def inform_action(self, state, player, action):
            assert (state.history(), state.current_player()) == (self.own.history(), player)
            self.own.apply_action(action)

        def step(self, state):
            asked.append(state.history() == self.own.history())
            self.own.apply_action(action := len(asked) % 2)
            return action

    game, asked = pyspiel.load_game(PIG), []
    ssbrl.evaluate(ssbrl.AgainstOpponent(game, Follower()), None, episodes=10, seed=0)
    assert len(asked) > 10
    assert all(asked)


def test_the_command_line_plays_a_game_that_it_cannot_enumerate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ssbrl.cli.reports.EPISODES", 5)
    name = "openspiel:connect_four(rows=5)"
    monkeypatch.setattr("ssbrl.interaction.openspiel_env.MAX_STATES", 100)
    assert main(["train", name, "--steps", "200", "--iterations", "1", "--challenge", "0"]) == 0
    assert "Training DeepMinimax" in capsys.readouterr().out
