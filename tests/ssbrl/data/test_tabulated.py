import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl import Transitions

HEADER = "observation,action,reward,next_observation"
FIELDS = ("observations", "actions", "rewards", "next_observations", "terminated")
FRAME = pd.DataFrame(
    {
        "observation": ["a", "b"],
        "action": [0, 1],
        "reward": [1.0, 2],
        "next_observation": ["b", "a"],
    }
)


def contents(log):
    return [getattr(log, field).tolist() for field in FIELDS]


@pytest.fixture
def read(tmp_path):
    def log(text, **options):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return Transitions.read(tmp_path / "log.csv", **options)

    return log


def test_a_spreadsheets_log_is_read_with_its_names(read):
    log = read(
        "\ufeffWeek 3\n\nObservation;Action;Reward;Next observation;Terminated\r\n"
        "NA;null;1,5;007;FALSE\r\n;;;;\r\n007;go;-2;;TRUE\r\n"
    )
    assert contents(log) == [
        ["NA", "007"],
        ["null", "go"],
        [1.5, -2],
        ["007", "007"],
        [False, True],
    ]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("3", "-1", [3, -1]),
        ("3.0", "1e1", [3, 10]),
        ("0.5", "1", [0.5, 1.0]),
        ("007", "7", ["007", "7"]),
        ("1", "broken", ["1", "broken"]),
        ("NA", "null", ["NA", "null"]),
        ("nan", "inf", ["nan", "inf"]),
        ("10%", "20%", ["10%", "20%"]),
        ('"1,1"', '"1,10"', ["1,1", "1,10"]),
        ("9007199254740992", "9007199254740993", ["9007199254740992", "9007199254740993"]),
    ],
)
def test_states_are_numbers_only_if_both_columns_plainly_are(read, first, second, expected):
    log = read(f"{HEADER}\n{first},go,0,{second}")
    states = [*log.observations.tolist(), *log.next_observations.tolist()]
    assert [(each, type(each)) for each in states] == [(each, type(each)) for each in expected]


@pytest.mark.parametrize("gap", ["", "NA", "nan"])
def test_nothing_need_follow_an_ending(read, gap):
    log = read(f"{HEADER},terminated\n0,go,0,1,no\n1,go,1,{gap},yes")
    assert log.observation_space == spaces.Discrete(2)
    assert log.terminated.tolist() == [False, True]


def test_columns_may_have_other_names_and_a_list_makes_a_vector(read):
    text = "x;v;move;reward;next x;next v;done\n0,5;1;up;1;0,25;2;0\n0,25;2;down;0;1;3;1"
    log = read(text, columns={"observation": ["x", "v"], "action": "Move", "terminated": "done"})
    assert contents(log) == [
        [[0.5, 1], [0.25, 2]],
        ["up", "down"],
        [1, 0],
        [[0.25, 2], [1, 3]],
        [False, True],
    ]
    assert isinstance(log.observation_space, spaces.Box)


def test_a_vector_with_names_in_it_is_a_name(read):
    text = "sky,stock,action,reward,next_sky,next_stock\nsun,1,sell,1,rain,0\nrain,0,buy,0,sun,1"
    log = read(text, columns={"observation": ["sky", "stock"]})
    agent = ssbrl.LSPI(log, discount=0.5)
    ssbrl.train(agent, log)
    assert agent.policy.predict(("rain", 0))[0] == "buy"


def test_an_optional_column_can_be_left_unread(read):
    assert not read(f"{HEADER},done\n0,0,0,0,1", columns={"terminated": None}).terminated.any()


def test_a_word_that_looks_like_a_mistyped_number_is_noted(read):
    with pytest.warns(UserWarning, match="'about 2' among numbers"):
        assert read(f"{HEADER}\n0,go,0,1\n1,go,0,about 2").observations.tolist() == ["0", "1"]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("state,action,reward,next_state\n0,0,0,0", None, "no column 'observation'.*'state'"),
        (f"{HEADER}\n0,0,0,0", {"terminated": "over"}, "no column 'over'"),
        (f"{HEADER},Done\n0,0,0,0,1", None, "has 'done'.*{'terminated': 'done'}"),
        (f"{HEADER}\n0,0,0,0", {"state": "observation"}, "role.*but got 'state'"),
        (f"{HEADER}\n0,0,0,0", ["observation"], "must map roles"),
        (f"{HEADER}\n0,0,0,0", {"action": ["action", "reward"]}, "Only observations"),
        (f"{HEADER}\n0,0,0,0", {"reward": None}, "needs a column for reward"),
        (f"{HEADER}\n0,0,0,0", {"next_observation": ["action", "reward"]}, "as many columns"),
        (f"{HEADER}\n0,0,0,0\n0,,0,0", None, "line 3: column 'action' is blank"),
        (f"{HEADER}\na,0,0,", None, "line 2: column 'next_observation' is blank"),
        (f"{HEADER}\n0,0,0,1\n1,0,0,NA", None, "line 3.*'NA'"),
        (f"{HEADER}\n0,7,0,1\n1,null,0,0", None, "line 3.*'null'"),
        (f"{HEADER}\n0,0,0,1\n#REF!,0,0,1", None, "line 3.*'#REF!'"),
        (f"{HEADER}\n0.5,0,0,1\n1,0,0,(1.5)", None, r"line 3.*'\(1.5\)'"),
        (f"{HEADER},terminated\n0,0,0,0,maybe", None, "line 2.*true or false"),
        (f"{HEADER}\n0,0.5,0,0", None, "whole numbers or names"),
    ],
)
def test_a_log_that_needs_a_guess_is_refused(read, text, columns, message):
    with pytest.raises(ValueError, match=message):
        read(text, columns=columns)


def test_a_game_survives_a_frame_and_a_file(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(3, size=(50, 4)), columns=HEADER.split(","))
    frame = frame.assign(reward=rng.normal(size=50), terminated=rng.random(50) < 0.2)
    frame["opponent_action"] = rng.choice(["hi", "lo"], 50)
    for log in (Transitions.from_frame(frame), read(frame.to_csv())):
        assert contents(log) == [
            frame[name].tolist() for name in [*HEADER.split(","), "terminated"]
        ]
        assert log.opponent_actions.tolist() == frame["opponent_action"].tolist()


@pytest.mark.parametrize(
    "states",
    [["1", "2"], [(0, "a"), (1, "b")], pd.Categorical(["x", "y"]), pd.array([4, 2], dtype="Int64")],
)
def test_a_frames_values_keep_their_types(states):
    frame = FRAME.assign(observation=states, next_observation=states)
    assert Transitions.from_frame(frame).observations.tolist() == list(states)


def test_a_frame_may_hold_arrays_and_leave_out_what_follows_an_ending():
    frame = FRAME.assign(observation=[(0.5, 1.0), np.array([2.0, 3])], terminated=[0, 1])
    log = Transitions.from_frame(frame.assign(next_observation=[np.array([2.0, 3]), None]))
    assert_array_equal(log.next_observations, [[2, 3], [2, 3]])
    frame = frame.assign(observation=[0, 1], next_observation=[1, np.nan])
    assert Transitions.from_frame(frame).observation_space == spaces.Discrete(2)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.assign(reward=[1, np.nan]).set_axis([7, 9]), "row 9: column 'reward' is blank"),
        (FRAME.assign(reward=[1, np.inf]), "row 1: column 'reward' is 'inf'"),
        (FRAME.assign(observation=["a", None]), "row 1: column 'observation' is blank"),
        (FRAME.assign(observation=[[1, 2], [1]]), "row 0: column 'next_observation'.*shape"),
        (FRAME.assign(terminated=[0, 2]), "row 1.*true or false"),
        (FRAME.assign(observation=[0, 1], next_observation=["1", "0"]), "row 1.*one type"),
        (FRAME.assign(observation=[{"x": 1}, {"x": 2}]), "'observation' must hold numbers"),
        (FRAME.iloc[:0], "empty"),
        ("log.csv", "DataFrame, but got a str"),
    ],
)
def test_a_bad_frame_is_refused_with_its_row(frame, message):
    with pytest.raises(ValueError, match=message):
        Transitions.from_frame(frame)
