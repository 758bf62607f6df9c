"""What LSPI and BRMPI share: weights, their Newton iteration, and the policies that they give."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.agents.linear.hedging import Belief, belief_about, chosen_ridge
from ssbrl.agents.linear.newton import LINE_SEARCHES, Newton
from ssbrl.agents.linear.residuals import LinearResidual
from ssbrl.agents.linear.sources import Source, StreamSource, TableSource
from ssbrl.aliases import Bools, Floats
from ssbrl.data import Transitions
from ssbrl.data.tally import Tally
from ssbrl.features import basis_for
from ssbrl.io.archive import Tree
from ssbrl.policies import Policy, normalised
from ssbrl.policies.linear import LinearPolicy, minimax
from ssbrl.spaces import is_finite
from ssbrl.training.batch import BatchAgent, Iteration


class LinearAgent(BatchAgent):
    """A learner supplies `_residual`."""

    def __init__(
        self,
        source: Any,
        *,
        features: Any,
        discount: float | None,
        softened: bool,
        line_search: str,
        ridge: float | str,
        hedge: bool,
        unseen: str,
        initial_weights: Any,
        seed: int | None,
    ) -> None:
        self._softened = checks.one_of("softened", softened, (True, False))
        self._line_search = checks.one_of("line_search", line_search, LINE_SEARCHES)
        self._hedge = checks.one_of("hedge", hedge, (False, True))
        if isinstance(ridge, str) and ridge != "auto":
            raise ValueError(f'ridge must be a number, at least 0, or "auto", but got {ridge!r}.')
        self._ridge = ridge if isinstance(ridge, str) else checks.number("ridge", ridge, low=0)
        super().__init__(source, discount, unseen, seed)

        played_in = self.signature
        self._action_spaces = (played_in.action_space, played_in.opponent_space)
        self._basis: Any = basis_for(features, played_in.observation_space, *self._action_spaces)
        is_array = isinstance(features, list | tuple | np.ndarray)
        self._features = self._basis.table if is_array else features
        self._initial_weights = self._checked(initial_weights)
        self._newton = Newton(self._first_weights(), line_search if softened else None)
        self._belief: Belief | None = None
        self._masks: tuple[Bools, ...] = ()
        if is_finite(played_in.observation_space):
            states, *actions = self._table_shape()
            self._masks = tuple(np.ones((states, size), dtype=bool) for size in actions)

    @property
    def weights(self) -> Floats:
        """w, [d]. With one-hot features it is the table of Q, [S, A, B], flattened."""
        return self._newton.weights.copy()

    def _residual(self, source: Source, ridge: float) -> LinearResidual:
        raise NotImplementedError

    def _begin(self, batch: Transitions | Tally, resumed: Tree | None) -> Iteration:
        source = self._source(batch)
        residual = self._residual(source, 0.0)
        if resumed:
            return LinearIteration(self, replace(residual, ridge=resumed["ridge"]))
        if self._newton.is_finished:
            self._newton.last_size = 1.0
        self._newton.status, self._newton.objective = "running", None
        ridge = chosen_ridge(residual) if isinstance(self._ridge, str) else self._ridge
        return LinearIteration(self, replace(residual, ridge=ridge))

    def _source(self, batch: Transitions | Tally) -> Source:
        if isinstance(batch, Transitions) and not is_finite(batch.observation_space):
            return StreamSource(self._basis, self.discount, batch)
        log, tally = (None, batch) if isinstance(batch, Tally) else (batch, batch.tally)
        # Features say something of actions that were never logged; a table does not.
        masks = self._masks = tally.choices(self._unseen if self._basis.is_one_hot else "allow")
        return TableSource(self._basis, self.discount, tally, masks, log)

    def make_policy(self, player: int) -> Policy:
        draws = self._draws()
        if not self._masks:
            observed: Any = self.signature.observation_space
            weights = np.concatenate(list(draws))
            return LinearPolicy(
                self._features, weights, observed, self._action_spaces, player=player
            )
        total: Any = sum(
            minimax(self._basis.q(self._basis.table, weights), *self._masks)[1 + player].sum(axis=0)
            for weights in draws
        )
        return self._table_policy(normalised(total, True), player)

    def _draws(self) -> Iterable[Floats]:
        """Return, in batches [m, d], the weights whose strategies the policies average."""
        if self._belief is None:
            return [self.weights[None]]
        if self._basis.actions[1] == 1:
            # Without an opponent to exploit a mistake, the best bet is the mean's greedy action.
            return [self._belief.centre[None]]
        return self._belief.pairs(self._same_rng())

    def _same_rng(self) -> np.random.Generator:
        """Return the same draws each time, so that looking at a policy changes nothing."""
        return copy.deepcopy(self.rng)

    def _checked(self, weights: Any) -> Floats | None:
        if weights is None:
            return None
        weights = checks.finite_array("initial_weights", weights)
        if weights.size != self._basis.size:
            raise ValueError(
                f"initial_weights must have shape ({self._basis.size},), one for each feature, but "
                f"has shape {weights.shape}."
            )
        return weights.flatten()

    def _first_weights(self) -> Floats:
        given = self._initial_weights
        return np.zeros(self._basis.size) if given is None else given

    def get_settings(self) -> Tree:
        names = ("features", "softened", "line_search", "ridge", "hedge", "initial_weights")
        return super().get_settings() | {name: getattr(self, f"_{name}") for name in names}

    def get_state(self) -> Tree:
        belief = self._belief and tuple(self._belief)
        learnt = {"newton": asdict(self._newton), "masks": self._masks, "belief": belief}
        return super().get_state() | learnt

    def set_state(self, state: Tree) -> None:
        super().set_state(state)
        self._newton, self._masks = Newton(**state["newton"]), state["masks"]
        self._belief = state["belief"] and Belief(*state["belief"])
        if len(self._newton.weights) != self._basis.size:
            raise ValueError(
                f"it has {len(self._newton.weights)} weights, but these features need "
                f"{self._basis.size}: pass the features that it was trained with"
            )


class LinearIteration(Iteration):
    def __init__(self, agent: LinearAgent, residual: LinearResidual) -> None:
        self._agent, self._residual = agent, residual
        self._read_status()

    def step(self) -> dict[str, Any]:
        agent, newton = self._agent, self._agent._newton
        size, rank = newton.step(self._residual)
        if agent._hedge:
            agent._belief = belief_about(newton.weights, self._residual.source, agent._same_rng())
        self._read_status()
        row = {"residual": newton.objective, "step_size": size, "rank": rank}
        chosen = {"ridge": self._residual.ridge} if agent._ridge == "auto" else {}
        return row | chosen

    def state(self) -> Tree:
        return {"ridge": self._residual.ridge}

    def finish(self) -> None:
        agent = self._agent
        if self.verdict == "stalled" and np.array_equal(agent.weights, agent._first_weights()):
            warnings.warn(
                f"{type(agent).__name__} stalled at its starting weights, so it has learnt "
                "nothing: no step lowered its residual. Try other initial_weights, a ridge, or "
                "softened=False.",
                RuntimeWarning,
                stacklevel=5,
            )

    def _read_status(self) -> None:
        newton = self._agent._newton
        self.verdict = newton.status if newton.is_finished else None
        self.ending = "cycled" if newton.status == "cycled" else "finished"
