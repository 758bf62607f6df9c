"""Bellman residual minimisation policy iteration, as Newton's method on the plain residual.

Pérolat et al. (2016), Algorithm 2. Over the distinct (s, a, b), each logged c times,

    C(w) = sum c^p j j^T + ridge I,    e(w) = sum c^p j r,    j = phi - gamma E phi',

where r and E are means over those transitions, and E also follows the minimax strategies of
Q = phi . w. A full step solves C(w) target = e(w), and a softened one goes only as far towards the
target as lowers f(w) = (sum c^p (j . w - r)^2 + ridge |w|^2) / 2.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.agents.linear.agent import LinearAgent
from ssbrl.agents.linear.dense_systems import solve_dense
from ssbrl.agents.linear.newton import Proposal
from ssbrl.agents.linear.one_hot import FixedPlay
from ssbrl.agents.linear.sources import Errors, RowSource, StreamSource
from ssbrl.aliases import Floats
from ssbrl.features import FeaturesLike
from ssbrl.interaction.signature import Source
from ssbrl.training.batch import FIT_STACKLEVEL, Batch
from ssbrl.training.registry import built_in
from ssbrl.training.run import Row


@dataclass(frozen=True)
class BellmanResidual:
    source: RowSource
    ridge: float
    count_power: float

    def objective(self, weights: Floats, errors: Errors | None = None) -> Floats:
        errors = errors or self.source.errors(weights)
        squares = sum(rows.counts**self.count_power @ delta**2 for rows, delta in errors)
        return (squares + self.ridge * (weights**2).sum(axis=1)) / 2

    def propose(self, weights: Floats) -> Proposal:
        if self.source.basis.is_one_hot:
            table = FixedPlay(self.source, weights, self.ridge, self.count_power)
            # Without a ridge a table can zero every error, so the step is LSPI's.
            target = self._least_squares(table) if self.ridge else table.fixed_point()
            return table.proposal(target, self.objective)
        c, e = np.diag(np.full(len(weights), self.ridge)), np.zeros(len(weights))
        for rows, j in self.source.jacobians(weights):
            roots = np.sqrt(rows.counts**self.count_power)
            j *= roots[:, None]
            c += j.T @ j
            e += (roots * rows.rewards) @ j
        target, rank = solve_dense(c, e)
        return Proposal(target, float((c @ weights - e) @ (target - weights)), rank)

    def _least_squares(self, table: FixedPlay) -> Floats:
        """Return a table's target. C(w) is applied as its factors, whose product would fill in."""
        from scipy.sparse.linalg import LinearOperator, cg

        rows, row_weights, shape = table.rows, table.row_weights, (len(table.row_weights),) * 2
        onward, play = self.source.discount * rows.onward, table.play @ rows.features.T
        onward_back, play_back = onward.T, play.T

        def pulled_back(errors: Floats) -> Floats:
            return row_weights * errors - play_back @ (onward_back @ (row_weights * errors))

        logged, _ = cg(
            LinearOperator(shape, lambda q: pulled_back(q - onward @ (play @ q)) + self.ridge * q),
            pulled_back(rows.rewards),
            x0=rows.features @ table.weights,
            rtol=1e-13,
            M=LinearOperator(shape, lambda q: q / (row_weights + self.ridge)),
        )
        return rows.features.T @ logged


@built_in(steps=10_000)
class BRMPI(LinearAgent):
    """Bellman residual minimisation policy iteration: learn a linear Q of least Bellman error.

    source: an env, a model or Transitions, which gives the spaces and the default discount.
    features: a feature map; a function of one observation; an array [S, A, B, d], or [S, A, d] in
        an MDP; or None for one-hot.
    discount: gamma, by default the source's. It may be 1 unless play can go on, and pay, for ever.
    softened: whether a line search shortens the steps. Full steps may cycle.
    line_search: "backtracking", or "paper" for Algorithm 3 of Pérolat et al. (2016).
    ridge: a number, or "auto" to choose it from the data. The paper's is 0.
    count_power: a choice logged c times weighs c to this power. The paper's is 2; with 1, every
        transition weighs the same.
    hedge: whether the policies allow for what the data leave uncertain, which leaves the
        weights as they are. The paper's is False.
    unseen: with one-hot features, "avoid" keeps both players off actions never logged in a state,
        whose Q is 0. "allow" does not.
    initial_weights: [d], by default zeros.
    seed: fixes the hedge's draws, and the actions that the policies draw.

    help(ssbrl.agents.linear.agent) says when a run stops, and what its history holds.

    Over continuous states no choice repeats, so the error also counts the variance of the next
    state's value. That biases the weights under stochastic dynamics, and training warns of it.

    >>> log = ssbrl.Transitions([0, 0], [0, 1], [0.0, 1.0], [0, 0], discount=0.5)
    >>> agent = ssbrl.BRMPI(log)
    >>> ssbrl.train(agent, log).status, agent.weights.round(9).tolist()
    ('converged', [1.0, 2.0])
    """

    def __init__(
        self,
        source: Source,
        *,
        features: FeaturesLike = None,
        discount: float | None = None,
        softened: bool = True,
        line_search: str = "backtracking",
        ridge: float | str = "auto",
        count_power: float = 2,
        hedge: bool = True,
        unseen: str = "avoid",
        initial_weights: ArrayLike | None = None,
        seed: int | None = None,
    ) -> None:
        shared = (features, discount, softened, line_search, ridge, hedge, unseen, initial_weights)
        super().__init__(source, *shared, seed)
        self._settings["count_power"] = checks.number("count_power", count_power, low=0, high=2)

    def fit(self, log: Batch) -> Iterator[Row]:
        """Yield a row of the history after each Newton step on `log`. `train` calls this."""
        source = self._rows_of(log)
        if isinstance(source, StreamSource) and source.bootstraps:
            warnings.warn(
                "BRMPI on continuous states is biased under stochastic dynamics, since it sees "
                "one next state for each. Use LSPI unless the dynamics are deterministic.",
                stacklevel=FIT_STACKLEVEL,
            )
        power = 1 if isinstance(source, StreamSource) else self._settings["count_power"]
        yield from self._newton_steps(partial(BellmanResidual, count_power=power), source, power)
