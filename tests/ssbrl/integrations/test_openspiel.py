from functools import cache

import numpy as np
import pyspiel
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import ssbrl


def tree_value(name):
    """Back up OpenSpiel's own tree with a linear program at each node, and merge no states."""

    @cache
    def matrix_value(rows):
        shifted = np.array(rows) + 2
        return -1 / linprog(-np.ones(shifted.shape[1]), shifted, np.ones(len(rows))).fun - 2

    def after(state, actions):
        child = state.clone()
        child.apply_actions(actions)
        return round(value(child), 12)

    def value(state):
        if state.is_terminal():
            return state.returns()[0]
        if state.is_chance_node():
            return sum(p * value(state.child(each)) for each, p in state.chance_outcomes())
        own, other = state.legal_actions(0), state.legal_actions(1)
        return matrix_value(tuple(tuple(after(state, [a, b]) for b in other) for a in own))

    return value, pyspiel.load_game(name).new_initial_state()


def test_markov_soccer_has_its_known_states_and_values():
    game = ssbrl.from_openspiel("markov_soccer", discount=0.9)
    assert game.n_states == 1_444
    assert game.start[game.start > 0].tolist() == [0.5, 0.5]
    values = ssbrl.solve(game).values[game.start > 0]
    assert_allclose(sorted(values), [-0.218484, 0.218484], atol=1e-6)


def test_oshi_zumo_is_masked_and_undiscounted_and_agrees_with_its_tree():
    name = "oshi_zumo(coins=6,size=1,min_bid=1)"
    game = ssbrl.from_openspiel(pyspiel.load_game(name))
    values, (value, root) = ssbrl.solve(game).values, tree_value(name)
    found = set()
    for bids in ([1, 2], [2, 1], [1, 3], [4, 1], [3, 2], [5, 1]):
        state = root.clone()
        state.apply_actions(bids)
        number = game.states.index(str(state))
        assert np.flatnonzero(game.mask[number]).tolist() == state.legal_actions(0)
        assert np.flatnonzero(game.opponent_mask[number]).tolist() == state.legal_actions(1)
        assert values[number] == pytest.approx(value(state), abs=1e-7)
        found.add(round(values[number], 6))
    assert len(found) > 2


def test_a_matrix_game_is_a_single_state():
    solution = ssbrl.solve(ssbrl.from_openspiel("matrix_brps"))
    assert_allclose(solution.policy.probabilities, [[1 / 16, 10 / 16, 5 / 16]], atol=1e-8)


def test_the_clock_makes_a_short_horizon_exact():
    name = "oshi_zumo(coins=4,size=2,horizon=3)"
    game = ssbrl.from_openspiel(name, clock=True)
    values, (value, state) = ssbrl.solve(game).values, tree_value(name)
    for moves, bids in enumerate([[2, 0], [0, 0]], 1):
        state.apply_actions(bids)
        number = game.states.index((str(state), moves))
        assert values[number] == pytest.approx(value(state), abs=1e-7)


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        ("markov_soccer", {"discount": 0.9, "max_states": 100}, "max_states = 100"),
        ("blotto(coins=40,fields=4)", {}, "pairs of actions"),
        ("oshi_zumo(coins=3)", {}, "discount below 1.*clock=True"),
        ("oshi_zumo(coins=6,min_bid=1,horizon=5)", {}, "clock=True"),
        ("markov_soccer(horizon=4)", {"discount": 0.9}, "runs out of time"),
        ("kuhn_poker", {}, "no hidden information"),
        ("pig(winscore=4,horizon=20)", {}, "clock=True"),
        (
            "oware(num_houses_per_player=2,num_seeds_per_house=2)",
            {"max_states": 5_000},
            "each history is a state",
        ),
        ("matrix_pd", {}, "zero-sum"),
        ("matching_pennies_3p", {}, "two players"),
        ("goofspiel(num_cards=3,imp_info=True)", {}, "no hidden information"),
        ("no_such_game", {}, "has no game 'no_such_game'"),
        ("oshi_zumo(coin=3)", {}, "cannot load.*coin"),
        (3, {}, "Expected an OpenSpiel game"),
        ("matrix_rps", {"discount": 2}, "discount must be"),
    ],
)
def test_what_is_no_small_markov_game_is_refused_by_name(game, options, message):
    with pytest.raises(ValueError, match=message):
        ssbrl.from_openspiel(game, **options)


def backed_up(state):
    """Return a value by expectiminimax on OpenSpiel's own tree."""
    if state.is_terminal():
        return state.returns()[0]
    if state.is_chance_node():
        return sum(p * backed_up(state.child(each)) for each, p in state.chance_outcomes())
    best = min if state.current_player() else max
    return best(backed_up(state.child(action)) for action in state.legal_actions())


def test_tic_tac_toe_is_a_draw_and_has_no_table_of_pairs():
    game = ssbrl.from_openspiel("tic_tac_toe")
    solution = ssbrl.solve(game)
    assert game.transitions.shape == (4_520 * 9, 4_520)
    assert solution.value == 0
    assert solution.values[game.states.index("xo.\n...\n...")] == 1
    assert ssbrl.exploitability(game, solution.opponent_policy, player=1) == 0
    played = ssbrl.evaluate(ssbrl.ModelEnv(game), solution.policy, episodes=100, seed=0)
    assert 0.9 < played.reward.mean <= 1


@pytest.mark.parametrize(
    ("name", "clock", "known_as"),
    [
        ("nim(pile_sizes=2;3)", False, lambda state, _: str(state)),
        # Its text does not say whose turn it is.
        (
            "breakthrough(rows=4,columns=2)",
            False,
            lambda state, _: (str(state), state.current_player()),
        ),
        # Nor does this one's say which boards may not be repeated.
        (
            "go(board_size=2,komi=0.5,max_game_length=6)",
            False,
            lambda state, _: state.history_str(),
        ),
        (
            "pig(winscore=3,diceoutcomes=3,horizon=6)",
            True,
            lambda state, moves: (str(state), moves),
        ),
    ],
)
def test_games_in_turns_agree_with_their_trees(name, clock, known_as):
    game, rng = ssbrl.from_openspiel(name, clock=clock), np.random.default_rng(0)
    values = dict(zip(game.states, ssbrl.solve(game).values, strict=True))
    for _ in range(5):
        state, moves = pyspiel.load_game(name).new_initial_state(), 0
        while not state.is_terminal():
            if not state.is_chance_node():
                assert values[known_as(state, moves)] == pytest.approx(backed_up(state))
                moves += 1
            state.apply_action(rng.choice(state.legal_actions()))
