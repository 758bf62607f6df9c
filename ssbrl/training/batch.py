"""What every learner from logs shares: its sources, its discount and its kind of run."""

from dataclasses import replace
from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.data import Transitions, collect
from ssbrl.data.tally import Tally, exact_tally
from ssbrl.errors import NoModelError
from ssbrl.interaction.signature import signature_of
from ssbrl.io.archive import Tree
from ssbrl.metrics.exact import game_measures
from ssbrl.models import MarkovGame, Model, model_of
from ssbrl.models.graphs import endless
from ssbrl.models.moves import Moves
from ssbrl.policies import TabularPolicy
from ssbrl.spaces import Index, is_finite, table_shape
from ssbrl.training import Agent, Plan, Run

DEFAULT_ITERATIONS = 30


class Iteration:
    """A learner at work on one batch."""

    verdict: str | None = None  # "converged" or "stalled" ends the run
    ending = "finished"  # or "cycled": the status if the iterations run out first

    def step(self) -> dict[str, Any]:
        """Update the agent once, and return the history's columns."""
        raise NotImplementedError

    def state(self) -> Tree:
        """Return what `_begin` needs, beside the agent's own state, to resume identically."""
        return {}

    def finish(self) -> None:
        """Called once the run is over, to warn of a hollow result."""


class BatchAgent(Agent):
    """A learner supplies `_begin` and `make_policy`."""

    def __init__(self, source: Any, discount: float | None, unseen: str, seed: int | None) -> None:
        signature = signature_of(source)
        discount = signature.discount if discount is None else discount
        if discount is None and signature.preference is None:
            raise ValueError(
                "This source has no discount of its own. Pass one, as in discount=0.95."
            )
        self.discount = checks.number(
            "discount", 1 if discount is None else discount, low=0, high=1
        )
        self._unseen = checks.one_of("unseen", unseen, ("avoid", "allow"))
        self._seats = [Index(signature.action_space, role="action")]
        if signature.opponent_space is not None:
            self._seats.append(Index(signature.opponent_space, role="action"))
        if self.discount == 1:
            _check_endings(source if isinstance(source, Transitions) else _model(source, 1.0))
        super().__init__(replace(signature, preference=None, discount=self.discount), seed=seed)

    def _begin(self, batch: Transitions | Tally, resumed: Tree | None) -> Iteration:
        """Prepare to iterate. A Tally is a known model; a finite log has one as `tally`."""
        raise NotImplementedError

    def _table_shape(self) -> tuple[int, ...]:
        """Return (S, A, B) over finite observations."""
        shape = table_shape(Index(self.signature.observation_space), *self._seats)
        return (*shape, 1)[:3]

    def _table_policy(self, chances: Floats, player: int) -> TabularPolicy:
        acted = self.signature.opponent_space if player else self.signature.action_space
        observed = self.signature.observation_space
        return TabularPolicy(chances, observation_space=observed, action_space=acted)

    def start_run(self, source: Any, plan: Plan) -> Run:
        if isinstance(source, Transitions):
            source = source.within(self.signature)
        self.signature.check_spaces(signature_of(source))
        if plan.compiled:
            raise ValueError("compiled=True is for the tabular agents that play. Leave it out.")
        is_env = not isinstance(source, Transitions | Model)
        if is_env and plan.steps is None:
            raise ValueError(
                "A batch agent first collects a log from an env: pass steps=. For exact "
                "matrices, pass model_of(env) instead."
            )
        if not is_env and plan.steps is not None:
            raise ValueError("steps is for collecting from an env. Here the budget is iterations.")
        if plan.resumed is not None and plan.resumed["steps"] != plan.steps:
            raise ValueError(
                "The checkpoint is from a run with other settings (steps, which fixes its log). "
                "It was left as it is. Raise iterations, or choose another checkpoint path."
            )
        model = _model(source, self.discount)
        batch: Transitions | Tally = source
        if plan.steps is not None:
            batch = collect(source, steps=plan.steps, seed=plan.seed)
        elif isinstance(source, Model) and model is not None:
            batch = exact_tally(model)
        if self.discount == 1 and isinstance(batch, Transitions) and model is None:
            _check_endings(batch)
        iteration = self._begin(batch, plan.resumed and plan.resumed["iteration"])
        return BatchRun(self, plan, model, iteration)

    def get_settings(self) -> Tree:
        shared = {"discount": self.discount, "unseen": self._unseen, "seed": self.seed}
        return {"source": self.signature, **shared}


class BatchRun(Run):
    unit = "iterations"
    model: MarkovGame | None

    def __init__(
        self, agent: Agent, plan: Plan, model: MarkovGame | None, iteration: Iteration
    ) -> None:
        super().__init__(agent, plan.iterations or DEFAULT_ITERATIONS, model)
        self.evaluations, self.steps, self.iteration = self.budget, plan.steps, iteration
        self.columns: dict[str, Any] = {}

    def advance(self, until: int) -> None:
        while self.done < until and self.verdict is None:
            self.columns = self.iteration.step()
            self.done, self.verdict = self.done + 1, self.iteration.verdict

    def ending(self) -> str:
        return self.iteration.ending

    def measure(self) -> dict[str, Any]:
        if self.model is None:
            return self.columns
        return self.columns | game_measures(self.model, self.agent.policy)

    def state(self) -> Tree:
        return {"steps": self.steps, "iteration": self.iteration.state()}

    def finish(self) -> None:
        self.iteration.finish()


def _model(source: Any, discount: float) -> MarkovGame | None:
    try:
        model = model_of(source, discount=discount)
    except NoModelError:
        return None
    assert isinstance(model, MarkovGame)
    return model


def _check_endings(log: Any) -> None:
    """Refuse a discount of 1 unless every policy ends, as far as a log shows."""
    if not isinstance(log, Transitions):
        return
    if is_finite(log.observation_space):
        tally = log.tally
        states, onward = tally.shape[0], tally.continuation
        lengths, ending = np.zeros(np.prod(tally.shape), int), onward.sum(axis=1) < 1 - 1e-9
        lengths[tally.rows] = np.diff(onward.indptr)
        ends = np.repeat(ending, np.diff(onward.indptr))
        moves = Moves.from_lengths(lengths, onward.indices, onward.data, ends, onward.data)
        if not endless(moves, (lengths > 0).reshape(states, -1)).any():
            return
    raise ValueError(
        "With a discount of 1 every policy must end, which this log does not show. "
        "Use a discount below 1."
    )
