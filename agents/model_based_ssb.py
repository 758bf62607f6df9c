"""An unbeatable policy from few samples: count transitions, and solve the model that they give.

A policy's loss is what the best response to it gains. So the agent plays an optimistic best
response to its current equilibrium, which leads it to whatever might still beat that equilibrium.
Under `same_start` each start has an equilibrium of its own.

Where WithOutcomes observes the time, the return or the start, or its outcome depends on them, the
agent counts the env inside once for them all. It unrolls those counts by the wrapper's own rules
(Gilbert et al., 2015), and of what is not observed it makes do without. If earlier rewards or the
start decide, a last step says little of what led to it, and so it tries all actions evenly.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ssbrl.agents.offline.fictitious_play import RIVALS, FictitiousPlay
from ssbrl.agents.online.compiled_play import explore, explore_inside, inside
from ssbrl.agents.online.exploration import Exploration
from ssbrl.agents.tabular.agent import Move, TabularAgent, preference_for
from ssbrl.agents.tabular.cautious_model import CautiousModel
from ssbrl.agents.tabular.compiled_run import Play
from ssbrl.agents.tabular.inner_counts import STEP
from ssbrl.agents.tabular.past import Past, inner_tables
from ssbrl.aliases import Env, Floats, Ints, VectorEnv
from ssbrl.data import Transitions, check_countable
from ssbrl.errors import NoModelError
from ssbrl.estimation.markov import check_markov
from ssbrl.interaction.compiled_stream import Simulator
from ssbrl.interaction.pcg import borrowed
from ssbrl.interaction.signature import Source, signature_of
from ssbrl.interaction.stream import labels_of
from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.models.problems import Tables
from ssbrl.policies import TabularPolicy
from ssbrl.preferences import Preference, PreferenceLike
from ssbrl.training import Plan, Run
from ssbrl.training.batch import BatchRun
from ssbrl.training.online import ExactModel
from ssbrl.training.registry import built_in
from ssbrl.training.run import Row

# The equilibrium is renewed after this many steps, and then whenever they have grown by this much.
FIRST_PLAN, PLAN_GROWTH = 50, 1.3
# The share of a judge's budget that is spent is that of the run to this power. Verdicts are worth
# more once the model shows which outcomes can be reached.
PACE = 2


@built_in(steps=10**5)
class ModelBasedSSB(TabularAgent):
    """Learns an unbeatable policy from far fewer samples than SSBQLearning, with nothing to tune.

    env: an env with finite observations and actions, whose outcomes are listed, or else few and
        compared by a function; or Transitions with outcomes. It is not kept.
    preference: over the env's outcomes, in place of the env's own; a log has none. A Judge with
        labels is asked about the outcomes on which the policy turns, all through the run.
    seed: for its own draws, unless `train` is given one.

    `policy` is the exact equilibrium of the model estimated so far, solved when it is read. It
    never takes an untried action where another has been tried. `act` explores instead.
    `train(agent, log)` fits that log afresh, with the caution of ModelBasedMinimax.

    >>> env = gym.make("ssbrl/Millionaire-v0")
    >>> history = ssbrl.train(agent := ssbrl.ModelBasedSSB(env), env, steps=100_000, seed=0)
    >>> ssbrl.exploitability(env, agent.policy) < 0.05
    True
    """

    _past: Past

    def __init__(
        self, env: Source, *, preference: PreferenceLike | None = None, seed: int | None = None
    ) -> None:
        if isinstance(env, Transitions):
            check_countable(env := env.within(env.signature.tabular()), "ModelBasedSSB")
            preference = _preference_over(env, preference)
        super().__init__(env, 1.0, seed)
        self._pursue(env, preference_for(self.signature, preference))
        self._labels = labels_of(self.signature.preference) or labels_of(self.preference) or ()
        self._exploration = self._new_exploration(False)
        self._steps = self._next_plan = 0
        self._run_start, self._run_length = 0, self.default_steps  # which pace a judge
        self._fitted: Floats | None = None  # the weights from a log, until the agent plays

    @property
    def visits(self) -> Ints:
        """[observations, actions]: how often each has been tried, or its inner state has."""
        return self._exploration.visits

    def fit(self, log: Transitions) -> Iterator[Row]:
        """Yield a row of the history for each rival met in `log`. `train` calls this."""
        fictitious_play = FictitiousPlay(log, self._labels, self._matrix(len(self._labels)))
        for rival in range(1, RIVALS + 1):
            model = fictitious_play.model()
            self._ask(model, rival / RIVALS)
            change = fictitious_play.add(model, self._matrix(len(self._labels)))
            self._fitted, self._next_plan = fictitious_play.weights(len(self._mask)), self._steps
            self._set_masks(log.counts.spread(log.counts.masks[0], len(self._mask), True))
            yield {"change": change}

    def start_run(self, source: Source, plan: Plan) -> Run:
        if not isinstance(source, Transitions):
            return super().start_run(source, plan)
        if plan.steps is not None or plan.compiled:
            raise ValueError("steps and compiled are for playing an env. On a log, leave them out.")
        log = source.within(self.signature)
        self.signature.check_spaces(signature_of(log))
        check_markov(log)
        return BatchRun(self, log, plan, None)

    def _choose(self, state: int, lane: int) -> int:
        if self._steps >= self._next_plan:
            self._plan()
        return self._exploration.choose(state, self.rng.random())

    def _learn(self, lane: int, state: int, action: int, move: Move) -> None:
        if self._steps >= self._next_plan:
            self._plan()
        _, successor, terminated, outcome = move
        is_start, row = lane not in self._starts.of_lane, self._starts.row(lane, state, terminated)
        self._exploration.count(state, action, successor, outcome, row, is_start)
        self._steps += 1

    def _player(self, env: Env | VectorEnv) -> Play:
        if self._past.shareable() is None:
            return self._play
        if not self._past.is_markov:
            raise NoModelError("Several states of the env inside WithOutcomes look alike.")
        return partial(self._play, tables=inner_tables(env))

    def _play(
        self, simulator: Simulator, rng: Ints, steps: int, tables: Tables | None = None
    ) -> None:
        """tables: those of the env inside WithOutcomes, if its counts may be shared."""
        end, origins = self._steps + steps, self._starts.origins
        start = self._starts.of_lane.get(0, 0)
        with borrowed(self.rng) as own_rng:
            while self._steps < end:
                if self._steps >= self._next_plan:
                    self._plan()
                stretch = min(
                    min(end, self._next_plan) - self._steps, self._exploration.make_room()
                )
                explorer, counts = self._exploration.explorer, self._past.shared
                if tables is None or counts is None:
                    start = explore(explorer, origins, start, own_rng, simulator, rng, stretch)
                else:
                    inner, played = (
                        inside(simulator, tables, counts.state_of),
                        np.empty(stretch, STEP),
                    )
                    explore_inside(explorer, own_rng, (simulator, rng), (inner, rng.copy()), played)
                    self._past.add_played(played)
                self._steps += stretch
        self._starts.of_lane = {0: start} if simulator.play["elapsed"][0] else {}

    def _plan(self) -> None:
        self._fitted, next_plan = None, max(FIRST_PLAN, int(PLAN_GROWTH * self._steps))
        self._share_if_due()
        if self._steps and isinstance(self.preference, Judge):
            counted = self._past.shared and self._past.model()
            # Paid in advance, so that the run's last plan spends the last verdict.
            share = min((next_plan - self._run_start) / self._run_length, 1.0) ** PACE
            self._ask(counted.cautious() if counted else self._exploration.model(), share)
        # It fades, so that neither loops nor haste take a lasting share of the steps.
        step_cost = max(self._steps, FIRST_PLAN) ** -0.75
        self._exploration.aim(
            self._matrix(self._exploration.outcomes), step_cost, self._met is None
        )
        self._next_plan = next_plan

    def _share_if_due(self) -> None:
        """Explore as the outcomes are now known to need. A new explorer is told the first steps."""
        counts = self._past.shareable()
        is_even = counts is not None and bool(
            {*counts.relevant} - {"time"} or self.signature.same_start
        )
        if counts is self._past.shared and is_even == self._exploration.is_even:
            return
        self._past.shared, self._next_plan = counts, self._steps
        self._exploration, rows = self._new_exploration(is_even), self._past.first.rows
        for at, (episode, state, action, successor, outcome, *_) in enumerate(rows):
            row = rows[episode][1] * self.signature.same_start
            self._exploration.count(state, action, successor, outcome, row, at == episode)
        self.forget_policies()

    def _new_exploration(self, is_even: bool) -> Exploration:
        outcomes = 1 if is_even else max(len(self._labels), 1)
        if (counts := self._past.shared) is None:
            return Exploration(self._mask, outcomes, self._starts.rows, None, False)
        return Exploration(counts.mask, outcomes, 1, counts.state_of, is_even)

    def _ask(self, model: CautiousModel, share: float) -> None:
        if isinstance(self.preference, Judge):
            self.preference.spend_on_equilibrium(
                lambda phi: model.equilibrium(phi).outcomes, share=share, labels=self._labels
            )

    def _matrix(self, outcomes: int) -> Floats:
        """Return the preference between the first so many outcomes, of which one may be unmet."""
        return self._margins(np.arange(outcomes)) if outcomes > 1 else np.zeros((1, 1))

    def _finish(self, model: ExactModel | None) -> None:
        self._share_if_due()
        super()._finish(model)

    def run_on(self, env: Env | VectorEnv, plan: Plan) -> Run:
        if isinstance(self.preference, Judge):
            if labels_of(signature_of(env).preference) not in (None, self._labels):
                raise ValueError(
                    "This env lists its outcomes otherwise than the one that the agent was built "
                    "for. Build an agent for it, with the same Judge."
                )
            self._run_length = plan.required_steps()
            if plan.resumed is None:
                self._run_start = self._next_plan = self._steps
        return super().run_on(env, plan)

    def make_policy(self, player: int) -> TabularPolicy:
        if self._fitted is not None:
            return self._policy_from(self._fitted)
        if counted := self._past.shared and self._past.model():
            return self._policy_from(counted.weights(self._margins(counted.outcomes)))
        if self._past.shared:
            return self._policy_from(np.zeros(self._mask.shape))
        found = self._exploration.model().equilibrium(self._matrix(self._exploration.outcomes))
        return self._policy_from(found.weights)

    def get_settings(self) -> Tree:
        return {"env": self.signature, "preference": self.preference, "seed": self.seed}

    def get_state(self) -> Tree:
        state = super().get_state() | self._exploration.get_state()
        if self._exploration.is_even:
            state["is_even"] = True
        if isinstance(self.preference, Judge):
            state["verdicts"] = self.preference.get_state()
            state["run"] = [self._run_start, self._run_length]
        if self._fitted is not None:
            state["fitted"] = self._fitted
        return state | {"steps": self._steps, "next_plan": self._next_plan}

    def set_state(self, state: Tree) -> None:
        super().set_state(state)
        self._exploration = self._new_exploration(state.get("is_even", False))
        self._exploration.set_state(state)
        self._steps, self._next_plan = state["steps"], state["next_plan"]
        self._fitted = state.get("fitted")
        if isinstance(self.preference, Judge) and "verdicts" in state:
            self.preference.set_state(state["verdicts"])
            self._run_start, self._run_length = state["run"]


def _preference_over(log: Transitions, given: PreferenceLike | None) -> PreferenceLike:
    if given is None:
        raise ValueError(
            "A log does not say which of its outcomes beats which. Pass preference=, or use "
            "ModelBasedMinimax to maximise its rewards."
        )
    if isinstance(given, Preference | Judge) or not callable(given) or not log.outcome_labels:
        return given
    return Preference.from_comparator(given, log.outcome_labels)
