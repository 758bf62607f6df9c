"""Estimates from a log, against closed forms and small linear systems."""

from dataclasses import astuple
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import ssbrl
from ssbrl import Preference, Transitions, compare, cross_validate, evaluate
from ssbrl.estimation.provenance import marks_of

STATES, ACTIONS = 6, 3


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


def width(estimate):
    return estimate.high - estimate.low


def bandit(actions, rewards, *, states=None, **more):
    states = np.zeros(len(actions), int) if states is None else states
    return Transitions(states, actions, rewards, states, terminated=np.ones(len(actions)), **more)


class Problem:
    """Random moves among STATES states, and into three endings that pay 0, 1 and 2."""

    def __init__(self, seed, *, ending=0.2, cost=0.0):
        rng, self.cost = np.random.default_rng(seed), cost
        parts = [rng.dirichlet(np.full(size, 0.4), (STATES, ACTIONS)) for size in (STATES, 3)]
        self.moves = np.concatenate([(1 - ending) * parts[0], ending * parts[1]], axis=2)
        self.costs = cost * rng.random((STATES, ACTIONS))
        self.policy = rng.dirichlet(np.full(ACTIONS, 0.5), STATES)

    def value(self, policy, *, discount=1.0, limit=2_000):
        values = np.zeros(STATES)
        for _ in range(limit):
            q = self.moves @ np.r_[discount * values, 0, 1, 2] - self.costs
            values = (policy[:STATES] * q).sum(axis=1)
        return values[0]

    def chances(self, policy):
        step = np.einsum("sa,sat->st", policy[:STATES], self.moves)
        return np.linalg.solve(np.eye(STATES) - step[:, :STATES], step[:, STATES:])[0]

    def log(self, episodes, seed, *, limit=10**6, flags_limit=False):
        rng, rows = np.random.default_rng(seed), []
        live, state = np.arange(episodes), np.zeros(episodes, int)
        while len(live) and len(rows) < limit:
            action = rng.integers(ACTIONS, size=len(live))
            ladder = self.moves[state, action].cumsum(axis=1)
            after = (ladder < rng.random((len(live), 1))).sum(axis=1)
            ends = (after >= STATES) | (flags_limit and len(rows) == limit - 1)
            rows.append([live, state, action, after, ends])
            live, state = live[~ends], after[~ends]
        ids, state, action, after, ends = map(np.concatenate, zip(*rows, strict=True))
        rewards = (after - STATES).clip(0) - self.costs[state, action]
        outcomes = None if flags_limit else np.where(ends, after - STATES, None)
        return Transitions(
            state, action, rewards, after, terminated=ends, episodes=ids, outcomes=outcomes
        )


class Counting(ssbrl.BatchAgent):
    """Trusts the counted model, and so is fooled by every lucky episode."""

    def __init__(self, source, *, discount=None, preference=None):
        super().__init__(source, discount=discount)
        self.preference, self.table = preference, None

    def fit(self, log):
        shape = (log.observation_space.n, log.action_space.n)
        cells, values = log.states * shape[1] + log.action_numbers, np.zeros(shape[0])
        counts = np.bincount(cells, minlength=np.prod(shape))
        for _ in range(20):
            later = np.where(log.terminated, 0, self.discount * values[log.next_states])
            q = np.bincount(cells, log.rewards + later, len(counts)) / counts.clip(1)
            q = np.where(counts, q, -9).reshape(shape)
            values = q.max(axis=1)
        self.table = np.eye(shape[1])[q.argmax(axis=1)]

    @property
    def policy(self):
        return ssbrl.TabularPolicy(self.table)


def test_one_step_weights_each_actions_mean_and_its_error():
    rng = np.random.default_rng(0)
    samples = [rng.normal(1, 1, 4_000), rng.normal(3, 2, 1_000)]
    found = evaluate(bandit(np.repeat([0, 1], [4_000, 1_000]), np.hstack(samples)), [[0.25, 0.75]])
    assert found.reward.mean == pytest.approx(0.25 * samples[0].mean() + 0.75 * samples[1].mean())
    error = np.hypot(0.25 * stats.sem(samples[0]), 0.75 * stats.sem(samples[1]))
    assert 1 <= width(found.reward) / (2 * 1.96 * error) < 1.1
    assert found.effective_episodes == pytest.approx(1 / (0.25**2 / 4_000 + 0.75**2 / 1_000), 1e-3)
    assert (found.support, len(found.returns), found.outcomes) == (1, 0, [])


def test_an_unbroken_run_of_successes_gets_wilsons_interval():
    log = bandit(np.arange(400) % 2, np.arange(400) % 2)
    wilson = stats.binomtest(200, 200).proportion_ci(method="wilson")
    assert astuple(evaluate(log, [[0, 1]]).reward) == pytest.approx((1, wilson.low, 1), abs=5e-4)


def test_a_prize_seen_once_leaves_room_for_five():
    rewards = 1_000.0 * (np.arange(1_000) == 0)
    assert 5 < evaluate(bandit(np.zeros(1_000, int), rewards), None).reward.high < 6.5


def test_outcomes_margins_and_returns_match_the_linear_system():
    problem, phi = Problem(2), np.array([[0, 1, -0.5], [-1, 0, 1], [0.5, -1, 0]])
    log, uniform = problem.log(20_000, 0), np.full((STATES, ACTIONS), 1 / 3)
    p, q = problem.chances(problem.policy), problem.chances(uniform)
    assert evaluate(log, problem.policy).distribution == pytest.approx(p, abs=0.02)
    by_return = np.sign(np.arange(3)[:, None] - np.arange(3))
    backwards = Preference(phi[::-1, ::-1], labels=["2", "1", "0"])
    for given, matrix in [(backwards, phi), (lambda x, y: phi[x, y], phi), (None, by_return)]:
        found = compare(log, problem.policy, None, preference=given)
        truths = [p @ each @ q for each in (matrix, matrix > 0, matrix == 0, matrix < 0)]
        assert [each[0] for each in astuple(found)[:4]] == pytest.approx(truths, abs=0.02)
        assert 0.005 < width(found.margin) < 0.06


def test_the_higher_return_counts_what_was_paid_on_the_way():
    # The first step pays 0 or 3 by action, and the second a coin's 0 or 2.
    rng = np.random.default_rng(0)
    first, coin = rng.integers(2, size=(2, 2_000))
    actions, rewards = np.c_[first, 0 * first].ravel(), np.c_[3 * first, 2 * coin].ravel()
    states = np.tile([0, 1], 2_000)
    log = Transitions(states, actions, rewards, 1 - states, terminated=states)
    found = compare(log, [[0, 1], [1, 0]], [[0.5, 0.5], [1, 0]])
    means = [found.win.mean, found.tie.mean, found.loss.mean]
    assert means == pytest.approx([5 / 8, 1 / 4, 1 / 8], abs=0.01)


@pytest.mark.parametrize(("same_start", "margin"), [(True, 0.1), (False, -0.15)])
def test_like_is_compared_with_like(same_start, margin):
    # A mild case ends at 2. A severe one ends at 1 under A, and at 0 or 4 under B.
    severe, treated = np.repeat([0, 1], 1_000), np.tile([0, 1], 1_000)
    ranks = np.where(severe, np.where(treated, 4 * (np.arange(2_000) % 5 < 2), 1), 2)
    log = bandit(treated, None, states=severe, outcomes=ranks, same_start=same_start)
    asked = set()
    found = compare(
        log, [[1, 0]] * 2, [[0, 1]] * 2, preference=lambda x, y: asked.add(x) or np.sign(x - y)
    )
    assert found.margin.mean == pytest.approx(margin, abs=1e-3)
    assert (2 in asked) != same_start


@pytest.mark.parametrize("flags_limit", [False, True])
def test_a_time_limit_ends_the_return_whether_or_not_it_is_flagged(flags_limit):
    problem = Problem(3, ending=0.05, cost=1.0)
    found = evaluate(problem.log(5_000, 0, limit=6, flags_limit=flags_limit), problem.policy)
    assert found.reward.mean == pytest.approx(problem.value(problem.policy, limit=6), abs=0.08)
    assert found.length.mean == pytest.approx((1 - 0.95**6) / 0.05, abs=0.1)


def test_a_flagged_time_limit_is_not_taken_for_a_chance_of_ending():
    # Action 1 moves on to a state that pays 1 a step. Every episode is flagged after 3 steps.
    actions = np.random.default_rng(0).integers(2, size=(400, 3))
    after = np.maximum.accumulate(actions, axis=1)
    states, ends = np.c_[np.zeros(400, int), after[:, :2]].ravel(), np.tile([0, 0, 1], 400)
    log = Transitions(states, actions.ravel(), states, after.ravel(), terminated=ends)
    assert evaluate(log, [[0, 1]] * 2).reward.mean == pytest.approx(2, abs=1e-3)


def test_an_interval_allows_for_a_time_limit_that_the_logger_never_met():
    # Action 1 pays 1, and goes on with chance 0.95. The logger soon stops, by action 0.
    rng = np.random.default_rng(0)
    actions, zeros = rng.integers(2, size=8_000), np.zeros(8_000, int)
    ends = (actions == 0) | (rng.random(8_000) < 0.05)
    found = evaluate(Transitions(zeros, actions, actions, zeros, terminated=ends), [[0, 1]]).reward
    assert found.mean == pytest.approx(20, rel=0.15)
    assert covers(found, (1 - 0.95**20) / 0.05)


def test_choices_that_chance_left_out_are_valued_like_those_logged_once():
    # In each of many states, four actions pay 0. The logger mostly takes a fifth, which pays 1.
    rng = np.random.default_rng(0)
    actions = rng.choice(5, 4_000, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    log = bandit(actions, actions == 0, states=np.arange(4_000) % 500)
    found = evaluate(log, np.tile([0.2] * 5, (500, 1))).reward
    assert found.mean == pytest.approx(0.2, abs=0.04)
    assert covers(found, 0.2)


def test_an_action_that_the_logger_avoids_widens_warns_and_then_refuses():
    log = bandit(np.arange(2_000) % 2, np.arange(2_000) % 4 < 2)
    with pytest.warns(UserWarning, match="supports 90%.* above all 2 in state 0"):
        found = evaluate(log, [[0.45, 0.45, 0.1]])
    assert found.support == pytest.approx(0.9)
    assert found.reward.low < 0.44 < 0.56 < found.reward.high
    with pytest.raises(ValueError, match="supports 50%.* above all 2 in state 0"):
        evaluate(log, [[0.25, 0.25, 0.5]])


def test_a_policy_that_never_ends_is_refused():
    zeros, stops = np.zeros(400, int), np.arange(400) % 2
    with pytest.raises(ValueError, match="does not show its episodes ending.* state 0"):
        evaluate(Transitions(zeros, stops, zeros - 1, zeros, terminated=stops), [[1, 0]])


def test_a_game_is_against_the_logged_opponent_or_a_given_one():
    rows, columns = np.repeat([0, 1], 400), np.tile([0, 0, 0, 1], 200)
    log = bandit(rows, np.array([[3, -1], [-2, 1]])[rows, columns], opponent_actions=columns)
    for options, value in [
        ({}, 2),
        ({"opponent": [[0, 1]]}, -1),
        ({"player": 1}, -0.5),
        ({"player": 1, "opponent": [[0, 1]]}, 2),
    ]:
        assert evaluate(log, [[1, 0]], **options).reward.mean == pytest.approx(value)


def test_an_agent_in_the_second_seat_plays_its_second_policy():
    rows, columns = np.repeat([0, 1], 40), np.tile([0, 1], 40)
    log = bandit(rows, rows - 3 * columns + 9, opponent_actions=columns)
    agent = SimpleNamespace(policy=[[1, 0]], opponent_policy=ssbrl.TabularPolicy([[0, 1]]))
    assert evaluate(log, agent, player=1).reward.mean == pytest.approx(-6.5)


def test_every_form_of_policy_is_read():
    problem = Problem(4, cost=0.5)
    log, tables = problem.log(500, 0), [np.eye(ACTIONS)[[each] * STATES] for each in (0, 2)]
    first, second = (evaluate(log, table).reward.mean for table in tables)
    mixture = ssbrl.MixturePolicy(map(ssbrl.TabularPolicy, tables), [0.25, 0.75])
    assert evaluate(log, mixture).reward.mean == pytest.approx(0.25 * first + 0.75 * second)
    for same in (
        np.eye(ACTIONS)[[0] * 20],
        SimpleNamespace(predict=lambda x: (0, None)),
        lambda x: 0,
    ):
        assert evaluate(log, same).reward.mean == pytest.approx(first)
    rng = np.random.default_rng(0)
    for drawing in (
        SimpleNamespace(predict=lambda x: (rng.integers(3), None)),
        lambda x: rng.integers(3),
    ):
        with pytest.raises(ValueError, match="needs a policy's probabilities"):
            evaluate(log, drawing)


def test_a_policy_is_shown_the_observations_of_a_nested_space():
    space = gym.spaces.Dict(row=gym.spaces.Discrete(4), column=gym.spaces.Discrete(4))
    lake = gym.make("FrozenLake-v1")
    nested = gym.wrappers.TransformObservation(
        lake, lambda x: {"row": x // 4, "column": x % 4}, space
    )
    plain, log = (ssbrl.collect(each, steps=3_000, seed=0) for each in (lake, nested))
    expected = evaluate(plain, lambda state: 1 + (state % 4 < 2)).length.mean

    def rule(place):
        return 1 + (place["column"] < 2)

    for policy in (rule, SimpleNamespace(predict=lambda place: (rule(place), None))):
        assert evaluate(log, policy).length.mean == pytest.approx(expected)


def test_names_and_masks_are_followed():
    masks = np.tile([[True, True, False]], (90, 1))
    log = bandit(np.arange(90) % 2, np.arange(90) % 2, states=["ward"] * 90, masks=masks)
    assert evaluate(log, None).reward.mean == pytest.approx(0.5)
    assert evaluate(log, log.behaviour()).reward.mean == pytest.approx(0.5)


def guessing(episodes, seed, *, length=3, right=0.5, bonus=0):
    """Each step pays 1 for naming the sign of a new number, and twice the number in any case."""
    rng = np.random.default_rng(seed)
    x, is_right = rng.normal(size=(episodes, length + 1)), rng.random(episodes * length) < right
    now, ends = x[:, :-1].ravel(), np.arange(episodes * length) % length == length - 1
    chances = np.where(is_right, right, 1 - right)
    actions, after = 1 * ((now > 0) == is_right), x[:, 1:].ravel()
    rewards = is_right + 2 * now + bonus
    return Transitions(now, actions, rewards, after, terminated=ends, probabilities=chances)


KNOWING = SimpleNamespace(predict=lambda x: (int(x[0] > 0), None))


def test_continuous_states_are_weighted_by_the_logged_probabilities():
    found = evaluate(guessing(1_000, 0, right=0.8, length=2, bonus=10), KNOWING)
    # The two numbers add an error of 0.09. Weights without values would make that 0.5.
    assert found.reward.mean == pytest.approx(22, abs=0.3)
    assert width(found.reward) < 0.5
    assert found.effective_episodes == pytest.approx(1_000 * 2 / (1 / 0.8 + 1 / 0.64), rel=0.1)


def test_probabilities_serve_finite_states_that_never_repeat():
    actions = np.random.default_rng(0).integers(2, size=1_000)
    unique, policy = {"states": np.arange(1_000)}, np.tile([0, 1], (1_000, 1))
    unique["observation_space"] = gym.spaces.Discrete(1_000)
    with pytest.raises(ValueError, match="too few steps show"):
        evaluate(bandit(actions, actions, **unique), policy)
    found = evaluate(bandit(actions, actions, **unique, probabilities=[0.5] * 1_000), policy)
    assert found.reward.mean == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: evaluate(guessing(50, 0, length=20), KNOWING), "seldom or never took"),
        (lambda: evaluate(guessing(50, 0, right=1), None), "seldom or never did"),
        (lambda: evaluate(bandit([0] * 9, [0] * 9), None), "at least 10 episodes.* has 9"),
        (lambda: evaluate(bandit([0] * 95 + [1] * 5, [0] * 100), [[0, 1]]), "only 5.. effective"),
        (lambda: evaluate(ssbrl.sample(gym.make("ssbrl/GarnetMDP-v0"), 99), None), "no episodes"),
        (lambda: evaluate(bandit([0] * 20, [0] * 20), None, opponent=[[1]]), "needs a game"),
        (lambda: evaluate(bandit([0] * 20, [0] * 20), None, player=1), "player must be"),
        (lambda: compare(bandit([0] * 20, None, outcomes=[0] * 20), None, None), "preference="),
        (lambda: compare(bandit([0] * 20, [0] * 20), None, None, preference=max), "`outcomes`"),
        (lambda: compare(gym.make("FrozenLake-v1"), None, None, preference=max), "WithOutcomes"),
        (lambda: cross_validate(None, bandit([0], [0])), "takes an ssbrl agent"),
        (lambda: cross_validate(Counting(log := bandit([0] * 20, [0] * 20)), log, folds=21), "20"),
    ],
)
def test_what_cannot_be_answered_is_refused_by_name(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()


def test_no_luck_that_chose_a_policy_reaches_its_score():
    # The first action only picks a state, where a fair coin decides. Counting claims about 0.6.
    results = []
    for seed in range(30):
        rng, zeros = np.random.default_rng(seed), np.zeros(600, int)
        door, coin = rng.integers(10, size=600), rng.integers(2, size=600)
        columns = [(zeros, 1 + door), (door, zeros), (zeros, coin), (1 + door, zeros)]
        log = Transitions(*(np.c_[pair].ravel() for pair in columns), terminated=[0, 1] * 600)
        results.append(cross_validate(Counting(log, discount=1), log, seed=seed))
    assert np.mean([each.value.mean for each in results]) == pytest.approx(0.5, abs=0.05)
    assert sum(covers(each.value, 0.5) for each in results) >= 26
    assert sum("does not show an improvement" in each.verdict for each in results) >= 26


def test_cross_validation_values_what_is_learnt_at_the_agents_discount():
    problem = Problem(5, ending=0.1, cost=1.0)
    log, uniform = problem.log(2_000, 0, limit=8), np.full((STATES, ACTIONS), 1 / 3)
    agent = Counting(log, discount=0.8)
    result = cross_validate(agent, log, seed=0)
    assert agent.table is None
    assert result == cross_validate(agent, log, seed=0)
    ssbrl.train(agent, log)
    value, logged = (problem.value(each, discount=0.8) for each in (agent.table, uniform))
    means = [result.value.mean, result.logged.mean, result.gain.mean]
    assert means == pytest.approx([value, logged, value - logged], abs=0.08)
    assert (result.measure, result.against, result.chances) == ("return", None, {})
    assert str(result).endswith("The log shows an improvement on the logged behaviour.")


def test_under_a_preference_the_gain_is_a_margin():
    # The agent seeks the high endings, which this preference ranks lowest.
    problem, preference = Problem(6), Preference.dominance([2, 1, 0])
    log = problem.log(4_000, 0)
    agent = Counting(log, discount=1, preference=preference)
    result = cross_validate(agent, log, seed=0)
    ssbrl.train(agent, log)
    p, q = problem.chances(agent.table), problem.chances(np.full((STATES, ACTIONS), 1 / 3))
    assert result.gain.mean == pytest.approx(p @ preference.matrix @ q, abs=0.05)
    means = [[each.mean for each in pair] for pair in result.chances.values()]
    assert means == pytest.approx(np.c_[p, q], abs=0.04)
    assert result.measure == "margin"
    assert "is worse than the logged behaviour" in result.verdict


def test_in_a_game_the_result_names_the_opponent():
    rows, columns = np.repeat([0, 1], 400), np.tile([0, 0, 0, 1], 200)
    log = bandit(rows, np.array([[3, 2], [-2, 1]])[rows, columns], opponent_actions=columns)
    result = cross_validate(Counting(log, discount=1), log, seed=0)
    assert [result.value.mean, result.gain.mean] == pytest.approx([2.75, 2], abs=0.02)
    assert result.verdict.endswith("against the logged opponent.")


def test_a_learnt_mixture_follows_one_member_for_a_whole_episode():
    # The second step pays for repeating the first. Mixing afresh in each state would earn 1.75.
    class Mixing(Counting):
        @property
        def policy(self):
            share = self.rng.uniform(0.24, 0.26)
            tables = (ssbrl.TabularPolicy(np.eye(2)[[each] * 3]) for each in (0, 1))
            return ssbrl.MixturePolicy(tables, [share, 1 - share])

    first, second = np.random.default_rng(0).integers(2, size=(2, 1_000))
    zeros, paid = 0 * first, (first == second) * (1 + 2 * first)
    columns = [(zeros, 1 + first), (first, second), (zeros, paid), (1 + first, zeros)]
    log = Transitions(*(np.c_[pair].ravel() for pair in columns), terminated=[0, 1] * 1_000)
    result = cross_validate(Mixing(log, discount=1), log, seed=0)
    assert result.value.mean == pytest.approx(0.25 * 1 + 0.75 * 3, abs=0.03)


def test_the_advice_on_a_preference_for_an_env_can_be_followed():
    env = gym.make("ssbrl/GardnerDice-v0")
    own, best = env.unwrapped.preference, ssbrl.solve(env).policy.greedy()
    backwards = Preference(-own.matrix, labels=own.labels)
    with pytest.raises(ValueError, match="preference is for a log") as refusal:
        compare(env, best, None, preference=backwards)
    advice = str(refusal.value).rpartition(", ")[2].removesuffix(".")
    turned = eval(advice, vars(ssbrl) | {"env": env, "preference": backwards})
    margins = [compare(each, best, None, episodes=50, seed=0).margin.mean for each in (env, turned)]
    assert margins[0] == -margins[1] != 0


def test_each_fold_has_its_own_copy_of_an_array_argument():
    seen = []

    class Tallying(Counting):
        def __init__(self, source, *, tally):
            super().__init__(source, discount=1)
            self.tally = tally

        def fit(self, log):
            seen.append(self.tally[0])
            self.tally += 1
            super().fit(log)

    log = bandit(np.arange(100) % 2, np.arange(100) % 3)
    ssbrl.train(agent := Tallying(log, tally=np.zeros(1)), log)
    cross_validate(agent, log, folds=3, seed=0)
    assert seen == [0] * 4


@pytest.mark.parametrize("kind", [ssbrl.ModelBasedMinimax, Counting])
def test_a_policy_is_not_scored_on_the_log_that_chose_it(kind, tmp_path):
    rng = np.random.default_rng(0)
    log, fresh = (bandit(rng.integers(4, size=200), rng.normal(size=200)) for _ in range(2))
    ssbrl.train(agent := kind(log, discount=1), log, seed=0)
    ssbrl.save(agent.policy, tmp_path / "policy.ssbrl")
    for learnt in (agent, agent.policy, ssbrl.load(tmp_path / "policy.ssbrl")):
        with pytest.raises(ValueError, match="cross_validate"):
            evaluate(log, learnt)
        with pytest.raises(ValueError, match="cross_validate"):
            compare(log, None, learnt)
    assert abs(evaluate(fresh, agent.policy).reward.mean) < 0.5
    assert evaluate(log, log.behaviour()).reward.mean == pytest.approx(log.rewards.mean(), abs=0.01)


def test_the_steps_that_chose_a_policy_are_known_in_any_order_or_part():
    rng = np.random.default_rng(0)
    actions, rewards = rng.integers(4, size=1_000), rng.normal(size=1_000)
    policy = ssbrl.TabularPolicy([[1, 0, 0, 0]])
    policy.learnt_from = tuple(marks_of(bandit(actions[:500], rewards[:500])))
    for rows in (rng.permutation(500), slice(300), slice(None)):
        with pytest.raises(ValueError, match="cross_validate"):
            evaluate(bandit(actions[rows], rewards[rows]), policy)
    assert evaluate(bandit(actions[500:], rewards[500:]), policy).support == 1
    # Other coins have the same few steps, and are another log all the same.
    policy.learnt_from = tuple(marks_of(bandit(actions[:500], rewards[:500] > 0)))
    assert evaluate(bandit(actions[500:], rewards[500:] > 0), policy).support == 1


def test_the_best_single_action_is_found_and_set_against_the_policy():
    # Action 0 pays 1 in the first state and action 1 pays 3 in the second. Action 2 pays 1.2.
    states, actions = np.arange(600) % 2, np.arange(600) % 3
    log = bandit(actions, np.array([[1, 0, 1.2], [0, 3, 1.2]])[states, actions], states=states)
    found = evaluate(log, [[1, 0, 0], [0, 1, 0]])
    assert found.single_action == 1
    assert [found.reward.mean, found.gain_over_single.mean] == pytest.approx([2, 0.5])
    assert astuple(evaluate(log, [[0, 1, 0]] * 2).gain_over_single) == (0, 0, 0)
    learnt = cross_validate(Counting(log, discount=1), log, seed=0)
    assert (learnt.single_action, learnt.gain_over_single.mean) == (1, pytest.approx(0.6))
    assert "Gain over always taking 1" in str(learnt)
    # Its 1 or 3 beats action 1's 0 or 3 by a quarter, but only splits with action 2's sure 1.2.
    match = compare(log, [[1, 0, 0], [0, 1, 0]], None)
    assert (match.single_action, match.gain_over_single.mean) == (2, pytest.approx(0, abs=1e-3))


def test_an_action_that_is_not_always_available_is_not_given_to_everyone():
    states, actions = np.arange(400) % 2, np.arange(400) % 4 == 3
    log = bandit(1 * actions, 1 * actions, states=states, masks=np.c_[states >= 0, states > 0])
    assert evaluate(log, None).single_action == 0


def test_a_function_that_is_right_four_times_in_five_gives_a_margin_of_three_fifths():
    rng, actions = np.random.default_rng(0), np.arange(1_000) % 2
    log = bandit(actions, None, outcomes=actions)

    def noisy(x, y):
        return np.sign(x - y) * (1 if rng.random() < 0.8 else -1)

    margin = compare(log, [[0, 1]], [[1, 0]], preference=noisy).margin
    assert margin.mean == pytest.approx(0.6, abs=0.08)
    assert 0 < width(margin) < 0.2


def test_a_rival_from_a_log_is_the_best_reply_to_the_policy_and_not_to_the_logger():
    # Against the logger, who mostly plays the first row, the second column would be best.
    rng, payoffs = np.random.default_rng(0), np.array([[3, -1], [-2, 1]])
    rows, columns = 1 * (rng.random(2_000) < 0.2), rng.integers(2, size=2_000)
    log = bandit(rows, payoffs[rows, columns], opponent_actions=columns)
    for policy, player, reply, margin in [
        ([[0.2, 0.8]], 0, 0, 1),
        ([[0, 1]], 1, 1, 1),
        (None, 0, 1, 0),
    ]:
        found = ssbrl.challenge(log, policy, player=player, seed=0)
        assert found.policy.predict(0)[0] == reply
        assert found.margin.mean == pytest.approx(margin, abs=0.02)


def test_outside_a_game_a_rival_from_a_log_has_its_gain_over_the_policy():
    problem = Problem(5, ending=0.3, cost=1.0)
    found = ssbrl.challenge(problem.log(3_000, 0), problem.policy, seed=0)
    gain = problem.value(found.policy.probabilities) - problem.value(problem.policy)
    assert gain > 0.3
    assert found.margin.mean == pytest.approx(gain, abs=width(found.margin))
