"""Models built from arrays."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ssbrl
from ssbrl import MarkovGame, OutcomeMDP, Preference

LOSE_WIN = Preference.dominance([0, 1])
SWITCH = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]]])  # Action 0 stays, and 1 moves.
PAY = np.array([[0, 0], [1, 0]])
FORMS = {
    "lists": np.ndarray.tolist,
    "integers": np.asarray,
    "float32": np.float32,
    "fortran": np.asfortranarray,
    **{
        kind.__name__: lambda table, kind=kind: kind(table.reshape(-1, table.shape[-1]))
        for kind in (sparse.csr_array, sparse.csr_matrix, sparse.coo_array, sparse.lil_matrix)
    },
}


def changed(table, at, value):
    table = np.array(table, dtype=float)
    table[at] = value
    return table


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_answer(form):
    for rewards in (PAY, PAY[:, :, None] * SWITCH):
        assert_allclose(ssbrl.solve(MarkovGame(form(SWITCH), form(rewards), 0.5)).values, [1, 2])
    table = np.eye(4, dtype=int)[[[2, 1], [2, 3]]]
    assert_allclose(ssbrl.solve(OutcomeMDP(form(table), LOSE_WIN)).outcomes, [0, 1])


def test_a_sparse_game_takes_its_shape_from_the_rewards_or_the_masks():
    table, rewards = sparse.csr_array(np.ones((6, 1))), np.arange(6.0).reshape(1, 2, 3)
    masks = {"mask": [[1, 1]], "opponent_mask": [[1, 1, 1]]}
    per_transition = sparse.csr_array(rewards.reshape(6, 1))
    for game in (MarkovGame(table, rewards, 0.5), MarkovGame(table, per_transition, 0.5, **masks)):
        assert (game.players, game.n_actions, game.n_opponent_actions) == (2, 2, 3)
        assert ssbrl.solve(game).value == pytest.approx(6)


@pytest.mark.parametrize("row", [[0.1] * 10, np.float32([0.1, 0.2, 0.7])])
def test_rows_that_miss_one_by_rounding_are_accepted(row):
    game = MarkovGame(np.tile(row, (len(row), 1, 1)), np.ones((len(row), 1)), 0.9, start=row)
    assert ssbrl.solve(game).value == pytest.approx(10, abs=1e-12)


def test_a_model_keeps_no_hold_on_its_arguments():
    table, rewards, mask = (
        sparse.csr_array(SWITCH.reshape(4, 2) * 1.0),
        PAY * 1.0,
        np.ones((2, 2), bool),
    )
    game = MarkovGame(table, rewards, 0.5, mask=mask)
    table.data[:] = rewards[:] = mask[:] = 0
    assert_allclose(ssbrl.solve(game).values, [1, 2])


def test_a_copy_under_another_discount_has_its_own_measures():
    game, staying = MarkovGame(SWITCH, PAY, 0.5, start=0), [[1, 0], [1, 0]]
    assert ssbrl.exploitability(game, staying) == pytest.approx(1)
    assert ssbrl.exploitability(game.discounted(0.9), staying) == pytest.approx(9)
    assert ssbrl.exploitability(game, staying) == pytest.approx(1)
    for value in (np.nan, 1):
        with pytest.raises(ValueError, match="discount"):
            game.discounted(value)


@pytest.mark.parametrize("copied", [lambda x: x, deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    ("model", "goal"),
    [
        (MarkovGame(SWITCH, PAY, 0.5), "discount"),
        (OutcomeMDP([[[0, 1, 0], [0, 0, 1]]], LOSE_WIN), "preference"),
        (MarkovGame.from_step(0, lambda _, a: [(1, None, a)], 2, 1, to_move=int), "discount"),
    ],
)
def test_a_model_cannot_be_edited(model, goal, copied):
    names = ("rewards", "mask", "opponent_mask", "start")
    for _ in range(2):  # The second copy is of a model whose arrays have been read.
        model = copied(model)
        for array in (*(getattr(model, name) for name in names), model.transitions.data):
            with pytest.raises(ValueError, match="read-only"):
                array[:] = 0
    for name in (*names, "transitions", goal):
        with pytest.raises(AttributeError, match="Build a new one"):
            setattr(model, name, getattr(model, name))


def test_a_complete_fingerprint_covers_the_goal_and_a_plain_one_only_the_dynamics():
    table, game = [[[0, 1, 0], [0, 0, 1]]], MarkovGame(SWITCH, PAY, 0.5)
    preferences = [
        LOSE_WIN,
        Preference.dominance([1, 0]),
        Preference(LOSE_WIN.matrix, labels=["a", "b"]),
    ]
    models = [OutcomeMDP(table, each) for each in preferences]
    models += [OutcomeMDP(table, LOSE_WIN, same_start=True), game, game.discounted(0.6)]
    assert len({model.fingerprint() for model in models}) == 2
    assert len({model.fingerprint(complete=True) for model in [*models, *deepcopy(models)]}) == 6


def test_an_unavailable_action_follows_its_own_row_or_else_the_first_available():
    table = [[[0, 0, 0], [0, 1, 0], [0, 0, 1]]]
    assert_array_equal(OutcomeMDP(table, LOSE_WIN).mask, [[0, 1, 1]])
    model = OutcomeMDP(table, LOSE_WIN, mask=[[0, 1, 0]])
    assert_allclose(ssbrl.solve(model).outcomes, [1, 0])
    env = ssbrl.ModelEnv(model)
    for action, outcome in ((0, 0), (2, 1)):
        env.reset()
        assert env.step(action)[4]["outcome"] == outcome
        assert ssbrl.outcome_distribution(model, np.eye(3)[[action]])[outcome] == 1


@pytest.mark.parametrize("mask", [None, [[1, 1], [0, 0]]])
def test_a_terminal_state_needs_no_actions(mask):
    game = MarkovGame(changed(SWITCH, 1, 0), [[0, 3], [9, 9]], 0.9, terminated=[0, 1], mask=mask)
    assert_allclose(ssbrl.solve(game).values, [3, 0], atol=1e-8)


@pytest.mark.parametrize(("start", "value"), [(None, 1.5), (np.int64(1), 2), ([0.75, 0.25], 1.25)])
def test_the_start_is_an_index_a_distribution_or_uniform(start, value):
    assert ssbrl.solve(MarkovGame(SWITCH, PAY, 0.5, start=start)).value == pytest.approx(value)


def test_a_loop_is_harmless_if_masked_or_unreachable():
    table = np.eye(5)[[[0, 4], [1, 1]]][:, :, [0, 1, 3, 4]]
    model = OutcomeMDP(table, LOSE_WIN, mask=[[0, 1], [1, 1]], rewards=np.ones((2, 2)))
    assert_allclose(ssbrl.solve(model).outcomes, [0, 1])
    assert ssbrl.solve(model.as_mdp()).value == pytest.approx(1)
    with pytest.raises(ValueError, match="for ever, by taking unavailable actions"):
        ssbrl.outcome_distribution(model, [[1, 0], [1, 0]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": changed(SWITCH, (1, 0), [0.9, 0.9])}, "state 1, action 0 sums to 1.8"),
        ({"transitions": changed(SWITCH, (0, 1), [-1, 2])}, "negative.*state 0, action 1"),
        ({"transitions": changed(SWITCH, (0, 1, 0), np.nan)}, r"NaN.*\[0, 1, 0\]"),
        ({"transitions": sparse.csr_array(np.full((4, 2), np.nan))}, "NaN.*state 0, action 0"),
        ({"transitions": changed(SWITCH, 1, 0)}, "State 1 can be reached"),
        ({"transitions": changed(SWITCH, (0, 0), 0), "mask": np.ones((2, 2))}, "is available"),
        ({"transitions": np.ones((2, 3, 3)) / 3}, r"\(2, 3, 3\).*swapaxes"),
        ({"transitions": sparse.csr_array(np.ones((5, 2)) / 2)}, r"\(4, 2\).*\(5, 2\)"),
        ({"transitions": [[[1, 0], [1]]]}, "rectangular"),
        ({"transitions": [1]}, "shape"),
        ({"rewards": [1, 2, 3]}, r"rewards must have shape \(2, 2\)"),
        ({"rewards": changed(PAY, (1, 1), np.inf)}, r"rewards\[1, 1\]"),
        *(({"discount": bad}, "discount") for bad in (-0.1, 1.1, np.nan, None, "0.9")),
        ({"discount": 1}, "for ever from state 0"),
        *(({"start": bad}, "start") for bad in (2, -1, [1], [0.5, 0.6], "a")),
        ({"mask": [1, 1]}, r"mask must have shape \(2, 2\)"),
        ({"terminated": sparse.csr_array(changed(PAY, 0, np.nan))}, "terminated.*NaN"),
        ({"terminated": [0, 0, 1]}, "terminated"),
    ],
)
def test_a_bad_game_is_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        MarkovGame(**{"transitions": SWITCH, "rewards": PAY, "discount": 0.9} | changes)


@pytest.mark.parametrize(
    ("table", "preference", "message"),
    [
        ([[[0.45, 0.9, 0.45]]], LOSE_WIN, "state 0, action 0 sums to 1.8"),
        ([[[1, 0, 0], [0, 0, 1]]], LOSE_WIN, "for ever from state 0.*horizon"),
        ([[[0, 0.5, 0.5, 0]], [[0, 1, 0, 0]]], LOSE_WIN, "for ever from state 1"),
        (np.ones((3, 1, 3)) / 3, LOSE_WIN, r"\[S, A, S\+F\]"),
        ([[[0, 0, 1]]], [[0, 1], [-1, 0]], r"Preference\(matrix\)"),
    ],
)
def test_a_bad_outcome_model_is_refused_by_name(table, preference, message):
    with pytest.raises(ValueError, match=message):
        OutcomeMDP(table, preference)


def test_another_preference_is_matched_to_the_outcomes_by_label():
    model = ssbrl.OutcomeMDP(
        [[[0, 1, 0], [0, 0, 1]]], ssbrl.Preference.dominance([0, 1], labels=["tea", "coffee"])
    )
    tea_first = ssbrl.Preference.dominance([0, 1], labels=["coffee", "tea"])
    assert ssbrl.solve(model.preferring(tea_first)).outcomes.tolist() == [1, 0]
    with pytest.raises(ValueError, match="2 outcomes, but the preference has 3"):
        model.preferring(ssbrl.Preference.dominance([0, 1, 2]))
    with pytest.raises(ValueError, match="must be a Preference"):
        model.preferring(max)
