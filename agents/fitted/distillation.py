"""The short rule that loses least against a Q-function, over the rows of a log.

scikit-learn grows two trees: one to imitate the best play, with each row weighted by what is at
stake in it (Bastani et al. 2018), and one to predict each action's regret. Each leaf plays what has
the least regret among its rows, splits that gain next to nothing are dropped, and the better tree
is kept.
"""

import math
from typing import Any

import numpy as np

from ssbrl.agents.fitted.advantages import Advantages, offered
from ssbrl.agents.fitted.rule import Rule, chances_under, passes
from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.io.archive import Tree
from ssbrl.policies.minimax import minimax
from ssbrl.policies.policy import one_hot
from ssbrl.regression.design import affordable_rows

MOST_ROWS = 20_000
MOST_NAMED = 20  # categories of a column that a test may name
NEGLIGIBLE = 0.01  # as a share of the rows, or of the regret of a rule with no tests


def distil(advantages: Advantages, log: Transitions, depth: int, player: int) -> Rule:
    """Return one player's rule, of at most some depth."""
    rows = _Rows(advantages, log, player)
    everyone = np.arange(len(rows.points))
    grown = [rows.leaf(everyone)]
    if depth and rows.points.shape[1] and grown[0][1] > 0:
        stakes = -rows.regrets.mean(axis=1, where=rows.legal)
        least_gain = NEGLIGIBLE * grown[0][1]
        for targets, weights in ((rows.mixes, stakes), (rows.regrets, None)):
            grown.append(_Grower(rows, targets, weights, depth, least_gain).node(0, everyone))
    root, _ = min(grown, key=lambda each: each[1])
    return Rule(log.observation_space, advantages.seats[player], root)


class _Rows:
    """The rows in which a player had a choice, with their games as that player sees them."""

    def __init__(self, advantages: Advantages, log: Transitions, player: int) -> None:
        masks = [log.masks, log.opponent_masks]
        rows, own = np.arange(len(log)), masks[player]
        if own is not None and (has_choice := own.sum(axis=1) > 1).any():
            rows = rows[has_choice]
        width = max(math.prod(advantages.sizes), 10**7 // MOST_ROWS)
        rows = rows[affordable_rows(len(rows), width)]
        masks = [None if each is None else each[rows] for each in masks]
        self.points, self.is_category = log.points[rows], log.columns.is_category
        q, supported = advantages.payoffs(self.points)
        choices = list(map(offered, supported, masks))
        if player:
            q, choices = -q.transpose(0, 2, 1), choices[::-1]
        self.legal = offered(np.ones_like(choices[0]), masks[player])
        values, self.mixes, _ = (each[0] for each in minimax(q[None], *choices))
        # An action that the log does not support counts as no better than the worst.
        worst = q.min(axis=1, keepdims=True)
        self._games = np.where(choices[0][:, :, None], q, worst) - values[:, None, None]
        self._replies = choices[1]
        self.regrets = self._games.min(axis=2, where=self._replies[:, None], initial=np.inf)

    def leaf(self, rows: Ints) -> tuple[Tree, float]:
        """Return the best leaf for some rows, one action or their mean mix, and its loss."""
        legal, size = self.legal[rows], self.legal.shape[1]
        totals, counts = self.regrets[rows].sum(axis=0, where=legal), legal.sum(axis=0)
        ranking = np.argsort(
            np.where(counts, -totals / np.maximum(counts, 1), np.inf), kind="stable"
        )
        spares = int(legal[:, ranking].argmax(axis=1).max())
        leaf = {"ranking": ranking, "spares": spares, "share": len(rows) / len(self.points)}
        options = [one_hot(ranking[0], size)]
        if (self._replies[rows].sum(axis=1) > 1).any():
            options.append(_in_percent(self.mixes[rows].mean(axis=0)))
        leaves = [leaf | {"chances": chances} for chances in options]
        return min(((each, self._loss(each, rows)) for each in leaves), key=lambda pair: pair[1])

    def _loss(self, leaf: Tree, rows: Ints) -> float:
        chances = chances_under(leaf, self.points[rows], self.legal[rows])
        payoffs = np.einsum("na,nab->nb", chances, self._games[rows])
        return -float(payoffs.min(axis=1, where=self._replies[rows], initial=np.inf).sum())


class _Grower:
    """One of scikit-learn's trees, as the nodes of a Rule."""

    def __init__(
        self, rows: _Rows, targets: Floats, weights: Floats | None, depth: int, least_gain: float
    ) -> None:
        from sklearn.tree import DecisionTreeRegressor

        self._rows, self._least_gain = rows, least_gain
        ordinals, self._orders = rows.points.copy(), {}
        for column in np.flatnonzero(rows.is_category).tolist():
            order = self._orders[column] = _in_order(rows.points[:, column], targets)
            matches = rows.points[:, column, None] == order
            ordinals[:, column] = np.where(
                matches.any(axis=1), matches @ np.arange(len(order)), np.nan
            )
        tree = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=NEGLIGIBLE, random_state=0)
        self._tree: Any = tree.fit(ordinals, targets / (targets.std() or 1), weights).tree_

    def node(self, at: int, rows: Ints) -> tuple[Tree, float]:
        """Return a node of the tree for the rows that reach it, and its loss."""
        tree, (leaf, loss) = self._tree, self._rows.leaf(rows)
        if tree.children_left[at] < 0:
            return leaf, loss
        children = [tree.children_left[at], tree.children_right[at]]
        children = children[::-1] if tree.missing_go_to_left[at] else children
        branch = self._branch(at, self._rows.points[rows, tree.feature[at]])
        passed = passes(branch, self._rows.points[rows])
        if passed.all() or not passed.any():
            return leaf, loss
        (yes, one), (no, other) = map(self.node, children, (rows[passed], rows[~passed]))
        if loss - one - other <= self._least_gain:
            return leaf, loss
        return branch | {"yes": yes, "no": no}, one + other

    def _branch(self, at: int, values: Floats) -> Tree:
        """Return a split as the test that a blank fails."""
        column, threshold = int(self._tree.feature[at]), float(self._tree.threshold[at])
        is_above = bool(self._tree.missing_go_to_left[at])
        if column in self._orders:
            order = self._orders[column]
            named = np.intersect1d(order[(np.arange(len(order)) > threshold) == is_above], values)
            test, value = "in", named.astype(int).tolist()
        else:
            test, value = ">" if is_above else "<=", _rounded(threshold, values)
        has_blanks = bool(np.isnan(values).any())
        return {"column": column, "test": test, "value": value, "has_blanks": has_blanks}


def _in_order(categories: Floats, targets: Floats) -> Floats:
    """Return the commonest categories, along the axis on which their mean targets differ most."""
    levels, counts = np.unique(categories[~np.isnan(categories)], return_counts=True)
    levels = levels[np.argsort(-counts, kind="stable")[:MOST_NAMED]]
    if not len(levels):
        return levels
    means = np.array([targets[categories == level].mean(axis=0) for level in levels])
    axis = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2][0]
    return levels[np.argsort(means @ axis, kind="stable")]


def _rounded(threshold: float, values: Floats) -> float:
    """Return a threshold with as few digits as will split the values almost as it does."""
    if math.isinf(threshold) or not threshold:
        return threshold
    below: Bools = values <= threshold
    first = -math.ceil(math.log10(abs(threshold)))
    for digits in range(min(first, 0), first + 12):
        for short in (round(threshold - 0.5 * 10.0**-digits, digits), round(threshold, digits)):
            if np.mean((values <= short) != below) < NEGLIGIBLE / 2:
                return short + 0.0  # Never -0.
    return threshold


def _in_percent(chances: Floats) -> Floats:
    """Return chances as whole percents that sum to 1, so that what is printed is what is played."""
    return np.diff(np.round(np.cumsum(chances), 2), prepend=0).round(2)
