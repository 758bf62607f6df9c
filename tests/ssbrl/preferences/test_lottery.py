from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from benchmarks.lottery import blotto
from ssbrl import Preference
from ssbrl.errors import ConvergenceError
from ssbrl.preferences.cycles import count_triangles, on_a_cycle, shortest_cycles


def tournament(seed):
    """Few distinct margins and many ties, so that the lottery is often not unique."""
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 13)
    upper = np.triu(rng.integers(-2, 3, (size, size)) * (rng.random((size, size)) < 0.6), 1)
    return (upper - upper.T).astype(float)


def least(objective, phi):
    """Return the minimum of a linear function over the maximal lotteries."""
    size = len(phi)
    return linprog(objective, phi, np.zeros(size), np.ones((1, size)), [1]).fun


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_lottery_does_not_depend_on_scale(scale):
    preference = Preference(scale * np.array([[0, -1, 2], [1, 0, -3], [-2, 3, 0]]))
    assert_allclose(preference.maximal_lottery(), [1 / 2, 1 / 3, 1 / 6])
    assert_allclose(preference.lottery_ranges().T, [[1 / 2, 1 / 3, 1 / 6]] * 2)


def test_a_degenerate_tournament_gets_a_lottery_with_no_gap():
    phi = np.array([[0, 1, 0, -1], [-1, 0, 1, 1], [0, -1, 0, 1], [1, -1, -1, 0]])
    # The maximal lotteries are (1 - t) (1, 1, 0, 1) / 3 + t (1, 0, 1, 0) / 2, shortest at t = 1/3.
    assert_allclose(Preference(phi).maximal_lottery(), np.array([7, 4, 3, 4]) / 18)
    ranges = Preference(phi).lottery_ranges()
    assert_allclose(ranges, [[1 / 3, 1 / 2], [0, 1 / 3], [0, 1 / 2], [0, 1 / 3]], atol=1e-9)


def test_indifference_gives_the_uniform_lottery_and_full_ranges():
    assert_allclose(Preference(np.zeros((4, 4))).maximal_lottery(), 0.25)
    assert_allclose(Preference(np.zeros((4, 4))).lottery_ranges(), [[0, 1]] * 4)
    assert_allclose(Preference([[0]]).lottery_ranges(), [[1, 1]])


def test_the_lottery_is_unbeatable_of_least_norm_and_blind_to_order():
    for seed in range(200):
        phi = tournament(seed)
        lottery = Preference(phi).maximal_lottery()
        assert lottery.min() >= 0 and lottery.sum() == pytest.approx(1)
        assert (phi @ lottery).max() < 1e-9
        # p is the shortest point of a convex set exactly when p . q >= p . p throughout it.
        assert least(lottery, phi) > lottery @ lottery - 1e-8
        order = np.random.default_rng(seed).permutation(len(phi))
        assert_allclose(
            Preference(phi[order][:, order]).maximal_lottery(), lottery[order], atol=1e-9
        )


def test_ranges_agree_with_a_linear_program_for_each_end():
    for seed in range(25):
        phi = tournament(seed)
        expected = [[least(unit, phi), -least(-unit, phi)] for unit in np.eye(len(phi))]
        assert_allclose(Preference(phi).lottery_ranges(), expected, atol=1e-7)


def test_cycles_agree_with_enumeration():
    for seed in range(25):
        phi = tournament(seed)
        beats, outcomes = phi > 0, range(len(phi))
        closed = [beats[a, b] & beats[b, c] & beats[c, a] for a, b, c in permutations(outcomes, 3)]
        assert count_triangles(phi) == sum(closed) // 3
        returns = np.array([np.linalg.matrix_power(beats, k + 1).diagonal() for k in outcomes])
        assert on_a_cycle(phi).tolist() == returns.any(axis=0).tolist()
        cycles = list(shortest_cycles(phi, outcomes))
        assert {each for cycle in cycles for each in cycle} == {
            *np.flatnonzero(returns.any(axis=0))
        }
        for cycle in cycles:
            assert beats[cycle, np.roll(cycle, -1)].all()
            assert len(cycle) == returns[:, cycle[0]].argmax() + 1


@pytest.mark.parametrize("seed", [50, 133, 209, 408, 1331])
def test_few_matches_among_many_labels_get_the_lottery_of_least_norm(seed):
    """On these seeds, SciPy 1.17's nnls stops short of its optimum."""
    wins = np.zeros((100, 100))
    np.add.at(wins, tuple(np.random.default_rng(seed).integers(100, size=(2, 200))), 1)
    preference = Preference.from_wins(wins)
    lottery = preference.maximal_lottery()
    assert (preference.matrix @ lottery).max() < 1e-9
    assert least(lottery, preference.matrix) > lottery @ lottery - 1e-9


@pytest.mark.parametrize("skill", [0, 0.3])
def test_a_label_with_a_poor_record_is_found_where_the_mix_needs_it(skill):
    noise = np.random.default_rng(0).normal(size=(200, 200)) + skill * np.arange(200)[:, None] / 20
    phi = noise - noise.T
    lottery = Preference(phi).maximal_lottery()
    assert_allclose(
        lottery, linprog(np.zeros(200), phi, np.zeros(200), [[1] * 200], [1]).x, atol=1e-7
    )
    # The first label beats the usual winners narrowly, and loses heavily to all the others.
    phi[0, 1:] = np.where(lottery[1:] > 0, 0.01, -9)
    phi[:, 0] = -phi[0]
    lottery = Preference(phi).maximal_lottery()
    assert lottery[0] > 0 and (phi @ lottery).max() < 1e-9


def test_labels_that_were_let_go_come_back_where_the_mix_needs_them():
    phi = blotto(300)
    lottery = Preference(phi).maximal_lottery()
    assert (phi @ lottery).max() < 1e-12
    assert least(lottery, phi) > lottery @ lottery - 1e-9


def test_a_flat_set_of_lotteries_has_its_most_even_one_found(tmp_path):
    once = "ba bj bl ca di ea fl fn ga gk gm ha hb ho ih in io ja jc jn ka kb kd km la lg ma mf ne"
    rows = [f"{x},{y},1" for x, y in [*once.split(), "nk", "oa", "ob", "og"]]
    rows += ["h,j,67", "j,h,17", "n,o,67", "o,n,33"]
    (tmp_path / "wins.csv").write_text("\n".join(["winner,loser,count", *rows]))
    preference = Preference.read(tmp_path / "wins.csv", margin="rate")
    weights = {"c": 0.0422, "e": 0.1267, "h": 0.0708}
    weights |= dict.fromkeys("dfg", 0.1621) | dict.fromkeys("iko", 0.0913)
    expected = [weights.get(label, 0) for label in preference.labels]
    assert_allclose(preference.maximal_lottery(), expected, atol=5e-5)


def sparse_wins(seed, most):
    """Most pairs never met, and most others once. A few met up to `most` times each way."""
    rng = np.random.default_rng(seed)
    size = rng.integers(5, 50)
    wins, pairs = np.zeros((size, size)), int(size * rng.uniform(0.5, 4))
    left, right = rng.choice(size, (2, pairs), p=rng.dirichlet(np.full(size, 2.0)))
    often = (rng.random(pairs) < 0.15) * rng.integers(most, size=(2, pairs))
    np.add.at(wins, (left, right), 1 + often[0])
    np.add.at(wins, (right, left), often[1])
    return wins


@pytest.mark.parametrize(
    ("margin", "most"), [("rate", 100), ("rate", 10**6), ("count", 20), ("count", 10**6)]
)
def test_every_sparse_table_of_counts_has_a_lottery(margin, most):
    for seed in range(60):
        preference = Preference.from_wins(sparse_wins(seed, most), margin=margin)
        lottery, phi = preference.maximal_lottery(), preference.matrix
        assert lottery.min() >= 0 and lottery.sum() == pytest.approx(1)
        assert (phi @ lottery).max() <= 1e-8 * phi.max()
        if most <= 100:  # Beyond that, the linear program's own tolerance moves its answer.
            assert least(lottery, phi) > lottery @ lottery - 1e-6
        if seed < 2:
            low, high = preference.lottery_ranges().T
            assert ((low >= 0) & (low <= lottery) & (lottery <= high) & (high <= 1)).all()


def test_a_game_that_cannot_be_certified_is_handed_to_a_linear_program(monkeypatch):
    def give_up(games):
        raise ConvergenceError("", solution=(0.0, *np.eye(games.shape[1])[:2]))

    monkeypatch.setattr("ssbrl.preferences.lottery.equilibria", give_up)
    preference = Preference([[0, -1, 2], [1, 0, -3], [-2, 3, 0]])
    assert_allclose(preference.maximal_lottery(), [1 / 2, 1 / 3, 1 / 6])
