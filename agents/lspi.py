"""Least-squares policy iteration, as Newton's method on the projected Bellman residual.

Pérolat et al. (2016), Algorithms 1 and 3; Lagoudakis and Parr (2002, 2003). Over the transitions,

    A(w) = sum phi (phi - gamma E phi')^T + ridge I,    b = sum phi r,

where E follows the minimax strategies of Q = phi . w. A full step solves A(w) target = b.
"""

from collections.abc import Iterable
from typing import Any

from ssbrl import checks
from ssbrl.agents.linear.agent import LinearAgent
from ssbrl.agents.linear.residuals import LinearResidual
from ssbrl.agents.linear.sources import Rows, Source
from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.training.registry import built_in


@built_in(steps=10_000)
class LSPI(LinearAgent):
    """Learn a linear Q from a log or a model, by lowering f(w) = |A(w) w - b|^2 / 2.

    source: an env, a model or Transitions, which gives the spaces and the default discount.
    features: a feature map; a function of one observation; an array [S, A, B, d], or [S, A, d] in
        an MDP; or None for one-hot.
    softened: whether a line search shortens the steps. Full steps may cycle.
    line_search: "backtracking", or "paper" for Algorithm 3.
    ridge: a number, or "auto" to choose it from the data.
    opponent: in E, "mixed" is minimax; "pure" is Lagoudakis and Parr's best reply.
    hedge: whether the policies allow for what the data leave uncertain. The weights are the same.
    unseen: with one-hot features, "avoid" keeps both players off actions never logged in a state,
        whose Q is 0. "allow" does not.
    """

    def __init__(
        self,
        source: Any,
        *,
        features: Any = None,
        discount: float | None = None,
        softened: bool = True,
        line_search: str = "backtracking",
        ridge: float | str = 0.0,
        opponent: str = "mixed",
        hedge: bool = False,
        unseen: str = "avoid",
        initial_weights: Any = None,
        seed: int | None = None,
    ) -> None:
        self._opponent = checks.one_of("opponent", opponent, ("mixed", "pure"))
        super().__init__(
            source,
            features=features,
            discount=discount,
            softened=softened,
            line_search=line_search,
            ridge=ridge,
            hedge=hedge,
            unseen=unseen,
            initial_weights=initial_weights,
            seed=seed,
        )

    def _residual(self, source: Source, ridge: float) -> LinearResidual:
        is_pure = self._opponent == "pure"
        return ProjectedResidual(source, ridge, even_ties=self._softened, pure_opponent=is_pure)

    def get_settings(self) -> Tree:
        return super().get_settings() | {"opponent": self._opponent}


class ProjectedResidual(LinearResidual):
    def _total(self, weights: Floats, errors: Iterable[tuple[Rows, Floats]]) -> Floats:
        # A(w) w - b = sum phi delta + ridge w, which needs no d x d matrix.
        excess = self.ridge * weights.T
        for rows, delta in errors:
            excess[rows.columns] += rows.features.T @ (rows.counts[:, None] * delta)
        return (excess**2).sum(axis=0) / 2

    def _accumulate(self, matrix: Floats, vector: Floats, rows: Rows, jacobian: Floats) -> None:
        weighted = rows.features.T * rows.counts
        matrix[rows.columns] += weighted @ jacobian
        vector[rows.columns] += weighted @ rows.rewards

    def _slope(self, excess: Floats, direction: Floats, change: Floats) -> float:
        return float(excess @ change)
