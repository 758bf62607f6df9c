"""The known answers of the built-in domains."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ssbrl
from ssbrl.envs.millionaire import PRIZES, failure_chance

THROWS = {"A": [[1, 0], [1, 0]], "B": [[0, 1], [1, 0]], "C": [[0, 1], [0, 1]]}


def make(name, **arguments):
    return gym.make(f"ssbrl/{name}-v0", **arguments)


def rows(model):
    return model.transitions.toarray().reshape(model.n_states, model.n_actions, -1)


def greediest(env):
    return ssbrl.solve(ssbrl.model_of(env).as_mdp())


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("GardnerDice", 1 / 18),
        ("Millionaire", 0.477428),
        ("IntransitiveGrid", 0.15),
        ("RaceAgainstTheClock", 0.166065),
    ],
)
def test_the_uniform_policy_has_its_known_loss(name, loss):
    assert ssbrl.exploitability(make(name), None) == pytest.approx(loss, abs=1e-6)


@pytest.mark.parametrize("method", ["double_oracle", "lp"])
@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("GardnerDice", np.array([1, 7, 5, 5, 7, 1]) / 26),
        ("IntransitiveGrid", [1 / 3] * 3),
        (
            "Millionaire",
            np.bincount([0, 5, 7, 8], [0.32873626, 0.36379174, 0.21313447, 0.09433753], 16),
        ),
    ],
)
def test_the_optimum_is_the_known_one(name, optimum, method):
    assert_allclose(ssbrl.solve(make(name), method=method).outcomes, optimum, atol=1e-7)


def test_fictitious_play_reaches_its_default_tolerance_on_the_grid():
    solution = ssbrl.solve(make("IntransitiveGrid"), method="fictitious_play")
    assert_allclose(solution.outcomes, 1 / 3, atol=2e-3)


def test_the_best_mix_of_dice_is_three_three_seven():
    first, second = ssbrl.solve(make("GardnerDice")).policy.probabilities[:2]
    assert_allclose([first[0], *first[1] * second], np.array([3, 3, 7]) / 13)


def test_each_die_beats_the_next_as_in_example_2():
    env = make("GardnerDice")
    a, b, c = (ssbrl.outcome_distribution(env, policy) for policy in THROWS.values())
    assert_allclose(
        6 * np.array([a, b, c]), [[1, 0, 0, 5, 0, 0], [0, 0, 5, 0, 0, 1], [0, 3, 0, 0, 3, 0]]
    )
    phi = env.unwrapped.preference
    assert_allclose([phi(a, b), phi(b, c), phi(c, a)], [14 / 36, 1 / 6, 1 / 6])


def test_die_a_is_the_best_response_in_example_4():
    env = make("GardnerDice")
    mixed = ssbrl.MixturePolicy([ssbrl.TabularPolicy(THROWS[die]) for die in "AB"], [2 / 3, 1 / 3])
    p, phi = ssbrl.outcome_distribution(env, mixed), env.unwrapped.preference
    assert_allclose(18 * p, [2, 0, 5, 10, 0, 1])
    assert_allclose(18 * phi.matrix @ p, [-16, -14, -9, 6, 16, 17])
    worth = [phi(ssbrl.outcome_distribution(env, policy), p) for policy in THROWS.values()]
    assert_allclose(worth, [7 / 54, -7 / 27, 1 / 18])
    for rival in (mixed, p):
        assert ssbrl.exploitability(env, rival) == pytest.approx(7 / 54)
        assert ssbrl.best_response(env, rival).predict(0)[0] == 0


def test_throwing_a_three_is_paid_as_in_example_7():
    phi = make("GardnerDice").unwrapped.preference
    assert phi(np.eye(6)[2], np.array([1, 0, 1, 1, 1, 1]) / 5) == pytest.approx(-2 / 5)


def test_the_policy_that_earns_most_at_millionaire_loses_head_to_head():
    env = make("Millionaire")
    richest = greediest(env)
    assert richest.value == pytest.approx(2387.8417, abs=1e-4)
    assert ssbrl.outcome_distribution(env, richest.policy) @ PRIZES == pytest.approx(richest.value)
    assert ssbrl.exploitability(env, richest.policy) == pytest.approx(0.287846, abs=1e-6)


def test_lifeline_factors_are_cut_to_three_decimals():
    assert_allclose([failure_chance(1, bit) / 0.055 for bit in (1, 2, 4)], [0.672, 0.527, 0.745])


def test_a_spent_lifeline_is_unavailable_and_ignored():
    model = make("Millionaire").unwrapped.model
    state = model.states.index((3, 0b101))
    assert np.flatnonzero(model.mask[state]).tolist() == [0, 1, 4, 5, 8]
    assert_array_equal(rows(model)[state, [2, 3, 6, 7]], rows(model)[state, [0, 1, 4, 5]])


def test_a_move_into_a_wall_slides_along_it():
    model = make("IntransitiveGrid").unwrapped.model
    assert rows(model)[model.states.index((0, 1)), :, model.n_states + 1].tolist() == [1, 1]
    assert rows(model)[0, 0, model.states.index((2, 1))] == pytest.approx(0.8)
    assert not model.rewards.any()


@pytest.mark.parametrize(
    ("penalty", "eliminated", "time", "odds"),
    [
        (None, 0.416173, 5.2527, None),
        (10, 0.492600, 4.4502, (0.3761, 0.6283)),
        (25, 0.312681, 7.2744, (0.4804, 0.6562)),
        (40, 0.251303, 9.1500, (0.5443, 0.6686)),
    ],
)
def test_the_race_has_its_known_optima(penalty, eliminated, time, odds):
    env = make("RaceAgainstTheClock", elimination_penalty=penalty or 25)
    p = best = ssbrl.solve(env).outcomes
    if penalty:
        p = ssbrl.outcome_distribution(env, greediest(env).policy)
        win, tie, _ = env.unwrapped.preference.odds(best, p)
        assert_allclose([win, win + tie], odds, atol=1e-4)
    assert p[16] == pytest.approx(eliminated, abs=1e-6)
    assert np.average(range(16), weights=p[:16]) == pytest.approx(time, abs=1e-4)


@pytest.mark.parametrize(("speed", "action"), [(0, 0), (2, 2)])
def test_a_change_of_speed_that_is_unavailable_acts_as_keep(speed, action):
    model = make("RaceAgainstTheClock").unwrapped.model
    state = model.states.index((1, speed, 0))
    assert not model.mask[state, action]
    assert_array_equal(rows(model)[state, action], rows(model)[state, 1])


@pytest.mark.parametrize("kind", [1, 2])
@pytest.mark.parametrize(("name", "width", "payees"), [("GarnetMDP", 3, 120), ("GarnetMG", 9, 40)])
def test_a_garnet_has_the_structure_asked_for(name, width, payees, kind):
    model = make(name, states=40, actions=3, branching=4, sparsity=0.25, kind=kind).unwrapped.model
    table = model.transitions.toarray()
    assert table.shape == (40 * width, 40)
    assert_array_equal(np.count_nonzero(table, axis=1), 4)
    assert_allclose(table.sum(axis=1), 1)
    row, successor = table.nonzero()
    reach = np.abs(row // width - successor).max()
    assert reach == 4 if kind == 2 else reach > 30
    rewards = model.rewards.reshape(payees, -1)
    assert_allclose(np.ptp(rewards, axis=1), 0, atol=1e-12)
    assert np.count_nonzero(rewards[:, 0]) == payees // 4
    assert_allclose(model.start, 1 / 40)


def test_a_large_garnet_draws_successors_evenly_and_rewards_normally():
    model = make("GarnetMDP", states=20_000, actions=2, branching=3, kind=1).unwrapped.model
    assert_allclose(np.bincount(model.transitions.indices // 2_000), 12_000, rtol=0.04)
    paid = model.rewards[model.rewards != 0]
    assert_allclose([paid.mean(), paid.std()], [0, 1], atol=0.03)


@pytest.mark.parametrize(
    ("name", "shape", "branching", "discount"),
    [("GarnetMDP", (100, 8), 10, 0.99), ("GarnetMG", (50, 2, 2), 4, 0.9)],
)
def test_only_the_instance_changes_a_garnets_tables(name, shape, branching, discount):
    env = make(name)
    env.reset(seed=5)
    model, same, other = (
        each.unwrapped.model for each in (env, make(name), make(name, instance=1))
    )
    assert (model.rewards.shape, model.discount) == (shape, discount)
    assert model.transitions.nnz == np.prod(shape) * branching
    assert (model.transitions != same.transitions).nnz == 0
    assert (model.transitions != other.transitions).nnz > 0
    ends = [env.step(env.action_space.sample())[2:4] for _ in range(200)]
    assert ends == [(False, False)] * 199 + [(False, True)]


@pytest.mark.parametrize(
    ("name", "arguments", "outcomes"),
    [
        ("GardnerDice", {"dice": [[1], [2, 9], [5, 6]]}, 5),
        ("Millionaire", {"prizes": np.arange(16), "safe_levels": []}, 16),
        ("IntransitiveGrid", {"size": 80, "slip": 0}, 3),
        ("RaceAgainstTheClock", {"bend": [1] * 8}, 26),
    ],
)
def test_other_arguments_give_a_domain_that_solves_and_draws(name, arguments, outcomes):
    env = make(name, **arguments, render_mode="rgb_array")
    solution = ssbrl.solve(env)
    assert len(solution.outcomes) == outcomes
    assert ssbrl.exploitability(env, solution.policy) < 1e-8
    env.reset(seed=0)
    assert env.render().std() > 0


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("GardnerDice", {"dice": [1, 2, 3]}, "three dice"),
        ("GardnerDice", {"dice": [[1], [], [2]]}, "three dice"),
        ("GardnerDice", {"dice": [[1], [2.5], [2]]}, "face"),
        ("Millionaire", {"prizes": [1, 2]}, "16 increasing"),
        ("Millionaire", {"safe_levels": 5}, "safe_levels"),
        ("Millionaire", {"safe_levels": [1800]}, "safe_levels.*0 to 15"),
        ("IntransitiveGrid", {"size": 2}, "size"),
        ("IntransitiveGrid", {"slip": 1.5}, "slip"),
        ("RaceAgainstTheClock", {"risk": 0.1}, "risk"),
        ("RaceAgainstTheClock", {"risk": [0.1, 0.1]}, "3 entries"),
        ("RaceAgainstTheClock", {"risk": [0.5, 0.9, 0.9]}, "is a probability"),
        ("RaceAgainstTheClock", {"delay": [0.1, 0.1, 2]}, "delay"),
        ("RaceAgainstTheClock", {"elimination_penalty": np.nan}, "elimination_penalty"),
        ("GarnetMDP", {"states": 5}, "branching cannot exceed"),
        ("GarnetMDP", {"states": 10**9}, "transitions"),
        ("GarnetMDP", {"kind": 3}, "kind"),
        ("GarnetMG", {"sparsity": 2}, "sparsity"),
        ("GarnetMG", {"discount": 1}, "for ever"),
        ("GarnetMG", {"instance": -1}, "instance"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        make(name, **arguments)
