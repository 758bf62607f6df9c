"""LSPI and BRMPI."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import ssbrl
from ssbrl.agents.brmpi import BellmanResidual
from ssbrl.agents.linear.hedging import belief_about
from ssbrl.agents.linear.newton import Newton, Proposal
from ssbrl.agents.linear.sources import finite_source
from ssbrl.agents.lspi import ProjectedResidual
from ssbrl.experiments import perolat2016 as paper
from ssbrl.features import basis_for
from tests.agents.cases import balancer
from tests.agents.logs import confounded, long_way
from tests.oracles import van_der_wal

both = pytest.mark.parametrize("kind", [ssbrl.LSPI, ssbrl.BRMPI])


def maximin(game):
    rows, columns = game.shape
    floors, bounds = np.hstack([-game.T, np.ones((columns, 1))]), [(0, 1)] * rows + [(None, None)]
    return linprog([0] * rows + [-1], floors, np.zeros(columns), [[1] * rows + [0]], [1], bounds).x[
        :-1
    ]


def transcribed(kind, log, phi, w, *, ridge=0.0, opponent="mixed", count_power=2):
    """Return Algorithm 1's or 2's next weights, and the objective at w."""
    play = []
    for q in phi @ w:
        mu = maximin(q)
        pure = np.eye(q.shape[1])[np.argmax(mu @ q <= (mu @ q).min() + 1e-9)]
        play.append(np.outer(mu, maximin(-q.T) if opponent == "mixed" else pure))
    size, d = phi[..., 0].size, phi.shape[-1]
    a, b = ridge * np.eye(d), np.zeros(d)
    big_b, r, counts = (
        np.zeros((*phi.shape[:3], *phi.shape[:3])),
        np.zeros(phi.shape[:3]),
        np.zeros(phi.shape[:3]),
    )
    columns = (
        log.observations,
        log.actions,
        log.opponent_actions,
        log.rewards,
        log.next_observations,
    )
    for s, own, other, reward, following, ended in zip(*columns, log.terminated, strict=True):
        at, onward = (s, own, other), 0.9 * (not ended) * play[following]
        a += np.outer(phi[at], phi[at] - np.tensordot(onward, phi[following]))
        b += phi[at] * reward
        big_b[at][at] += 1
        big_b[at][following] -= onward
        r[at] += reward
        counts[at] += 1
    if kind is ssbrl.LSPI:
        return np.linalg.solve(a, b), np.sum((a @ w - b) ** 2) / 2
    scale = counts.ravel().clip(min=1) ** (count_power / 2 - 1)
    j, r = scale[:, None] * big_b.reshape(size, size) @ phi.reshape(size, d), scale * r.ravel()
    target = np.linalg.solve(j.T @ j + ridge * np.eye(d), j.T @ r)
    return target, (np.sum((j @ w - r) ** 2) + ridge * w @ w) / 2


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (ssbrl.LSPI, {}),
        (ssbrl.LSPI, {"opponent": "pure"}),
        (ssbrl.LSPI, {"ridge": 3.0}),
        (ssbrl.BRMPI, {}),
        (ssbrl.BRMPI, {"count_power": 1, "ridge": 3.0}),
    ],
)
@pytest.mark.parametrize("one_hot", [False, True])
def test_a_step_equals_a_transcription_of_the_papers_algorithms(kind, options, one_hot):
    rng = np.random.default_rng(0)
    s, own, other, following = rng.integers([4, 3, 2, 4], size=(400, 4)).T
    ends = rng.random(400) < 0.1
    log = ssbrl.Transitions(
        s, own, rng.normal(size=400), following, opponent_actions=other, terminated=ends
    )
    phi = np.eye(24).reshape(4, 3, 2, 24) if one_hot else rng.normal(size=(4, 3, 2, 7))
    w = rng.normal(size=phi.shape[-1])
    given = {"features": None if one_hot else phi, "initial_weights": w, "ridge": 0} | options
    agent = kind(log, discount=0.9, softened=False, **given)
    history = ssbrl.train(agent, log, iterations=1)
    expected, _ = transcribed(kind, log, phi, w, **options)
    assert_allclose(agent.weights, expected, atol=1e-8)
    assert history["residual"][0] == pytest.approx(
        transcribed(kind, log, phi, expected, **options)[1], abs=1e-9
    )
    assert history["rank"][0] == len(w)


@pytest.mark.parametrize("line_search", ["backtracking", "paper"])
def test_softening_settles_on_van_der_wals_game_where_plain_lspi_cycles(line_search):
    game = van_der_wal()
    plain, softened = ssbrl.LSPI(game, softened=False), ssbrl.LSPI(game, line_search=line_search)
    assert ssbrl.train(plain, game).status == "cycled"
    assert ssbrl.train(softened, game, iterations=100).status == "converged"
    assert ssbrl.solve_matrix_games(softened.weights[:4].reshape(2, 2))[0] == pytest.approx(8)


@pytest.mark.parametrize("softened", [False, True])
def test_lspi_solves_the_chain_walk_with_quadratic_features(softened):
    steps = np.clip(np.arange(4)[:, None] + [-1, 1], 0, 3)
    transitions = 0.9 * np.eye(4)[steps] + 0.1 * np.eye(4)[steps[:, ::-1]]
    chain = ssbrl.MarkovGame(transitions, np.array([[0, 1, 1, 0]] * 2).T, 0.9)
    agent = ssbrl.LSPI(chain, features=lambda s: [1, s, s**2], softened=softened)
    ssbrl.train(agent, chain)
    assert_array_equal(agent.policy.probabilities.argmax(axis=1), [1, 1, 0, 0])


class Appendix:
    """The paper's Appendix A.1, whose projected residual is (2 + slope w) / 5."""

    def __init__(self, discount):
        self.slope = lambda w: np.where(w >= 0, 5.5, 3.5) * discount - 5

    def objective(self, weights):
        return (2 + self.slope(weights[:, 0]) * weights[:, 0]) ** 2 / 2

    def propose(self, weights):
        return Proposal(-2 / self.slope(weights), -2 * self.objective(weights[None])[0], 1)


@pytest.mark.parametrize(
    ("discount", "iterates", "status"),
    [(0.95, [-8.889, 1.194] * 2, "cycled"), (0.9, [40] * 4, "converged")],
)
def test_full_newton_steps_on_the_papers_appendix(discount, iterates, status):
    newton, seen = Newton(np.zeros(1), None), []
    for _ in iterates:
        newton.step(Appendix(discount))
        seen.append(newton.weights.item())
    assert_allclose(seen, iterates, atol=1e-3)
    assert newton.status == status


class Parabola:
    """f(w) = (w - 1)^2 / 2, and a full step that is `reach` times as long as it should be.

    A step of size s covers the share t = reach * s of the way, and f falls by 1 - t / 2 of what its
    slope promises. So it falls enough while t < 2 (1 - c1), and is too short while t < 2 (1 - c2).
    """

    def __init__(self, reach):
        self.reach = reach

    def objective(self, weights):
        return (weights[:, 0] - 1) ** 2 / 2

    def propose(self, weights):
        way = 1 - weights
        return Proposal(weights + self.reach * way, -self.reach * way.item() ** 2, 1)


@pytest.mark.parametrize(
    ("line_search", "reach", "last", "size"),
    [
        ("paper", 1, 0.5, 0.5),  # Both conditions hold, so the last size is kept.
        ("paper", 4, 1, 0.9**7),  # t = 1.91, and one factor more gives 2.13.
        ("paper", 1.9999, 1, 0.9),  # f falls, but by less than c1 = 1e-4 of the promise.
        ("paper", 1.9997, 1, 1),
        ("paper", 1, 0.1, 0.1 / 0.9**7),  # t = 0.209, and one factor fewer gives 0.188.
        ("paper", 0.1, 0.5, 1),  # Every size is too short, and 1 is the longest.
        ("paper", 1e6, 1, 0.9**125),
        ("backtracking", 5, 0.1, 0.25),
        ("backtracking", 1.9999, 0.1, 0.5),
        ("backtracking", 0.1, 0.1, 1),
    ],
)
def test_line_searches_take_the_steps_worked_by_hand(line_search, reach, last, size):
    newton = Newton(np.zeros(1), line_search, last_size=last)
    assert newton.step(Parabola(reach))[0] == pytest.approx(size)
    assert newton.weights.item() == pytest.approx(reach * size)


def test_the_papers_search_carries_its_size_over_and_does_not_grow_past_a_kink():
    newton = Newton(np.zeros(1), "paper")
    assert [newton.step(Parabola(r))[0] for r in (4, 1)] == pytest.approx([0.9**7] * 2)
    cliff = Parabola(1)
    cliff.objective = lambda w: (w[:, 0] - 1) ** 2 / 2 + (w[:, 0] > 0.15)
    assert Newton(np.zeros(1), "paper", last_size=0.1).step(cliff)[0] == pytest.approx(0.1 / 0.9**3)


@both
@pytest.mark.parametrize("ridge", [0.0, 3.0])
@pytest.mark.parametrize("features", [None, ssbrl.GaussianFeatures(7)])
def test_a_proposals_slope_is_the_objectives_derivative(kind, ridge, features):
    log = ssbrl.sample(gym.make("ssbrl/GarnetMG-v0", states=6), 200, seed=0)
    basis = basis_for(features, log.observation_space, log.action_space, log.opponent_space)
    source, _ = finite_source(basis, 0.9, log, "allow")
    is_lspi = kind is ssbrl.LSPI
    residual = ProjectedResidual(source, ridge) if is_lspi else BellmanResidual(source, ridge, 2)
    weights = np.random.default_rng(0).normal(size=basis.size)
    target, slope, *_ = residual.propose(weights)
    ahead, behind = residual.objective(weights + np.outer([1e-7, -1e-7], target - weights))
    assert slope == pytest.approx((ahead - behind) / 2e-7, rel=1e-4)


@both
@pytest.mark.parametrize("line_search", ["backtracking", "paper"])
@pytest.mark.parametrize("name", ["GarnetMDP", "GarnetMG"])
def test_no_line_searched_step_raises_the_objective(kind, line_search, name):
    for seed in range(5):
        env = gym.make(f"ssbrl/{name}-v0", states=15, branching=2, instance=seed)
        agent = kind(env, features=ssbrl.GaussianFeatures(25, seed=seed), line_search=line_search)
        history = ssbrl.train(agent, ssbrl.sample(env, 100, seed=seed), iterations=12)
        assert (np.diff(history["residual"]) <= 0).all()
        assert ((history["step_size"] >= 0) & (history["step_size"] <= 1)).all()


@both
@pytest.mark.parametrize("seed", range(12))
def test_a_complete_log_with_one_hot_features_gives_the_optimum(kind, seed):
    env = gym.make(
        "ssbrl/GarnetMG-v0", states=10, actions=3, branching=1, sparsity=1, instance=seed
    )
    log = ssbrl.sample(env, 2_000, seed=seed)
    assert log.coverage().fraction == 1
    agent = kind(env)
    assert ssbrl.train(agent, log).status == "converged"
    assert ssbrl.exploitability(env, agent.policy) < 1e-6
    assert ssbrl.exploitability(env, agent.opponent_policy, player=1) < 1e-6


@both
@pytest.mark.parametrize("seed", range(4))
def test_bellman_backups_pass_the_kinks_of_a_deterministic_mdp(kind, seed):
    # The line search alone stalls on three of these.
    env = gym.make("ssbrl/GarnetMDP-v0", states=30, actions=3, branching=1, instance=seed)
    log = ssbrl.sample(env, 1_500, seed=0)
    assert ssbrl.train(agent := kind(log), log, iterations=100).status == "converged"
    assert ssbrl.exploitability(env, agent.policy) < 1e-6


@both
@pytest.mark.parametrize(("terminated", "q"), [(True, 1), (False, 10)])
def test_only_termination_stops_bootstrapping(kind, terminated, q):
    log = ssbrl.Transitions([0], [0], [1.0], [0], terminated=[terminated], discount=0.9)
    ssbrl.train(agent := kind(log), log)
    assert agent.weights.item() == pytest.approx(q)


@both
def test_a_singular_system_gives_finite_weights_and_its_rank(kind):
    env = gym.make("ssbrl/GarnetMG-v0", states=10)
    few = np.random.default_rng(0).normal(size=(10, 2, 2, 3))
    for features, n, rank in [
        (ssbrl.GaussianFeatures(200), 1, 1),
        (few[..., [0, 1, 2, 2]], 200, 3),
    ]:
        agent = kind(env, features=features, ridge=0)
        history = ssbrl.train(agent, ssbrl.sample(env, n, seed=0))
        assert np.isfinite(agent.weights).all()
        assert history["rank"][-1] == rank


@both
def test_zero_rewards_stop_the_line_search_at_once(kind):
    env = gym.make("ssbrl/GarnetMG-v0", sparsity=0)
    history = ssbrl.train(agent := kind(env, features=ssbrl.GaussianFeatures(9)), env, steps=99)
    assert (history.status, len(history), agent.weights.any()) == ("converged", 1, False)


def test_one_hot_features_stay_sparse():
    env = gym.make("ssbrl/GarnetMG-v0", states=10_000)
    history = ssbrl.train(agent := ssbrl.LSPI(env), ssbrl.model_of(env), eval_every=100)
    assert len(agent.weights) == 40_000
    assert history["exploitability"][-1] < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_lspi_balances_cartpole_from_random_actions(seed):
    env = gym.make("CartPole-v1")
    ssbrl.train(agent := balancer(env), env, steps=10_000, seed=seed)
    assert ssbrl.evaluate(env, agent.policy, episodes=3, seed=seed).length.mean >= 475


def test_a_run_that_stalls_where_it_started_says_so():
    env = gym.make("ssbrl/GarnetMDP-v0")
    log, features = ssbrl.sample(env, 400, seed=0), ssbrl.GaussianFeatures(160)
    first = ssbrl.LSPI(env, features=features, ridge=0)
    assert ssbrl.train(first, log).status == "stalled"
    assert first.weights.any()
    with pytest.warns(RuntimeWarning, match="stalled at its starting weights") as caught:
        ssbrl.train(ssbrl.LSPI(env, features=features, ridge=0, initial_weights=first.weights), log)
    assert caught[0].filename == __file__


def test_brmpi_warns_of_its_bias_on_continuous_states():
    env = gym.make("CartPole-v1")
    agent = ssbrl.BRMPI(env, features=ssbrl.PolynomialFeatures(), discount=0.9)
    with pytest.warns(UserWarning, match="biased under stochastic dynamics") as caught:
        ssbrl.train(agent, env, steps=200, seed=0, iterations=1)
    assert caught[0].filename == __file__


@both
def test_hedging_changes_the_policy_and_not_the_weights(kind):
    env = gym.make("ssbrl/GarnetMG-v0")
    agents = [
        kind(env, features=ssbrl.GaussianFeatures(40), hedge=hedge) for hedge in (False, True)
    ]
    for agent in agents:
        ssbrl.train(agent, ssbrl.sample(env, 200, seed=0), iterations=3, seed=0)
    assert_array_equal(agents[0].weights, agents[1].weights)
    assert not np.allclose(agents[0].policy.probabilities, agents[1].policy.probabilities)


@pytest.mark.parametrize(("features", "absorbed"), [(None, 1), (np.eye(2)[None], 2)])
def test_the_hedges_belief_on_a_bandit_worked_by_hand(features, absorbed):
    log = ssbrl.Transitions([0] * 3, [0, 0, 1], [1.0, 3, 4], [0] * 3)
    basis = basis_for(features, log.observation_space, log.action_space, None)
    source, _ = finite_source(basis, 0.0, log, "allow")
    belief = belief_about(np.zeros(2), source, np.random.default_rng(0))
    # The means are 2 and 4, so the misfit and the prior are 10. The repeats show a noise of 2.
    # Of the means' variance, 8/9, each transition that the fit absorbs adds a third.
    precisions = 1 / (10 + (2 + absorbed * 8 / 27) / np.array([2, 1]))
    variances = 1 / (precisions + 1 / 10)
    assert_allclose(belief.centre, variances * precisions * [2, 4])
    draws = np.concatenate(list(belief.played(np.random.default_rng(1), is_game=True)))
    assert_allclose(draws.mean(axis=0), belief.centre)
    assert_allclose(draws.std(axis=0), np.sqrt(variances), rtol=0.35)


def test_hedging_and_the_chosen_ridge_help_on_small_logs():
    hedged, plain = (
        np.mean([paper.errors(seed, "2", each, 6)[-1]["policy_error"] for seed in range(8)])
        for each in (ssbrl.LSPI, "softened LSPI")
    )
    assert hedged < 0.9 * plain


@both
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": np.ones((50, 2, 3))}, r"\(50, 2, 2, d\).*\(50, 2, 3\)"),
        ({"features": np.full((50, 2, 2, 1), np.nan)}, "NaN"),
        ({"features": lambda s: np.ones((3, 3))}, r"\(2, 2, d\).*\(3, 3\)"),
        ({"features": ssbrl.GaussianFeatures(10**6)}, "past the limit of 10,000"),
        ({"initial_weights": [1, 2]}, r"\(200,\).*\(2,\)"),
        ({"ridge": -1}, "ridge"),
        ({"ridge": "best"}, "auto"),
        ({"line_search": "wolfe"}, "backtracking"),
    ],
)
def test_bad_settings_are_refused_before_any_work(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(gym.make("ssbrl/GarnetMG-v0"), **options)


def test_a_table_fits_alike_among_states_that_are_never_logged():
    log = ssbrl.sample(gym.make("ssbrl/GarnetMG-v0", states=6), 100, seed=0)
    columns = (3 * log.observations, log.actions, log.rewards, 3 * log.next_observations)
    options = {"opponent_actions": log.opponent_actions, "discount": log.discount}
    wide = ssbrl.Transitions(*columns, observation_space=gym.spaces.Discrete(18), **options)
    # A first weight in a state that the log lacks must still be shrunk away.
    first = np.arange(72) == 5
    ssbrl.train(dense := ssbrl.LSPI(log, ridge=0.1), log)
    ssbrl.train(spread := ssbrl.LSPI(wide, ridge=0.1, initial_weights=first), wide)
    table = spread.weights.reshape(6, 3, 4)
    assert_allclose(table[:, 0].ravel(), dense.weights, atol=1e-6)
    assert_allclose(table[:, 1:], 0, atol=1e-6)


def test_on_small_logs_the_defaults_beat_the_papers_and_uniform_play_on_average():
    losses = np.zeros(3)
    for seed in range(40):
        env = gym.make("ssbrl/GarnetMG-v0", branching=1, instance=seed)
        agents = [ssbrl.LSPI(env), ssbrl.LSPI(env, ridge=0, hedge=False)]
        for agent in agents:
            ssbrl.train(agent, ssbrl.sample(env, 200, seed=seed), seed=0)
        losses += [ssbrl.exploitability(env, policy) for policy in (*agents, None)]
    assert losses[0] < losses[1:].min()


@both
@pytest.mark.parametrize(
    "options", [{}, {"softened": False}, {"features": lambda state: np.eye(60)[state]}]
)
def test_it_fits_until_a_distant_reward_has_reached_the_start(kind, options):
    log = long_way(60)
    assert ssbrl.train(agent := kind(log, **options), log).status == "converged"
    assert agent.policy.probabilities[:, 1].all()


@both
@pytest.mark.parametrize("is_countable", [True, False])
def test_logged_probabilities_undo_what_the_logger_saw_and_the_log_lacks(kind, is_countable):
    log = confounded(is_countable)
    features = None if is_countable else ssbrl.PolynomialFeatures(degree=1)
    ssbrl.train(agent := kind(log, features=features), log)
    assert agent.discount == 1
    assert agent.policy.predict(log.observations)[0].mean() > 0.9


@pytest.mark.parametrize(("name", "least"), [("FrozenLake-v1", 0.75), ("CliffWalking-v1", -13.01)])
def test_at_a_discount_of_1_it_does_not_dawdle_in_a_loop(name, least):
    env = gym.make(name)
    log = ssbrl.sample(ssbrl.model_of(env, discount=0.9), 20_000, seed=0)
    ssbrl.train(agent := ssbrl.LSPI(log, discount=1), log)
    long_env = gym.make(name, max_episode_steps=1_000)
    assert ssbrl.evaluate(long_env, agent.policy, episodes=100, seed=0).reward.high > least
