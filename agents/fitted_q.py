"""Fitted Q-iteration that fits only what the actions change."""

import copy
from collections.abc import Iterator

from ssbrl import checks
from ssbrl.agents.fitted.advantages import Advantages
from ssbrl.agents.fitted.distillation import distil
from ssbrl.agents.fitted.regressions import Regressions
from ssbrl.agents.fitted.rule import Rule
from ssbrl.agents.fitted.settling import Settling
from ssbrl.agents.fitted.targets import Targets
from ssbrl.data import Transitions
from ssbrl.data.columns import check_loggable
from ssbrl.interaction.signature import Source
from ssbrl.io.archive import Tree
from ssbrl.models import Model
from ssbrl.models.turns import are_turns
from ssbrl.policies import Policy
from ssbrl.policies.minimax import MinimaxPolicy
from ssbrl.preferences import PreferenceLike
from ssbrl.regression import (
    PREDICTORS,
)
from ssbrl.training.batch import BatchAgent
from ssbrl.training.registry import KINDS, built_in
from ssbrl.training.run import Plan, Row, Run

KINDS |= {kind.__name__: kind for kind in (Advantages, Rule, *PREDICTORS)}


@built_in(steps=10_000)
class FittedQ(BatchAgent):
    """Learns a policy from any log of an MDP or a game, such as a table, with nothing to tune.

    source: an env or Transitions, which gives the spaces and perhaps the discount.
    preference: not supported yet.
    discount: by default the source's.
    depth: makes the policy a decision tree of at most this depth, which `str` prints.
    seed: fixes the folds.
    """

    learns_values = True
    default_iterations = 100

    def __init__(
        self,
        source: Source,
        *,
        preference: PreferenceLike | None = None,
        discount: float | None = None,
        depth: int | None = None,
        seed: int | None = None,
    ) -> None:
        if preference is not None:
            raise ValueError(
                "FittedQ learns from rewards, and takes no preference yet. Over finite states, use "
                "ModelBasedSSB(log, preference=...)."
            )
        super().__init__(source, discount=discount, seed=seed)
        check_loggable(self.observation_space)
        self._depth = None if depth is None else checks.whole_number("depth", depth, least=0)
        self._advantages = Advantages(
            self.observation_space, (self.action_space, self.opponent_space)
        )
        self._in_turns = False
        self._rules: list[Rule] = []

    def fit(self, log: Transitions) -> Iterator[Row]:
        """Yield a row of the history after each regression on `log`. `train` calls this."""
        regressions = Regressions(log, int(self.rng.integers(2**32)))
        backups = Targets(log, self.discount, regressions)
        self._in_turns = are_turns(log.masks, log.opponent_masks)
        targets = backups.first(log.rewards)
        settling = Settling(log, targets)
        while True:
            fit = regressions.fit(targets)
            self._advantages = fit.advantages
            if self._depth is not None:
                players = range(1 if self.opponent_space is None else 2)
                self._rules = [distil(fit.advantages, log, self._depth, x) for x in players]
            targets = backups.after(log.rewards, fit)
            status = "converged" if settling.has_settled(fit, targets) else "running"
            yield {"residual": fit.noise, "change": settling.change, "status": status}

    def start_run(self, source: Source, plan: Plan) -> Run:
        if isinstance(source, Model):
            raise ValueError(
                "FittedQ fits a log, but this is a model. Use solve(model), or draw a log from it: "
                "train(agent, ssbrl.sample(model, 10_000))."
            )
        return super().start_run(source, plan)

    def make_policy(self, player: int) -> Policy:
        if player < len(self._rules):
            return copy.copy(self._rules[player])
        return MinimaxPolicy(self._advantages, player=player, in_turns=self._in_turns)

    def get_settings(self) -> Tree:
        return super().get_settings() | {"depth": self._depth}

    def get_state(self) -> Tree:
        names = ("advantages", "in_turns", "rules")
        return super().get_state() | {name: getattr(self, f"_{name}") for name in names}

    def set_state(self, state: Tree) -> None:
        super().set_state(state)
        self._advantages, self._in_turns = state["advantages"], bool(state["in_turns"])
        self._rules = list(state["rules"])


def short_rule(policy: MinimaxPolicy, log: Transitions, depth: int) -> Rule:
    """Return the rule that `depth` would have given, from the policy that a log gave without it."""
    assert isinstance(policy.q, Advantages)
    rule = distil(policy.q, log, depth, policy.get_settings()["player"])
    rule.set_state(policy.get_state())
    return rule
