"""A logger's chance of each action: a blend of a logistic regression and boosted trees."""

import warnings
from dataclasses import dataclass

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.io.archive import Savable, Tree
from ssbrl.regression.boosting import boost
from ssbrl.regression.design import Design, affordable_rows
from ssbrl.regression.folds import validation_rows
from ssbrl.regression.predictors import Blend, LinearPredictor, Predictor

PRIOR_VARIANCES = (1e-3, 0.05, 2.5)  # of a coefficient: scikit-learn's C
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)  # that the trees may have in the blend
PRIOR_COUNT = 0.5  # of an action that was never taken
ILLEGAL = -50.0  # a logit that stands for minus infinity


@dataclass
class Propensities(Savable):
    """A function from points, and their masks if any, to the chances [n, actions]."""

    logits: Predictor

    def __call__(self, points: Floats, masks: Bools | None = None) -> Floats:
        from scipy.special import softmax

        return softmax(_masked(self.logits(points), masks, -np.inf), axis=1)

    @property
    def linear(self) -> "Propensities":
        """The logistic regression alone."""
        return Propensities(self.logits.parts[0]) if isinstance(self.logits, Blend) else self

    def get_settings(self) -> Tree:
        return {"logits": self.logits}


def fit_propensities(
    points: Floats,
    is_category: Bools,
    actions: Ints,
    n_actions: int,
    *,
    masks: Bools | None = None,
    episodes: Ints | None = None,
    seed: int = 0,
) -> Propensities:
    """Return a predictor of the logger's chances. They are not clipped, and can be tiny.

    masks: [n, n_actions], the actions that were on offer.
    episodes: each row's episode, as for `fit_mean`.
    """
    is_held = validation_rows(len(points), episodes, seed)
    shares = (np.bincount(actions, minlength=n_actions) + PRIOR_COUNT) / len(actions)
    constant = LinearPredictor(Design.constant(), np.log(shares)[None])
    if not is_held.any() or len(np.unique(actions[~is_held])) < 2:
        return Propensities(constant)
    linear = _logistic(points, is_category, actions, is_held, np.log(shares))
    trees = boost(
        points,
        is_category,
        is_held,
        # The penalty keeps a leaf from leaping where an action is rare.
        {"objective": "multiclass", "num_class": n_actions, "lambda_l2": 5.0},
        label=actions,
        init_score=_masked(constant(points), masks, ILLEGAL),
    )
    boosted = constant if trees is None else Blend([constant, trees], [1.0, 1.0])
    held_masks = None if masks is None else masks[is_held]
    one, other = (_masked(each(points[is_held]), held_masks, ILLEGAL) for each in (linear, boosted))
    share = min(SHARES, key=lambda x: _log_loss((1 - x) * one + x * other, actions[is_held]))
    return Propensities(Blend([linear, boosted], [1 - share, share]) if share else linear)


def _logistic(
    points: Floats, is_category: Bools, actions: Ints, is_held: Bools, log_shares: Floats
) -> Predictor:
    """Relax the penalty while the held rows gain by it, and then fit all the rows."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    design = Design.of(points, is_category)
    # A sample has to keep each action, however rare.
    firsts = np.flatnonzero(~is_held)[np.unique(actions[~is_held], return_index=True)[1]]
    rows = np.union1d(affordable_rows(len(points), design.width), firsts)
    matrix, actions, is_held = design(points[rows]), actions[rows], is_held[rows]
    # Each fit starts from the last, so all must see the same actions.
    is_seen = np.isin(actions, actions[~is_held])
    model = LogisticRegression(tol=2e-3, warm_start=True)

    def fitted(rows: Bools, variance: float) -> Floats:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The held rows judge the result.
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.set_params(C=variance).fit(matrix[rows], actions[rows])
        found = model.coef_.T.copy()
        found[0] += model.intercept_
        found = np.hstack([-found, found]) / 2 if len(model.classes_) == 2 else found
        coefficients = np.zeros((design.width, len(log_shares)))
        coefficients[0] = log_shares  # An action that was never taken keeps this.
        coefficients[:, model.classes_] = found
        return coefficients

    best_loss, best_variance = np.inf, PRIOR_VARIANCES[0]
    for variance in PRIOR_VARIANCES:
        loss = _log_loss(matrix[is_held] @ fitted(~is_held, variance), actions[is_held])
        if loss >= best_loss:
            break
        best_loss, best_variance = loss, variance
    return LinearPredictor(design, fitted(is_seen, best_variance))


def _log_loss(logits: Floats, actions: Ints) -> float:
    from scipy.special import log_softmax

    return -float(log_softmax(logits, axis=1)[np.arange(len(actions)), actions].sum())


def _masked(logits: Floats, masks: Bools | None, illegal: float) -> Floats:
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits if masks is None else np.where(masks, logits, illegal)
