import io
import sys
import zipfile
from decimal import Decimal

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


def polars():
    return pytest.importorskip("polars")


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
        (f"{HEADER}\n0,0,0,0", {"action": ["action", "reward"]}, "action takes one column"),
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


def test_a_wards_table_needs_no_reward_next_observation_or_end_flag(read):
    text = (
        "patient;state;action;result;chance\n"
        "007;ill;rest;NA;25%\n7;ill;drug;1,0;75%\n007;frail;drug;0;0,5\n8;ill;rest;;0,25\n"
    )
    names = {"episode": "patient", "observation": "state", "outcome": "result"}
    log = read(text, columns=names | {"probability": "chance"})
    # Patient 8 has no outcome yet, and is taken to go where 007 did.
    assert contents(log) == [
        ["ill", "ill", "frail", "ill"],
        ["rest", "drug", "drug", "rest"],
        [0, 0, 0, 0],
        ["frail", "ill", "frail", "frail"],
        [False, True, True, False],
    ]
    assert (log.episodes.tolist(), repr(log.outcome_labels)) == (["007", "7", "007", "8"], "(0, 1)")
    assert log.outcomes.tolist() == [None, 1, 0, None]
    assert log.probabilities.tolist() == [0.25, 0.75, 0.5, 0.25]


def test_same_start_is_passed_on(read):
    text = "episode,observation,action,outcome\n1,mild,rest,died\n2,mild,drug,cured"
    assert read(text, same_start=True).same_start and not read(text).same_start
    assert Transitions.from_frame(read(text).to_frame(), same_start=True).same_start


def test_nothing_need_follow_an_outcome(read):
    log = read("observation,action,next_observation,outcome\na,go,b,\nb,go,,won\na,go,,lost")
    assert (log.episodes.tolist(), log.outcomes.tolist()) == ([0, 0, 1], [None, "won", "lost"])


@pytest.mark.parametrize(
    ("role", "cells", "reason"),
    [
        ("probability", ["high", "low", "low"], "line 2.*finite number"),
        ("probability", ["0.5", "30", "1"], "line 3.*at most 1"),
        ("episode", ["pilot", "", "finale"], "line 3.*blank"),
        ("episode", ["1", "1", "1"], "line 3.*has later rows"),
        ("episode", ["1", "2", "1"], "line 2.*Sort the rows"),
        ("outcome", ["ok", "jam", "ok"], "line 2.*last row lacks"),
        ("outcome", ["", "", "ok"], "line 3.*without an outcome"),
        ("outcome", ["", "", ""], "nothing in 'outcome'"),
    ],
)
def test_a_column_that_only_has_a_roles_name_is_ignored_unless_asked_for(read, role, cells, reason):
    text = "{},terminated,{}\na,x,1,b,0,{}\nb,x,2,c,1,{}\na,y,3,c,1,{}".format(HEADER, role, *cells)
    declined = read(text, columns={role: None})
    with pytest.warns(UserWarning, match=f"'{role}' was ignored.*{reason}.*{{'{role}': None}}"):
        assert read(text).fingerprint(complete=True) == declined.fingerprint(complete=True)
    with pytest.raises(ValueError, match=reason):
        read(text, columns={role: role})


def test_chances_in_percent_are_not_passed_over(read):
    text = "observation,action,reward,probability\na,x,1,80\na,y,0,20\n"
    with pytest.raises(ValueError, match=r"at most 1, not 80.*'probability': None"):
        read(text)
    assert read(text, columns={"probability": None}).probabilities is None
    assert read(text.replace("0\n", "0%\n")).probabilities.tolist() == [0.8, 0.2]


@pytest.mark.parametrize("notes", [("ok", "ok", "ok"), ("", "jam", "")])
def test_notes_on_a_process_that_runs_on_end_no_episodes(read, notes):
    with pytest.warns(UserWarning, match="Nothing shows where episodes end"):
        log = read("{},outcome\na,x,1,b,{}\nb,x,2,a,{}\na,y,3,a,{}".format(HEADER, *notes))
    assert (log.terminated.any(), log.outcomes) == (False, None)


def test_a_roles_name_may_serve_another_role(read):
    text = "observation,action,outcome,next_observation\na,x,5,b"
    assert read(text, columns={"reward": "outcome"}).outcomes is None


@pytest.mark.parametrize("name", ["absorbing", "termination", "is_done", "home"])
def test_unused_flags_that_may_mark_the_ends_must_be_mapped_or_declined(read, name):
    text = f"{HEADER},{name},day\n0,0,0,1,False,1\n1,1,1,2,True,2\n0,0,0,1,False,3\n1,0,0,0,False,4"
    with pytest.raises(ValueError, match=f"'{name}' looks like flags.*terminated={name}"):
        read(text)
    assert read(text, columns={"terminated": name}).terminated.tolist() == [0, 1, 0, 0]
    assert not read(text.replace(",2,", ",1,"), columns={"terminated": None}).terminated.any()


@pytest.mark.parametrize("number_format", ["%.18e", "%.8f"])
@pytest.mark.parametrize("comments", ["", "# "])
def test_what_savetxt_writes_is_read(read, number_format, comments):
    rows, file = np.array([[0, 1, 0.5, 1, 0], [1, 0, -2, 2, 1]]), io.StringIO()
    np.savetxt(file, rows, number_format, ",", header=f"{HEADER},terminated", comments=comments)
    assert contents(read(file.getvalue())) == rows.T.tolist()


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("state,action,reward\n0,0,0", None, "'observation', only 'state'"),
        ("observation,action,next_observation\n0,0,0", None, "no column 'reward', only.*'outcome'"),
        ("episode,observation,action,rewards,outcome\n1,0,0,0,a", None, "but has 'rewards'"),
        ("episode,observation,action,reward,next_state\n1,0,0,0,1", None, "but has 'next_state'"),
        ("episode,x,v,action,reward,next_x\n1,0,0,0,0,1", {"observation": ["x", "v"]}, "'next_v'"),
        ("episode,observation,action,outcome\n1,0,0,a\n1,1,0,b", None, "line 2, column 'outcome'"),
        ("episode,observation,action,reward\n1,0,0,0\n,1,0,0", None, "line 3.*'episode' is blank"),
    ],
)
def test_a_column_that_is_needed_is_named(read, text, columns, message):
    with pytest.raises(ValueError, match=message):
        read(text, columns=columns)


def test_a_parquet_file_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    path = tmp_path / "log.parquet"
    with pytest.raises(FileNotFoundError):
        Transitions.read(path)
    FRAME.to_csv(path)
    with pytest.raises(ValueError, match="log.parquet cannot be read as Parquet"):
        Transitions.read(path)
    FRAME.assign(reward=[1, np.nan]).to_parquet(path)
    with pytest.raises(ValueError, match="log.parquet, row 1: column 'reward' is blank"):
        Transitions.read(path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="'parquet' extra"):
        Transitions.read(path)


@pytest.mark.parametrize("title", ["truncated", "timeouts"])
def test_a_truncated_row_ends_its_episode(read, title):
    log = read(f"{HEADER},terminated,{title}\na,x,1,a,0,1\na,x,1,b,1,0")
    assert (log.episodes.tolist(), log.terminated.tolist()) == ([0, 1], [False, True])


@pytest.mark.parametrize(
    ("role", "usual", "slip"), [("probability", 0.5, 0), ("truncated", 1, None)]
)
def test_a_slip_does_not_cost_a_log_its_column(role, usual, slip):
    with pytest.raises(ValueError, match=f"row 6.*{role}=\\)"):
        Transitions.from_frame(VISITS.assign(**{role: [usual] * 6 + [slip]}))


def test_end_flags_alone_show_the_episodes(read):
    log = read("observation,action,reward,terminated\na,x,0,0\nb,y,1,1\na,y,2,1")
    assert (log.episodes.tolist(), log.next_observations[0]) == ([0, 0, 1], "b")


VISITS = pd.DataFrame(
    {
        "episode": list("ppqqqrr"),
        "step": [0, 1, 0, 1, 2, 0, 1],
        "observation": list("abacbcb"),
        "action": list("xyyxyxx"),
        "reward": range(7),
    }
)
DATES = pd.Timestamp("2024-01-30") + pd.to_timedelta(VISITS.step, unit="D")


def plays(log):
    steps = log.to_frame().groupby("episode")[[*HEADER.split(","), "terminated"]]
    return sorted(rows.to_numpy().tolist() for _, rows in steps)


@pytest.mark.parametrize("rows", [range(6, -1, -1), [1, 0, 4, 3, 2, 6, 5], [3, 6, 0, 4, 1, 2, 5]])
@pytest.mark.parametrize("steps", [VISITS.step * 5 + 8, DATES])
def test_a_step_puts_an_episodes_rows_in_order(read, rows, steps):
    frame = VISITS.assign(step=steps).iloc[list(rows)]
    expected = plays(Transitions.from_frame(VISITS.drop(columns="step")))
    assert plays(Transitions.from_frame(frame)) == plays(read(frame.to_csv())) == expected
    frame = frame.rename(columns={"step": "visit"})
    with pytest.raises(ValueError, match="'visit' looks like times.*step=visit"):
        Transitions.from_frame(frame)
    assert plays(Transitions.from_frame(frame, columns={"step": "visit"})) == expected


@pytest.mark.parametrize("steps", [VISITS.step + 2**60, DATES - DATES[0]])
def test_nanoseconds_and_durations_put_rows_in_order(steps):
    log = Transitions.from_frame(VISITS.assign(step=steps)[::-1])
    assert log.rewards.tolist() == list(range(7))


def test_steps_that_cannot_be_put_in_order_are_refused():
    with pytest.raises(ValueError, match="row 6: column 'step' is blank"):
        Transitions.from_frame(VISITS.assign(step=VISITS.step[:6]))
    with pytest.raises(ValueError, match="'30/01/2024'. It must be a number, or a date"):
        Transitions.from_frame(VISITS.assign(step=DATES.dt.strftime("%d/%m/%Y")))
    with pytest.raises(ValueError, match="row [23], column 't': Its episode has that step twice"):
        Transitions.from_frame(VISITS.assign(t=[0, 1, 1, 1, 0, 0, 1]), columns={"step": "t"})


@pytest.mark.parametrize("steps", [VISITS.step, range(7)])
def test_rows_that_come_newest_first_need_no_ids(steps):
    frame = VISITS.assign(step=steps, terminated=[0, 1, 0, 0, 1, 0, 1]).drop(columns="episode")
    assert plays(Transitions.from_frame(frame[::-1])) == plays(Transitions.from_frame(VISITS))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("+,+,-", [None, "+", "-"]),
        (",a,-", [None, "a", "-"]),
        ("-,a,b", [None, "a", "b"]),
        ("-,1,0", [None, 1, 0]),
    ],
)
def test_a_dash_is_an_outcome_unless_it_stands_for_none(read, cells, expected):
    text = "episode,observation,action,outcome\n1,s,x,{}\n1,t,x,{}\n2,s,x,{}"
    assert read(text.format(*cells.split(","))).outcomes.tolist() == expected


def test_an_index_may_hold_the_episodes():
    log = Transitions.from_frame(VISITS.set_index(["episode", "step"])[::-1])
    assert log.episodes.tolist() == list("ppqqqrr")


def test_a_folder_of_parquet_parts_is_read_in_their_order(tmp_path):
    for part in range(12):
        rows = FRAME.assign(reward=[2 * part, 2 * part + 1]).rename_axis("__null_dask_index__")
        rows.to_parquet(tmp_path / f"part.{part}.parquet", index=True)
    assert Transitions.read(tmp_path).rewards.tolist() == list(range(24))


@pytest.mark.parametrize("source", ["parquet", "polars"])
def test_decimals_are_numbers_and_long_ids_stay_whole(tmp_path, source):
    ids = [2**60 + 1, 2**60 + 2]
    frame = polars().DataFrame(
        {
            "observation": ids,
            "dose": [Decimal("0.5"), Decimal("1.5")],
            "action": ["x", "y"],
            "reward": [Decimal("1.25"), Decimal("2.00")],
            "next_observation": [ids[1], None],
            "terminated": [False, True],
        }
    )
    frame.write_parquet(path := tmp_path / "log.parquet")
    load, given = (
        (Transitions.read, path) if source == "parquet" else (Transitions.from_frame, frame)
    )
    for titles in ("observation", ["observation"]):
        log = load(given, columns={"observation": titles})
        assert contents(log) == [ids, ["x", "y"], [1.25, 2], [ids[1]] * 2, [False, True]]
    log = load(given, columns={"observation": "dose", "next_observation": None})
    assert isinstance(log.observation_space, spaces.Box)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_a_compressed_file_is_read(tmp_path, suffix):
    FRAME.to_csv(path := tmp_path / f"log.csv.{suffix}")
    if suffix == "zip":
        with zipfile.ZipFile(path, "a") as folder:
            folder.writestr("__MACOSX/._log.csv", "what Finder adds")
    assert contents(Transitions.read(path)) == contents(Transitions.from_frame(FRAME))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(ValueError, match=f"log.csv.{suffix} cannot be read"):
        Transitions.read(path)


@pytest.mark.parametrize(
    ("actions", "lists"),
    [
        ([1, 2], ["1 2 3", "2"]),
        ([1, 2], ["[1, 2, 3]", "[np.int64(2)]"]),
        ([1, 2], [np.array([3, 1, 2]), {2}]),
        (["go far", "stay"], ["go far | stay | wait", "stay"]),
        (["go far", "stay"], [["wait", "go far", "stay"], ("stay",)]),
    ],
)
@pytest.mark.parametrize("seat", ["", "opponent_"])
def test_lists_of_available_actions_become_masks(read, actions, lists, seat):
    frame = FRAME.assign(**{f"{seat}action": actions, f"{seat}available": lists})
    for log in (Transitions.from_frame(frame), read(frame.to_csv())):
        assert getattr(log, f"{seat}masks").tolist() == [[1, 1, 1], [0, 1, 0]]
        assert (log.reply_numbers if seat else log.action_numbers).tolist() == [0, 1]


@pytest.mark.parametrize("lists", [["0", "0"], [[1, 0, 1], [0, 1, 1]], ["0", None]])
def test_what_lists_no_available_actions_is_refused(lists):
    with pytest.raises(ValueError, match="row [01].*must list the available actions"):
        Transitions.from_frame(FRAME.assign(legal=lists), columns={"available": "legal"})


PEOPLE = pd.DataFrame(
    {
        "age": [61, 45, 70, 38],
        "lab": [1.5, np.nan, 0.25, 3.0],
        "sex": ["F", "M", None, "F"],
        "smokes": [True, False, None, True],
        "action": list("xyxy"),
        "reward": [1, 0, 0, 1],
        "is_done": [0, 1, 0, 1],
    }
)
COVARIATES = {"observation": ["age", "lab", "sex", "smokes"]}


def test_covariates_keep_their_names_and_kinds_and_each_row_is_a_decision(read, tmp_path):
    PEOPLE.to_parquet(tmp_path / "people.parquet")
    text = PEOPLE.assign(reward=PEOPLE.reward == 1).to_csv()
    logs = [read(text.replace(",,M", f",{gap},M"), columns=COVARIATES) for gap in ("", "NA", "?")]
    logs += [Transitions.read(tmp_path / "people.parquet", columns=COVARIATES)]
    for frame in (PEOPLE, PEOPLE.convert_dtypes(), polars().from_pandas(PEOPLE)):
        logs += [Transitions.from_frame(frame, columns=COVARIATES)]
    nan = np.nan
    for log in (*logs, Transitions.from_frame(logs[0].to_frame())):
        assert log.columns.names == ("age", "lab", "sex", "smokes")
        assert log.columns.levels == (None, None, ("F", "M"), (False, True))
        assert_array_equal(log.points.T[1:], [[1.5, nan, 0.25, 3], [0, 1, nan, 0], [1, 0, nan, 1]])
        assert log.terminated.all() and log.rewards.tolist() == [1, 0, 0, 1]


def test_the_constructor_takes_the_columns_of_a_polars_frame():
    frame = polars().from_pandas(PEOPLE)
    log = Transitions(frame["age", "sex"], frame["action"], None, None, outcomes=frame["reward"])
    assert (log.columns.levels, log.outcomes.tolist()) == ((None, ("F", "M")), [1, 0, 0, 1])


def test_a_lone_measurement_keeps_its_name_and_coded_categories_their_kind():
    log = Transitions.from_frame(PEOPLE, columns={"observation": "lab"})
    assert log.columns.names == ("lab",)
    log = Transitions.from_frame(PEOPLE.astype({"age": "category"}), columns=COVARIATES)
    assert log.columns.levels[0] == (38, 45, 61, 70)


def test_a_word_among_a_covariates_measurements_is_refused(read):
    frame = pd.DataFrame({"age": [*range(40, 70), "90+"], "sex": "F", "action": "x", "reward": 1})
    with pytest.raises(ValueError, match="line 32: column 'age' is '90\\+'"):
        read(frame.to_csv(), columns={"observation": ["age", "sex"]})


def test_a_lone_covariate_may_be_unknown_where_a_state_of_that_name_stays_one(read):
    frame = pd.DataFrame({"age": [*range(40, 70), "unknown"], "action": "x", "reward": 1})
    ages = read(frame.to_csv(), columns={"observation": ["age"]}).points[:, 0]
    assert_array_equal(ages, [*range(40, 70), np.nan])
    assert "unknown" in read(frame[-3:].to_csv(), columns={"observation": ["age"]}).observations


@pytest.mark.parametrize("role", ["reward", "outcome"])
def test_a_decision_cannot_have_seen_its_own_result(role):
    with pytest.raises(ValueError, match=f"'age' is in both the observation and the {role}"):
        Transitions.from_frame(PEOPLE, columns=COVARIATES | {role: "age"})
    queue = VISITS.assign(observation=range(7)).drop(columns="reward")
    assert Transitions.from_frame(queue, columns={"reward": "observation"}).rewards.sum() == 21


def test_no_observation_gives_one_state():
    log = Transitions.from_frame(PEOPLE, columns={"observation": None})
    assert log.observation_space == spaces.Discrete(1)


def test_rows_without_a_decision_are_left_out_but_a_lost_result_is_refused(read):
    text = "observation,action,reward\na,x,1\nb,,\nc,y,"
    with pytest.warns(UserWarning, match="left out: 1, .*line 3"):
        assert len(read(text + "2")) == 2
        with pytest.raises(ValueError, match="line 4: column 'reward' is blank"):
            read(text)


@pytest.mark.parametrize(
    ("title", "ids"),
    [
        ("who", np.arange(60) // 3),
        ("who", np.arange(60) % 20),
        ("who", np.sort(np.random.default_rng(0).integers(20, size=60)).astype(str)),
        ("Patient no", np.random.default_rng(0).integers(3, size=60)),
        ("stay_id", np.random.default_rng(0).integers(20, size=60)),
    ],
)
def test_an_unused_column_of_ids_must_be_mapped_or_declined(title, ids):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"observation": 0, "action": "x", "reward": rng.normal(size=60)})
    frame = frame.assign(age=rng.integers(40, 60, 60), site=np.arange(60) // 20, id=range(60))
    assert Transitions.from_frame(frame).terminated.all()
    frame[title] = ids
    with pytest.raises(ValueError, match=f"'{title}' looks like ids.*'episode': '{title}'"):
        Transitions.from_frame(frame)
    assert Transitions.from_frame(frame, columns={"episode": None}).terminated.all()
    log = Transitions.from_frame(frame, columns={"episode": title})
    assert log.terminated.sum() == len(set(ids))


def test_a_flag_is_doubted_only_if_it_could_change_the_ends():
    Transitions.from_frame(VISITS.assign(smokes=[1, 1, 0, 0, 0, 1, 1]))
    Transitions.from_frame(VISITS.assign(is_done=[0, 1, 0, 0, 1, 0, 1]))
    with pytest.raises(ValueError, match="'active' looks like flags"):
        Transitions.from_frame(VISITS.assign(active=[1, 0, 1, 1, 1, 1, 0]))


ENDPOINTS = {"outcome": ["days", "died", "score"]}
TRIAL = pd.DataFrame(
    {"episode": [1, 1, 2, 3], "observation": "ill", "action": ["a", "b", "a", "b"]}
).assign(days=[None, 400, 20, 35], died=[None, False, True, None], score=[None, 1.5, None, -2])


@pytest.mark.parametrize("source", ["pandas", "polars", "parquet", "csv", "spreadsheet"])
def test_an_outcome_may_be_several_columns_with_blanks_and_flags(source, read, tmp_path):
    TRIAL.to_parquet(path := tmp_path / "log.parquet")
    typed = "1;ill;a;;;\n1;ill;b;400;No;1,5\n2;ill;a;20;YES;NA\n3;ill;b;35;?;-2"
    log = {
        "pandas": lambda: Transitions.from_frame(TRIAL, columns=ENDPOINTS),
        "polars": lambda: Transitions.from_frame(polars().read_parquet(path), columns=ENDPOINTS),
        "parquet": lambda: Transitions.read(path, columns=ENDPOINTS),
        "csv": lambda: read(TRIAL.to_csv(index=False), columns=ENDPOINTS),
        "spreadsheet": lambda: read(f"{';'.join(TRIAL).title()}\n{typed}", columns=ENDPOINTS),
    }[source]()
    assert log.terminated.tolist() == [False, True, True, True]
    assert [log.outcome_labels[number] for number in log.outcome_numbers[1:]] == [
        {"days": 400, "died": False, "score": 1.5},
        {"days": 20, "died": True, "score": None},
        {"days": 35, "died": None, "score": -2},
    ]


def test_a_list_of_one_column_makes_an_endpoint_and_its_name_makes_labels(read):
    text = "observation,action,grade\nill,a,good\nill,b,-"
    assert read(text, columns={"outcome": ["grade"]}).outcome_labels[1] == {"grade": "-"}
    assert read(text[:-1] + "NA", columns={"outcome": ["grade"]}).outcome_labels[1] == {
        "grade": None
    }
    assert read(text[:-1] + "bad", columns={"outcome": "grade"}).outcome_labels == ("bad", "good")


@pytest.mark.parametrize(
    ("observed", "stays", "message"),
    [
        (["age", "stays"], "2", "'stays' is in both the observation and the outcome"),
        (["age"], "none", "line 3: column 'stays' is 'none'. Write 0"),
    ],
)
def test_an_endpoint_that_is_observed_or_ambiguous_is_refused(read, observed, stays, message):
    with pytest.raises(ValueError, match=message):
        read(
            f"age,action,stays\n40,a,1\n50,b,{stays}",
            columns={"observation": observed, "outcome": ["stays"]},
        )


@pytest.mark.parametrize(
    ("cell", "meant"),
    [("7", 7), ("", None), ("n/a", None), ("12%", 0.12), ("inf", "is 'inf'"), ("2.o", "is '2.o'")],
)
def test_a_cell_far_down_a_column_of_measurements_is_read_like_any_other(read, cell, meant):
    rows = [f"{at}.5,F,a,1" for at in range(200)]
    text = "\n".join(["dose,sex,action,reward", *rows, "", "NA,F,a,1", f"{cell},M,b,0.5"])
    columns = {"observation": ["dose", "sex"]}
    if isinstance(meant, str):
        with pytest.raises(ValueError, match=f"line 204: column 'dose' {meant}"):
            read(text, columns=columns)
    else:
        doses = read(text, columns=columns).points[-3:, 0]
        assert_array_equal(doses, np.array([199.5, None, meant], dtype=float))


def test_a_title_may_run_over_two_lines(read):
    log = read('observation, action, reward, "ward,\nbed,x,7"\na, x, 1.5, 3')
    assert log.rewards.tolist() == [1.5]
