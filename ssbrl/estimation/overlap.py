"""Where a log lacks overlap: the rows in which its logger avoided an action, by small trees."""

from itertools import pairwise

import numpy as np

from ssbrl.aliases import Bools, Floats
from ssbrl.data import Transitions

DEPTH = 3
LEAST_GAIN = 0.02  # of the scores' variance, for a condition to be worth reading
MOST_LEVELS = 30  # of a column's categories, the commonest
MOST_SEARCHED = 20_000  # rows
SHORTFALL = 10  # An action is avoided where it was taken this many times less than a fit expects.


def avoided(features: Floats, chances: Floats, were_taken: Bools) -> Floats:
    """Return [n]: how often an action was taken, where that is far below its fitted chances; or 1.

    A smooth fit seldom reaches 0, as a rule such as "never over 70" does.
    """
    from sklearn.tree import DecisionTreeClassifier

    features = np.column_stack([features, chances])
    some = slice(None, None, 1 + len(chances) // MOST_SEARCHED)
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=DEPTH + 1, random_state=0)
    leaves = tree.fit(features[some], were_taken[some]).apply(features)
    rows, taken, expected = (np.bincount(leaves, each) for each in (None, were_taken, chances))
    return np.where(SHORTFALL * (taken + 1) < expected, (taken + 1) / (rows + 2), 1)[leaves]


def described(log: Transitions, scores: Floats, weights: Floats) -> tuple[str, Bools]:
    """Return words for the rows where scores [n] are high, and those rows: a tree's leaf."""
    from sklearn.tree import DecisionTreeRegressor

    columns, features = readable(log)
    least = LEAST_GAIN * np.cov(scores, aweights=weights, ddof=0) + 1e-12
    tree = DecisionTreeRegressor(max_depth=DEPTH, min_impurity_decrease=least, random_state=0)
    leaves = tree.fit(features, scores, weights).apply(features)
    worst = np.argmax(np.bincount(leaves, weights * scores) * tree.tree_.value[:, 0, 0].clip(0))
    rows = leaves == worst
    path = tree.decision_path(features[rows][:1]).indices if rows.any() else [0]

    conditions = {}
    for node, child in pairwise(path):
        (name, level), is_above = columns[tree.tree_.feature[node]], child != node + 1
        if level is None:
            conditions[name, is_above] = f"{name} {'>' if is_above else '<='} "
            conditions[name, is_above] += f"{tree.tree_.threshold[node]:.3g}"
        else:
            conditions[name, level] = f"{name} is {'' if is_above else 'not '}{level}"
    if not conditions:
        return "in rows of every kind", rows
    return f"where {' and '.join(conditions.values())} ({rows.mean():.0%} of the rows)", rows


def readable(log: Transitions) -> tuple[list[tuple[str, str | None]], Floats]:
    """Return numbers as they are, and flags for categories and blanks, each after its meaning."""
    columns: list[tuple[str, str | None]] = [("", None)]
    features = [np.zeros(len(log))]
    for name, levels, cells in zip(
        log.columns.names, log.columns.levels, log.points.T, strict=True
    ):
        is_blank = np.isnan(cells)
        columns.append((name, "blank"))
        features.append(is_blank)
        if is_blank.all():
            continue
        if levels is None:
            columns.append((name, None))
            features.append(np.where(is_blank, np.nanmedian(cells), cells))
            continue
        for level in np.argsort(-np.bincount(cells[~is_blank].astype(int)))[:MOST_LEVELS]:
            columns.append((name, repr(levels[level])))
            features.append(cells == level)
    return columns, np.column_stack(features).astype(np.float32)
