"""The short rule that loses least against a policy, over the rows of a log.

scikit-learn grows two trees: one to imitate the best action, with each row weighted by what is at
stake in it (Bastani et al. 2018), and one to predict each action's regret. Each leaf takes the
action with the least regret among its rows, splits that gain next to nothing are dropped, and the
better tree is kept. Where a policy has to mix, in a game or under a preference, regrets do not tell
its actions apart. There one tree imitates its chances.
"""

import math
from typing import Any

import numpy as np

from ssbrl.agents.fitted.advantages import HEDGES, offered
from ssbrl.agents.fitted.double_oracle import MeanPolicy
from ssbrl.agents.fitted.rule import Rule, chances_under, passes
from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.io.archive import Tree
from ssbrl.policies.minimax import MinimaxPolicy
from ssbrl.policies.policy import one_hot
from ssbrl.regression.design import MOST_ENTRIES, sample_of

MOST_ROWS = 20_000
MOST_NAMED = 20  # categories of a column that a test may name
NEGLIGIBLE = 0.01  # as a share of the rows, or of the regret of a rule with no tests


def short_rule(policy: Any, log: Transitions, depth: int) -> Rule:
    """Return a rule of at most some depth, for a policy that FittedQ learnt from a log."""
    is_pure = isinstance(policy, MinimaxPolicy) and not policy.q.get_settings()["has_pairs"]
    rows = (_Regrets if is_pure else _Imitation)(policy, log)
    everyone = np.arange(len(rows.points))
    grown = [rows.leaf(everyone)]
    if depth and rows.points.shape[1] and grown[0][1] > 0:
        least_gain = NEGLIGIBLE * grown[0][1]
        for targets, weights in rows.targets:
            grown.append(_Grower(rows, targets, weights, depth, least_gain).node(0, everyone))
    root, _ = min(grown, key=lambda each: each[1])
    rule = Rule(policy.observation_space, policy.action_space, root)
    rule.learnt_from, rule.reads_own_view = policy.learnt_from, policy.reads_own_view
    return rule


class _Rows:
    """A sample of the rows in which a player had a choice, and what a rule should do in them."""

    targets: list[tuple[Floats, Floats | None]]  # for each tree to grow, with the rows' weights

    def __init__(self, log: Transitions, member: MinimaxPolicy) -> None:
        player, sizes = member.get_settings()["player"], member.q.sizes
        rows, own = np.arange(len(log)), (log.masks, log.opponent_masks)[player]
        if own is not None and (has_choice := own.sum(axis=1) > 1).any():
            rows = rows[has_choice]
        self._sample = sample_of(rows, min(MOST_ROWS, MOST_ENTRIES // HEDGES // math.prod(sizes)))
        self.points, self.is_category = log.points[self._sample], log.columns.is_category
        self._legal = np.ones((len(self._sample), sizes[player]), dtype=bool)
        if own is not None:
            self._legal = own[self._sample]

    def leaf(self, rows: Ints) -> tuple[Tree, float]:
        """Return the best leaf for some rows, and its loss."""
        raise NotImplementedError

    def _ranked(self, scores: Floats, rows: Ints) -> Tree:
        """Return a leaf without its chances, which ranks actions by their mean scores if legal."""
        legal = self._legal[rows]
        totals, counts = scores[rows].sum(axis=0, where=legal), legal.sum(axis=0)
        means = np.where(counts, totals / np.maximum(counts, 1), -np.inf)
        ranking = np.argsort(-means, kind="stable")
        spares = int(legal[:, ranking].argmax(axis=1).max())
        return {"ranking": ranking, "spares": spares, "share": len(rows) / len(self.points)}


class _Regrets(_Rows):
    """For an MDP, or a game in which the other player waits, with action 0."""

    def __init__(self, policy: Any, log: Transitions) -> None:
        super().__init__(log, policy)
        player = policy.get_settings()["player"]
        payoffs, supported = policy.q.payoffs(self.points)
        q = -payoffs[:, 0] if player else payoffs[:, :, 0]
        # An action that the log does not support counts as no better than the worst.
        q = np.where(offered(supported[player], self._legal), q, q.min(axis=1, keepdims=True))
        self._regrets = q.max(axis=1, keepdims=True) - q
        stakes = self._regrets.mean(axis=1, where=self._legal)
        self.targets = [(one_hot(q.argmax(axis=1), q.shape[1]), stakes), (self._regrets, None)]

    def leaf(self, rows: Ints) -> tuple[Tree, float]:
        leaf = self._ranked(-self._regrets, rows)
        leaf["chances"] = one_hot(leaf["ranking"][0], len(leaf["ranking"]))
        chances = chances_under(leaf, self.points[rows], self._legal[rows])
        return leaf, float(np.sum(chances * self._regrets[rows]))


class _Imitation(_Rows):
    def __init__(self, policy: Any, log: Transitions) -> None:
        members, weights = (
            getattr(policy, "members", [policy]),
            getattr(policy, "weights", np.ones(1)),
        )
        super().__init__(log, members[0])
        mean = MeanPolicy(members, weights)
        self._mixes = mean.distribution(log.observations[self._sample], action_masks=self._legal)
        self.targets = [(self._mixes, None)]

    def leaf(self, rows: Ints) -> tuple[Tree, float]:
        chances = _in_percent(self._mixes[rows].mean(axis=0))
        leaf = self._ranked(self._mixes, rows) | {"chances": chances}
        return leaf, float(np.sum((self._mixes[rows] - chances) ** 2))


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
