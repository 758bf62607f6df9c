import copy
import multiprocessing
import pickle
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl import Judge, Preference
from ssbrl.judges import committee
from ssbrl.judges.search import most_useful
from ssbrl.preferences import as_relation, latest, relation
from ssbrl.preferences.posterior import PairPosterior
from ssbrl.readers.results import Results


class Asker:
    """Draws verdicts from a matrix of margins, and keeps the pairs that it was shown."""

    def __init__(self, phi, seed=0):
        self.phi, self.rng, self.shown = np.array(phi), np.random.default_rng(seed), []

    def __call__(self, x, y):
        self.shown.append((x, y))
        return self.rng.random() < (1 + self.phi[x, y]) / 2


def ladder(size, margin=0.6):
    return margin * Preference.dominance(range(size)).matrix


def test_the_budget_goes_on_the_contenders_and_finds_their_cycle():
    phi = ladder(12)
    phi[9, 11], phi[11, 9] = 0.6, -0.6
    ask = Asker(phi)
    judge = Judge(ask, labels=range(12), budget=600, seed=0)
    lottery = judge.maximal_lottery()
    assert judge.asked == len(ask.shown) == 600
    assert_allclose(lottery, [0] * 9 + [1 / 3] * 3, atol=0.1)
    # At random it would be 3 pairs in 66.
    assert np.mean([min(pair) >= 9 for pair in ask.shown]) > 0.4
    assert_array_equal(judge.maximal_lottery(), lottery)
    assert len(ask.shown) == 600


def test_a_judge_that_favours_the_first_position_gives_no_label_an_edge():
    rng = np.random.default_rng(0)
    judge = Judge(lambda x, y: rng.random() < 0.85, labels="ab", budget=400, seed=0)
    judge.maximal_lottery()
    assert abs(judge("a", "b")) < 0.15


@pytest.mark.parametrize("budget", [40, 1_000])
@pytest.mark.parametrize(
    "ask", [lambda x, y: 0.5 + (x - y) / 10, lambda x, y: int(y > x)], ids=["chance", "place"]
)
def test_answers_under_which_the_second_never_wins_are_refused(ask, budget):
    judge = Judge(ask, labels=range(4), budget=budget, seed=0)
    for _ in range(2):
        with pytest.raises(ValueError, match="never returned a negative"):
            judge.maximal_lottery()
    assert judge.asked <= 60


def test_a_judge_who_only_ties_is_accepted():
    judge = Judge(lambda x, y: 0, labels="ab", budget=100, seed=0)
    assert judge.maximal_lottery() == pytest.approx([0.5, 0.5], abs=0.15) and judge.asked == 100


def test_an_estimate_stays_as_it_was_and_leads_to_the_latest():
    judge = Judge(lambda x, y: x > y, labels="abc", budget=60, seed=0)
    before = judge.preference.matched("cab")
    judge.maximal_lottery()
    assert not before.matrix.any()
    assert latest(before) == pickle.loads(pickle.dumps(before)) == judge.preference.matched("cab")
    assert as_relation(before).margins([0], [1]) == judge("c", "a") > 0.5


def test_reading_never_asks_and_a_share_paces_the_spending():
    ask = Asker(ladder(4, 1.0))
    judge = Judge(ask, labels=range(4), budget=100, seed=0)
    assert not judge.preference.matrix.any() and judge(0, 1) == 0 and not ask.shown
    for share, asked in ((0.25, 25), (0.25, 25), (0.1, 25), (1, 100)):
        judge.spend_on_pairs([3, 3, 3, 0, 2], [0, 0, 0, 1, 2], share=share)
        assert judge.margins([3], [0]) > 0.8 and judge.asked == len(ask.shown) == asked
    assert Counter(map(frozenset, ask.shown)) == {frozenset({0, 3}): 75, frozenset({0, 1}): 25}


def test_outcomes_of_different_starts_are_never_paired_in_any_order_of_labels():
    ask, order = Asker(ladder(6)), [4, 0, 2, 5, 3, 1]

    def solve(phi):
        even, odd = (Preference(phi[part, part]).maximal_lottery() for part in np.s_[:3, 3:])
        return np.array([[*even, 0, 0, 0], [0, 0, 0, *odd]]) / 2

    judge = Judge(ask, labels=range(6), budget=120, seed=0)
    judge.spend_on_equilibrium(solve, labels=order)
    assert {(x % 2, y % 2) for x, y in ask.shown} == {(0, 0), (1, 1)}
    assert judge.asked == 120 and min(judge(4, 2), judge(5, 3)) > 0


def test_nothing_is_spent_where_no_verdict_could_matter():
    judge = Judge(Asker(ladder(3)), labels=range(3))
    judge.spend_on_equilibrium(lambda phi: np.array([0, 1.0, 0]))
    alone = Judge(Asker([[0]]), labels=[0])
    assert alone.maximal_lottery().tolist() == [1] and judge.asked == alone.asked == 0


def test_a_seed_fixes_the_questions():
    askers = [Asker(ladder(5)) for _ in range(3)]
    for ask, seed in zip(askers, (1, 1, 2), strict=True):
        Judge(ask, labels=range(5), budget=30, seed=seed).maximal_lottery()
    assert askers[0].shown == askers[1].shown != askers[2].shown


@pytest.mark.parametrize("is_ranked", [True, False])
def test_skills_stand_in_for_a_pair_only_where_they_fit_the_others(is_ranked):
    steps = np.subtract.outer(range(9), range(9))
    phi = steps / 10 if is_ranked else 0.8 * np.sign(np.sin(steps * 2 * np.pi / 9).round(9))
    wins = np.round(10 * (1 + phi)) * (steps != 0)
    wins[8, 0] = wins[0, 8] = 0
    estimate = Preference.from_wins(wins, margin="shrunk").matrix
    assert estimate[8, 0] == pytest.approx(0.8 if is_ranked else 0, abs=0.25)
    assert_allclose(estimate[1:, 1:], phi[1:, 1:], atol=0.1)


def test_draws_have_the_spread_of_a_binomial_rate():
    posterior = PairPosterior(Results(np.array([[0, 600], [400, 0]]), np.zeros((2, 2))))
    rng = np.random.default_rng(0)
    draws = [posterior.draw(rng, 1.0)[0, 1] for _ in range(2_000)]
    assert np.mean(draws) == pytest.approx(0.2, abs=0.005)
    assert np.std(draws) == pytest.approx((0.96 / 1000) ** 0.5, rel=0.06)


def test_a_pair_that_is_well_known_gives_way():
    counts = np.array([[0, 9, 0], [9, 0, 0], [0, 0, 0]])
    assert set(most_useful(np.ones((3, 3)), counts, 10)) == {(0, 2), (1, 2)}


def test_features_generalise_a_cycle_from_the_pairs_on_offer():
    rng, shown, buffer = np.random.default_rng(0), [], np.zeros(2)

    def ask(x, y):
        shown.append(frozenset((x[0], y[0])))
        return np.sin(x[0] - y[0]) * (1 if rng.random() < 0.9 else -1)

    def features(outcome):
        buffer[:] = np.cos(outcome[0]), np.sin(outcome[0])
        return buffer

    first, second, fresh, other = rng.uniform(0, 2 * np.pi, (4, 2_000, 1)).tolist()
    judge = Judge(ask, features=features, budget=250, seed=0)
    assert judge([0], [1]) == 0
    judge.spend_on_pairs(first, second)
    assert judge.asked == len(set(shown)) == 250
    assert set(shown) <= {frozenset(x + y) for x, y in zip(first, second, strict=True)}
    margins = judge.margins(fresh, other)
    assert np.mean(margins * np.sin(np.subtract(fresh, other))[:, 0] > 0) > 0.92
    assert_allclose(judge.margins(other, fresh), -margins, atol=1e-6)
    assert min(judge([2], [0]), judge([4], [2]), judge([0], [4])) > 0.4


def test_pairs_that_the_members_dispute_are_asked_more_often():
    x, y = np.random.default_rng(0).normal(size=(2, 60, 1))
    members = committee.Committee(x, y, np.sign(x - y)[:, 0])
    close_then_clear = np.repeat([[0.1], [3.0]], 500, axis=0)
    chosen = members.most_disputed(
        close_then_clear, np.zeros((1000, 1)), 60, np.random.default_rng(0)
    )
    assert np.mean(chosen < 500) > 0.62


def test_copies_share_one_budget():
    judge = Judge(lambda x, y: 1, labels="ab")
    assert copy.copy(judge) is copy.deepcopy(judge) is pickle.loads(pickle.dumps(judge)) is judge


def test_another_process_can_read_a_judge_but_not_spend():
    judge = Judge(lambda x, y: x - y, features=lambda x: [x], budget=40, seed=0)
    judge.spend_on_pairs(range(20), range(20, 0, -1), share=0.5)
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(judge, 15, 2).result() == pytest.approx(judge(15, 2), abs=1e-3)
        with pytest.raises(ValueError, match="copy from another process"):
            pool.submit(judge.spend_on_pairs, [1], [2]).result()


def test_saved_verdicts_are_added_once_and_matched_by_label():
    judge = Judge(lambda x, y: x > y, labels="abc", budget=30, seed=0)
    judge.spend_on_pairs([0, 1], [1, 2], share=0.5)
    earlier = judge.get_state()
    judge.spend_on_pairs([0], [2])
    other = Judge(pytest.fail, labels="cab", budget=30)
    for state in (earlier, judge.get_state(), earlier):
        other.set_state(state)
    assert other.asked == 30
    assert_allclose(other.preference.matched("abc").matrix, judge.preference.matrix, atol=1e-12)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Judge(None, labels="ab"), "ask must be a function"),
        (lambda: Judge(max), "either labels"),
        (lambda: Judge(max, labels="ab", features=abs), "either labels"),
        (lambda: Judge(max, labels="aa"), "distinct"),
        (lambda: Judge(max, labels=range(10**6)), "from 1 to 5,000"),
        (lambda: Judge(max, labels="ab", budget=-1), "budget must be"),
        (lambda: Judge(max, features=abs).preference, "Build it with labels"),
        (lambda: Judge(max, features=abs).maximal_lottery(), "Build it with labels"),
        (lambda: Judge(max, labels="ab")("a", "c"), "'c' is not among"),
        (lambda: Judge(max, labels="abc").spend_on_pairs([0], [5]), "from 0 to 2, but got 5"),
        (lambda: Judge(max, labels="abc").margins([-1], ["a"]), "from 0 to 2, but got -1"),
        (lambda: Judge(max, labels="12").maximal_lottery(), "must return a number.*'2'"),
        (lambda: Judge(lambda x, y: np.nan, labels="ab").maximal_lottery(), "gave nan"),
        (lambda: Judge(max, labels="ab", workers=0), "workers must be"),
        (lambda: Judge(max, features=abs).spend_on_pairs([np.nan], [1]), "no NaN"),
        (lambda: Judge(max, features=np.ones).spend_on_pairs([1], [2]), "rectangular"),
    ],
)
def test_misuse_is_refused_by_name(use, message):
    with pytest.raises(ValueError, match=message):
        use()


def test_a_function_is_asked_about_a_pair_once_each_way_while_it_is_remembered(monkeypatch):
    monkeypatch.setattr(relation, "REMEMBERED_PAIRS", 2)
    monkeypatch.setattr(relation, "CHECKED_REPEATS", 0)
    ask = Asker(ladder(4, 1.0))
    margins = as_relation(ask).margins
    assert margins([0, 1, 2, 0, 3, 1], [1, 0, 2, 2, 3, 0]).tolist() == [-0.5, 0.5, 0, -0.5, 0, 0.5]
    assert ask.shown == [(0, 1), (1, 0), (0, 2), (2, 0)]
    margins([0, 0, 0], [3, 1, 2])
    assert ask.shown[4:] == [(0, 3), (3, 0), (0, 2), (2, 0)]
    assert as_relation(lambda x, y: x[0] - y[0]).margins([[3]], [[1]]).tolist() == [2]


def test_a_noisy_function_is_asked_afresh_and_a_steady_one_is_not():
    noisy, steady = Asker(ladder(2, 0.6)), Asker(ladder(2, 1.0))
    ones, zeros = [1] * 3_000, [0] * 3_000
    margins = as_relation(lambda x, y: 2 * noisy(x, y) - 1).margins(ones, zeros)
    assert margins.mean() == pytest.approx(0.6, abs=0.04)
    as_relation(steady).margins(ones, zeros)
    assert len(steady.shown) < 300


def test_a_model_built_before_the_first_verdict_follows_the_judge():
    judge = Judge(lambda x, y: x - y, labels=range(3), budget=60, seed=0)
    model = ssbrl.OutcomeMDP.from_step(0, lambda _, a: [(1, ssbrl.End(a))], 3, judge.preference)
    env = ssbrl.ModelEnv(model)
    worst, best = (ssbrl.TabularPolicy(np.eye(3)[[action]]) for action in (0, 2))
    judge.maximal_lottery()
    assert ssbrl.exploitability(model, worst) == pytest.approx(judge(2, 0)) and judge(2, 0) > 0.5
    assert ssbrl.compare(env, best, worst, episodes=5).margin.mean == pytest.approx(judge(2, 0))
