import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl.agents.deep import q_network
from ssbrl.agents.deep.boards import board_in
from tests.agents.logs import confounded, long_way

small = partial(ssbrl.DeepMinimax, hidden=(32,), learning_rate=0.02, updates=32)
PURSUIT = "ssbrl/Pursuit-v0"


def fitted(source, iterations, **settings):
    history = ssbrl.train(agent := small(source, **settings), source, iterations=iterations, seed=0)
    return agent, history


def nim():
    """Take one or two from a heap of 7. Whoever takes the last wins."""

    def step(state, action):
        heap, mover = state[0] - action - 1, state[1]
        return [(1.0, (heap, 1 - mover) if heap else None, 0 if heap else 1 - 2 * mover)]

    def available(state):
        return range(min(2, state[0]))

    return ssbrl.MarkovGame.from_step(
        (7, 0), step, 2, 0.9, available=available, to_move=lambda state: state[1]
    )


@pytest.mark.parametrize("name", ["GarnetMG", "GarnetMDP"])
def test_it_solves_a_small_model_in_both_seats(name):
    model = ssbrl.model_of(gym.make(f"ssbrl/{name}-v0", states=12, actions=3, discount=0.7))
    agent, history = fitted(model, 8)
    assert history["exploitability"][-1] < 0.03 * ssbrl.exploitability(model, None)
    if agent.opponent_space:
        assert ssbrl.exploitability(model, agent.opponent_policy, player=1) < 0.02
    assert history["residual"][-1] < history["residual"][0] / 5


def test_it_learns_a_game_in_turns_from_a_log():
    game = nim()
    agent, _ = fitted(ssbrl.collect(ssbrl.ModelEnv(game), steps=300, seed=0), 4)
    assert ssbrl.exploitability(game, None) > 0.5
    assert ssbrl.exploitability(game, agent.policy) == pytest.approx(0, abs=1e-9)
    assert agent.opponent_policy.distribution(game.states.index((5, 1))).tolist() == [0, 1]


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_it_exploits_a_mask_of_the_opponents_that_it_is_not_shown(unit):
    # Matching pennies, in which below 0 the opponent has only heads.
    rng = np.random.default_rng(0)
    places, actions = rng.uniform(-1, 1, (400, 1)), rng.integers(2, size=400)
    masks = np.hstack([np.ones((400, 1)), places > 0])
    replies = rng.integers(2, size=400) * (places[:, 0] > 0)
    log = ssbrl.Transitions(
        *(unit * (5 + places), actions, unit * np.where(actions == replies, 1, -1), unit * places),
        terminated=np.ones(400),
        opponent_actions=replies,
        opponent_masks=masks,
    )
    policy = fitted(log, 4, discount=0.9)[0].policy
    shown = unit * np.array([[4.3], [5.7]])
    assert_allclose(policy.distribution(shown), [[1, 0], [0.5, 0.5]], atol=0.05)
    assert policy.distribution(shown[0], action_masks=[0, 1]).tolist() == [0, 1]


def test_a_masked_action_adds_nothing_to_the_next_states_value():
    # "in" leads to a room whose one available action costs 1. Elsewhere the other action pays 5.
    log = ssbrl.Transitions(
        *([0, 0, 1, 2], [0, 1, 0, 1], [0, -0.5, -1, 5], [1, 0, 1, 2]),
        terminated=[0, 1, 1, 1],
        masks=[[1, 1], [1, 1], [1, 0], [0, 1]],
    )
    agent, _ = fitted(log, 4, discount=0.9)
    assert agent.policy.distribution(0).tolist() == [0, 1]
    assert_allclose(agent.policy.q.games(np.array([0])).q.ravel(), [-0.9, -0.5], atol=0.05)


@pytest.mark.parametrize("board", [None, board_in(spaces.Box(0, 9, (2, 3, 3)))])
def test_rescaling_leaves_the_networks_outputs_as_they_were(board):
    rng = np.random.default_rng(0)
    features = rng.normal(3, 2, (50, 18))
    network = q_network.drawn(features, board, (8,), (2, 3), rng)
    for part in network.layers[-1][:2]:
        part[:] = rng.normal(size=part.shape)
    moved = q_network.for_features(network, 5 * features - 1, board)
    assert_allclose(moved.scaling[1], 5 * network.scaling[1])
    assert_allclose(moved(features), network(features), atol=1e-4)


def bidding(moves):
    """The first player names a number, and then the second does. Each is paid for a favourite."""
    first, second = (np.arange(count) for count in moves)
    masks = [np.zeros((sum(moves), count), dtype=bool) for count in moves]
    masks[0][: moves[0]] = masks[1][moves[0] :] = masks[0][:, 0] = masks[1][:, 0] = True
    turn = np.repeat([0, 1], moves)
    return ssbrl.Transitions(
        *(turn, np.r_[first, 0 * second], np.r_[1 * (first == 7), -2 * (second == 3)], 1 - turn),
        terminated=turn,
        opponent_actions=np.r_[0 * first, second],
        masks=masks[0],
        opponent_masks=masks[1],
    )


@pytest.mark.parametrize("moves", [(150, 150), (9, 5), (9, 20)])
def test_in_turns_it_has_one_output_for_each_move(moves, tmp_path):
    ssbrl.save(fitted(bidding(moves), 4, discount=1)[0], path := tmp_path / "agent")
    agent = ssbrl.load(path)
    assert (agent.policy.predict(0)[0], agent.opponent_policy.predict(1)[0]) == (7, 3)
    assert agent.policy.q.games(np.array([0])).q.max() == pytest.approx(1 - 2, abs=0.2)
    assert agent.opponent_policy.distribution(1).shape == (moves[1],)


def test_too_many_pairs_are_refused_where_both_move_at_once():
    log = ssbrl.Transitions([0] * 150, range(150), [1] * 150, None, opponent_actions=range(150))
    with pytest.raises(ValueError, match="at most 10,000 pairs of actions.* 150 x 150"):
        fitted(log, 1, discount=0.5)


@pytest.mark.parametrize("shape", [(2, 4, 5), (4, 5, 2)])
def test_the_first_layer_on_a_board_stays_a_convolution(shape):
    rng = np.random.default_rng(0)
    boards = rng.integers(2, size=(100, *shape)).astype(np.float32)
    log = ssbrl.Transitions(boards, rng.integers(2, size=100), rng.normal(size=100), None)
    weights = fitted(log, 2)[0].get_state()["network"]["layers"][0][0].reshape(*shape, 4, 5, -1)
    weights = weights if shape[0] == 2 else np.moveaxis(weights, 2, 0)
    # Moving a piece and the cell that looks at it, by a row or by a column, changes no weight.
    assert_array_equal(weights[:, 1:, :, 1:], weights[:, :-1, :, :-1])
    assert_array_equal(weights[:, :, 1:, :, 1:], weights[:, :, :-1, :, :-1])
    assert len(np.unique(weights[..., 0])) == 2 * 7 * 9


def test_it_learns_to_pursue_and_to_evade():
    env = gym.make(PURSUIT)
    log = ssbrl.collect(env, steps=16_000, seed=0)
    agent, _ = fitted(log, 8, hidden=(64, 64), learning_rate=0.01, updates=64)
    earned = partial(ssbrl.evaluate, env, episodes=60, seed=0)
    assert earned(agent.policy).reward.low > 0.7
    assert earned(agent.opponent_policy, player=1).reward.low > 0.5


def test_it_meets_the_contract_with_continuous_observations_and_features():
    kind = partial(small, features=np.square, updates=2)
    ssbrl.check_agent(kind, gym.make(PURSUIT), steps=60)


def test_it_leaves_torch_as_it_was():
    import torch

    threads, state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(2)
    try:
        with torch.no_grad():
            fitted(nim(), 1, updates=2)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_saved_agent_plays_without_torch_given_its_features(tmp_path):
    log = ssbrl.collect(gym.make(PURSUIT), steps=300, seed=0)
    agent, _ = fitted(log, 1, features=np.sqrt)
    ssbrl.save(agent, path := tmp_path / "agent")
    code = (
        "import sys, numpy, ssbrl; agent = ssbrl.load(sys.argv[1], features=numpy.sqrt); "
        "print(agent.opponent_policy.distribution([0.5] * 4).tolist(), 'torch' in sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert shown == f"{agent.opponent_policy.distribution([0.5] * 4).tolist()} False\n"
    with pytest.raises(ValueError, match=r"load\(path, features=...\)"):
        ssbrl.load(path)
    with pytest.raises(ValueError, match="takes 4 features, but got 3"):
        ssbrl.load(path, features=np.diff).policy.predict([0.5] * 4)


def test_features_see_named_observations_and_an_untrained_policy_is_uniform():
    log = ssbrl.Transitions(["a", "a", "bb", "bb"], ["x", "y"] * 2, [1, 0, 0, 1], ["a"] * 4)
    assert_array_equal(small(log, discount=0.5).policy.distribution("a"), [0.5, 0.5])
    for features in (None, len):
        policy = fitted(log, 3, discount=0.5, features=features)[0].policy
        assert policy.predict(["a", "bb"])[0].tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("given", "settings", "message"),
    [
        ({}, {"features": ssbrl.RBFFeatures()}, "must be a function"),
        ({}, {"features": lambda _: [np.nan]}, r"gave \[nan\] for 0"),
        ({}, {"features": lambda state: [1] * (state + 1)}, "equally many"),
        ({}, {"hidden": 64}, "must list widths"),
        ({}, {"hidden": [0]}, "width in hidden"),
        ({}, {"learning_rate": 1e30}, "Lower learning_rate"),
        ({"observation_space": spaces.Discrete(10_001)}, {}, "Pass features"),
        ({"action_space": spaces.Discrete(10_001)}, {}, "pairs of actions"),
    ],
)
def test_bad_input_is_refused(given, settings, message):
    log = ssbrl.Transitions([0, 1], [0, 1], [1, 2], [1, 0], discount=0.5, **given)
    with pytest.raises(ValueError, match=message):
        fitted(log, 1, **settings)


def sides(offset=0.0, outlier=None, length=1, ends=True):
    """Return a log in which the action that matches an observation's sign pays 1 more."""
    rng = np.random.default_rng(0)
    places, actions, time = rng.uniform(-1, 1, 600), rng.integers(2, size=600), np.arange(600)
    rewards = offset + (actions == (places > 0))
    places[0] = outlier or places[0]
    shown = np.column_stack([places, time % length])
    return ssbrl.Transitions(
        *(shown, actions, rewards, np.roll(shown, -1, axis=0)),
        terminated=ends & (time % length == length - 1),
        episodes=time // length,
        discount=None if ends else 0.9,
    )


@pytest.mark.parametrize(
    "options",
    [
        {"offset": 1_000},
        {"offset": -1e6, "length": 3},
        {"offset": 1_000, "ends": False},
        {"outlier": -9_999},
    ],
    ids=str,
)
def test_a_shift_of_the_rewards_or_an_outlying_observation_changes_little(options):
    policy, places = fitted(sides(**options), 4)[0].policy, np.linspace(-1, 1, 50)
    assert np.mean(policy.predict(np.outer(places, [1, 0]))[0] == (places > 0)) > 0.9


@pytest.mark.parametrize("is_countable", [True, False])
def test_it_allows_for_logged_probabilities(is_countable):
    policy = fitted(log := confounded(is_countable), 3, learning_rate=0.005)[0].policy
    assert policy.predict(log.observations)[0].mean() > 0.8


def test_left_to_itself_it_goes_on_until_a_distant_reward_has_reached_the_start():
    # With one backup in an iteration, the reward needs 60 of them.
    agent, history = fitted(long_way(60, discount=1), None, updates=1)
    assert history.status == "converged"
    assert agent.policy.predict(np.arange(60))[0].all()


def test_at_a_discount_of_1_a_loop_is_refused_unless_it_costs():
    def waiting(reward):
        return ssbrl.Transitions([0, 0], [0, 1], [reward, 1], [0, 0], terminated=[0, 1])

    assert fitted(waiting(-0.5), 3, discount=1)[0].policy.predict(0)[0] == 1
    with pytest.raises(ValueError, match="loop that can be played for ever"):
        small(waiting(0), discount=1)
