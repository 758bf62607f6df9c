"""What LSPI and BRMPI share: weights, their Newton iteration, and the policies that they give.

Both learn Q(s, a, b) = phi(s, a, b) . w, and play its minimax strategies. A terminated transition
does not bootstrap, and a truncated one does. A model is fitted as one try of every available
choice, without noise. A further log is read in the agent's spaces, and starts from its weights.

Without `iterations`, a run goes on until it converges or stalls. With softened=False it stops after
30, unless the features are one-hot and there is no opponent. Each row of the history has the
`residual` f(w), the `step_size`, and the `rank` of the linear system. A singular one gets its
solution of least norm. The history's status is one of:

    converged   The weights are a fixed point, or the residual is flat.
    stalled     No step lowers the residual. That is a usual ending, since it has kinks.
    cycled      Full steps came back to earlier weights. Use softened=True.
    finished    The iterations ran out.
"""

import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.agents.linear.hedging import Belief, ResidualFactory, belief_about, chosen_ridge
from ssbrl.agents.linear.newton import LINE_SEARCHES, MOST_ITERATIONS, Newton
from ssbrl.agents.linear.sources import RowSource, StreamSource, finite_source
from ssbrl.aliases import Bools, Floats
from ssbrl.data import Transitions
from ssbrl.features import FeatureMap, FeaturesLike, basis_for
from ssbrl.interaction.signature import Source
from ssbrl.io.archive import Tree
from ssbrl.models.turns import are_turns
from ssbrl.policies import Policy, normalised
from ssbrl.policies.minimax import MinimaxPolicy, minimax
from ssbrl.policies.q_functions import LinearQ
from ssbrl.spaces import is_finite
from ssbrl.training.batch import FIT_STACKLEVEL, Batch, BatchAgent, choice_shape, table_policy
from ssbrl.training.run import Plan, Row, Run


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
        if isinstance(ridge, str) and ridge != "auto":
            raise ValueError(f'ridge must be a number, at least 0, or "auto", but got {ridge!r}.')
        super().__init__(source, discount=discount, seed=seed)
        self._seats = (self.action_space, self.opponent_space)
        self._basis = basis_for(features, self.observation_space, *self._seats)
        self._first_weights = np.zeros(self._basis.size)
        if initial_weights is not None:
            given = checks.finite_array("initial_weights", initial_weights)
            if given.size != self._basis.size:
                raise ValueError(
                    f"initial_weights must have shape ({self._basis.size},), one for each feature, "
                    f"but has shape {given.shape}."
                )
            initial_weights = self._first_weights = given.flatten()
        is_array = isinstance(features, list | tuple | np.ndarray)
        self._settings: Tree = {
            "features": self._basis.table if is_array else features,
            "softened": checks.one_of("softened", softened, (True, False)),
            "line_search": checks.one_of("line_search", line_search, LINE_SEARCHES),
            "ridge": ridge if isinstance(ridge, str) else checks.number("ridge", ridge, low=0),
            "hedge": checks.one_of("hedge", hedge, (False, True)),
            "unseen": checks.one_of("unseen", unseen, ("avoid", "allow")),
            "initial_weights": initial_weights,
        }
        self._newton = Newton(self._first_weights, line_search if softened else None)
        self._fitted: Tree | None = None  # the features' settings that the first log decides
        self._belief: Belief | None = None
        self._in_turns = False  # A continuous state's policy is told only its own mask.
        self._masks: tuple[Bools, ...] = ()
        if is_finite(self.observation_space):
            states, *actions = choice_shape(self.signature)
            self._masks = tuple(np.ones((states, size), dtype=bool) for size in actions)

    def start_run(self, source: Source, plan: Plan) -> Run:
        # Full steps may wander for ever, except in a table with one player.
        settles = self._settings["softened"] or (self._basis.is_one_hot and not self.opponent_space)
        if settles and plan.iterations is None:
            plan = replace(plan, iterations=MOST_ITERATIONS)
        return super().start_run(source, plan)

    @property
    def weights(self) -> Floats:
        """w, [d]. With one-hot features it is the table of Q, [S, A, B], flattened."""
        return self._newton.weights.copy()

    def _rows_of(self, batch: Batch) -> RowSource:
        source: RowSource
        if isinstance(batch, Transitions) and not self._masks:
            if self._fitted is None and isinstance(given := self._features(), FeatureMap):
                self._fit_features(given.fitted_settings(batch.points))
            self._in_turns = are_turns(batch.masks, batch.opponent_masks)
            source = StreamSource(self._basis, self.discount, batch)
        else:
            unseen = self._settings["unseen"]
            source, self._masks = finite_source(self._basis, self.discount, batch, unseen)
        source.even_ties = self._settings["softened"]
        return source

    def _fit_features(self, settings: Tree | None) -> None:
        self._fitted = settings
        if not self._masks:
            self._basis = basis_for(self._features(), self.observation_space, *self._seats)

    def _features(self) -> FeaturesLike:
        given = self._settings["features"]
        return given.from_settings(given.get_settings() | self._fitted) if self._fitted else given

    def _newton_steps(
        self, residual: ResidualFactory, source: RowSource, count_power: float
    ) -> Iterator[Row]:
        """Move the weights, by the chosen line search, until they converge or stall."""
        newton, kept, ridge = self._newton, self.fit_state, self._settings["ridge"]
        is_auto = ridge == "auto"
        if not kept:
            newton.restart()
            kept["ridge"] = chosen_ridge(residual, source, count_power) if is_auto else ridge
        while not newton.is_finished:
            moved = replace(newton, weights=source.compact(newton.weights))
            size, rank = moved.step(residual(source, kept["ridge"]))
            newton = self._newton = replace(moved, weights=source.expanded(moved.weights))
            if self._settings["hedge"]:
                belief = belief_about(moved.weights, source, self.rng)
                self._belief = Belief(*map(source.expanded, belief))
            if newton.status == "stalled" and np.array_equal(self.weights, self._first_weights):
                warnings.warn(
                    f"{type(self).__name__} stalled at its starting weights, so it has learnt "
                    "nothing: no step lowered its residual. Try other initial_weights, a ridge, or "
                    "softened=False.",
                    RuntimeWarning,
                    stacklevel=FIT_STACKLEVEL + 1,
                )
            row = {"residual": newton.objective, "step_size": size, "rank": rank}
            yield row | (kept if is_auto else {}) | {"status": newton.status}

    def make_policy(self, player: int) -> Policy:
        is_game = self._basis.actions[1] > 1
        draws = self._belief.played(self.rng, is_game) if self._belief else [self.weights[None]]
        if not self._masks:
            weights = np.concatenate(list(draws))
            q = LinearQ(self._features(), weights, self.observation_space, self._seats)
            return MinimaxPolicy(q, player=player, in_turns=self._in_turns)
        games = (self._basis.q(self._basis.table, weights) for weights in draws)
        total = sum(minimax(q, *self._masks)[1 + player].sum(axis=0) for q in games)
        return table_policy(self.signature, normalised(np.asarray(total), True), player)

    def get_settings(self) -> Tree:
        return super().get_settings() | self._settings

    def get_state(self) -> Tree:
        belief = self._belief and tuple(self._belief)
        learnt = {"newton": asdict(self._newton), "masks": self._masks, "belief": belief}
        return super().get_state() | learnt | {"fitted": self._fitted, "turns": self._in_turns}

    def set_state(self, state: Tree) -> None:
        super().set_state(state)
        newton, masks = Newton(**state["newton"]), tuple(state["masks"])
        belief, size = state["belief"] and Belief(*state["belief"]), self._basis.size
        if len(newton.weights) != size:
            raise ValueError(
                f"it has {len(newton.weights)} weights, but these features need "
                f"{size}: pass the features that it was trained with"
            )
        # The kernel that solves each state's game trusts these.
        checks.finite_array("weights", newton.weights, ndim=1)
        if belief and {checks.finite_array("belief", part).shape[-1] for part in belief} != {size}:
            raise ValueError("its belief does not fit its weights")
        theirs, ours = ([(m.shape, m.dtype) for m in each] for each in (masks, self._masks))
        if theirs != ours or not all(mask.any(axis=1).all() for mask in masks):
            raise ValueError("its masks do not fit its spaces")
        self._newton, self._masks, self._belief = newton, masks, belief
        self._in_turns = bool(state.get("turns"))
        self._fit_features(state.get("fitted", {}))  # Older files kept the space's bounds.
