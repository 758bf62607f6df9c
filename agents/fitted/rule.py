"""A policy that a person can read: a decision tree over the user's own columns.

A node is a dict. A branch holds a test of one column, and the nodes `yes` and `no`. A blank, or a
category that the test does not name, fails it. A leaf holds the `chances` of the actions, and their
`ranking`, which decides where none with a chance is available.
"""

from collections.abc import Iterator

import numpy as np

from ssbrl.aliases import Bools, Element, Floats, Space
from ssbrl.io.archive import Tree
from ssbrl.policies.policy import CategoricalPolicy, batch_shape, one_hot
from ssbrl.spaces import Columns

INDENT = "    "


class Rule(CategoricalPolicy):
    """A decision tree, which `str` prints."""

    def __init__(self, observation_space: Space, action_space: Space, root: Tree) -> None:
        super().__init__(observation_space, action_space)
        self._root, self._columns = root, Columns.of(observation_space)

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        points = self._columns.encode(observation)
        legal = np.ones((len(points), self._actions.size), dtype=bool)
        if masks is not None and masks.size in (self._actions.size, legal.size):
            legal[:] = masks.reshape(-1, self._actions.size)
        shape = (*batch_shape(self.observation_space, observation), self._actions.size)
        return chances_under(self._root, points, legal).reshape(shape)

    def get_settings(self) -> Tree:
        return super().get_settings() | {"root": self._root}

    def __repr__(self) -> str:
        return f"Rule({self._actions.size} actions)"

    def __str__(self) -> str:
        return (
            "\n".join(self._lines(self._root)) if "test" in self._root else self._advice(self._root)
        )

    def _lines(self, node: Tree) -> Iterator[str]:
        if "test" not in node:
            yield f"{self._advice(node)}  ({node['share']:.0%} of rows)"
            return
        for child, condition in zip(("yes", "no"), _conditions(node, self._columns), strict=True):
            yield f"if {condition}:"
            yield from (INDENT + line for line in self._lines(node[child]))

    def _advice(self, leaf: Tree) -> str:
        name, chances = self._actions.element, leaf["chances"]
        likely = [at for at in np.argsort(-chances, kind="stable").tolist() if chances[at]]
        words = ", ".join(f"{name(at)} ({chances[at]:.0%})" for at in likely)
        words = words if len(likely) > 1 else str(name(likely[0]))
        spares = [at for at in leaf["ranking"].tolist() if not chances[at]][: leaf["spares"]]
        fallback = ", then ".join(str(name(at)) for at in spares)
        return f"{words}, failing that {fallback}" if spares else words


def leaves_of(rule: Rule, observations: Element) -> dict[str, Bools]:
    """Return the rows [n] that reach each leaf, under its conditions in words, one a line."""
    columns = Columns.of(rule.observation_space)
    points = columns.encode(observations)

    def below(node: Tree, path: list[str], rows: Bools) -> dict[str, Bools]:
        if "test" not in node:
            return {"\n".join(path) or "everyone": rows}
        (yes, no), passed = _conditions(node, columns), passes(node, points)
        first = below(node["yes"], [*path, yes], rows & passed)
        return first | below(node["no"], [*path, no], rows & ~passed)

    return below(rule.get_settings()["root"], [], np.ones(len(points), dtype=bool))


def _conditions(branch: Tree, columns: Columns) -> tuple[str, str]:
    """Return in words what it is to pass a test, and to fail it."""
    column, value = branch["column"], branch["value"]
    name, levels = columns.names[column], columns.levels[column]
    if levels is not None:
        named = [str(levels[at]) for at in value]
        negation = "neither" if len(named) > 1 else "not"
        return f"{name} is {' or '.join(named)}", f"{name} is {negation} {' nor '.join(named)}"
    if np.isinf(value):
        return f"{name} is known", f"{name} is blank"
    opposite, blank = "<=" if branch["test"] == ">" else ">", " or blank" * branch["has_blanks"]
    return f"{name} {branch['test']} {value:.15g}", f"{name} {opposite} {value:.15g}{blank}"


def passes(branch: Tree, points: Floats) -> Bools:
    values = points[:, branch["column"]]
    if branch["test"] == "in":
        return np.isin(values, branch["value"])
    return values <= branch["value"] if branch["test"] == "<=" else values > branch["value"]


def chances_under(node: Tree, points: Floats, legal: Bools) -> Floats:
    """Return what a node plays, [n, A]."""
    if "test" in node:
        chances, passed = np.empty(legal.shape), passes(node, points)
        for child, rows in ((node["yes"], passed), (node["no"], ~passed)):
            chances[rows] = chances_under(child, points[rows], legal[rows])
        return chances
    chances, ranking = node["chances"] * legal, node["ranking"]
    spare = one_hot(ranking[legal[:, ranking].argmax(axis=1)], len(ranking))
    chances = np.where(chances.any(axis=1, keepdims=True), chances, spare)
    return chances / chances.sum(axis=1, keepdims=True)
