"""Learners that fit a log, and their runs, which draw one row from `fit` for each iteration."""

import copy
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.data import Transitions, collect
from ssbrl.data.discount import default_discount
from ssbrl.errors import NoModelError
from ssbrl.estimation.provenance import marks_of
from ssbrl.interaction.signature import Signature, Source, signature_of
from ssbrl.io.archive import Tree
from ssbrl.metrics.exact import game_measures
from ssbrl.models import MarkovGame, Model, model_of
from ssbrl.policies import TabularPolicy
from ssbrl.spaces import Index, table_shape
from ssbrl.training.agent import Agent
from ssbrl.training.run import Plan, Row, Run, is_measurable

FIT_STACKLEVEL = 7  # A warning raised in `fit` at this level points at the call of `train`.

Batch: TypeAlias = Transitions | MarkovGame


class BatchAgent(Agent):
    """A learner that fits a log. Write `fit` and the property `policy`.

    source: an env, a PettingZoo game, a model or Transitions. It is not kept.
    discount: by default the source's own; or 1 if it has outcomes, or is a log whose total reward
        is plainly bounded; and otherwise None.
    seed: seeds `rng`, the generator to draw from.

    >>> class Cloning(ssbrl.BatchAgent):
    ...     def fit(self, log):
    ...         counts = log.coverage().counts
    ...         self.chances = counts / counts.sum(axis=1, keepdims=True)
    ...         yield {"rows": len(log)}
    ...     @property
    ...     def policy(self):
    ...         return ssbrl.TabularPolicy(self.chances)
    >>> log = ssbrl.Transitions([0, 0], [0, 1], [0.0, 1.0], [0, 0])
    >>> history = ssbrl.train(Cloning(log), log)
    >>> history.status, history.rows
    ('converged', [{'iterations': 1, 'rows': 2}])
    """

    # Such a learner ignores outcomes, needs a discount under which values are finite, and can be
    # handed a model in place of a log.
    learns_values: ClassVar[bool] = False
    default_iterations: ClassVar[int] = 30  # the most, where `train` is given none

    def __init__(
        self, source: Source, *, discount: float | None = None, seed: int | None = None
    ) -> None:
        super().__init__(source, discount=discount, seed=seed)
        self._fit_state: Tree | None = None
        why = ""
        if self.discount is None and isinstance(source, Transitions):
            value, reason = default_discount(source)
            self.discount = value if value == 1 else None
            why = f", and needs one, since {reason}"
        if not self.learns_values:
            return
        if self.discount is None:
            raise ValueError(
                f"This source has no discount of its own{why}. Pass one, as in discount=0.95."
            )
        if self.discount == 1 and isinstance(source, Transitions):
            self.check_endings(source)
        elif self.discount == 1:
            model_behind(source, self)
        self.preference = None
        self.signature = replace(self.signature, preference=None, discount=self.discount)

    def fit(self, log: Transitions) -> Iterator[Row]:
        """Learn from a log. Yield a row of the history for each iteration, and return when done.

        log: Transitions, in the agent's spaces.

        Update the agent before each yield, since `train` may stop there. Returning ends the run as
        "converged". So does a row whose "status" is "converged" or "stalled"; "cycled" lets it go
        on. A checkpoint resumes by replaying `fit`, so draw every random number from `self.rng`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `fit`.")

    def fit_between_rounds(self, log: Transitions) -> Row:
        """Return the row of a cheap update on `log`, which self-play makes until its last round.

        A learner that does not define it is fitted in full after each round.
        """
        raise NotImplementedError

    @property
    def fit_state(self) -> Tree:
        """A dict that checkpoints keep. A `fit` that fills it goes on from it, with no replay."""
        return {} if self._fit_state is None else self._fit_state

    @fit_state.setter
    def fit_state(self, state: Tree | None) -> None:
        self._fit_state = state

    def check_endings(self, log: Transitions) -> None:
        """Refuse a discount of 1 where a log shows that play can go on, and pay, for ever."""
        value, reason = default_discount(log)
        if value is not None and value < 1:
            raise ValueError(
                f"With a discount of 1 every policy must end, but {reason}. Use a discount below "
                "1, or mark the steps that end episodes as terminated."
            )

    def start_run(self, source: Source, plan: Plan) -> Run:
        given = source
        if isinstance(source, Transitions):
            source = source.within(self.signature)
        self.signature.check_spaces(signature_of(source))
        if plan.compiled:
            raise ValueError("compiled=True is for the tabular agents that play. Leave it out.")
        if isinstance(source, Model) and not self.learns_values:
            raise ValueError(
                f"{type(self).__name__} fits a log, but this is a model. Draw a log from it: "
                "train(agent, ssbrl.sample(model, 10_000))."
            )
        is_env = not isinstance(source, Transitions | Model)
        if is_env and plan.steps is None:
            exact = " For exact matrices, pass model_of(env) instead." if self.learns_values else ""
            raise ValueError(f"A batch agent first collects a log from an env: pass steps=.{exact}")
        if not is_env and plan.steps is not None:
            raise ValueError("steps is for collecting from an env. Here the budget is iterations.")
        plan.check_resumed("steps", plan.steps, "steps or rounds, which fix its log")
        model = model_behind(source, self)
        batch: Any = source
        if plan.steps is not None:
            batch = collect(batch, steps=plan.steps, seed=plan.seed).within(self.signature)
        elif isinstance(source, Model) and model is not None:
            if model.shared_observation is not None:
                raise ValueError(
                    "Several of this model's states share an observation. Pass observe= to "
                    "WithOutcomes."
                )
            batch = model
        if self.learns_values and self.discount == 1 and model is None:
            self.check_endings(batch)
        if isinstance(given, Transitions):
            logs = [*self.learnt_from, *marks_of(given), *given.split_from]
            self.learnt_from = tuple(dict.fromkeys(logs))
        return BatchRun(self, batch, plan, model)


class BatchRun(Run):
    unit = "iterations"
    agent: Any  # a BatchAgent, or another with `fit`
    model: MarkovGame | None

    def __init__(self, agent: Any, log: Batch, plan: Plan, model: MarkovGame | None) -> None:
        most = getattr(agent, "default_iterations", BatchAgent.default_iterations)
        super().__init__(agent, plan.iterations or most, model)
        self.evaluations, self.steps = self.budget, plan.steps
        self.columns: Row = {}
        self.status = "running"
        saved = plan.resumed or {}
        self.kept = agent.fit_state = saved.get("iteration", {})
        self.origin: Tree = saved.get("origin", {})
        if plan.resumable and not saved:
            self.origin = copy.deepcopy(agent.get_state())
        self.iterations = self._fitted(log)

    def advance(self, until: int) -> None:
        while self.done < until and self.verdict is None:
            if next(self.iterations, False):
                self.done += 1
            else:
                self.done, self.status = max(self.done, 1), "converged"
            self.verdict = self.status if self.status in ("converged", "stalled") else None

    def ending(self) -> str:
        return "cycled" if self.status == "cycled" else "finished"

    def measure(self) -> Row:
        return self.columns | measured(self.agent, self.model)

    def state(self) -> Tree:
        origin = {} if self.kept else self.origin
        return {"steps": self.steps, "iteration": self.kept, "origin": origin}

    def close(self) -> None:
        self.iterations.close()
        self.agent.fit_state = None

    def _fitted(self, log: Any) -> Generator[bool, None, None]:
        """Yield after each iteration of one call of `fit` that is still to come."""
        replayed = 0 if self.kept else self.done
        if replayed:
            self.agent.set_state(copy.deepcopy(self.origin))
        rows = self.agent.fit(log)
        if not isinstance(rows, Iterator):  # It has done all its work at once.
            self.columns = dict(rows) if isinstance(rows, Mapping) else {}
            return
        for number, row in enumerate(rows):
            if not isinstance(row, Mapping | None):
                raise ValueError(
                    f"{type(self.agent).__name__}.fit must yield dicts, such as "
                    f'{{"residual": 0.1}}, but yielded {row!r}.'
                )
            self.columns = dict(row or {})
            self.status = self.columns.pop("status", "running")
            checks.one_of("status", self.status, ("running", "converged", "stalled", "cycled"))
            if number >= replayed:
                yield True


def measured(agent: Agent, model: Model | None) -> Row:
    """Return the exact measures of an agent's policy, where there can be any."""
    if isinstance(model, MarkovGame) and is_measurable(agent.policy):
        return game_measures(model, agent.policy)
    return {}


def model_behind(source: Any, agent: BatchAgent) -> MarkovGame | None:
    """Return the model of a source's rewards at an agent's discount, if it has one."""
    with suppress(NoModelError if agent.learns_values else ValueError):
        model = model_of(source, discount=agent.discount)
        return model if isinstance(model, MarkovGame) else None
    return None


def choice_shape(signature: Signature) -> tuple[int, ...]:
    """Return (S, A, B) over finite observations. Without an opponent, B is 1."""
    seats = (signature.action_space, signature.opponent_space)
    actions = (Index(seat, role="action") for seat in seats if seat is not None)
    return (*table_shape(Index(signature.observation_space), *actions), 1)[:3]


def table_policy(signature: Signature, chances: Floats, player: int) -> TabularPolicy:
    """Return one player's chances, [S, actions], as a policy in a problem's spaces."""
    acted = signature.opponent_space if player else signature.action_space
    return TabularPolicy(chances, observation_space=signature.observation_space, action_space=acted)
