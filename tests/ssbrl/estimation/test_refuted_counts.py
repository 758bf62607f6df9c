"""Logs that refute their own counted model, whose estimates must agree with the log."""

import numpy as np
import pytest
from scipy.special import expit

import ssbrl
from ssbrl import Transitions, cross_validate, evaluate
from ssbrl.estimation.markov import check_markov, telling_past
from tests.ssbrl.estimation.test_log_intervals import Fixed
from tests.ssbrl.estimation.test_off_policy import Problem, bandit, width


def is_near(estimate, truth):
    """Say whether the truth is within four standard errors, which is the interval's width."""
    return abs(estimate.mean - truth) <= width(estimate)


def played(step, episodes, limit, *, actions, seed=0, flags_limit=False):
    """Return a log of uniform play from state 0. step(states, actions) gives the next three."""
    rng, rows = np.random.default_rng(seed), []
    live, state = np.arange(episodes), np.zeros(episodes, int)
    for time in range(limit):
        action = rng.integers(actions, size=len(live))
        after, reward, ends = step(state, action, rng)
        if flags_limit and time == limit - 1:
            reward, ends = np.where(ends, reward, reward - 1), ends | True
        rows.append([state, action, reward, after, ends, live])
        live, state = live[~ends], after[~ends]
    *columns, ends, ids = map(np.concatenate, zip(*rows, strict=True))
    return Transitions(*columns, terminated=ends, episodes=ids)


def test_probabilities_that_vary_within_a_state_are_used():
    # The logger saw x, and the log has only its sign. Treating gains 0.3, but looks harmful.
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    treated = rng.random(20_000) < (chances := expit(2 * x).clip(0.1, 0.9))
    rewards = 0.3 * treated - 2 * x + rng.normal(size=20_000)
    logged = np.where(treated, chances, 1 - chances)
    log = bandit(1 * treated, rewards, states=1 * (x > 0), probabilities=logged)
    found = evaluate(log, [[1, 0]] * 2)
    assert found.single_action == 1
    assert is_near(found.gain_over_single, -0.3)
    assert width(found.gain_over_single) < 0.2


@pytest.mark.parametrize("is_table", [False, True])
def test_customers_who_are_watched_for_a_random_time_are_valued_in_full(is_table):
    # Each keeps one arm, and so leaves with chance 0.2 or 0.4. A step pays 1.
    rng = np.random.default_rng(0)
    arms = rng.integers(2, size=2_000)
    stays, watched = rng.geometric(0.2 + 0.2 * arms), rng.geometric(0.15, 2_000)
    ids = np.repeat(np.arange(2_000), np.minimum(stays, watched))
    ends = np.append(ids[1:] != ids[:-1], True) & (stays <= watched)[ids]
    seen = rng.normal(size=len(ids)) if is_table else 0 * ids
    log = Transitions(seen, arms[ids], np.ones(len(ids)), None, episodes=ids, terminated=ends)
    result = cross_validate(Fixed(log, discount=1), log, seed=0)
    assert is_near(result.gain_over_single, 2.5 - 5)
    for found, truth in [(result.value, 2.5), (result.logged, 3.75)]:
        assert is_near(found, truth)
        assert width(found) < truth / 3


@pytest.mark.parametrize("change", ["episode", "time"])
def test_the_logger_is_worth_its_own_returns_though_it_changes(change):
    # Only the third 1 in a row pays, so a logger who drew afresh at each step would earn less.
    times, arms = np.arange(150), np.arange(40)[:, None] % 2
    actions = 1 * np.broadcast_to(arms if change == "episode" else times < 75 + arms, (40, 150))
    after = np.minimum(actions.cumsum(axis=1), 3) * actions
    states, rewards = np.c_[np.zeros(40, int), after[:, :-1]], 1.0 * (after == 3)
    columns = (each.ravel() for each in (states, actions, rewards, after))
    log = Transitions(*columns, episodes=np.arange(6_000) // 150)
    result = cross_validate(Fixed(log, discount=0.95), log, seed=0)
    assert result.logged.mean == pytest.approx(np.mean(rewards @ 0.95**times), abs=0.02)
    assert result.value.mean == pytest.approx(0.95**2 / 0.05, abs=0.02)


@pytest.mark.parametrize("pays", [True, False])
def test_an_outcome_that_hangs_on_the_past_is_still_estimated(pays):
    # The state is the step, and the outcome is the sum of the three actions.
    actions, times = np.random.default_rng(0).integers(2, size=1_800), np.arange(1_800) % 3
    totals = np.repeat(actions.reshape(-1, 3).sum(axis=1), 3)
    ids = np.arange(1_800) // 3
    log = Transitions(times, actions, actions * pays, None, episodes=ids, outcomes=totals)
    assert evaluate(log, [[0, 1]] * 3).chances[3].mean > 0.95
    with pytest.raises(ValueError, match="not Markov"):
        check_markov(log)


def test_a_state_that_is_not_markov_is_refused_by_name_where_episodes_are_long():
    # A step pays for repeating the last action, which the one state does not show.
    actions, ids = np.random.default_rng(0).integers(2, size=4_000), np.arange(4_000) // 40
    log = Transitions(0 * ids, actions, actions == np.roll(actions, 1), None, episodes=ids)
    with pytest.raises(ValueError, match="not Markov.* the last action"):
        evaluate(log, [[0, 1]])
    mended = Transitions(np.roll(actions, 1), actions, log.rewards, None, episodes=ids)
    assert evaluate(mended, [[0, 1]] * 2).reward.mean == pytest.approx(39.5, abs=0.2)


def test_a_reward_that_grows_with_time_is_counted_by_time():
    # Action 1 pays the step's number and 0 ends, so the logger mostly sees the small rewards.
    lengths = np.random.default_rng(0).geometric(0.2, 3_000).clip(max=12)
    ids = np.repeat(np.arange(3_000), lengths)
    times = np.arange(len(ids)) - np.repeat(lengths.cumsum() - lengths, lengths)
    goes_on = times < lengths[ids] - 1
    log = Transitions(0 * ids, 1 * goes_on, times * goes_on, None, episodes=ids)
    truth = sum(time * 0.5 ** (time + 1) for time in range(11))
    assert evaluate(log, None).reward.mean == pytest.approx(truth, abs=0.03)


def test_an_action_that_pays_later_is_named_before_the_reward_that_it_gave_up():
    waits, times = np.repeat(np.arange(200) % 2, 2), np.arange(400) % 2
    rewards = np.where(times, 3 * waits, 1 - waits)
    log = Transitions(times, waits * (1 - times), rewards, None, episodes=np.arange(400) // 2)
    assert telling_past(log) == "the last action"


def test_markov_logs_raise_no_alarm():
    for seed in range(10):
        problem = Problem(seed, ending=0.02 * (1 + seed), cost=1.0)
        assert telling_past(problem.log(30 * (1 + seed), seed, limit=40, flags_limit=True)) is None


def test_a_sum_added_to_every_ending_changes_no_gain():
    log = Problem(7).log(150, 0)
    found = []
    for shift in (0, 1_000):
        columns = (log.observations, log.actions, log.rewards + shift * log.terminated)
        shifted = Transitions(
            *columns, log.next_observations, terminated=log.terminated, episodes=log.episodes
        )
        gain = cross_validate(Fixed(shifted, discount=1), shifted, seed=0).gain
        found.append([gain.low, gain.high])
    assert found[1] == pytest.approx(found[0], abs=1e-6)


def test_a_time_limit_that_pays_does_not_thin_the_other_steps():
    # Only action k climbs rung k. The third pays 1, and step 30 ends with -1.
    def climb(rungs, actions, _):
        after = rungs + (actions == rungs)
        return after, 1.0 * (after == 3), after == 3

    log = played(climb, 1_000, 30, actions=10, flags_limit=True)
    result = cross_validate(ssbrl.ModelBasedMinimax(log, discount=0.99), log, seed=0)
    assert result.value.mean == pytest.approx(0.99**2, abs=0.005)
    assert evaluate(log, np.eye(10)[[9] * 4]).reward.mean == pytest.approx(-1, abs=0.02)


def test_long_episodes_of_the_policy_itself_support_it():
    def wander(states, actions, rng):
        return rng.integers(100, size=len(states)), (states + actions) % 2.0, states < 0

    found = evaluate(played(wander, 100, 1_000, actions=4, flags_limit=True), None).reward
    assert found.mean == pytest.approx(499, abs=1)
    assert width(found) < 3


def test_a_few_long_episodes_are_many_laps():
    def advance(places, actions, rng):
        moves = (actions == 0) & (rng.random(len(places)) < 0.8)
        return (places + moves) % 3, 1.0 * (moves & (places == 2)), places < 0

    log = played(advance, 20, 50, actions=4)
    found = cross_validate(ssbrl.ModelBasedMinimax(log, discount=0.99), log, seed=0).value
    step = 0.8 * 0.99 / (1 - 0.2 * 0.99)  # the discount over the time to the next place
    assert is_near(found, step**3 / 0.99 / (1 - step**3))
    assert width(found) < 8
