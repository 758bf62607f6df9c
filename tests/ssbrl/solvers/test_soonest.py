"""Among the best policies at a discount of 1, the one that ends soonest."""

import re
from itertools import product

import gymnasium as gym
import numpy as np
import pytest

import ssbrl
from ssbrl import End, MarkovGame
from ssbrl.cli import main


def within_limit(env, actions):
    """Return a policy's mean return under the env's time limit, from Gymnasium's own table."""
    table, values = env.unwrapped.P, np.zeros(len(actions))
    for _ in range(env.spec.max_episode_steps):
        values = [
            sum(p * (reward + (not ends) * values[to]) for p, to, reward, ends in table[s][action])
            for s, action in enumerate(actions)
        ]
    return values[0]


def test_the_large_lake_is_crossed_within_its_time_limit(capsys, tmp_path):
    env = gym.make("FrozenLake8x8-v1")
    lake = ssbrl.model_of(env, discount=1)
    solution = ssbrl.solve(lake)
    earned = within_limit(env, solution.policy.probabilities.argmax(axis=1))
    assert solution.value == pytest.approx(1) and earned > 0.88
    assert ssbrl.exploitability(lake, solution.policy) <= solution.gap < 1e-12
    assert within_limit(env, ssbrl.best_response(lake, None).probabilities.argmax(axis=1)) > 0.88

    (notes := tmp_path / "lake.ssbrl").write_text("mine")
    assert main(["solve", "FrozenLake8x8-v1", "--discount", "1", "--save", str(notes)]) == 0
    printed = re.search(r"limit of 200 steps, .* ([\d.]+)\.", capsys.readouterr().out)
    assert float(printed[1]) == pytest.approx(earned, abs=1e-6)
    assert notes.read_text() == "mine" and ssbrl.load(tmp_path / "lake-2.ssbrl")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("ends", [True, False])
def test_no_best_policy_is_quicker(seed, ends):
    """States 5 and 6, a win and a loss, either end play or absorb it."""
    rng = np.random.default_rng(seed)
    table = np.eye(7)[:, None].repeat(3, axis=1)
    successors = rng.choice(7, (5, 3, 2), p=[0.15] * 5 + [0.2, 0.05])
    successors[:, 0, 0] = rng.choice([5, 5, 5, 6], 5)
    chances = rng.uniform(0.1, 0.9, (5, 3, 1))
    table[:5] = (
        chances * np.eye(7)[successors[..., 0]] + (1 - chances) * np.eye(7)[successors[..., 1]]
    )
    rewards = table[:, :, 5] * (np.arange(7) < 5)[:, None]
    solution = ssbrl.solve(MarkovGame(table, rewards, 1, terminated=ends & (np.arange(7) >= 5)))

    def totals(actions):
        """Return the chances of a win, and the steps. A hair of discount keeps those finite."""
        paid = np.column_stack([rewards[range(5), actions], np.ones(5)])
        return np.linalg.solve((1 + 1e-13) * np.eye(5) - table[range(5), actions, :5], paid).T

    wins, steps = np.stack([totals(each) for each in product(range(3), repeat=5)], axis=1)
    is_best = (wins >= wins.max(axis=0) - 1e-8).all(axis=1)
    found = totals(solution.policy.probabilities[:5].argmax(axis=1))
    np.testing.assert_allclose(found, [wins.max(axis=0), steps[is_best].min(axis=0)], atol=1e-7)


@pytest.mark.parametrize("winner", [0, 1])
@pytest.mark.parametrize("can_wait", [False, True])
@pytest.mark.parametrize("in_turns", [False, True])
def test_the_winner_of_a_game_takes_two_sure_turns_before_one_long_shot(winner, can_wait, in_turns):
    win = (End(), 1 - 2 * winner)
    moves = {
        "start": [[(0.01, *win), (0.99, "start", 0)], [(1, "reply", 0)], [(1, "start", 0)]],
        "reply": [[(1, "finish", 0)], [(1, *win)]],
        "finish": [[(1, *win)]],
    }

    def mover(state):
        return 1 - winner if state == "reply" else winner

    def step(state, action):
        return dict(enumerate(moves[state][: 2 + can_wait])).get(action)

    def at_once(state, *pair):
        return None if pair[1 - mover(state)] else step(state, pair[mover(state)])

    form = {"step": step, "to_move": mover} if in_turns else {"step": at_once}
    game = MarkovGame.from_step("start", actions=3, discount=1, opponent_actions=3, **form)
    solution = ssbrl.solve(game)
    policies = (solution.policy, solution.opponent_policy)
    assert solution.value == pytest.approx(win[1])
    assert policies[winner].probabilities[0, 1] == 1
    reply = ssbrl.best_response(game, policies[1 - winner], player=1 - winner)
    assert reply.probabilities[0, 1] == 1


def test_a_quick_way_that_the_opponent_could_block_is_not_taken():
    moves = {
        (0, "start"): [[(0.01, End(), 1), (0.99, (0, "start"), 0)], [(1, (1, "gate"), 0)]],
        (1, "gate"): [[(1, End(), 1)], [(1, (0, "start"), 0)]],
    }
    game = MarkovGame.from_step(
        (0, "start"), lambda state, action: moves[state][action], 2, 1, to_move=lambda at: at[0]
    )
    assert ssbrl.exploitability(game, ssbrl.solve(game).policy) < 1e-9


def test_a_small_gain_is_not_given_up_for_speed():
    def step(_, action):
        return [(1, End(), 1)] if action else [(0.01, End(), 1 + 1e-10), (0.99, 0, 0)]

    assert ssbrl.solve(MarkovGame.from_step(0, step, 2, 1)).policy.probabilities[0, 0] == 1
