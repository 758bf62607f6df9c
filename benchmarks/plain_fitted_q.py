"""What a user could write instead of FittedQ: fitted Q-iteration by ridge or by boosting."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.cohorts import Cohort, Rule, positions

Model = Callable[[np.ndarray], np.ndarray]  # from numbers [n, k] to Q [n, actions]


def encoder(rows: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    """Return a function from rows to standardised numbers and indicators, with no blanks."""
    known = pd.get_dummies(rows, dtype=float)
    means, scales = known.mean(), known.std().replace(0, 1)

    def encode(new: pd.DataFrame) -> np.ndarray:
        numbers = pd.get_dummies(new[rows.columns], dtype=float)
        numbers = numbers.reindex(columns=known.columns, fill_value=0)
        return ((numbers - means) / scales).fillna(0).to_numpy()

    return encode


def ridge(numbers: np.ndarray, actions: np.ndarray, targets: np.ndarray) -> Model:
    """Fit a ridge regression for each action, with its penalty cross-validated."""
    from sklearn.linear_model import RidgeCV

    taken = [actions == action for action in range(actions.max() + 1)]
    fits = [RidgeCV(np.logspace(-1, 4, 6)).fit(numbers[rows], targets[rows]) for rows in taken]
    return lambda new: np.column_stack([fit.predict(new) for fit in fits])


def boosting(numbers: np.ndarray, actions: np.ndarray, targets: np.ndarray) -> Model:
    """Fit LightGBM at its defaults, with the action as one more column."""
    import lightgbm

    codes = np.eye(actions.max() + 1)
    data = lightgbm.Dataset(np.hstack([numbers, codes[actions]]), targets)
    fit = lightgbm.train({"verbosity": -1}, data)
    return lambda new: np.column_stack(
        [fit.predict(np.hstack([new, np.tile(code, (len(new), 1))])) for code in codes]
    )


def plain_fitted_q(cohort: Cohort, log: pd.DataFrame, regression: Callable[..., Model]) -> Rule:
    """Return the greedy policy after one iteration for each visit (Ernst et al. 2005)."""
    encode = encoder(log[list(cohort.columns)])
    numbers, actions = encode(log), positions(cohort.actions, log.action)
    rewards, goes_on = log.reward.to_numpy(), log.visit.to_numpy() + 1 < cohort.visits
    q = regression(numbers, actions, rewards)
    for _ in range(cohort.visits - 1):
        q = regression(numbers, actions, rewards + goes_on * np.roll(q(numbers).max(axis=1), -1))
    return lambda rows: cohort.actions[q(encode(rows)).argmax(axis=1)]
