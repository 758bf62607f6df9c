"""The mean of a target at each point: a ridge regression, and boosted trees on what it leaves."""

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.regression.boosting import boost
from ssbrl.regression.design import Design, affordable_rows
from ssbrl.regression.folds import validation_rows
from ssbrl.regression.predictors import Blend, LinearPredictor, Predictor

PENALTIES = np.logspace(-1, 5, 7)


def fit_mean(
    points: Floats,
    is_category: Bools,
    targets: Floats,
    *,
    weights: Floats | None = None,
    episodes: Ints | None = None,
    seed: int = 0,
) -> Predictor:
    """Return a predictor of the targets, [n]. It follows any shift or rescaling of them.

    episodes: each row's episode. Without it, trees may learn an episode's luck from its other rows.
    """
    weights = np.ones(len(points)) if weights is None else weights / weights.mean()
    linear = _ridge(points, is_category, targets, weights)
    residuals = targets - linear(points)
    if (scale := float(residuals.std())) <= 1e-12 * np.abs(targets).max():
        return linear
    trees = boost(
        points,
        is_category,
        validation_rows(len(points), episodes, seed),
        {"objective": "l2", "boost_from_average": False},
        label=residuals / scale,
        weight=weights,
    )
    return linear if trees is None else Blend([linear, trees], [1.0, scale])


def _ridge(points: Floats, is_category: Bools, targets: Floats, weights: Floats) -> Predictor:
    from sklearn.linear_model import RidgeCV

    design = Design.of(points, is_category)
    rows = affordable_rows(len(points), design.width)
    rows = rows[weights[rows] > 0]
    coefficients = np.zeros(design.width)
    coefficients[0] = np.average(targets, weights=weights)
    if len(rows) > 2:
        ridge = RidgeCV(PENALTIES).fit(design(points[rows]), targets[rows], weights[rows])
        coefficients = ridge.coef_
        coefficients[0] += ridge.intercept_
    return LinearPredictor(design, coefficients)
