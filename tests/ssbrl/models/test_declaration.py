"""Models declared by a start and a step function."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ssbrl
from ssbrl import End, MarkovGame, OutcomeMDP, Preference

BROKE_RICH = Preference.dominance([0, 1], labels=["broke", "rich"])


def gamble(purse, action):
    if (stake := action + 1) <= min(purse, 4 - purse):
        for chance, after in ((0.4, purse + stake), (0.6, purse - stake)):
            yield chance, {0: End("broke"), 4: End("rich")}.get(after, after)


def test_bold_play_is_best_in_an_unfair_casino():
    model = OutcomeMDP.from_step(2, gamble, 2, BROKE_RICH)
    assert model.states == [2, 3, 1]
    assert model.mask.tolist() == [[True, True], [True, False], [True, False]]
    assert_allclose(ssbrl.solve(model).outcomes, [0.6, 0.4])


def test_timid_play_follows_the_gamblers_ruin():
    model = OutcomeMDP.from_step({1: 0.25, 3: 0.75}, gamble, 2, BROKE_RICH, available=lambda _: [0])
    ruin = (1.5 ** np.array([1, 3]) - 1) / (1.5**4 - 1)
    assert ssbrl.solve(model).outcomes[1] == pytest.approx(ruin @ [0.25, 0.75])


def test_one_successor_may_be_listed_twice_with_different_rewards():
    game = MarkovGame.from_step(
        "s", lambda *_: [(0.5, "s", 1), (0.25, "s", 3), (0.25, End(), 0)], 1, 1
    )
    assert ssbrl.solve(game).value == pytest.approx(1.25 / 0.25)
    env, paid = ssbrl.ModelEnv(game), set()
    for seed in range(30):
        env.reset(seed=seed)
        paid.add(env.step(0)[1:3])
    assert paid == {(1, False), (3, False), (0, True)}


@pytest.mark.parametrize(("replies", "value"), [([0, 1, 2], 0), ([0, 1], 1 / 3)])
def test_an_opponent_without_scissors_loses_a_third(replies, value):
    def step(_, mine, theirs):
        return [(1, End(), (mine - theirs + 1) % 3 - 1)]

    game = MarkovGame.from_step(
        0, step, 3, 1, opponent_actions=3, opponent_available=lambda _: replies
    )
    assert ssbrl.solve(game).value == pytest.approx(value, abs=1e-8)


@pytest.mark.parametrize(
    ("gives", "options", "message"),
    [
        (End("rich"), {}, "step must give"),
        ((1, End("rich")), {}, "step must give"),
        ([(End("rich"), 1)], {}, "step must give"),
        ([(1, End("rich"), None)], {}, "step must give"),
        ([(1, End)], {}, "not the class End"),
        ([(1, [0])], {}, "hashable"),
        ([(1, End("poor"))], {}, "'poor' is not among"),
        ([(0.5, End("rich"))], {}, "state 'a', action 0 sums to 0.5"),
        ([(np.nan, End("rich"))], {}, "NaN"),
        ([(1, "a")], {}, "for ever from state 'a'"),
        (None, {}, "'a' can be reached but has no available action"),
        ([(1, End("rich"))], {"available": lambda _: [True]}, "numbers from 0 to 1"),
        ([(1, End("rich"))], {"start": ["a"]}, "start must be a hashable"),
        ([(1, End("rich"))], {"start": {}}, "start must be a hashable"),
        ([(1, End("rich"))], {"start": {"a": 0.5}}, "start must sum to 1"),
    ],
)
def test_a_bad_declaration_is_refused_by_name(gives, options, message):
    usual = {"start": "a", "step": lambda *_: gives, "actions": 2, "preference": BROKE_RICH}
    with pytest.raises(ValueError, match=message):
        OutcomeMDP.from_step(**usual | options)


def test_endless_enumeration_stops_at_the_limit():
    with pytest.raises(ssbrl.NoModelError, match="max_states = 100 "):
        MarkovGame.from_step(0, lambda state, _: [(1, state + 1)], 1, 0.9, max_states=100)
