"""What LSPI and BRMPI share: weights, their Newton iteration, and the policies that they give."""

import copy
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.agents.linear.hedging import Belief, ResidualFactory, belief_about, chosen_ridge
from ssbrl.agents.linear.newton import LINE_SEARCHES, Newton
from ssbrl.agents.linear.sources import RowSource, StreamSource, TableSource
from ssbrl.aliases import Bools, Floats
from ssbrl.data import Transitions
from ssbrl.features import FeaturesLike, basis_for
from ssbrl.interaction.signature import Source
from ssbrl.io.archive import Tree
from ssbrl.policies import Policy, normalised
from ssbrl.policies.linear import LinearPolicy, minimax
from ssbrl.spaces import is_finite
from ssbrl.training.batch import FIT_STACKLEVEL, Batch, BatchAgent, choice_shape, table_policy
from ssbrl.training.run import Row


class LinearAgent(BatchAgent):
    """A learner's `fit` hands its residual to `_newton_steps`. The arguments are LSPI's."""

    learns_values = True

    def __init__(
        self,
        source: Source,
        features: FeaturesLike,
        discount: float | None,
        softened: bool,
        line_search: str,
        ridge: float | str,
        hedge: bool,
        unseen: str,
        initial_weights: ArrayLike | None,
        seed: int | None,
    ) -> None:
        self._softened = checks.one_of("softened", softened, (True, False))
        self._line_search = checks.one_of("line_search", line_search, LINE_SEARCHES)
        self._hedge = checks.one_of("hedge", hedge, (False, True))
        if isinstance(ridge, str) and ridge != "auto":
            raise ValueError(f'ridge must be a number, at least 0, or "auto", but got {ridge!r}.')
        self._ridge = ridge if isinstance(ridge, str) else checks.number("ridge", ridge, low=0)
        self._unseen = checks.one_of("unseen", unseen, ("avoid", "allow"))
        super().__init__(source, discount=discount, seed=seed)

        self._seats = (self.action_space, self.opponent_space)
        self._basis = basis_for(features, self.observation_space, *self._seats)
        is_array = isinstance(features, list | tuple | np.ndarray)
        self._features = self._basis.table if is_array else features
        self._initial_weights = self._checked(initial_weights)
        self._newton = Newton(self._first_weights(), line_search if softened else None)
        self._belief: Belief | None = None
        self._masks: tuple[Bools, ...] = ()
        if is_finite(self.observation_space):
            states, *actions = choice_shape(self.signature)
            self._masks = tuple(np.ones((states, size), dtype=bool) for size in actions)

    @property
    def weights(self) -> Floats:
        """w, [d]. With one-hot features it is the table of Q, [S, A, B], flattened."""
        return self._newton.weights.copy()

    def _rows_of(self, batch: Batch, *, pure_opponent: bool = False) -> RowSource:
        source: RowSource
        if isinstance(batch, Transitions) and not self._masks:
            source = StreamSource(self._basis, self.discount, batch)
        else:
            log, tally = (batch, batch.tally) if isinstance(batch, Transitions) else (None, batch)
            # Features say something of actions that were never logged; a table does not.
            masks = self._masks = tally.choices(self._unseen if self._basis.is_one_hot else "allow")
            source = TableSource(self._basis, self.discount, tally, masks, log)
        source.even_ties, source.pure_opponent = self._softened, pure_opponent
        return source

    def _newton_steps(
        self, residual: ResidualFactory, source: RowSource, count_power: float
    ) -> Iterator[Row]:
        """Move the weights, by the chosen line search, until they converge or stall."""
        newton, kept = self._newton, self.fit_state
        if not kept:
            newton.restart()
            is_auto = self._ridge == "auto"
            kept["ridge"] = chosen_ridge(residual, source, count_power) if is_auto else self._ridge
        while not newton.is_finished:
            size, rank = newton.step(residual(source, kept["ridge"]))
            if self._hedge:
                self._belief = belief_about(newton.weights, source, self._same_rng())
            if newton.status == "stalled" and np.array_equal(self.weights, self._first_weights()):
                warnings.warn(
                    f"{type(self).__name__} stalled at its starting weights, so it has learnt "
                    "nothing: no step lowered its residual. Try other initial_weights, a ridge, or "
                    "softened=False.",
                    RuntimeWarning,
                    stacklevel=FIT_STACKLEVEL + 1,
                )
            row = {"residual": newton.objective, "step_size": size, "rank": rank}
            yield row | (kept if self._ridge == "auto" else {}) | {"status": newton.status}

    def make_policy(self, player: int) -> Policy:
        draws = self._draws()
        if not self._masks:
            weights, observed = np.concatenate(list(draws)), self.observation_space
            return LinearPolicy(self._features, weights, observed, self._seats, player=player)
        games = (self._basis.q(self._basis.table, weights) for weights in draws)
        total = sum(minimax(q, *self._masks)[1 + player].sum(axis=0) for q in games)
        return table_policy(self.signature, normalised(np.asarray(total), True), player)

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

    def _checked(self, weights: ArrayLike | None) -> Floats | None:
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
        own = {name: getattr(self, f"_{name}") for name in (*names, "unseen")}
        return super().get_settings() | own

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
