"""Fitted Q-iteration (Ernst et al. 2005) that spends its data on what the actions change.

Most of a return is prognosis, which no action alters. So the logger's chances and the mean target
at each point are fitted first, and only what is left is fitted to the actions, as in the R-learner
(Nie and Wager 2021). That fit blends a constant, linear models, boosted trees and the logger's own
log-chances, by their errors out of fold. So it falls back on the best single action where the log
shows no more, and follows an expert as far as that pays. Logged probabilities, if there are any,
weight the rows.

Each action's effect is then lowered by a standard error, so that a seldom tried action has to show
more. The policy takes the best action that is legal and that the log supports, or in a game the
minimax mix. Over several steps, the targets start as the logged returns, and are backed up through
each fit until they converge. On long episodes of continuous states it stops early, so it improves
on the logger but need not reach the optimum. `ssbrl.agents.fitted` has each part's method.
"""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from ssbrl import checks
from ssbrl.agents.fitted.advantages import Advantages
from ssbrl.agents.fitted.convergence import change_in, have_converged
from ssbrl.agents.fitted.distillation import short_rule
from ssbrl.agents.fitted.double_oracle import DoubleOracle, MeanPolicy
from ssbrl.agents.fitted.regressions import Regressions
from ssbrl.agents.fitted.rule import Rule
from ssbrl.agents.fitted.targets import Targets
from ssbrl.aliases import Floats
from ssbrl.data import Transitions
from ssbrl.data.columns import check_loggable
from ssbrl.estimation.margins import check_preference
from ssbrl.interaction.signature import Signature, Source, signature_of
from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.models import Model
from ssbrl.models.turns import are_turns
from ssbrl.policies import Policy
from ssbrl.policies.minimax import MinimaxPolicy
from ssbrl.preferences import PreferenceLike
from ssbrl.regression import PREDICTORS
from ssbrl.training.batch import BatchAgent
from ssbrl.training.registry import KINDS, built_in
from ssbrl.training.run import Plan, Row, Run

KINDS |= {kind.__name__: kind for kind in (Advantages, MeanPolicy, Rule, *PREDICTORS)}


@built_in(steps=10_000)
class FittedQ(BatchAgent):
    """Learns a policy from any log of an MDP or a game, such as a table, with nothing to tune.

    source: an env or Transitions, which gives the spaces and perhaps the discount.
    preference: over the outcomes, by default an env's own. The policy is then an unbeatable one,
        and each iteration fits one best response. It may have to mix, which over several
        decisions makes it a MixturePolicy. A Judge or a game is refused.
    discount: by default the source's. Under a preference it is 1.
    depth: makes the policy a decision tree of at most this depth, which `str` prints. In a game,
        or where outcomes form a cycle, its leaves may mix.
    seed: fixes the folds.

    Each call of `train` fits its log afresh. For a number to trust, use `cross_validate`.

    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> people = pd.DataFrame({"age": rng.integers(20, 80, 600), "weight": rng.normal(70, 9, 600)})
    >>> care = rng.choice(["drug", "rest"], 600)
    >>> log = ssbrl.Transitions(people, care, (care == "drug") == (people.age > 50), None)
    >>> history = ssbrl.train(agent := ssbrl.FittedQ(log, depth=1), log, seed=0)
    >>> print(agent.policy)
    if age <= 50:
        rest  (49% of rows)
    if age > 50:
        drug  (51% of rows)
    """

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
        signature = signature_of(source)
        self._given_preference = preference
        if (preference := signature.preference if preference is None else preference) is not None:
            _check_preference(preference, signature, discount)
            discount = 1
        vars(self)["learns_values"] = preference is None
        super().__init__(source, discount=discount, seed=seed)
        check_loggable(self.observation_space)
        self.preference = preference
        self._depth = None if depth is None else checks.whole_number("depth", depth, least=0)
        blank = Advantages(self.observation_space, (self.action_space, self.opponent_space))
        self._policies: list[Policy] = [MinimaxPolicy(blank, player=player) for player in (0, 1)]

    def fit(self, log: Transitions) -> Iterator[Row]:
        """Yield a row of the history after each iteration on `log`. `train` calls this."""
        if self.preference is None and log.outcome_labels and not log.rewards.any():
            raise ValueError(
                "This log has outcomes and no rewards. Say which beat which: "
                "FittedQ(log, preference=...)."
            )
        regressions = Regressions(log, int(self.rng.integers(2**32)))
        if self.preference is None:
            for policies, row in self._iterations(log, regressions, log.rewards):
                self._keep(policies, log)
                yield row
            return
        oracle = DoubleOracle(log, self.preference, regressions.propensities)
        while True:
            iterations = self._iterations(log, regressions, oracle.rewards)
            [response], _ = deque(islice(iterations, self.default_iterations), maxlen=1).pop()
            margin, is_kept = oracle.add(response)
            self._keep([oracle.policy], log)
            yield {"margin": margin, "status": "running" if is_kept else "converged"}

    def _iterations(
        self, log: Transitions, regressions: Regressions, rewards: Floats
    ) -> Iterator[tuple[list[MinimaxPolicy], Row]]:
        """Yield each player's policy for some rewards after each fit, until they converge."""
        backups = Targets(log, self.discount, regressions)
        targets = [backups.first(rewards)]
        in_turns = are_turns(log.masks, log.opponent_masks)
        players, status = range(1 if self.opponent_space is None else 2), "running"
        while status == "running":
            fit = regressions.fit(targets[-1])
            targets = [*targets[-2:], backups.after(rewards, fit)]
            if have_converged(targets, fit.noise, backups.caution):
                status = "converged"
            policies = [MinimaxPolicy(fit.advantages, player=x, in_turns=in_turns) for x in players]
            yield policies, {"residual": fit.noise, "change": change_in(targets), "status": status}

    def _keep(self, policies: Sequence[Policy], log: Transitions) -> None:
        for player, policy in enumerate(policies):
            if self._depth is not None:
                policy = short_rule(policy, log, self._depth)
            self._policies[player] = policy

    def start_run(self, source: Source, plan: Plan) -> Run:
        if isinstance(source, Model):
            raise ValueError(
                "FittedQ fits a log, but this is a model. Use ssbrl.solve(model), or draw a log "
                "from it with ssbrl.collect(ssbrl.ModelEnv(model), steps=10_000)."
            )
        return super().start_run(source, plan)

    def make_policy(self, player: int) -> Policy:
        return copy.copy(self._policies[player])

    def get_settings(self) -> Tree:
        return super().get_settings() | {"preference": self._given_preference, "depth": self._depth}

    def get_state(self) -> Tree:
        return super().get_state() | {"policies": list(self._policies)}

    def set_state(self, state: Tree) -> None:
        super().set_state(state)
        self._policies = list(state["policies"])


def _check_preference(preference: object, signature: Signature, discount: float | None) -> None:
    if isinstance(preference, Judge):
        raise ValueError(
            "FittedQ compares all the logged outcomes, which is too much to ask of a Judge. Pass "
            "preference=judge.preference, its estimate so far, or use ModelBasedSSB or DeepSSB."
        )
    check_preference(preference)
    if signature.opponent_space is not None:
        raise ValueError("A game is played for its rewards, so leave preference out.")
    if discount not in (None, 1):
        raise ValueError(f"Outcomes are not discounted, but discount is {discount}. Leave it out.")
