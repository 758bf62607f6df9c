"""Large models, each of which takes another way to evaluate a policy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import spsolve

import ssbrl
from benchmarks import families
from ssbrl import linalg
from ssbrl.solvers.bellman import Bellman
from ssbrl.solvers.chains import Chain
from ssbrl.solvers.elimination import eliminated


def ring():
    """A slow walk that never ends, numbered at random: its band is hidden."""
    rng = np.random.default_rng(0)
    names = rng.permutation(400)
    successors = np.empty((400, 2, 2), int)
    successors[names] = names[(np.arange(400)[:, None, None] + [[-1, 1], [-2, 2]]) % 400]
    return families.model(successors, [0.5, 0.5], rng.normal(size=(400, 2)), 0.999)


def two_queues():
    """One server for two lines: slow and wide, and it never settles."""
    lines = np.column_stack(np.divmod(np.arange(900), 30))
    successors = (lines[:, None] + families.HEADINGS).clip(0, 29) @ [30, 1]
    chances, costs = [[0.2, 0.2, 0.5, 0.1], [0.2, 0.2, 0.1, 0.5]], lines @ [[1, 1], [2, 2]]
    return families.model(successors[:, None].repeat(2, axis=1), chances, -costs / 30, 0.999)


def replacement():
    """A machine wears until it is replaced, so every state leads to the first few."""
    worn = np.arange(600)[:, None] + np.arange(3)
    successors = np.stack([worn.clip(max=599), worn - worn[:, :1]], axis=1)
    costs = np.column_stack([np.arange(600) / 200, np.full(600, 10)])
    return families.model(successors, [0.35, 0.6, 0.05], -costs, 0.999)


def deterministic():
    rng = np.random.default_rng(3)
    return families.model(rng.integers(500, size=(500, 3, 1)), 1, rng.normal(size=(500, 3)), 0.99)


def masked_and_ending():
    rng, game = np.random.default_rng(1), families.garnet(0.99, 500)
    mask = (rng.random(game.mask.shape) < 0.6) | (np.arange(5) == 4)
    ends = rng.random(game.mask.shape) < 0.05
    return ssbrl.MarkovGame(game.transitions, game.rewards - 1, 0.99, mask=mask, terminated=ends)


MODELS = {
    "garnet": (lambda: families.garnet(0.999, 500), 12),
    "masked and ending": (masked_and_ending, 20),
    "grid": (lambda: families.grid(40), 12),
    "grid whose first policies mix well": (lambda: families.grid(60), 15),
    "grid numbered at random": (lambda: families.renumbered(families.grid(150)), 15),
    "rough grid": (lambda: families.grid(150, rough=True), 70),
    "replacement": (replacement, 15),
    "deterministic": (deterministic, 20),
    "windy grid": (lambda: families.grid(30, windy=True), 17),
    "queue": (lambda: families.queue(1_000), 20),
    "contested queue": (lambda: families.queue(500, contested=True), 20),
    "ring": (ring, 30),
    "two queues": (two_queues, 25),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_values_solve_both_policies_and_neither_can_be_improved(name):
    build, most = MODELS[name]
    game = build()
    solution = ssbrl.solve(game, max_iterations=most)
    row, column = solution.policy.probabilities, solution.opponent_policy.probabilities
    weights = (row[:, :, None] * column[:, None]).reshape(game.n_states, -1)
    first = np.arange(0, weights.size + 1, weights.shape[1])
    mixing = sparse.csr_array((weights.ravel(), np.arange(weights.size), first))
    system = sparse.eye_array(game.n_states) - game.discount * (mixing @ game.graph.onward)
    values = spsolve(system.tocsc(), mixing @ game.rewards.ravel())
    assert np.abs(solution.values - values).max() <= solution.gap + 1e-9
    assert type(solution.gap) is float

    q = (game.rewards.ravel() + game.discount * game.graph.onward @ values).reshape(game.shape)
    gains = np.einsum("sab,sb->sa", q, column) - values[:, None]
    losses = values[:, None] - np.einsum("sab,sa->sb", q, row)
    assert max(gains[game.mask].max(), losses.max()) <= 2 * solution.gap + 1e-9


def test_states_are_eliminated_in_any_order_unless_that_fills_the_chain_in():
    rng = np.random.default_rng(4)
    for states in (20, 2_000):
        chain = 0.9 * families.garnet(0.9, states).transitions[::5]
        vector = rng.normal(size=states)
        x = eliminated(linalg.Rows.of(chain), rng.permutation(states), vector)
        if states == 20:
            assert_allclose(x - chain @ x, vector, atol=1e-13)
    assert x is None


@pytest.mark.parametrize("sign", [1, -1])
def test_one_sweep_solves_a_chain_that_climbs_the_values_or_descends_them(sign):
    rng = np.random.default_rng(5)
    names, vector = rng.permutation(50), rng.normal(size=50)
    chain = sparse.csr_array(np.triu(rng.random((50, 50)))[names][:, names] / 50)
    x = Chain.split(linalg.Rows.of(chain)).relaxation(sign * names, 1)(vector)
    assert_allclose(x - chain @ x, vector, atol=1e-13)


@pytest.mark.parametrize("name", ["garnet", "masked and ending"])
def test_a_backup_that_skips_settled_states_is_the_full_one(name):
    game, rng = MODELS[name][0](), np.random.default_rng(2)
    bellman, values = Bellman(game), np.zeros(game.n_states)
    for size in (0, 1, 0.1, 0.1, 1e-3, 0.03, 3, 1e-2):
        for change in (size * rng.normal(size=len(values)), 20 * size):
            backup, q = bellman(values := values + change), game.q(values)[:, :, 0]
            q[~game.mask] = -np.inf
            assert_array_equal(backup.row.argmax(axis=1), q.argmax(axis=1))
            assert_allclose(backup.residual, q.max(axis=1) - values, atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_threads_change_nothing(name, monkeypatch):
    alone = ssbrl.solve(MODELS[name][0]())
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    monkeypatch.setattr(linalg, "ENTRIES_PER_THREAD", 100)
    assert_array_equal(ssbrl.solve(MODELS[name][0]()).values, alone.values)
