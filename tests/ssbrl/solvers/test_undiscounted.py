"""A discount of 1: long episodes, loops that pay nothing, and loops that keep paying."""

from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssbrl
from ssbrl import End, MarkovGame, OutcomeMDP, Preference
from ssbrl.solvers.strategy_iteration import strategy_iteration

LOSE_WIN = Preference.dominance([0, 1])


def turn_based(moves, start=0):
    """Return the game in which moves[state] is the mover, and the entries of each action."""

    def step(state, *actions):
        mover, *options = moves[state]
        if actions[1 - mover] == 0 and actions[mover] < len(options):
            return options[actions[mover]]
        return None

    return MarkovGame.from_step(start, step, 2, 1, opponent_actions=2)


def test_a_small_edge_on_a_long_walk_is_measured():
    def step(cell, action):
        up = 0.5 + action * 0.5 / 400
        for chance, after in ((up, cell + 1), (1 - up, cell - 1)):
            yield chance, End() if after in (0, 400) else after, after == 400

    game, odds = MarkovGame.from_step(200, step, 2, 1), 399 / 401
    loss = ssbrl.exploitability(game, [[1, 0]] * game.n_states)
    assert loss == pytest.approx(1 / (1 + odds**200) - 0.5, abs=1e-11)


@pytest.mark.parametrize("discount", [1 - 1e-8, 1 - 1e-13, 1])
def test_the_large_lake_can_be_crossed_for_sure(discount):
    lake = ssbrl.model_of(gym.make("FrozenLake8x8-v1"), discount=discount)
    assert ssbrl.exploitability(lake, None) == pytest.approx(0.998096, abs=2e-6)
    assert ssbrl.exploitability(lake, ssbrl.solve(lake).policy) < 1e-9


@pytest.mark.parametrize("method", [None, "shapley"])
@pytest.mark.parametrize(("prize", "value", "waits"), [(1, 0.5, 0), (-1, 0, 1)])
def test_waiting_is_chosen_only_if_it_is_better(prize, value, waits, method):
    def step(state, action):
        return [(0.5, End(), prize), (0.5, End(), 0)] if action else [(1, 1 - state)]

    game = MarkovGame.from_step(0, step, 2, 1)
    solution = ssbrl.solve(game, method=method)
    assert_allclose(solution.values, value, atol=1e-15)
    assert solution.policy.probabilities[:, 0].min() == waits
    assert ssbrl.exploitability(game, [[1, 0]] * 2) == pytest.approx(value)


def test_absorbing_states_need_no_flag():
    table = [[[1, 0, 0], [0, 0.5, 0.5]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2]
    solution = ssbrl.solve(MarkovGame(table, [[0, 0.5], [0, 0], [0, 0]], 1, start=0))
    assert solution.values.tolist() == [0.5, 0, 0]
    assert solution.policy.probabilities[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("first", "second", "value"), [(1, 2, 1), (-1, 1, 0), (-2, -1, -1), (1, -1, 1), (-1, -2, -1)]
)
def test_each_player_may_pass_or_settle(first, second, value):
    game = turn_based(
        {0: (0, [(1, 1)], [(1, End(), first)]), 1: (1, [(1, 0)], [(1, End(), second)])}
    )
    solution = ssbrl.solve(game)
    assert solution.value == pytest.approx(value, abs=1e-14)
    for player, policy in enumerate([solution.policy, solution.opponent_policy]):
        assert ssbrl.exploitability(game, policy, player=player) < 1e-14


def test_a_player_who_is_behind_finds_the_way_to_stall():
    # Under values of -1, settling ties with passing, and no single step improves on it.
    game = turn_based({0: (0, [(1, End(), -1)], [(1, 1)]), 1: (1, [(1, End(), 1)], [(1, 0)])})
    *_, last = strategy_iteration(game, np.full(2, -1.0))
    assert last.row[0].tolist() == [0, 1]
    assert_allclose([last.lower, last.upper], 0, atol=1e-14)


def test_a_bait_that_only_a_deadline_would_reward_is_left():
    # Value iteration takes the 1 on its last step, and so settles on 1 for ever.
    moves = {0: (0, [(1, 0)], [(1, 1, 1)]), 1: (1, [(0.5, 0, -2), (0.5, End(), -2)], [(1, End())])}
    assert ssbrl.solve(turn_based(moves)).value == pytest.approx(0, abs=1e-14)


def test_pig_has_its_value_by_plain_iteration():
    def step(state, first, second):
        player, mine, theirs, total = state
        if (first, second)[1 - player]:
            return None
        if (first, second)[player]:
            return [(1, (1 - player, theirs, mine + total, 0))]
        return [(1 / 6, (1 - player, theirs, mine, 0))] + [
            (1 / 6, End(), 1 - player)
            if mine + total + face >= 10
            else (1 / 6, (*state[:3], total + face))
            for face in range(2, 7)
        ]

    game = MarkovGame.from_step((0, 0, 0, 0), step, 2, 1, opponent_actions=2)
    values, is_second = np.zeros(game.n_states), np.array([state[0] for state in game.states])
    for _ in range(300):
        q = game.rewards + (game.graph.onward @ values).reshape(game.shape)
        values = np.where(is_second, q[:, 0].min(axis=1), q[:, :, 0].max(axis=1))
    solution = ssbrl.solve(game)
    assert_allclose(solution.values, values, atol=1e-13)
    assert solution.gap < 1e-12


def test_a_tie_of_simultaneous_moves_may_be_replayed():
    def step(state, mine, theirs):
        return [(1, state) if mine == theirs else (1, End(), (mine - theirs) % 3 == 1)]

    solution = ssbrl.solve(MarkovGame.from_step(0, step, 3, 1, opponent_actions=3))
    assert solution.value == pytest.approx(0.5, abs=1e-8)


def test_a_game_without_an_optimal_strategy_is_solved_only_to_a_looser_tol():
    # Everett's game: the first player can come as near to 1 as it likes, but not reach it.
    def step(state, runs, throws):
        return [(1, End(), runs != throws) if runs or throws else (1, state)]

    game = MarkovGame.from_step(0, step, 2, 1, opponent_actions=2)
    with pytest.raises(ssbrl.ConvergenceError, match="no optimum. Raise tol") as caught:
        ssbrl.solve(game)
    assert abs(caught.value.solution.value - 1) <= caught.value.solution.gap
    # A runner who never runs wins nothing, and otherwise loses just the chance of running.
    solution = ssbrl.solve(game, tol=1e-4)
    assert 0 < solution.policy.probabilities[0, 1] <= solution.gap <= 1e-4


@pytest.mark.parametrize("seed", [9, 36, 42])  # In these, breaking ties greedily finds no proof.
def test_simultaneous_moves_in_unpaid_loops_secure_their_values(seed):
    following = np.random.default_rng(seed).integers(8, size=(6, 2, 2))
    moves = np.eye(8)[np.concatenate([following, np.full((2, 2, 2), [[[6]], [[7]]])])]
    paid, is_over = np.array([0] * 6 + [-1, 1]), np.arange(8) >= 6
    solution = ssbrl.solve(MarkovGame(moves, moves @ paid, 1, terminated=is_over))
    row, column = solution.policy.probabilities, solution.opponent_policy.probabilities
    for actions in product([0, 1], repeat=6):
        pure = np.eye(2)[[*actions, 0, 0]]
        for sign, strategies in ((1, (row, pure)), (-1, (pure, column))):
            chain = np.einsum("sa,sb,sabt->st", *strategies, moves)
            for _ in range(50):
                chain = chain @ chain
                chain /= chain.sum(axis=1, keepdims=True)
            assert (sign * (chain @ paid - solution.values)[:6]).min() >= -2e-8


def test_loops_that_cost_are_avoided_and_a_policy_that_takes_one_loses_without_limit():
    cliff = ssbrl.model_of(gym.make("CliffWalking-v1"), discount=1)
    solution = ssbrl.solve(cliff)
    assert solution.value == -13
    assert ssbrl.exploitability(cliff, np.eye(4)[[0] * 48]) == np.inf
    stuck_elsewhere = solution.policy.probabilities.copy()
    stuck_elsewhere[0] = [1, 0, 0, 0]
    assert ssbrl.exploitability(cliff, stuck_elsewhere) == 0


def round_trip(there, back):
    def step(state, action):
        return [(1, End(), 5 * state) if action else (1, 1 - state, (there, back)[state])]

    return MarkovGame.from_step(0, step, 2, 1)


def test_a_loop_of_gains_and_losses_is_judged_by_its_sum():
    assert ssbrl.solve(round_trip(1, -2)).value == 6
    assert ssbrl.exploitability(round_trip(1, -2), [[1, 0]] * 2) == np.inf
    for there, back in ((1, 0), (2, -1)):
        with pytest.raises(ValueError, match="unbounded.*from state 0"):
            ssbrl.solve(round_trip(there, back))
    with pytest.raises(ssbrl.ConvergenceError, match="rewards cancel"):
        ssbrl.solve(round_trip(1, -1))


def test_a_paying_loop_is_unbounded_only_if_the_opponent_cannot_leave_it():
    toll = {0: (0, [(1, 1, 1)], [(1, End())])}
    assert ssbrl.solve(turn_based(toll | {1: (1, [(1, 0)], [(1, End(), 500)])})).value == 501
    with pytest.raises(ValueError, match="unbounded.*from state 0"):
        ssbrl.solve(turn_based(toll | {1: (1, [(1, 0)])}))


def test_a_long_corridor_is_walked_to_its_end():
    def step(cell, action):
        onward = End(1) if cell == 1_100 else cell + 1
        return [(0.9, onward), (0.1, max(cell - 1, 0))] if action else [(1, End(0))]

    solution = ssbrl.solve(OutcomeMDP.from_step(0, step, 2, LOSE_WIN))
    assert_allclose(solution.outcomes, [0, 1], atol=1e-14)


def test_a_room_in_which_all_actions_tie_is_left_though_one_could_dawdle_for_ever():
    def step(cell, action):
        if cell == 80:
            return [(0.3, End(0), 0), (0.7, End(1), 1)]
        up = (0.1, 0.9)[action]
        return [(up, cell + 1), (1 - up, max(cell - 1, 0))]

    solution = ssbrl.solve(MarkovGame.from_step(0, step, 2, 1))
    assert abs(solution.value - 0.7) <= solution.gap < 1e-12
    assert_allclose(ssbrl.solve(OutcomeMDP.from_step(0, step, 2, LOSE_WIN)).outcomes, [0.3, 0.7])


@pytest.mark.parametrize("replies", [None, 2])
def test_an_acyclic_model_is_solved_in_one_pass(replies):
    def step(cell, mine, theirs=0):
        return [(1, End() if cell == 2_999 else cell + 1, mine != theirs)]

    solution = ssbrl.solve(MarkovGame.from_step(0, step, 2, 1, opponent_actions=replies))
    assert solution.value == pytest.approx(1_500 if replies else 3_000, abs=1e-8)
    assert solution.iterations <= 2
