"""How an episode's time, return and start bear on its outcome, as a tabular learner has seen it.

Under WithOutcomes, the price of not observing them is worked out in a model: the env's own, or else
the counted one. Where outcomes cannot be foreseen, a test on the first steps has to serve.
"""

from collections.abc import Callable
from typing import Any

from ssbrl.agents.tabular.first_steps import TESTED_STEPS, FirstSteps
from ssbrl.agents.tabular.inner_counts import STEP, InnerCounts
from ssbrl.agents.tabular.inner_model import TOO_LARGE, InnerModel
from ssbrl.agents.tabular.memoryless import Memoryless
from ssbrl.aliases import Env, Floats, Info, Ints, Records, VectorEnv
from ssbrl.estimation.markov import EARNED, TIME
from ssbrl.interaction.signature import attribute
from ssbrl.io.archive import Tree
from ssbrl.models import OutcomeMDP
from ssbrl.models.outcome_rules import FACTS, OutcomeRules
from ssbrl.models.problems import Tables, tables_of
from ssbrl.preferences import Outcome
from ssbrl.solvers.ssb import double_oracle, each_start

MOST_LOSS = 0.05  # to a rival who sees what is hidden, as a share of the largest preference
MOST_CHECKED = 200_000  # distinct steps, past which a learner that does not share stops counting
_RETURNS = ' For "return", also pass returns=, any range or list that holds every running total.'


class Past:
    """number: gives an outcome its number.
    outcomes: how many are listed, or None if they are numbered as they are met.

    inner: the counts of the env inside WithOutcomes, if there is one.
    shared: the same, while the learner's policy comes from them.
    is_markov: whether the env is known to be, from its model.
    """

    def __init__(
        self, actions: int, number: Callable[[Outcome], int], outcomes: int | None, same_start: bool
    ) -> None:
        self._actions, self._number = actions, number
        self._outcomes, self._same_start = outcomes, same_start
        self.first, self.steps, self.is_markov = FirstSteps(), 0, False
        self.inner: InnerCounts | None = None
        self.shared: InnerCounts | None = None
        self._model: tuple[int, InnerModel] | None = None
        self._tested = 0

    def follow(self, rules: OutcomeRules | None, is_new: bool) -> None:
        """Take in the rules of the env that is to be played, if it has any."""
        self._model, self.is_markov = None, False
        if self.inner is not None:
            self.inner.follow(rules)
        elif rules is not None and is_new:
            self.inner = InnerCounts(rules, self._actions, self._number)

    def note_model(self, env: Env | VectorEnv, tables: Tables) -> None:
        """Take from an env's model what matters to its outcomes, as the compiled path cannot."""
        self.is_markov = True
        if self.inner is not None and self.inner.is_faithful:
            moves = tables.model.moves
            self.inner.rules.learn(attribute(env, "outcome_rules").read)
            self.inner.pays_early |= bool(moves.rewards[~moves.ends].any())
            self.is_markov = inner_tables(env).model.shared_observation is None

    def add(self, lane: int, state: int, action: int, move: tuple[Any, ...], info: Info) -> None:
        self.steps, inner = self.steps + 1, self.inner
        if inner and inner.is_faithful and (self.shared or len(inner.steps) < MOST_CHECKED):
            inner.add(lane, state, action, move, info)
        if len(self.first.rows) < TESTED_STEPS and not self.is_markov:
            self.first.add(lane, state, action, move, bool(info.get("timed_out")))
            if len(self.first.rows) == TESTED_STEPS and self.shared:
                self._check_markov()

    def add_played(self, played: Records) -> None:
        """Count [n] of STEP, which come from the inner env's model and so need no checks."""
        assert self.inner is not None
        self.steps += len(played)
        self.inner.steps.update(played[list(STEP.names or ())[:-1]].tolist())
        self.inner.starts.update(played["state"][played["is_start"]].tolist())

    def abandon_episodes(self) -> None:
        self.first.lanes.clear()
        if self.inner is not None:
            self.inner.lanes.clear()

    def foreseen(self) -> InnerCounts | None:
        """Return the inner counts, if every ending so far has come out as their rules say."""
        if self.inner is not None:
            self.inner.check_endings()
        return self.inner if self.inner and self.inner.is_faithful else None

    def shareable(self) -> InnerCounts | None:
        """Return the same, if there is a time, a return or a start to share them over."""
        inner = self.foreseen()
        return inner if inner and (inner.rules.augmentation.shown or inner.relevant) else None

    def model(self) -> InnerModel | None:
        """Return the counted model, or None before the first step."""
        if self.inner is None or not self.inner.steps:
            return None
        if self._model is None or self._model[0] != self.steps:
            if self.shared:
                self._check_markov()
            self._model = self.steps, InnerModel(self.inner, self._outcomes, self._same_start)
        return self._model[1]

    def complaint(
        self,
        policy: Callable[[], Floats],
        exact: OutcomeMDP | None,
        margins: Callable[[Ints], Floats],
    ) -> str | None:
        """Say so if a policy is poor for want of what `observe` could show it.

        policy: gives its chances [observations, A].
        margins: gives the preference [n, n] between some outcomes.
        """
        if (inner := self.foreseen()) is None:
            return self._unforeseen()
        shown = inner.rules.augmentation.shown
        hidden = [name for name in inner.relevant if name not in shown]
        if self.shared and (counted := self.model()) and counted.outlasts_cut(policy()):
            return TOO_LARGE
        if not (hidden or (inner.rules.horizon and "time" not in shown)):
            return None
        if exact is not None and not self.shared:
            model, observations = exact, exact.observations
        elif (counted := self.model()) and (hidden or not counted.is_cut.any()):
            model, observations = (
                counted.preferring(margins(counted.outcomes)),
                counted.observations,
            )
        else:
            return None
        if (loss := _price_of_hiding(model, observations, policy, bool(hidden))) <= MOST_LOSS:
            return None
        wanted = {
            *shown,
            *hidden,
            *["time"] * bool(inner.rules.horizon),
            *["start"] * self._same_start,
        }
        observe = repr(tuple(name for name in FACTS if name in wanted)).replace("'", '"')
        return (
            "The outcome depends on something that is not observed, and a rival who sees it beats "
            f"this policy by {loss:.2f}. Pass observe={observe} to WithOutcomes."
        ) + _RETURNS * ("return" in hidden)

    def _unforeseen(self) -> str | None:
        # A past that predicts nothing but the rewards does no harm.
        past = self.first.telling_past(False) and self.first.telling_past(True)
        if past not in (TIME, EARNED):
            return None
        return (
            f"After the same observation and action, {past} still predicts how an episode goes on "
            "or ends, so a policy has to see it. Add it to the observation, as does "
            f'WithOutcomes(..., observe="{"time" if past == TIME else "return"}").'
        ) + _RETURNS * (past == EARNED)

    def _check_markov(self) -> None:
        if self.inner is None or self._tested == len(self.first.rows):
            return
        has_return = "total_reward" in self.inner.rules.remembered
        if past := self.first.telling_past(has_return, self.inner.state_of):
            raise ValueError(
                "The env inside WithOutcomes is not Markov: after the same observation and action, "
                f"{past} still predicts what follows. ModelBasedSSB learns that env once for every "
                "time and return, so add what is missing to its own observation. Where `observe` "
                "shows it already, SSBQLearning needs no change."
            )
        self._tested = len(self.first.rows)

    def get_state(self) -> Tree:
        if self.inner is None and not self.first.rows:
            return {}
        if self.shared:
            self.model()  # It fills in the outcomes, which a file holds in place of their function.
        state = {
            "steps": self.steps,
            "is_shared": bool(self.shared),
            "first": self.first.get_state(),
        }
        return {"past": state | {"inner": self.inner and self.inner.get_state()}}

    def set_state(self, state: Tree) -> None:
        """Take back what `get_state` returned, of which earlier formats have nothing."""
        saved, self.first, self._model = state.get("past", {}), FirstSteps(), None
        self.steps = saved.get("steps", 0)
        self.inner = saved.get("inner") and InnerCounts.restored(
            saved["inner"], self._actions, self._number
        )
        self.shared = self.inner if saved.get("is_shared") else None
        if saved:
            self.first.set_state(saved["first"])

    def __getstate__(self) -> Tree:
        if self.shared:
            self.model()
        return vars(self) | {"_model": None}


def inner_tables(env: Any) -> Tables:
    """Return the tables of the env inside WithOutcomes, or of the first copy's."""
    while "outcome_rules" not in vars(type(env)):
        env = env.envs[0] if hasattr(env, "envs") else env.env
    return tables_of(env.env).limited(env.outcome_rules.horizon)


def _price_of_hiding(
    model: OutcomeMDP, observations: Ints, policy: Callable[[], Floats], is_read: bool
) -> float:
    """Return what a policy loses to a rival who sees the states, if the observations are to blame.

    is_read: whether the outcome function reads what is hidden, which misleads a learner for good.
        Under a mere time limit a policy may only lack steps, so the best one is sought instead.
    """
    tables = Memoryless(model, observations)
    loss = tables.loss(policy()[tables.shown]) if len(tables.shown) < len(observations) else 0.0
    if loss <= MOST_LOSS or is_read:
        return loss
    occupancy = each_start(model, double_oracle, MOST_LOSS / 100, 1_000)[0].total
    return min(loss, tables.loss(tables.best(occupancy)))
