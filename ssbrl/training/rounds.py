"""Self-play: a batch agent collects its steps in rounds, and fits the whole log after each.

An agent that defines `fit_between_rounds` takes that cheaper step in every round but the last,
unless it is told how many iterations to make.
"""

import copy
from contextlib import closing
from dataclasses import replace

import numpy as np

from ssbrl.data import Transitions, collect
from ssbrl.interaction.seats import as_gymnasium
from ssbrl.interaction.signature import Source, signature_of
from ssbrl.interaction.stream import check_single, cut_when_negligible
from ssbrl.io.archive import Tree
from ssbrl.models import Model
from ssbrl.policies import as_policy
from ssbrl.training.agent import Agent
from ssbrl.training.batch import BatchAgent, measured, model_behind
from ssbrl.training.exploration import PARTS, exploring
from ssbrl.training.run import Plan, Row, Run


class RoundsRun(Run):
    unit = "rounds"
    agent: BatchAgent

    def __init__(self, agent: Agent, env: Source, plan: Plan, rounds: int) -> None:
        if not isinstance(agent, BatchAgent):
            raise ValueError(
                f"rounds is for a BatchAgent. {type(agent).__name__} learns as it plays."
            )
        if isinstance(env, Transitions | Model) or plan.steps is None or plan.steps < rounds:
            raise ValueError(
                f"rounds={rounds} needs an env to play in, and at least as many steps, as in "
                "train(agent, env, steps=100_000, rounds=10)."
            )
        check_single(env)
        agent.signature.check_spaces(signature_of(env))
        super().__init__(agent, rounds, model_behind(env, agent))
        self.evaluations, self.plan = rounds, plan
        # Two cautious players may never end an episode.
        self.env = cut_when_negligible(as_gymnasium(env), agent.discount)
        self.per_round = plan.steps / rounds
        plan.check_resumed("per_round", self.per_round, "steps for each round")
        self.log: Transitions | None = (plan.resumed or {}).get("log")
        self.before_last: Tree | None = (plan.resumed or {}).get("before_last")

    def advance(self, until: int) -> None:
        agent = self.agent
        is_defined = type(agent).fit_between_rounds is not BatchAgent.fit_between_rounds
        has_shortcut = is_defined and self.plan.iterations is None
        while self.done < until:
            log = self._grown()
            if has_shortcut and self.done + 1 < self.budget:
                own = log.within(agent.signature)
                if not self.done and agent.discount == 1 and self.model is None:
                    agent.check_endings(own)  # before the rest of the steps are spent
                self.row = agent.fit_between_rounds(own)
            else:
                if has_shortcut and self.plan.resumable:
                    self.before_last = copy.deepcopy(agent.get_state())
                once = replace(self.plan, steps=None, resumable=False, resumed=None)
                with closing(agent.start_run(log, once)) as fit:
                    fit.advance(fit.budget)
                self.row = {"iterations": fit.done, **getattr(fit, "columns", {})}
            agent.forget_policies()
            self.done += 1

    def measure(self) -> Row:
        return {"steps": len(self.log or ()), **self.row, **measured(self.agent, self.model)}

    def state(self) -> Tree:
        kept = {"per_round": self.per_round, "log": self.log, "before_last": self.before_last}
        return {"steps": None, **kept}

    def reopen(self, rows: list[Row]) -> None:
        """A run that is lengthened takes back its full fit, and so ends as an unbroken one does."""
        if self.before_last is not None:
            self.agent.set_state(self.before_last)
            self.before_last, self.done = None, self.done - 1
            rows.pop()

    def _grown(self) -> Transitions:
        """Play one round, and return the log. The first is uniform, since nothing is learnt yet."""
        agent, log = self.agent, self.log
        entropy = np.random.SeedSequence(self.plan.seed, spawn_key=(3, self.done))
        seeds = entropy.generate_state(len(PARTS))
        target = round((self.done + 1) * self.per_round)
        if log is None:
            log = collect(self.env, steps=target, seed=int(seeds[0]))
        else:
            learnt = [agent.policy, *([agent.opponent_policy] if agent.opponent_space else [])]
            policies = [as_policy(each, self.env, seat) for seat, each in enumerate(learnt)]
            for part, seed in enumerate(seeds.tolist()):
                if steps := (target - len(log)) // (len(PARTS) - part):
                    seated = exploring(log.within(agent.signature), policies, part, agent.discount)
                    players = dict(zip(("policy", "opponent"), seated, strict=False))
                    log += collect(self.env, steps=steps, seed=seed, **players)
        self.log = log
        return log
