"""Boosted trees (Friedman 2001), grown by LightGBM while they help on rows that are held out."""

from typing import Any

import numpy as np

from ssbrl.aliases import Bools, Floats
from ssbrl.regression.predictors import BoostedTrees, threads_for

MOST_ROUNDS = 300
PATIENCE = 8  # rounds without a better validation loss
SETTINGS = {
    "learning_rate": 0.2,
    "num_leaves": 8,
    "min_data_in_leaf": 20,
    "min_data_per_group": 20,
    "max_bin": 63,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


def binned(points: Floats, is_category: Bools, **columns: Any) -> Any:
    """Return points as LightGBM's Dataset."""
    import lightgbm

    categories = np.flatnonzero(is_category).tolist()
    settings = SETTINGS | {"num_threads": threads_for(len(points))}
    return lightgbm.Dataset(points, categorical_feature=categories, params=settings, **columns)


def boost(
    points: Floats, is_category: Bools, is_held: Bools, objective: dict[str, Any], **columns: Floats
) -> BoostedTrees | None:
    """Return the trees that best add to a first guess on the held rows, or None if none help.

    columns: LightGBM's `label`, `init_score` and `weight`.
    """
    import lightgbm

    if not is_held.any() or not points.shape[1]:
        return None
    whole = binned(points, is_category, **columns)
    training, held = (whole.subset(np.flatnonzero(rows).tolist()) for rows in (~is_held, is_held))
    booster = lightgbm.Booster(whole.params | objective, training)
    booster.add_valid(held, "held")
    losses = [booster.eval_valid()[0][2]]
    while is_improving(losses) and not booster.update():
        losses.append(booster.eval_valid()[0][2])
    rounds = int(np.argmin(losses))
    return trees_of(booster, rounds) if rounds else None


def trees_of(booster: Any, rounds: int) -> BoostedTrees:
    return BoostedTrees(booster.model_to_string(num_iteration=rounds))


def has_splits(dataset: Any) -> bool:
    """Say whether any column has several bins, without which LightGBM refuses a custom loss."""
    columns = range(dataset.construct().num_feature())
    return any(dataset.feature_num_bin(column) > 1 for column in columns)


def is_improving(losses: list[float]) -> bool:
    """Return whether to boost on, given the validation loss before each round so far."""
    return len(losses) <= min(int(np.argmin(losses)) + PATIENCE, MOST_ROUNDS)
