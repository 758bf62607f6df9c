"""Least-squares policy iteration, as Newton's method on the projected Bellman residual.

Pérolat et al. (2016), Algorithms 1 and 3; Lagoudakis and Parr (2002, 2003). Over the transitions,

    A(w) = sum phi j^T + ridge I,    b = sum phi r,    j = phi - gamma E phi',

where E follows the minimax strategies of Q = phi . w. A full step solves A(w) target = b, and a
softened one goes only as far towards the target as lowers f(w) = |A(w) w - b|^2 / 2.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.agents.linear.agent import LinearAgent
from ssbrl.agents.linear.dense_systems import solve_dense
from ssbrl.agents.linear.newton import Proposal
from ssbrl.agents.linear.one_hot import FixedPlay
from ssbrl.agents.linear.sources import Errors, RowSource
from ssbrl.aliases import Floats
from ssbrl.features import FeaturesLike
from ssbrl.interaction.signature import Source
from ssbrl.training.batch import Batch
from ssbrl.training.registry import built_in
from ssbrl.training.run import Row


@dataclass(frozen=True)
class ProjectedResidual:
    source: RowSource
    ridge: float

    def objective(self, weights: Floats, errors: Errors | None = None) -> Floats:
        # A(w) w - b = sum phi delta + ridge w, which needs no d x d matrix.
        excess = self.ridge * weights.T
        for rows, delta in errors or self.source.errors(weights):
            excess[rows.columns] += rows.features.T @ (rows.counts[:, None] * delta)
        return (excess**2).sum(axis=0) / 2

    def propose(self, weights: Floats) -> Proposal:
        if self.source.basis.is_one_hot:
            table = FixedPlay(self.source, weights, self.ridge, count_power=1)
            return table.proposal(table.fixed_point(), self.objective)
        a, b = np.diag(np.full(len(weights), self.ridge)), np.zeros(len(weights))
        for rows, j in self.source.jacobians(weights):
            weighted = rows.features.T * rows.counts
            a[rows.columns] += weighted @ j
            b[rows.columns] += weighted @ rows.rewards
        target, rank = solve_dense(a, b)
        return Proposal(target, float((a @ weights - b) @ (a @ (target - weights))), rank)


@built_in(steps=10_000)
class LSPI(LinearAgent):
    """Least-squares policy iteration: learn a linear Q from a log or a model of an MDP or a game.

    source: an env, a model or Transitions, which gives the spaces and the default discount.
    features: a feature map; a function of one observation; an array [S, A, B, d], or [S, A, d] in
        an MDP; or None for one-hot.
    discount: gamma, by default the source's. It may be 1 unless play can go on, and pay, for ever.
    softened: whether a line search shortens the steps. Full steps may cycle.
    line_search: "backtracking", or "paper" for Algorithm 3 of Pérolat et al. (2016).
    ridge: a number, or "auto" to choose it from the data. The paper's is 0.
    opponent: how the second player acts in the next state. "mixed" is minimax; "pure" is
        Lagoudakis and Parr's best reply.
    hedge: whether the policies allow for what the data leave uncertain, which leaves the
        weights as they are. The paper's is False.
    unseen: with one-hot features, "avoid" keeps both players off actions never logged in a state,
        whose Q is 0. "allow" does not.
    initial_weights: [d], by default zeros.
    seed: fixes the hedge's draws, and the actions that the policies draw.

    help(ssbrl.agents.linear.agent) says when a run stops, and what its history holds.

    >>> log = ssbrl.Transitions([0, 0], [0, 1], [0.0, 1.0], [0, 0], discount=0.5)
    >>> agent = ssbrl.LSPI(log)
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
        opponent: str = "mixed",
        hedge: bool = True,
        unseen: str = "avoid",
        initial_weights: ArrayLike | None = None,
        seed: int | None = None,
    ) -> None:
        shared = (features, discount, softened, line_search, ridge, hedge, unseen, initial_weights)
        super().__init__(source, *shared, seed)
        self._settings["opponent"] = checks.one_of("opponent", opponent, ("mixed", "pure"))

    def fit(self, log: Batch) -> Iterator[Row]:
        """Yield a row of the history after each Newton step on `log`. `train` calls this."""
        source = self._rows_of(log)
        source.pure_opponent = self._settings["opponent"] == "pure"
        yield from self._newton_steps(ProjectedResidual, source, count_power=1)
