"""Estimates from tables that have no logged probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ssbrl
from ssbrl import Transitions, compare, cross_validate, evaluate
from ssbrl.estimation.fitted import FittedLog
from ssbrl.estimation.steps import Steps
from tests.ssbrl.estimation.test_off_policy import width
from tests.ssbrl.estimation.test_refuted_counts import is_near

COLUMNS = {"observation": ["age", "sex", "severity"], "episode": "person"}


def ward(people, *, visits=1, seed=0):
    """The sicker are treated more, and do worse. Treating gains 1 if severity > 0, else loses 1."""
    rng, size = np.random.default_rng(seed), people * visits
    frame = pd.DataFrame({"person": np.arange(size) // visits, "severity": rng.normal(size=size)})
    frame["age"] = np.where(rng.random(size) < 0.1, np.nan, rng.integers(20, 90, size))
    frame["sex"] = rng.choice(["F", "M"], size)
    treated = rng.random(size) < expit(frame.severity)
    frame["action"] = np.where(treated, "drug", "rest")
    frame["reward"] = treated * np.sign(frame.severity) - 2 * frame.severity + rng.normal(size=size)
    return frame


def read(frame):
    return Transitions.from_frame(frame, columns=COLUMNS)


def if_severe(row):
    return "drug" if row["severity"] > 0 else "rest"


@pytest.mark.parametrize("visits", [1, 2])
def test_what_the_logger_acted_on_is_adjusted_for(visits):
    # The treated average 1.3 less than the others, though treating everyone changes nothing.
    found = evaluate(read(ward(2_000, visits=visits)), if_severe)
    for estimate in (found.reward, found.gain_over_single):
        assert is_near(estimate, 0.5 * visits)
        assert width(estimate) < 0.35 * visits


def test_either_model_alone_is_enough():
    frame = ward(2_000)
    wrong = FittedLog(Steps.of(read(frame.assign(probability=0.5)), 0, 1.0))
    right = FittedLog(Steps.of(read(frame), 0, 1.0))
    rewards, treating = right.steps.rewards, np.tile([1.0, 0.0], (2_000, 1))
    truth = np.mean(np.sign(frame.severity) - 2 * frame.severity)
    assert wrong.estimator(treating).weighting.weights @ rewards < truth - 0.25
    assert wrong.estimator(treating).mean(rewards, False).value == pytest.approx(truth, abs=0.2)
    assert right.estimator(treating).weighting.weights @ rewards == pytest.approx(truth, abs=0.2)


def test_no_episode_is_in_the_fit_that_predicts_it():
    frame = ward(300, visits=2)
    changed = frame.assign(reward=frame.reward + 100 * (frame.index == 1))
    changed.loc[1, "action"] = "drug" if frame.action[1] == "rest" else "rest"
    own, other = (FittedLog(Steps.of(read(each), 0, 1.0)) for each in (frame, changed))
    chances = np.full((600, 2), 0.5)
    before, after = (each.q(chances, each.steps.rewards, is_rough=True) for each in (own, other))
    assert after[:2] == pytest.approx(before[:2])
    assert np.abs(after - before).mean() > 0.1


def test_rows_where_the_logger_never_did_as_the_policy_would_are_described():
    frame = ward(2_000)
    frame.loc[(frame.severity < 0.5) & (frame.sex == "F"), "action"] = "rest"
    with pytest.raises(ValueError, match="supports 6.%.* takes 'drug' where") as refusal:
        evaluate(read(frame), lambda row: "drug")
    assert any(each in str(refusal.value) for each in ("sex is 'F'", "sex is not 'M'"))
    assert any(f"severity <= 0.{each}" in str(refusal.value) for each in "45")
    assert evaluate(read(frame), lambda row: "rest").single_action == "rest"


def test_a_learnt_policy_is_set_against_the_log_and_the_best_single_action():
    frame = ward(2_000)
    result = cross_validate(ssbrl.FittedQ(log := read(frame)), log, folds=3, seed=0)
    assert result.logged.mean == pytest.approx(frame.reward.mean())
    assert result.gain.low > 0
    assert is_near(result.gain_over_single, 0.5)
    assert result.gain_over_single.low > 0.25


def test_outcomes_are_compared_after_adjusting():
    frame = ward(2_000)
    frame["outcome"] = np.where(frame.pop("reward") > 0, "well", "ill")
    preference = ssbrl.Preference.dominance([0, 1], labels=["ill", "well"])
    found = compare(read(frame), if_severe, lambda row: "rest", preference=preference)
    severity, noise = np.random.default_rng(1).normal(size=(2, 10**5))
    untreated = noise - 2 * severity
    truth = np.mean(untreated + (severity > 0) > 0) - np.mean(untreated > 0)
    assert is_near(found.margin, truth)
    assert width(found.margin) < 0.12


def test_a_game_on_a_table_is_scored_against_any_opponent_and_its_worst():
    # A kick scores unless the keeper guesses it. Both lean with the wind.
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"wind": rng.normal(size=3_000)})
    for seat in ("action", "opponent_action"):
        frame[seat] = np.where(rng.random(3_000) < expit(frame.wind / 2), "right", "left")
    frame["reward"] = 1.0 * (frame.action != frame.opponent_action)
    log = Transitions.from_frame(frame, columns={"observation": ["wind"]})

    def with_wind(row):
        return "right" if row["wind"] > 0 else "left"

    found = evaluate(log, with_wind, opponent=lambda row: "left").reward
    assert found.mean == pytest.approx(0.5, abs=0.05)
    assert ssbrl.challenge(log, with_wind, seed=0).margin.mean == pytest.approx(0, abs=0.05)
