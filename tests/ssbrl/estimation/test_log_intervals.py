"""The width of intervals from a log, against closed forms and the spread of their errors."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import ssbrl
from ssbrl import Transitions, compare, cross_validate, evaluate
from ssbrl.estimation.intervals import Linearised
from tests.ssbrl.estimation.test_off_policy import Counting, Problem, bandit, width


class Fixed(ssbrl.BatchAgent):
    """Takes the last action, whatever the log."""

    def fit(self, log):
        yield {}

    @property
    def policy(self):
        return SimpleNamespace(predict=lambda x: (self.action_space.n - 1, None))


def error_of(estimate):
    return width(estimate) / (2 * 1.96)


@pytest.mark.parametrize("is_continuous", [False, True])
def test_the_logger_gets_the_interval_of_its_own_discounted_returns(is_continuous):
    # One coin picks a start that pays 0 or 1, and another a second state that pays 0 or 4.
    first, second = np.random.default_rng(0).integers(2, size=(2, 2_000))
    states = np.c_[first, 2 + second].ravel() + 0.5 * is_continuous
    rewards, ones = np.c_[first, 4 * second].ravel(), np.ones(4_000, int)
    ids = np.arange(4_000) // 2
    log = Transitions(states, 0 * ones, rewards, None, episodes=ids, probabilities=ones)
    logged = cross_validate(Fixed(log, discount=0.25), log, seed=0).logged
    assert logged.mean == pytest.approx(np.mean(first + second))
    assert 1 <= error_of(logged) / stats.sem(first + second) < 1.1


@pytest.mark.filterwarnings("ignore:The log supports")
def test_intervals_are_as_wide_as_the_errors_however_long_the_episodes():
    scores = []
    for ending, episodes in [(0.3, 150), (0.05, 60)]:
        problem = Problem(1, ending=ending, cost=0.2)
        whole, truth = problem.log(125 * episodes, 0), problem.value(problem.policy)
        for part in np.arange(125 * episodes).reshape(125, -1):
            found = evaluate(whole.of_episodes(part), problem.policy).reward
            scores.append((found.mean - truth) / error_of(found))
    # Over 250 logs this has a spread of 0.05, a little below 1. An 85% interval adds a third.
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.08


def test_a_gain_allows_for_the_luck_that_chose_between_equal_actions():
    # Each fold's policy takes the action that was luckier in the others, so their scores covary.
    class Luckier(Fixed):
        def fit(self, log):
            self.best = int(
                log.rewards[log.actions == 1].mean() > log.rewards[log.actions == 0].mean()
            )

        @property
        def policy(self):
            return ssbrl.TabularPolicy(np.eye(2)[[self.best]])

    rng, scores = np.random.default_rng(0), []
    for seed in range(150):
        log = bandit(np.arange(200) % 2, rng.normal(size=200))
        gain = cross_validate(Luckier(log, discount=1), log, seed=seed).gain
        scores.append(1.96 * gain.mean / (gain.mean - gain.low))
    # This has a spread of 0.05. With no such allowance it is a fifth higher.
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.08


def test_a_margin_that_only_the_start_decides_has_the_error_of_the_starts():
    starts, actions = np.repeat([0, 1], 2_000), np.tile([0, 1], 2_000)
    log = bandit(actions, actions == starts, states=starts, same_start=True)
    margin = compare(log, [[1, 0]] * 2, [[0, 1]] * 2).margin
    assert error_of(margin) == pytest.approx(stats.sem(1 - 2 * starts), rel=0.1)


def test_the_chance_of_a_win_counts_choices_that_chance_left_out():
    # Uniform play is paid a fifth of the time, and so beats itself with chance 0.2 * 0.8.
    actions = np.random.default_rng(0).choice(5, 8_000, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    log = bandit(actions, actions == 0, states=np.arange(8_000) % 1_000)
    assert compare(log, None, None).win.mean == pytest.approx(0.16, abs=0.025)


def test_a_learner_that_is_still_improving_gets_room_above_its_folds():
    # With two folds, each policy has learnt from half as much as the whole log's.
    rng = np.random.default_rng(0)
    states, actions = rng.integers(300, size=12_000), rng.integers(2, size=12_000)
    log = bandit(actions, rng.normal(0.3 * actions), states=states)
    gain = cross_validate(Counting(log, discount=1), log, folds=2, seed=0).gain
    assert gain.high - gain.mean > 1.5 * (gain.mean - gain.low)


def test_a_negated_estimate_has_the_mirrored_interval():
    lopsided = Linearised(1.0, np.full(50, 0.01), np.array([0, 0.3]), np.array([0.1, 0]), 50)
    own, mirrored = (each.estimate(0.95, (-9, 9)) for each in (lopsided, lopsided * -1))
    assert (mirrored.low, mirrored.high) == pytest.approx((-own.high, -own.low))
