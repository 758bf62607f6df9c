import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl import Preference
from ssbrl.preferences import as_relation

CYCLE = [[0, 1, -1], [-1, 0, 1], [1, -1, 0]]


def test_dominance_compares_gardners_dice_as_the_paper_does():
    faces = Preference.dominance(range(1, 7))
    a, b = np.array([1, 0, 0, 5, 0, 0]) / 6, np.array([0, 0, 5, 0, 0, 1]) / 6
    assert faces(a, b) == pytest.approx(14 / 36)
    assert faces(b, a) == pytest.approx(-14 / 36)
    assert faces.odds(a, b) == pytest.approx((25 / 36, 0, 11 / 36))
    assert faces.odds(a, a) == pytest.approx((5 / 36, 26 / 36, 5 / 36))


def test_expectation_is_the_difference_of_expected_utilities():
    preference = Preference.expectation([1, 4, 2])
    assert preference([0.5, 0.5, 0], [0, 0, 1]) == pytest.approx(0.5)
    assert_allclose(preference.maximal_lottery(), [0, 1, 0])


def test_threshold_is_the_difference_in_the_chance_of_reaching_it():
    assert Preference.threshold([0, 5, 9], 5)([0.2, 0.7, 0.1], [0.5, 0, 0.5]) == pytest.approx(0.3)


def test_a_comparators_bias_for_the_first_position_cancels():
    preference = Preference.from_comparator(lambda x, y: len(x) - len(y) + 10, ["a", "ccc", "bb"])
    assert preference == Preference.expectation([1, 3, 2], labels=["a", "ccc", "bb"])
    assert preference.index("bb") == 2


def test_wins_give_rates_or_counts_and_a_pair_never_compared_is_even():
    wins, ties = [[0, 3, 0], [1, 0, 0], [0, 0, 0]], [[0, 4, 0], [4, 0, 0], [0, 0, 0]]
    assert_array_equal(Preference.from_wins(wins).matrix[0], [0, 0.5, 0])
    assert_array_equal(Preference.from_wins(wins, ties=ties).matrix[0], [0, 0.25, 0])
    assert_array_equal(Preference.from_wins(wins, ties=ties, margin="count").matrix[0], [0, 2, 0])


def test_a_preference_does_not_change_with_the_array_that_it_came_from():
    matrix = np.array(CYCLE, dtype=float)
    preference = Preference(matrix)
    matrix[0, 1] = 5
    assert_array_equal(preference.matrix, CYCLE)
    with pytest.raises(ValueError, match="read-only"):
        preference.matrix[0, 1] = 5


def test_a_saved_preference_loads_equal(tmp_path):
    preference = Preference(CYCLE, labels=["007", 7, (1, "a")])
    ssbrl.save(preference, tmp_path / "file")
    assert ssbrl.load(tmp_path / "file") == preference != Preference(CYCLE)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Preference([[0, 0.7], [0.3, 0]]), r"skew-symmetric.*\[0, 1\] = 0.7.*from_wins"),
        (lambda: Preference([[0, np.nan], [0, 0]]), "NaN"),
        (lambda: Preference([[0, 1, 2], [-1, 0, 3]]), "square"),
        (lambda: Preference([[0, 1], [-1]]), "rectangular"),
        (lambda: Preference(CYCLE, labels="aab"), "3 distinct names"),
        (lambda: Preference(CYCLE, labels="ab"), "3 distinct names"),
        (lambda: Preference(CYCLE, labels=[[1], [2], [3]]), "hashable"),
        (lambda: Preference.dominance([]), "from 1 to 5,000"),
        (lambda: Preference.dominance(range(10**6)), "from 1 to 5,000"),
        (lambda: Preference.threshold([1, 2], np.nan), "at must be a finite"),
        (lambda: Preference.from_comparator(lambda x, y: np.nan, "ab"), "fails on 'a', 'b'"),
        (lambda: Preference.from_comparator(lambda x, y: None, "ab"), "fails on 'a', 'b'"),
        (lambda: Preference.from_wins(CYCLE), "cannot be negative"),
        (lambda: Preference.from_wins(np.eye(2), ties=[[0, 1], [0, 0]]), "symmetric"),
        (lambda: Preference.from_wins(np.eye(2), margin="odds"), "'rate', 'count'"),
        (lambda: Preference(CYCLE)([1, 0], [1, 0, 0]), "over 3 outcomes"),
        (lambda: Preference(CYCLE).odds([1, 1, 0], [1, 0, 0]), "sum to 1"),
        (lambda: Preference(CYCLE).index("rock"), "'rock' is not among"),
    ],
)
def test_bad_input_is_refused_by_name(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_matrix_and_a_function_give_the_same_margins():
    first, second = [0, 0, 2, 1], [1, 2, 2, 0]
    for given in (Preference(CYCLE), lambda x, y: CYCLE[x][y] + 7):
        assert_array_equal(as_relation(given).margins(first, second), [1, -1, 0, -1])


def test_rounding_in_a_matrix_is_evened_out():
    matrix = Preference([[1e-9, 1], [-1 + 1e-9, 0]]).matrix
    assert_array_equal(matrix, -matrix.T)


@pytest.mark.parametrize(
    ("own", "wanted", "scores"),
    [
        ("abc", "cab", [4, 1, 2]),
        ("abc", "ca", [4, 1]),
        (["0", "100", "20"], [0, 20, 100], [1, 4, 2]),
        ([0, 1, 2], [2, 1, 0], [4, 2, 1]),
        ([2, 0, 1], [0, 1, 2], [2, 4, 1]),
        (None, [2, 1, 0], [1, 2, 4]),
        (None, "cab", [1, 2, 4]),
        ("cab", [0, 1, 2], [1, 2, 4]),
    ],
)
def test_outcomes_are_matched_by_label_or_without_labels_by_position(own, wanted, scores):
    matched = Preference.expectation([1, 2, 4], labels=own).matched(wanted)
    assert_array_equal(matched.matrix, np.subtract.outer(scores, scores))


def test_a_preference_without_labels_still_has_none_once_loaded(tmp_path):
    ssbrl.save(Preference(CYCLE), tmp_path / "file")
    assert ssbrl.load(tmp_path / "file").positions("cab").tolist() == [0, 1, 2]


def test_outcomes_that_cannot_be_matched_are_refused():
    with pytest.raises(ValueError, match="'d' is not among.*or none to match by position"):
        Preference(CYCLE, labels="abc").matched("abd")
    with pytest.raises(ValueError, match="has 2 outcomes, but the preference has 3"):
        Preference(CYCLE).matched("ab")
