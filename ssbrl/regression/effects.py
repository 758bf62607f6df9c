"""What each action adds to a target, by the R-learner (Nie and Wager 2021).

A row's contrasts are 1 for the action that was taken, less the chance of each action. Its residual
is its target, less the mean target at that point. The effects minimise the squares of

    residual - sum over actions of contrast[action] x effect(point, action).

No one model suits every table. So a constant is fitted first. A ridge, a lasso and boosted trees
are each fitted to what it leaves, as far as that helps out of fold. Non-negative least squares then
blends their out-of-fold predictions (Breiman 1996). Where none helps, the constant remains.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.regression.boosting import MOST_ROUNDS, PATIENCE, binned, has_splits, trees_of
from ssbrl.regression.design import Design, affordable_rows
from ssbrl.regression.folds import splits
from ssbrl.regression.predictors import Blend, LinearPredictor, Predictor

RIDGE_PENALTIES = np.logspace(3, -2, 6)
LASSO_PENALTIES = 0.6 ** np.arange(1, 9)  # as shares of the least penalty that leaves no term
LASSO_TERMS = 60
TREE_SETTINGS = {"objective": "none", "lambda_l2": 100.0}
# The constant and the lasso keep this weight in the blend. Near a tie, trees alone would wander.
LEAST_WEIGHT = 0.25


class Effects(NamedTuple):
    predictor: Predictor  # gives [n, actions]
    guess_weights: Floats
    noise: float  # the root mean square of what is left out of fold


class Step(NamedTuple):
    predictions: Floats  # of residuals that the model was not fitted to
    model: Callable[[], Predictor]


# A path fits ever looser models to its first rows, and predicts its second rows with each.
Path: TypeAlias = Callable[[Ints, Ints], Iterator[Step]]


def fit_effects(
    points: Floats,
    is_category: Bools,
    contrasts: Floats,
    residuals: Floats,
    folds: Ints,
    *,
    guesses: Floats,
) -> Effects:
    """Return the effects that best explain some residuals.

    guesses: [n, g], other predictions of the residuals, up to scale. They join the blend, but the
        caller has to add their part to the effects.
    """
    from scipy.optimize import lsq_linear

    scale = _root_mean_square(residuals) or 1.0
    loss = RLoss(points, is_category, Design.of(points, is_category), contrasts, residuals / scale)
    constant = _best_step(loss.constant, loss.residuals, folds)
    rest = replace(loss, residuals=loss.residuals - loss.explained(constant.model(), slice(None)))
    steps, least = [constant], [LEAST_WEIGHT]
    paths = [(rest.lasso, 1, LEAST_WEIGHT), (rest.ridge, 1, 0), (rest.trees, PATIENCE, 0)]
    if loss.design.width == 1 or not contrasts.any():  # Nothing can tell one row from another.
        paths = []
    for path, patience, least_weight in paths:
        step = _best_step(path, rest.residuals, folds, patience)
        if _root_mean_square(rest.residuals - step.predictions) < _root_mean_square(rest.residuals):
            steps.append(step)
            least.append(least_weight)
    columns = np.column_stack([*(step.predictions for step in steps), guesses])
    bounds = (np.pad(least, (0, guesses.shape[1])), np.inf)
    weights = scale * lsq_linear(columns, loss.residuals, bounds, method="bvls").x
    used = np.flatnonzero(weights[: len(steps)] > 0)
    blend = Blend([steps[each].model() for each in used], weights[used].tolist())
    return Effects(blend, weights[len(steps) :], _root_mean_square(residuals - columns @ weights))


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _best_step(path: Path, residuals: Floats, folds: Ints, patience: int = 1) -> Step:
    """Follow a path in every fold at once. The best step's model is fitted to all the rows."""
    paths = [path(rows, held) for rows, held in splits(folds)]
    order = np.argsort(folds, kind="stable")
    least_error, best, best_predictions = np.inf, 0, np.zeros(len(folds))
    for number, steps in enumerate(zip(*paths, strict=False)):
        predictions = np.empty(len(folds))
        predictions[order] = np.concatenate([step.predictions for step in steps])
        if (error := np.sum((residuals - predictions) ** 2)) < least_error:
            least_error, best, best_predictions = error, number, predictions
        elif number >= best + patience:
            break
    whole = path(np.arange(len(folds)), order[:1])
    return Step(best_predictions, cache(lambda: next(islice(whole, best, None)).model()))


@dataclass
class RLoss:
    """The squared error above, and the paths along which each kind of model lowers it."""

    points: Floats
    is_category: Bools
    design: Design
    contrasts: Floats
    residuals: Floats

    def explained(self, effects: Predictor, rows: Ints | slice) -> Floats:
        return np.einsum("na,na->n", self.contrasts[rows], effects(self.points[rows]))

    def constant(self, rows: Ints, held: Ints) -> Iterator[Step]:
        """The same effects for everyone, with those of seldom tried actions shrunk the most."""
        from sklearn.linear_model import BayesianRidge

        rows = rows[affordable_rows(len(rows), self.contrasts.shape[1])]
        model = BayesianRidge(fit_intercept=False).fit(self.contrasts[rows], self.residuals[rows])
        yield self._linear_step(Design.constant(), model.coef_[None], held)

    def ridge(self, rows: Ints, held: Ints) -> Iterator[Step]:
        from scipy.sparse.linalg import LinearOperator, lsqr

        matrix, contrasts, residuals = self._sample(rows)
        shape = (matrix.shape[1], contrasts.shape[1])
        # The products of every column with every contrast would be too many to store.
        products = LinearOperator(
            (len(matrix), shape[0] * shape[1]),
            lambda slopes: np.einsum("na,na->n", matrix @ slopes.reshape(shape), contrasts),
            lambda errors: (matrix.T @ (contrasts * errors[:, None])).ravel(),
            dtype=float,
        )
        for penalty in RIDGE_PENALTIES:
            slopes = lsqr(products, residuals, damp=penalty**0.5, atol=1e-3, btol=1e-3)[0]
            yield self._linear_step(self.design, slopes.reshape(shape), held)

    def lasso(self, rows: Ints, held: Ints) -> Iterator[Step]:
        """A few of those products, chosen among the most correlated (Fan and Lv 2008)."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import lasso_path

        matrix, contrasts, residuals = self._sample(rows)
        scores = np.abs(matrix.T @ (contrasts * residuals[:, None])) / len(matrix)
        if not scores.any():
            return
        columns, actions = np.unravel_index(np.argsort(-scores, None)[:LASSO_TERMS], scores.shape)
        products = matrix[:, columns] * contrasts[:, actions]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            path = lasso_path(products, residuals, alphas=LASSO_PENALTIES * scores.max(), tol=1e-3)
        for terms in path[1].T:
            slopes = np.zeros(scores.shape)
            slopes[columns, actions] = terms
            yield self._linear_step(self.design, slopes, held)

    def trees(self, rows: Ints, held: Ints) -> Iterator[Step]:
        import lightgbm

        if not has_splits(self._binned):
            return
        settings = self._binned.params | TREE_SETTINGS | {"num_class": self.contrasts.shape[1]}
        booster = lightgbm.Booster(settings, self._binned)
        # The other rows stay in, with no gradient, so that the booster predicts them as it goes.
        seen = np.zeros(self.contrasts.shape, np.float32, order="F")
        seen[rows] = self.contrasts[rows]
        curvature, fitted = seen**2, np.zeros(len(seen))

        def gradients(effects: Floats, _: object) -> tuple[Floats, Floats]:
            fitted[:] = np.einsum("na,na->n", self.contrasts, effects.reshape(seen.shape))
            return seen * (fitted - self.residuals).astype(np.float32)[:, None], curvature

        booster.update(fobj=gradients)
        for rounds in range(1, MOST_ROUNDS):
            booster.update(fobj=gradients)  # This shows what the rounds before it predict.
            yield Step(fitted[held], partial(trees_of, booster, rounds))

    @cached_property
    def _binned(self) -> Any:
        return binned(self.points, self.is_category)

    def _sample(self, rows: Ints) -> tuple[Floats, Floats, Floats]:
        rows = rows[affordable_rows(len(rows), max(self.design.width, LASSO_TERMS))]
        return self.design(self.points[rows]), self.contrasts[rows], self.residuals[rows]

    def _linear_step(self, design: Design, slopes: Floats, held: Ints) -> Step:
        effects = LinearPredictor(design, slopes)
        return Step(self.explained(effects, held), lambda: effects)
