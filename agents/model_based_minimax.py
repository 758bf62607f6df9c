"""A policy from a small log: solve many games that could have produced it, and hedge over them.

The greedy policy of one estimate trusts its errors, and the opponent exploits them. This learner
draws games k from a posterior, solves each for Q_k, and in each state plays the x that minimises
the mean regret V_k(s) - min_b x' Q_k(s, ., b).
"""

from typing import Any

import numpy as np

from ssbrl.agents.linear.least_regret import least_regret
from ssbrl.agents.model_based.posterior import Posterior
from ssbrl.aliases import Floats
from ssbrl.data import Transitions
from ssbrl.data.tally import Tally
from ssbrl.interaction.signature import signature_of
from ssbrl.io.archive import Tree
from ssbrl.policies import TabularPolicy, normalised
from ssbrl.solvers.bellman import Bellman
from ssbrl.solvers.minimax import iterate, safeguarded_newton
from ssbrl.spaces import is_finite
from ssbrl.training.batch import BatchAgent, Iteration
from ssbrl.training.registry import built_in

TOLERANCE, MAX_BACKUPS = 1e-8, 2_000


@built_in(steps=10_000)
class ModelBasedMinimax(BatchAgent):
    """Learns a minimax policy from a log over finite states, hedging over what it leaves uncertain.

    source: an env, a model or Transitions, which gives the spaces and perhaps the discount.
    unseen: "avoid" keeps both players off the actions that a state's log never shows. With "allow"
        such an action is expected to behave like the logged ones.

    Each iteration draws and solves one game. Each call of `train` fits its own log afresh.
    """

    def __init__(
        self,
        source: Any,
        *,
        discount: float | None = None,
        unseen: str = "avoid",
        seed: int | None = None,
    ) -> None:
        if not is_finite(observed := signature_of(source).observation_space):
            raise ValueError(
                f"ModelBasedMinimax needs finite observations, but this source has {observed}. "
                "Bin them, or use LSPI with features."
            )
        super().__init__(source, discount, unseen, seed)
        states, *widths = self._table_shape()
        self._strategies = [np.full((states, width), 1 / width) for width in widths]
        self._draws: Draws | None = None  # of a run whose strategies are still to be worked out

    def _begin(self, batch: Transitions | Tally, resumed: Tree | None) -> Iteration:
        saved = resumed or {"seed": int(self.rng.integers(2**63)), "q": []}
        return Draws(self, batch, saved["seed"], list(saved["q"]))

    def _strategy(self, player: int) -> Floats:
        return self._strategies[player] if self._draws is None else self._draws.strategy(player)

    def make_policy(self, player: int) -> TabularPolicy:
        return self._table_policy(self._strategy(player), player)

    def get_state(self) -> Tree:
        return super().get_state() | {"strategies": [self._strategy(0), self._strategy(1)]}

    def set_state(self, state: Tree) -> None:
        for table, saved in zip(self._strategies, state["strategies"], strict=True):
            table[:] = saved
        self._draws = None
        super().set_state(state)


class Draws(Iteration):
    """The optimal Q-functions of the games drawn so far."""

    def __init__(
        self, agent: ModelBasedMinimax, batch: Transitions | Tally, seed: int, q: list[Floats]
    ) -> None:
        self.agent, self.seed, self.q = agent, seed, q
        self.posterior = Posterior(batch, agent.discount, agent._unseen)
        self.available = (batch if isinstance(batch, Tally) else batch.tally).choices("allow")

    def step(self) -> dict[str, Any]:
        bellman = Bellman(self.posterior.draw(self.seed, len(self.q)))
        solution, _ = iterate(bellman, safeguarded_newton, TOLERANCE, MAX_BACKUPS)
        self.q.append(bellman.q(solution.estimate)[:-1])
        self.agent._draws = self
        if self.posterior.is_certain:
            self.verdict = "converged"
        return {"value": float(solution.estimate[:-1].mean() * self.posterior.scale)}

    def strategy(self, player: int) -> Floats:
        """Return [observations, actions], which is uniform where the log never acts."""
        q, masks = np.stack(self.q, axis=1), [mask[:-1] for mask in self.posterior.masks]
        if player == 1:
            q, masks = np.negative(q, out=q).swapaxes(2, 3), masks[::-1]
        table = normalised(self.available[player].astype(float), True)
        table[self.posterior.logged] = least_regret(q, *masks)
        return table

    def state(self) -> Tree:
        return {"seed": self.seed, "q": self.q}

    def finish(self) -> None:
        """Keep the strategies, and let go of the draws."""
        self.agent._strategies = [self.agent._strategy(player) for player in (0, 1)]
        self.agent._draws = None
