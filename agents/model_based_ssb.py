"""An unbeatable policy from few samples: count transitions, and solve the model that they give.

A policy's loss is what the best response to it gains. So the agent plays an optimistic best
response to its current equilibrium, which leads it to whatever might still beat that equilibrium.
Under `same_start` each start has an equilibrium of its own.
"""

from collections.abc import Iterator

from ssbrl.agents.offline.fictitious_play import RIVALS, FictitiousPlay
from ssbrl.agents.online.explored_model import explored_model
from ssbrl.agents.online.explorer import (
    Explorer,
    count_step,
    explorer_state,
    new_explorer,
    optimistic_action,
    restored_explorer,
    set_payoffs,
    spare_edges,
    with_spare_edges,
)
from ssbrl.agents.tabular.agent import Move, TabularAgent, preference_for
from ssbrl.agents.tabular.cautious_model import CautiousModel
from ssbrl.agents.tabular.starts import row_of
from ssbrl.aliases import Env, Floats, Ints, VectorEnv
from ssbrl.compiled import direct, kernel
from ssbrl.data import Transitions, check_countable
from ssbrl.estimation.markov import check_markov
from ssbrl.interaction.compiled_stream import Simulator, begin_if_due, observation_of, take_action
from ssbrl.interaction.pcg import borrowed, uniform
from ssbrl.interaction.signature import Source, signature_of
from ssbrl.interaction.stream import labels_of
from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.policies import TabularPolicy
from ssbrl.preferences import Preference
from ssbrl.training import Plan, Run
from ssbrl.training.batch import BatchRun
from ssbrl.training.registry import built_in
from ssbrl.training.run import Row

# The equilibrium is renewed after this many steps, and then whenever they have grown by this much.
FIRST_PLAN, PLAN_GROWTH = 50, 1.3
# The share of a judge's budget that is spent is that of the run to this power. Verdicts are worth
# more once the model shows which outcomes can be reached.
PACE = 2


@kernel
def explore(
    explorer: Explorer,
    origins: Ints,
    start: int,
    own_rng: Ints,
    simulator: Simulator,
    rng: Ints,
    steps: int,
) -> int:
    """Take the start of the episode in progress, and return that of the last one."""
    states = len(explorer.mask)
    outcomes = (len(explorer.values) - states) // max(len(origins), 1)
    for _ in range(steps):
        is_start = begin_if_due(simulator, rng)
        state = observation_of(simulator)
        start = state if is_start else start
        action = optimistic_action(explorer, state, uniform(own_rng))
        move = take_action(simulator, action, rng)
        ending = states + row_of(origins, state, start) * outcomes + move.outcome
        successor = move.observation if move.outcome == NO_OUTCOME else ending
        count_step(explorer, state, action, successor, is_start)
    return start


_optimistic_action, _count_step = direct(optimistic_action), direct(count_step)


@built_in(steps=10**5)
class ModelBasedSSB(TabularAgent):
    """Learns an unbeatable policy from far fewer samples than SSBQLearning, with nothing to tune.

    env: an env with finite observations and actions, and listed outcomes; or Transitions with
        outcomes. It is not kept.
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

    def __init__(
        self, env: Source, *, preference: Preference | Judge | None = None, seed: int | None = None
    ) -> None:
        if isinstance(env, Transitions):
            check_countable(env := env.within(env.signature.tabular()), "ModelBasedSSB")
            preference = _preference_over(env, preference)
        super().__init__(env, 1.0, seed)
        self.preference: Preference | Judge = preference_for(self.signature, preference)
        self._labels = labels_of(self.signature.preference) or self._estimate().labels
        self._explorer = new_explorer(self._mask, self._starts.rows * len(self._labels))
        self._steps = self._next_plan = 0
        self._run_start, self._run_length = 0, self.default_steps  # which pace a judge
        self._fitted: Floats | None = None  # the weights from a log, until the agent plays

    @property
    def visits(self) -> Ints:
        """[observations, actions]: how often each has been tried."""
        return self._explorer.pairs["visits"].copy()

    def fit(self, log: Transitions) -> Iterator[Row]:
        """Yield a row of the history for each rival met in `log`. `train` calls this."""
        fictitious_play = FictitiousPlay(log, self._labels, self._matrix())
        for rival in range(1, RIVALS + 1):
            model = fictitious_play.model()
            self._ask(model, rival / RIVALS)
            change = fictitious_play.add(model, self._matrix())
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
        self._plan_if_due()
        return _optimistic_action(self._explorer, state, self.rng.random())

    def _learn(self, lane: int, state: int, action: int, move: Move) -> None:
        self._plan_if_due()
        self._explorer = with_spare_edges(self._explorer)
        _, successor, terminated, outcome = move
        is_start = lane not in self._starts.of_lane
        row = self._starts.row(lane, state, terminated)
        if terminated:
            successor = len(self._mask) + row * len(self._labels) + outcome
        _count_step(self._explorer, state, action, successor, is_start)
        self._steps += 1

    def _play(self, simulator: Simulator, rng: Ints, steps: int) -> None:
        end, origins = self._steps + steps, self._starts.origins
        start = self._starts.of_lane.get(0, 0)
        with borrowed(self.rng) as own_rng:
            while self._steps < end:
                self._plan_if_due()
                self._explorer = with_spare_edges(self._explorer)
                stretch = min(min(end, self._next_plan) - self._steps, spare_edges(self._explorer))
                start = explore(self._explorer, origins, start, own_rng, simulator, rng, stretch)
                self._steps += stretch
        self._starts.of_lane = {0: start} if simulator.play["elapsed"][0] else {}

    def _plan_if_due(self) -> None:
        if self._steps < self._next_plan:
            return
        self._fitted = None
        model, next_plan = self._model(), max(FIRST_PLAN, int(PLAN_GROWTH * self._steps))
        if self._steps:
            # Paid in advance, so that the run's last plan spends the last verdict.
            self._ask(model, min((next_plan - self._run_start) / self._run_length, 1.0) ** PACE)
        found = model.equilibrium(self._matrix())
        # It fades, so that neither loops nor haste take a lasting share of the steps.
        step_cost = max(self._steps, FIRST_PLAN) ** -0.75
        set_payoffs(self._explorer, found.rows, found.payoffs, step_cost)
        self._next_plan = next_plan

    def _ask(self, model: CautiousModel, share: float) -> None:
        if isinstance(self.preference, Judge):
            self.preference.spend_on_equilibrium(
                lambda phi: model.equilibrium(phi).outcomes, share=share, labels=self._labels
            )

    def _model(self) -> CautiousModel:
        return explored_model(self._explorer, len(self._labels), self.signature.same_start)

    def _estimate(self) -> Preference:
        return self.preference.preference if isinstance(self.preference, Judge) else self.preference

    def _matrix(self) -> Floats:
        return self._estimate().matched(self._labels).matrix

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
        return self._policy_from(self._model().equilibrium(self._matrix()).weights)

    def get_settings(self) -> Tree:
        return {"env": self.signature, "preference": self.preference, "seed": self.seed}

    def get_state(self) -> Tree:
        state = super().get_state() | explorer_state(self._explorer)
        if isinstance(self.preference, Judge):
            state["verdicts"] = self.preference.get_state()
            state["run"] = [self._run_start, self._run_length]
        if self._fitted is not None:
            state["fitted"] = self._fitted
        return state | {"steps": self._steps, "next_plan": self._next_plan}

    def set_state(self, state: Tree) -> None:
        self._explorer = restored_explorer(state, self._mask, self._starts.rows * len(self._labels))
        self._steps, self._next_plan = state["steps"], state["next_plan"]
        self._fitted = state.get("fitted")
        if isinstance(self.preference, Judge) and "verdicts" in state:
            self.preference.set_state(state["verdicts"])
            self._run_start, self._run_length = state["run"]
        super().set_state(state)


def _preference_over(log: Transitions, given: Preference | Judge | None) -> Preference | Judge:
    if given is None:
        raise ValueError(
            "A log does not say which of its outcomes beats which. Pass preference=, or use "
            "ModelBasedMinimax to maximise its rewards."
        )
    if isinstance(given, Preference | Judge) or not callable(given) or not log.outcome_labels:
        return given
    return Preference.from_comparator(given, log.outcome_labels)
