from collections import namedtuple
from itertools import product

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ssbrl
from ssbrl.preferences import AllPairs, Preference, Priorities, all_pairs, ranges

TRIAL = Priorities(
    ["time", "admissions", "score"], lower=["admissions"], by={"score": 5}, events={"time": "died"}
)


def by_hand(x, y):
    """Return the endpoint that decides under TRIAL, and the verdict."""
    for sign, (a, b) in ((1, (x, y)), (-1, (y, x))):
        if b["died"] and (a["time"] > b["time"] or (a["time"] == b["time"] and not a["died"])):
            return 0, sign
    if abs(fewer := y["admissions"] - x["admissions"]) > 0:
        return 1, np.sign(fewer)
    return 2, np.sign(gain) if abs(gain := x["score"] - y["score"]) >= 5 else 0


def patients(count, seed=0):
    rng = np.random.default_rng(seed)
    sizes = {"time": 6, "died": 2, "admissions": 3, "score": 15}
    frame = pd.DataFrame({name: rng.integers(size, size=count) for name, size in sizes.items()})
    return frame.mask((rng.random(frame.shape) < 0.1) & (frame.columns != "died"))


@pytest.mark.parametrize("groups", [1, 5])
def test_all_pairs_agree_with_a_count_by_hand(groups, monkeypatch):
    monkeypatch.setattr(ranges, "_BLOCK", 7)
    monkeypatch.setattr(ranges, "_PAIRS_PER_THREAD", 10)
    frame, rng = patients(90), np.random.default_rng(1)
    rows, kinds, group = frame.to_dict("records"), *rng.integers([90, groups], size=(150, 2)).T
    weights, expected = rng.normal(size=150).round(), np.zeros((3, 3, 150))
    for i, j in product(range(150), repeat=2):
        endpoint, verdict = by_hand(rows[kinds[i]], rows[kinds[j]])
        expected[int(verdict), endpoint, i] += weights[j] * (group[i] == group[j])
    record = AllPairs(TRIAL, frame, kinds, group).against(weights)
    assert_allclose([record.win_by, record.loss_by], expected[1:])

    function = lambda x, y: 2 * by_hand(x, y)[1]  # noqa: E731
    matrix = Preference.from_comparator(lambda i, j: function(rows[i], rows[j]), range(90))
    for preference, outcomes in ((function, rows), (matrix, range(90))):
        other = AllPairs(preference, outcomes, kinds, group).against(weights)
        assert_allclose([other.margin / 2, other.win], [record.margin, record.win])
        assert_allclose(other.loss, record.loss)


def test_pairs_agree_with_the_rule_by_hand():
    first, second = patients(500, 1), patients(500, 2)
    rows = (each.to_dict("records") for each in (first, second))
    assert TRIAL.margins(first, second).tolist() == [pair[1] for pair in map(by_hand, *rows)]


@pytest.mark.parametrize(
    ("options", "x", "y", "verdict"),
    [
        ({"by": {0: 0.2}}, [0.3], [0.1], 1),
        ({"by": {0: 0.2}}, [0.29], [0.1], 0),
        ({"by": {0: 1e-9}}, [1e12], [1e12], 0),
        ({}, [np.inf], [np.inf], 0),
        ({}, [np.inf], [None], 0),
        ({"events": {0: 1}}, [9, 0], [3, 0], 0),
        ({"events": {0: 1}}, [9, None], [3, 1], 0),
        ({"events": {0: 1}, "by": {0: 5}}, [8, 0], [3, 1], 1),
        ({"events": {0: 1}, "by": {0: 5}}, [7, 0], [3, 1], 0),
        # A time to recovery: one who recovered beats one who was still waiting then.
        ({"events": {0: 1}, "lower": [0]}, [3, True], [3, False], 1),
        ({"events": {0: 1}, "lower": [0]}, [2, False], [3, True], 0),
    ],
)
def test_a_pair_is_decided_only_where_its_order_is_certain(options, x, y, verdict):
    priorities = Priorities([0], **options)
    assert priorities(x, y) == -priorities(y, x) == verdict


def test_a_least_difference_makes_a_cycle():
    better = Priorities([0, 1], by={0: 2})
    a, b, c = np.array([[0, 2], [1, 1], [2, 0]])
    assert better(a, b) == better(b, c) == better(c, a) == 1


def test_an_outcome_may_be_any_kind_of_row():
    row = {"index": 2, "note": "text"}
    frame = pd.DataFrame([row])
    kinds = (namedtuple("Row", row)(**row), frame.iloc[0], frame.to_records(index=False)[0])
    assert [Priorities(["index"])(each, {"index": 1}) for each in kinds] == [1, 1, 1]


def test_no_episodes_have_no_record():
    for preference in (Priorities([0]), max):
        assert not AllPairs(preference, [], np.arange(0)).against(np.zeros(0)).win.size


def test_a_noisy_function_gives_its_mean_verdict():
    rng = np.random.default_rng(0)
    noisy = lambda x, y: (x - y) * (1 if rng.random() < 0.8 else -1)  # noqa: E731
    kinds = np.arange(400) % 2
    record = AllPairs(noisy, [0, 1], kinds).against((kinds == 0) / 200)
    assert record.margin[kinds == 1].mean() == pytest.approx(0.6, abs=0.05)


def test_too_many_outcomes_for_a_function_meet_a_sample(monkeypatch):
    monkeypatch.setattr(all_pairs, "MOST_PAIRS", 1_000)
    calls, scores = [], np.arange(500)
    higher = lambda x, y: calls.append(1) or (x > y) - (x < y)  # noqa: E731
    record = AllPairs(higher, range(500), scores).against(np.full(500, 1 / 500))
    assert_allclose(np.polyfit(scores / 499, record.margin, 1), [2, -1], atol=0.1)
    assert len(calls) < 500**2 / 5


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Priorities("score"), "list of names or positions"),
        (lambda: Priorities([]), "one or more"),
        (lambda: Priorities(["a", "a"]), "each once"),
        (lambda: Priorities({"a", "b"}), "in order"),
        (lambda: Priorities(["a"], lower=["b"]), "in lower must be one of 'a'"),
        (lambda: Priorities(["a"], by={"a": -1}), r"by\['a'\] must be"),
        (lambda: Priorities(["a"], by=5), "must be a dict"),
        (lambda: Priorities(["a"], events={"died": "a"}), "in events must be one of 'a'"),
        (lambda: Priorities(["a"])({"b": 1}, {"a": 1}), "must hold 'a'"),
        (lambda: Priorities([2])([1], [2]), "must hold 2"),
        (lambda: Priorities([0])("12", "21"), "must hold 0"),
        (lambda: Priorities([0])(["mild"], ["severe"]), "0 is 'mild'"),
        (lambda: Priorities([0], events={0: 1})([5, 2], [5, 1]), "censored, but is 2"),
    ],
)
def test_misuse_is_refused_by_name(use, message):
    with pytest.raises(ValueError, match=message):
        use()


def test_an_env_with_vector_outcomes_is_measured_and_its_agent_is_saved_whole(tmp_path):
    better = Priorities([1, 0], lower=[0], by={0: 2})
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    env = ssbrl.WithOutcomes(lake, lambda e: np.array([e.length, e.total_reward]), better)
    # Going down falls into a hole in three steps, and going left runs out of time.
    down, left = (ssbrl.TabularPolicy(np.eye(4)[[action] * 16]) for action in (1, 0))
    assert ssbrl.compare(env, down, left, episodes=3, seed=0).margin.mean == 1
    ssbrl.save(ssbrl.DeepSSB(env), tmp_path / "agent")
    assert ssbrl.load(tmp_path / "agent").preference == better != Priorities([1, 0], lower=[0])
