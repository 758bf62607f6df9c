import copy

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl import Transitions
from ssbrl.spaces import Columns, Index, Names


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 90, n),
            "sex": rng.choice(["F", "M"], n),
            "lab": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n).round(2)),
            "smokes": rng.random(n) < 0.3,
            "region": rng.choice(np.array(["north", "south", None]), n),
        }
    )


def decisions(frame, **options):
    rows = np.arange(len(frame))
    return Transitions(frame, np.array(["drug", "rest"])[rows % 2], rows % 3, None, **options)


def words(log, points):
    return log.columns.decode(points).to_csv(index=False)


def test_a_table_keeps_its_names_kinds_and_blanks():
    frame = people(300)
    log = decisions(frame)
    assert log.columns.levels == (None, ("F", "M"), None, (False, True), ("north", "south"))
    assert words(log, log.points) == frame.to_csv(index=False)
    assert log.observations["sex"].tolist() == frame.sex.tolist()
    assert log.terminated.all() and len(log.by_episode) == 300


def test_new_rows_are_read_by_name_and_an_unseen_category_is_a_blank():
    columns = decisions(people(300)).columns
    row = {"id": 7, "region": "moon", "smokes": 1, "lab": None, "sex": "M", "age": 41}
    for rows in (row, pd.Series(row), pd.DataFrame([row]), pd.DataFrame([row]).convert_dtypes()):
        assert_array_equal(columns.encode(rows), [[41, 1, np.nan, 1, np.nan]])
    with pytest.raises(ValueError, match="need the column.*'lab'"):
        columns.encode({name: 0 for name in row if name != "lab"})
    with pytest.raises(ValueError, match="'age' must hold numbers.*old"):
        columns.encode(row | {"age": "old"})


@pytest.mark.parametrize(
    ("names", "visits", "kind"),
    [
        (["sex", "region"], 1, Names),
        (["region"], 1, Names),
        (["age", "smokes"], 1, spaces.MultiDiscrete),
        (["age"], 1, spaces.Discrete),
        ([], 1, spaces.Discrete),
        (["age", "sex", "smokes", "region"], 1, Columns),
        (["age", "sex", "smokes", "region"], 3, Columns),  # A person repeats only themselves.
        (["income"], 1, spaces.Box),
        (["age", "income"], 3, spaces.Box),
        (["code"], 1, Columns),
    ],
)
def test_only_rows_that_repeat_are_counted_as_states(names, visits, kind, tmp_path):
    incomes = np.random.default_rng(0).integers(50_000, size=1000)
    frame = people(1000).assign(income=incomes, code=incomes.astype(str))
    frame = frame.loc[frame.index.repeat(visits), names]
    log = decisions(frame, episodes=frame.index)
    assert type(log.observation_space) is kind
    assert log.is_countable == (kind not in (Columns, spaces.Box))
    assert len(set(log.states)) == (len(frame.drop_duplicates()) if names else 1)
    assert_array_equal(log.columns.encode(log.observations_of(log.states)), log.points)
    if log.is_countable:
        shuffled = frame.assign(other=0).iloc[:, ::-1]
        assert_array_equal(Index(log.observation_space).numbers(shuffled), log.states)

    ssbrl.save(log, tmp_path / "log.ssbrl")
    first, second = log.split(0.5, seed=0)
    assert first.observation_space == log.observation_space
    for again in (ssbrl.load(tmp_path / "log.ssbrl"), copy.deepcopy(log)):
        assert again.fingerprint(complete=True) == log.fingerprint(complete=True)
        assert again.columns == log.columns
    assert sorted(words(log, (first + second).points)) == sorted(words(log, log.points))


@pytest.mark.parametrize("names", [["age", "sex", "lab"], ["age", "smokes"], ["smokes", "sex"]])
def test_tables_are_matched_by_name_when_joined_or_put_in_an_agents_spaces(names):
    frame = people(2000)[names]
    log, turned = decisions(frame), decisions(frame.iloc[:, ::-1])
    assert_array_equal(turned.within(log.signature).points, log.points)
    assert_array_equal((log + turned).points, np.vstack([log.points] * 2))
    with pytest.raises(ValueError, match="share their columns"):
        log + decisions(frame.iloc[:, :1])


def test_an_agent_refuses_a_log_whose_rows_its_own_could_not_hold():
    frame = people(200)[["age", "smokes"]]
    first, second = decisions(frame), decisions(frame.assign(age=frame.age.where(frame.smokes)))
    with pytest.raises(ValueError, match="'age' has a blank.*Build an agent for this log"):
        second.within(first.signature)
    second.within((first + second).signature)


def test_blanks_do_not_break_an_episode_and_nothing_need_follow_an_ending():
    here = pd.DataFrame({"lab": [np.nan, np.nan, 2.5], "ward": ["a", None, "b"]})
    following = pd.DataFrame({"lab": [np.nan, np.nan, np.nan], "ward": [None, "c", None]})
    log = Transitions(here, [0] * 3, [0] * 3, following, terminated=[0, 1, 1])
    assert (log.episodes.tolist(), log.columns.levels[1]) == ([0, 0, 1], ("a", "b", "c"))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"] * 2)}), "'day' holds times"),
        (pd.DataFrame({"lab": [1, np.inf]}), "'lab' must be finite.*row 1"),
        (pd.DataFrame({"tags": [["a"], ["b"]]}), "'tags' must hold numbers, text or flags"),
        (pd.DataFrame([[1, 2]] * 2, columns=["a", "a"]), "a name of its own"),
        (pd.DataFrame({"age": [1, 2, 3]}), "must have 2 rows"),
    ],
)
def test_a_bad_table_is_refused_by_column(frame, message):
    with pytest.raises(ValueError, match=message):
        Transitions(frame, [0, 1], [0, 0], None)


def test_a_log_cannot_be_changed():
    log = decisions(people(10))
    for each in (log, log.split(0.5)[0], copy.deepcopy(log)):
        with pytest.raises(AttributeError, match="cannot be changed.*Build a new one"):
            each.discount = 0.5
        for name in ("rewards", "observations", "points", "states", "terminated"):
            assert not getattr(each, name).flags.writeable
    assert (log.with_discount(0.5).discount, log.discount) == (0.5, None)


@pytest.mark.parametrize(
    "names", [["age", "sex", "lab", "smokes", "region"], ["sex", "smokes"], ["reward"], []]
)
def test_a_frame_holds_all_that_is_needed_to_give_the_same_log(names):
    rng = np.random.default_rng(0)
    ids, last = np.arange(300) // 3, np.arange(300) % 3 == 2
    masks = rng.random((300, 3)) < [1, 0.5, 0.5]
    log = Transitions(
        people(300).assign(reward=rng.normal(size=300))[names],
        np.array(["drug", "rest", "surgery"])[2 - masks[:, ::-1].argmax(axis=1)],
        rng.normal(size=300),
        None,
        episodes=ids,
        terminated=last & (ids % 2 == 0),
        masks=masks,
        action_space=Names(["drug", "rest", "surgery"]),
    )
    again = Transitions.from_frame(log.to_frame())
    assert again.fingerprint(complete=True) == log.fingerprint(complete=True)
    assert (again.columns, again.truncated.sum()) == (log.columns, 50)


def test_a_users_own_agent_learns_from_a_table_and_plays_new_people(tmp_path):
    class BySex(ssbrl.BatchAgent):
        def fit(self, log):
            frame = log.to_frame()
            best = frame.groupby(["sex", "action"]).reward.mean().unstack().idxmax(axis=1)
            self.rule = best.to_dict()
            yield {}

        @property
        def policy(self):
            return lambda row: self.rule[row["sex"]]

    frame = people(400)
    actions = np.random.default_rng(1).choice(["drug", "rest"], 400)
    log = Transitions(frame, actions, 1.0 * ((frame.sex == "F") == (actions == "drug")), None)
    ssbrl.train(agent := BySex(log), log, checkpoint=tmp_path / "run.ssbrl")
    assert (agent.discount, agent.rule) == (1, {"F": "drug", "M": "rest"})
    assert ssbrl.cross_validate(agent, log, seed=0).gain.low > 0.3


@pytest.mark.parametrize("titles", [["v", "x"], ["next_v", "next_x"], ["x2", "v2"], ["x", "v2"]])
def test_the_next_rows_columns_are_matched_by_name_or_else_by_order(titles):
    here, there = pd.DataFrame({"x": [0, 1], "v": [5, 6]}), {"x": [1, 2], "v": [6, 7]}
    following = pd.DataFrame({title: there["v" if "v" in title else "x"] for title in titles})
    log = Transitions(here, [0, 1], [0, 1], following)
    assert log.next_observations.tolist() == [[1, 6], [2, 7]]


def test_next_rows_that_come_as_an_array_take_the_tables_names():
    here = pd.DataFrame({"age": [40, 41], "ward": ["a", "b"]})
    log = Transitions(here, [0, 1], [0, 1], here[::-1].to_numpy())
    assert (log.columns.names, log.next_points.tolist()) == (("age", "ward"), [[41, 1], [40, 0]])
