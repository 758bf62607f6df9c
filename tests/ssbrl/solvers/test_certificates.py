"""The gap bounds the true error, as exact fractions show, on models that strain floats."""

from fractions import Fraction

import numpy as np
import pytest

import ssbrl
from tests.exact_values import best_values, distributions, exact, secured, solved
from tests.oracles import random_mask

DISCOUNTS = (0.0, 0.5, 0.99, 0.99999, 1 - 1e-7, 1 - 1e-9, 1.0, 1.0, 1.0)


def strained_game(seed, kind):
    """Return transitions [S, A, B, S + 1] with a final state, rewards, a discount and masks."""
    rng = np.random.default_rng(seed)
    shape = (states := rng.integers(2, 5), 2, 1 if kind == "mdp" else 2)
    discount = DISCOUNTS[seed % len(DISCOUNTS)]
    table = rng.random((*shape, states + 1)) * (rng.random((*shape, states + 1)) < 0.25)
    table[..., -1] *= rng.random() < 0.7
    table += np.eye(states + 1)[rng.integers(states, size=shape)]
    if rng.random() < 0.5:  # Rare moves make it absorb slowly.
        table *= 10.0 ** -(rng.integers(8, size=table.shape) * (rng.random(table.shape) < 0.4))
    rewards = rng.normal(size=shape) * (rng.random(shape) < 0.8)
    if rng.random() < 0.5:
        rewards *= 10.0 ** rng.integers(-9, 13, size=shape)
    if discount == 1:  # Only a row that may end pays, so that every loop is free.
        ends = rng.random(shape) < (1 if kind == "simultaneous" else 0.5)
        table[..., -1] = ends * table.sum(axis=-1) * 10.0 ** -rng.integers(7, size=shape)
        rewards *= ends
    masks = [random_mask(rng, states, size) for size in shape[1:]]
    if kind == "turns":
        movers = rng.integers(2, size=(states, 1))
        masks = [(movers == player) | [True, False] for player in (0, 1)]
    return table / table.sum(axis=-1, keepdims=True), rewards, discount, masks


def check_game(seed, kind, method=None):
    table, rewards, discount, masks = strained_game(seed, kind)
    final = np.arange(table.shape[-1]) == len(table)
    tables = (np.concatenate([each, each[:1]]) for each in (table, rewards, *masks))
    transitions, paid, mask, opponent_mask = tables
    game = ssbrl.MarkovGame(
        transitions, paid, discount, mask=mask, opponent_mask=opponent_mask, terminated=final
    )
    solution = ssbrl.solve(game, method=method)

    onward, rewards = Fraction(discount) * distributions(table)[..., :-1], exact(rewards)
    lower = secured(onward, rewards, solution.policy.probabilities[:-1], masks[1])
    turned = (onward.swapaxes(1, 2), -rewards.swapaxes(1, 2))
    upper = -secured(*turned, solution.opponent_policy.probabilities[:-1], masks[0])
    values = exact(solution.values[:-1])
    assert np.abs([upper - lower, upper - values, values - lower]).max() <= solution.gap
    size = float(max(np.abs(upper).max(), np.abs(rewards).max()))
    assert solution.gap <= 1e-4 * size

    uniform = secured(onward, rewards, masks[0], masks[1])
    loss = float((upper - uniform).sum() / len(final))
    allowed = solution.gap + 1e-7 * abs(loss)
    assert ssbrl.exploitability(game, None) == pytest.approx(loss, abs=allowed + 1e-9 * size)
    return solution.gap / (size or 1)


@pytest.mark.parametrize("kind", ["mdp", "turns", "simultaneous"])
def test_the_gap_of_a_game_bounds_its_values_and_both_policies(kind):
    gaps = [check_game(seed, kind) for seed in range(45)]
    assert np.median(gaps) < 1e-9


def check_outcomes(seed):
    rng = np.random.default_rng(seed)
    states, outcomes = rng.integers(2, 5), 3
    table = rng.random((states, 2, states + outcomes)) ** 4
    table[..., states:] *= 10.0 ** -rng.integers(13, size=(states, 2, 1))
    if seed % 3 == 0:
        table[..., :states] *= np.triu(np.ones((states, states)), 1)[:, None]
    table /= table.sum(axis=-1, keepdims=True)
    phi = np.triu(rng.normal(size=(3, 3)) * 10.0 ** (seed % 2 * rng.integers(-6, 7, (3, 3))), 1)
    model = ssbrl.OutcomeMDP(table, ssbrl.Preference(phi - phi.T))
    solution = ssbrl.solve(model)

    table, policy = distributions(table), distributions(solution.policy.probabilities[:states])
    chain = (policy[..., None] * table).sum(axis=1)
    visits = solved(exact(np.eye(states)) - chain[:, :states].T, exact(model.start))
    reached = visits @ chain[:, states:]
    rewards = table[..., states:] @ (exact(phi - phi.T) @ reached)
    loss = best_values(table[..., :states], rewards, model.mask)[0]
    assert np.abs(solution.outcomes - reached).max() < 1e-14
    assert loss <= solution.gap <= 1e-8 * np.abs(phi).max()
    measured = ssbrl.exploitability(model, solution.policy)
    assert measured == pytest.approx(float(loss), abs=1e-12 * np.abs(phi).max())


def test_the_gap_of_outcomes_bounds_what_any_rival_gains():
    for seed in range(30):
        check_outcomes(seed)


@pytest.mark.parametrize("method", [None, "hoffman_karp"])
@pytest.mark.parametrize("discount", [0.99999, 0.999999, 1 - 1e-13])
def test_a_solver_stops_where_rounding_is_the_limit(discount, method):
    table = [[[0.5, 0.5, 0]], [[0.5, 0.5, 0]], [[0, 0, 1]]]
    game = ssbrl.MarkovGame(table, [[1], [0], [0]], discount)
    solution = ssbrl.solve(game, method=method)
    later = Fraction(discount) / (1 - Fraction(discount)) / 2
    assert np.abs(exact(solution.values) - [1 + later, later, 0]).max() <= solution.gap
    assert solution.gap <= 2e-16 / (1 - discount) ** 2
    assert solution.iterations < 10


@pytest.mark.parametrize("leak", [1e-6, 1e-9, 1e-12])
def test_the_gap_holds_too_if_a_row_that_misses_one_is_taken_literally(leak):
    game = ssbrl.MarkovGame([[[1 - leak, leak]], [[0, 1]]], [[1], [0]], 1, start=0)
    solution = ssbrl.solve(game)
    assert solution.value == pytest.approx(1 / leak, rel=1e-14)
    assert abs(solution.value - 1 / (1 - Fraction(1 - leak))) <= solution.gap


def slowly_absorbing(length, right=0.75):
    """Haddad and Monmege's chain: each step towards an end is as likely to start over."""

    def step(cell, _):
        if cell == 0:
            return [(right, 1), (1 - right, -1)]
        if abs(cell) == length:
            return [(1, ssbrl.End(int(cell > 0)), int(cell > 0))]
        return [(0.5, cell + np.sign(cell)), (0.5, 0)]

    return step


@pytest.mark.parametrize("length", [10, 30, 40])
def test_a_slowly_absorbing_chain_keeps_its_digits(length):
    for right in (0.75, 0.7):
        solution = ssbrl.solve(ssbrl.MarkovGame.from_step(0, slowly_absorbing(length, right), 1, 1))
        assert abs(solution.value - right) <= min(solution.gap, 1e-14)
    winning = ssbrl.Preference.dominance([0, 1])
    model = ssbrl.OutcomeMDP.from_step(0, slowly_absorbing(length), 1, winning)
    assert ssbrl.solve(model).outcomes == pytest.approx([0.25, 0.75], abs=1e-14)


@pytest.mark.parametrize("length", [60, 150])
def test_a_chain_too_slow_for_floats_is_refused(length):
    with pytest.raises(ssbrl.ConvergenceError, match="too long"):
        ssbrl.solve(ssbrl.MarkovGame.from_step(0, slowly_absorbing(length), 1, 1))
