"""Bellman residual minimisation policy iteration, as Newton's method on the plain residual.

Pérolat et al. (2016), Algorithm 2. Over the distinct (s, a, b), each logged c times,

    C(w) = sum c^p j j^T + ridge I,    e(w) = sum c^p j r,    j = phi - gamma E phi',

where r and E are means over those transitions, and E also follows the minimax strategies of
Q = phi . w. A full step solves C(w) target = e(w).
"""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.agents.linear.agent import LinearAgent
from ssbrl.agents.linear.residuals import LinearResidual
from ssbrl.agents.linear.sources import Rows, Source, StreamSource
from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.training.registry import built_in


@built_in(steps=10_000)
class BRMPI(LinearAgent):
    """Learn a linear Q by lowering f(w) = (sum c^p (j . w - r)^2 + ridge |w|^2) / 2.

    count_power: p. The paper's is 2; with 1, every transition weighs the same.
    The other arguments are LSPI's.

    Over continuous states no (s, a, b) repeats, so f also counts the variance of the next state's
    value. That biases the weights under stochastic dynamics, and training warns of it.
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
        count_power: float = 2,
        hedge: bool = False,
        unseen: str = "avoid",
        initial_weights: Any = None,
        seed: int | None = None,
    ) -> None:
        self._count_power = checks.number("count_power", count_power, low=0, high=2)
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
        if isinstance(source, StreamSource):
            warnings.warn(
                "BRMPI on continuous states is biased under stochastic dynamics, since it sees "
                "one next state for each. Use LSPI unless the dynamics are deterministic.",
                stacklevel=5,
            )
        return BellmanResidual(source, ridge, self._softened, count_power=self._count_power)

    def get_settings(self) -> Tree:
        return super().get_settings() | {"count_power": self._count_power}


class BellmanResidual(LinearResidual):
    def _total(self, weights: Floats, errors: Iterable[tuple[Rows, Floats]]) -> Floats:
        squares = sum(self._weighing(rows) @ delta**2 for rows, delta in errors)
        return (squares + self.ridge * (weights**2).sum(axis=1)) / 2

    def _accumulate(self, matrix: Floats, vector: Floats, rows: Rows, jacobian: Floats) -> None:
        roots = np.sqrt(self._weighing(rows))
        jacobian *= roots[:, None]
        matrix += jacobian.T @ jacobian
        vector += (roots * rows.rewards) @ jacobian

    def _slope(self, excess: Floats, direction: Floats, change: Floats) -> float:
        return float(excess @ direction)

    def _solve_table(self, rows: Rows, play: Any, weights: Floats) -> Floats:
        if not self.ridge:
            # A table can zero every error, so the step is LSPI's.
            return super()._solve_table(rows, play, weights)
        from scipy.sparse.linalg import LinearOperator, cg

        # C(w) is applied as its factors, since their product would fill in.
        onward, play = self.source.discount * rows.onward, play @ rows.features.T
        weighing, shape = self._weighing(rows), (len(rows.counts),) * 2
        onward_back, play_back = onward.T, play.T

        def pulled_back(errors: Floats) -> Floats:
            return weighing * errors - play_back @ (onward_back @ (weighing * errors))

        logged, _ = cg(
            LinearOperator(shape, lambda q: pulled_back(q - onward @ (play @ q)) + self.ridge * q),
            pulled_back(rows.rewards),
            x0=rows.features @ weights,
            rtol=1e-13,
            M=LinearOperator(shape, lambda q: q / (weighing + self.ridge)),
        )
        return rows.features.T @ logged
