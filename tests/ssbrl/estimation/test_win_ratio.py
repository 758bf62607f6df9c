"""The net benefit and the win ratio, against a plain count over all pairs of patients."""

from dataclasses import astuple

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ssbrl
from ssbrl import Transitions, compare
from ssbrl.estimation.choices import always
from ssbrl.estimation.evidence import Evidence
from ssbrl.estimation.margins import LoggedOutcomes
from ssbrl.estimation.steps import Steps
from tests.ssbrl.estimation.test_log_intervals import Fixed, error_of
from tests.ssbrl.estimation.test_off_policy import bandit
from tests.ssbrl.estimation.test_refuted_counts import is_near

PRIORITIES = ssbrl.Priorities(["died", "score"], lower=["died"], by={"score": 0.5})


def patients(count, seed, treating):
    """The frail do worse, and the drug helps everyone. treating: from frailty to its chance."""
    rng = np.random.default_rng(seed)
    frailty = rng.normal(size=count)
    treated = rng.random(count) < treating(frailty)
    died = rng.random(count) < expit(frailty - 1.5 - 0.5 * treated)
    score = rng.normal(0.4 * treated - frailty)
    return pd.DataFrame(
        {"frailty": frailty, "action": 1 * treated, "died": 1 * died, "score": score}
    )


def read(frame, observation):
    outcomes = frame[["died", "score"]]
    return Transitions(frame[observation], frame.action, None, None, outcomes=outcomes)


def verdicts(first, second):
    """Return [endpoint, first, second]: 1 or -1 at the endpoint that decides a pair."""
    died, score = (np.subtract.outer(first[x].values, second[x].values) for x in ("died", "score"))
    return np.array([-died, np.sign(score) * (died == 0) * (np.abs(score) >= 0.5)])


def test_a_trial_gives_the_plain_count_and_the_error_of_its_patients_mean_margins():
    frame = patients(2_500, 0, lambda _: 0.4)
    found = compare(read(frame, []), lambda _: 1, lambda _: 0, preference=PRIORITIES)
    by_endpoint = verdicts(frame[frame.action == 1], frame[frame.action == 0])
    pairs = by_endpoint.sum(axis=0)
    won, lost = pairs > 0, pairs < 0
    assert found.margin.mean == pytest.approx(pairs.mean())
    assert found.win_ratio.mean == pytest.approx(won.sum() / lost.sum())
    outcomes = LoggedOutcomes.of(Steps.of(read(frame, []), 0, 1.0), PRIORITIES)
    arms = Evidence(outcomes.steps).choose({"treated": always(1, 2), "not": always(0, 2)})
    decided = outcomes.contest(*arms.estimators).decided
    for name, each in zip(PRIORITIES.endpoints, by_endpoint, strict=True):
        assert decided[name] == pytest.approx([np.mean(each > 0), np.mean(each < 0)])

    def error(scores):
        return np.hypot(*(scores.mean(1 - at).std() / np.sqrt(scores.shape[at]) for at in (0, 1)))

    assert error_of(found.margin) == pytest.approx(error(pairs), rel=0.05)
    logarithm = ssbrl.Estimate(*np.log(astuple(found.win_ratio)))
    assert error_of(logarithm) == pytest.approx(error(won / won.mean() - lost / lost.mean()), 0.05)


def test_covariates_are_adjusted_for():
    # The frail are treated more, so the plain count has the drug losing.
    frame = patients(3_000, 0, expit)
    assert verdicts(frame[frame.action == 1], frame[frame.action == 0]).sum() < 0
    log = read(frame, ["frailty"])
    treated, untreated, usual = (
        patients(3_000, 1, x) for x in (np.ones_like, np.zeros_like, expit)
    )
    pairs = verdicts(treated, untreated).sum(axis=0)
    found = compare(log, lambda _: 1, lambda _: 0, preference=PRIORITIES)
    assert is_near(found.margin, pairs.mean())
    assert found.win_ratio.mean == pytest.approx(np.sum(pairs > 0) / np.sum(pairs < 0), rel=0.15)
    assert found.win_ratio.low > 1

    result = ssbrl.cross_validate(Treating(log), log, seed=0)
    assert is_near(result.gain, verdicts(treated, usual).sum(axis=0).mean())
    assert result.win_ratio.low > 1
    assert (result.single_action, result.chances) == (1, {})
    assert result.gain_over_single.mean == pytest.approx(0, abs=1e-9)


class Treating(Fixed):
    def __init__(self, source):
        super().__init__(source, discount=1)
        self.preference = PRIORITIES


def test_a_policy_that_never_loses_has_a_ratio_with_no_upper_end():
    actions = np.arange(200) % 2
    ratio = compare(bandit(actions, actions), [[0, 1]], [[1, 0]]).win_ratio
    assert 10 < ratio.low < ratio.mean == ratio.high == np.inf


def test_play_gives_the_odds_that_a_decided_pair_is_won():
    env = gym.make("ssbrl/GardnerDice-v0")
    found = compare(env, ssbrl.solve(env).policy.greedy(), None, episodes=400, seed=0)
    assert found.win_ratio.mean == pytest.approx(found.win.mean / found.loss.mean)
    assert found.win_ratio.low < found.win_ratio.mean < found.win_ratio.high
