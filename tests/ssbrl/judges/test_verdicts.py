"""A judge's file: nothing is lost, and nothing is paid for twice."""

import warnings
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ssbrl import Judge, Preference

AWKWARD = ["=1+1", "'=1+1", "007", "left", "tie", 'é, "said"\n"twice"', "r"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "verdicts.csv"


def later_wins(x, y):
    return x > y


def test_an_interrupted_run_goes_on_where_it_stopped(path):
    calls = count(1)

    def ask(x, y):
        if next(calls) == 8:
            raise KeyboardInterrupt
        return x > y

    with pytest.raises(KeyboardInterrupt):
        Judge(ask, labels="abc", budget=40, path=path).maximal_lottery()
    judge = Judge(ask, labels="cba", budget=40, path=path, seed=0)
    assert judge.asked == 7
    assert judge.maximal_lottery()[0] > 0.95
    assert next(calls) == 42
    assert Judge(pytest.fail, labels="abc", budget=9, path=path).maximal_lottery()[2] > 0.95


def test_any_labels_come_back_from_the_file_as_text_that_no_spreadsheet_runs(path):
    def ask(x, y):
        return AWKWARD.index(x) // 2 - AWKWARD.index(y) // 2

    judge = Judge(ask, labels=AWKWARD, budget=84, path=path, seed=0)
    judge.spend_on_pairs(*np.triu_indices(7, 1))
    assert '"=' not in path.read_text("utf-8") and '"007' not in path.read_text("utf-8")
    assert Preference.read(path).matched(AWKWARD) == Preference.dominance(
        np.arange(7) // 2, labels=AWKWARD
    )
    assert Judge(ask, labels=AWKWARD, path=path).preference == judge.preference


def test_a_file_cut_at_any_byte_keeps_its_whole_rows(path):
    labels = AWKWARD[-2:]
    Judge(later_wins, labels=labels, budget=2, path=path, seed=0).maximal_lottery()
    whole = path.read_bytes()
    ends = [at for at in range(len(whole)) if whole[at : at + 2] == b"\r\n"][1:]
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with warnings.catch_warnings(action="ignore"):
            judge = Judge(later_wins, labels=labels, budget=3, path=path)
        assert judge.asked == sum(end <= size for end in ends), size
        judge.spend_on_pairs([0], [1])
        assert Preference.read(path, margin="count").matrix[1, 0] == 3


def test_half_a_row_is_dropped_with_a_warning_but_a_bad_row_is_left_to_its_owner(path):
    path.write_text("left,right,winner\na,b,left\na,b,ri")
    with pytest.warns(UserWarning, match="half a row.*'a,b,ri'"):
        assert Judge(later_wins, labels="ab", path=path).asked == 1
    for text in (
        "a,b,ri\n",
        "a,b,ri\na,b,le",
        '"a","b","left\n"a","b","left"\n',
        'a,b,"x\na,b,a\n',
        "a,b,maybe",
    ):
        path.write_text(f"left,right,winner\n{text}")
        with pytest.raises(ValueError, match="line 2"):
            Judge(later_wins, labels="ab", path=path)
        assert path.read_text().endswith(text)


def test_a_file_from_a_spreadsheet_is_continued_in_its_own_layout(path):
    path.write_text("Winner;note;Right;Left\nb;sure;a;b")
    Judge(later_wins, labels="ab", budget=4, path=path).maximal_lottery()
    assert Preference.read(path, margin="count").matrix[1, 0] == 4


def test_two_judges_on_one_file_keep_to_one_budget(path):
    first, second = (Judge(later_wins, labels="ab", budget=10, path=path) for _ in range(2))
    first.spend_on_pairs([0], [1], share=0.7)
    second.maximal_lottery()
    first.maximal_lottery()
    assert first.asked == second.asked == Preference.read(path, margin="count").matrix[1, 0] == 10


def test_verdicts_on_features_are_reused_exactly_and_saved_ones_reach_the_file(path):
    pairs = np.random.default_rng(0).random((2, 20))
    judge = Judge(later_wins, features=lambda x: [x, x / 3], budget=12, seed=0)
    judge.spend_on_pairs(*pairs)
    for _ in range(2):
        Judge(pytest.fail, features=abs, path=path).set_state(judge.get_state())
    again = Judge(pytest.fail, features=lambda x: [x, x / 3], budget=12, path=path)
    again.spend_on_pairs(*pairs)
    assert again.asked == 12
    assert_array_equal(again.margins(*pairs), judge.margins(*pairs))
    with pytest.raises(ValueError, match="gives 1 numbers, but the verdicts so far have 2"):
        Judge(pytest.fail, features=abs, path=path).margins(*pairs)


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        ("left,right,winner\na,z,a\n", "ab", "'z', which is not among"),
        ("left,right,winner\na,b,a\na,z,left", "ab", "'z', which is not among"),
        ('left,right,winner\n"z","a","left"', "ab", "'z', which is not among"),
        ("", ["a", "b\0"], "no NUL"),
        ("name,age\nx,3", "ab", "its header is 'name', 'age'"),
        ("left,right,winner,count\na,b,a,5\n", "ab", "one verdict a row"),
        ("", [1, "1"], "a text of its own"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_left_alone(path, text, labels, message):
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        Judge(pytest.fail, labels=labels, path=path)
    assert path.read_text() == text


def test_rows_that_arrive_while_the_judge_is_thinking_count_too(path):
    def ask(x, y):
        with open(path, "a") as file:
            file.write("a,b,b\n")
        return x > y

    Judge(ask, labels="ab", budget=10, path=path).maximal_lottery()
    assert Preference.read(path, margin="count").matrix[1, 0] == 10


def test_labels_with_any_line_ending_are_found_again(path):
    labels = ["a\r\nb", "c\rd\r\n", "e" * 200_000]
    judge = Judge(later_wins, labels=labels, budget=9, path=path, seed=0)
    judge.spend_on_pairs([0, 0, 1], [1, 2, 2])
    assert Judge(pytest.fail, labels=labels, path=path).preference == judge.preference


def test_half_a_row_of_features_is_dropped(path):
    path.write_text('left,right,winner\n"[1.0]","[2.0]","right"\n"[1.0]","[3.')
    with pytest.warns(UserWarning, match="half a row"):
        assert Judge(pytest.fail, features=abs, path=path).asked == 1
