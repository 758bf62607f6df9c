"""Regressions on mixed columns, against the functions that made the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from benchmarks.cohorts import drawn
from ssbrl.regression import cross_fit, episode_folds, fit_effects, fit_mean, fit_propensities

IS_CATEGORY = np.array([False, False, True])


def table(rows, rng):
    points = np.column_stack([rng.normal(size=(rows, 2)), rng.integers(4, size=rows)])
    points[rng.random(rows) < 0.2, 1] = np.nan
    return points


def outlook(points):
    slope, step, category = points.T
    return slope + (step > 0) - np.isnan(step) + (category == 2) * np.sign(slope)


def test_an_episode_stays_in_one_fold_and_never_predicts_itself():
    episodes = np.random.default_rng(0).integers(12, size=100)
    fitted = cross_fit(
        lambda rows: lambda asked: np.isin(asked, episodes[rows]), episode_folds(episodes)
    )
    assert len(fitted.predictors) == 5 and not fitted.held_out(episodes).any()


def test_held_out_predictions_come_in_the_order_of_the_rows():
    rows = np.arange(9)
    fitted = cross_fit(lambda _: np.negative, episode_folds(rows))
    assert_array_equal(fitted.held_out(rows), -rows)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 1e3)])
def test_a_mean_follows_slopes_steps_blanks_and_categories_past_an_outlier(scale, shift):
    rng = np.random.default_rng(0)
    points, new = table(2_000, rng), table(500, rng)
    targets = outlook(points) + rng.normal(0, 0.5, len(points))
    points[0, 0] = -9999
    predicted = fit_mean(points, IS_CATEGORY, scale * targets + shift)(new)
    assert np.mean(((predicted - shift) / scale - outlook(new)) ** 2) < 0.06


def test_chances_allow_for_masks_and_for_an_action_that_is_never_taken():
    rng = np.random.default_rng(0)
    points = table(6_000, rng)
    masks = np.ones((6_000, 4), dtype=bool)
    masks[:, 2] = rng.random(6_000) < 0.5
    logits = np.outer(outlook(points), [1, 0, -0.5, 0]) - [0, 0, 0, np.inf]
    chances = softmax(np.where(masks, logits, -np.inf), axis=1)
    fitted = fit_propensities(points, IS_CATEGORY, drawn(chances, rng), 4, masks=masks)
    found = fitted(points, masks)
    blind = masks * chances.mean(axis=0)
    blind /= blind.sum(axis=1, keepdims=True)
    assert np.abs(found - chances).mean() < np.abs(blind - chances).mean() / 3
    assert not found[~masks].any() and found[:, 3].max() < 0.01


def test_effects_are_found_under_a_logger_who_favours_some_rows():
    rng = np.random.default_rng(0)
    points, folds = table(2_000, rng), episode_folds(np.arange(2_000))
    chances = softmax(np.outer(points[:, 0], [0, 1]), axis=1)
    contrasts = np.eye(2)[drawn(chances, rng)] - chances
    residuals = contrasts[:, 1] * outlook(points) + rng.normal(0, 0.5, 2_000)
    guesses = rng.normal(size=(2_000, 1))
    effects = fit_effects(points, IS_CATEGORY, contrasts, residuals, folds, guesses=guesses)
    assert np.mean((effects.predictor(points) @ [-1, 1] - outlook(points)) ** 2) < 0.25
    assert_allclose([effects.noise, *effects.guess_weights], [0.5, 0], atol=0.05)
