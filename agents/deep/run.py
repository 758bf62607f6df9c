"""One call of `train` on DeepSSB: its envs, its oracle, and pausing its rounds on request."""

import math
import warnings
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, cast

import numpy as np

from ssbrl.agents.deep.lanes import Lanes, envs_for
from ssbrl.aliases import Env, VectorEnv
from ssbrl.errors import NoModelError
from ssbrl.interaction.stream import Stream, check_length
from ssbrl.io.archive import Tree
from ssbrl.models.problems import tables_of
from ssbrl.preferences import Judge, Preference
from ssbrl.training import Plan, Run
from ssbrl.training.online import SUSPICIOUS_STEPS, measured_on
from ssbrl.training.run import Row

if TYPE_CHECKING:
    from ssbrl.agents.deep_ssb import DeepSSB


class DeepRun(Run):
    """Work comes in pieces that cannot be split, and one waits until `advance` covers it whole.

    So the steps played may trail `done` by a rollout, and they meet it at the end of the budget.
    """

    agent: "DeepSSB"

    def __init__(self, agent: "DeepSSB", env: Env | VectorEnv, plan: Plan) -> None:
        from ssbrl.agents.deep.oracle import NeuralOracle

        super().__init__(agent, plan.required_steps(), None)
        preference = agent.preference
        if isinstance(preference, Judge) and preference.labels:
            preference = preference.preference  # The stream needs no more than its labels.
        if isinstance(preference, Preference):
            with suppress(NoModelError):
                self.model = measured_on(agent, tables_of(env))
        # How many generators a copy holds depends on the env's past, which must not shift rng.
        own = cast(np.random.PCG64, agent.rng.bit_generator)
        given, made = envs_for(env, agent.n_envs, np.random.Generator(own.jumped()))
        left = self.budget - (plan.resumed["done"] if plan.resumed else 0)
        with ExitStack() as stack:
            for each in made:
                stack.callback(each.close)
            stream = Stream(given + made, preference=preference)
            self._lanes = lanes = Lanes(stream, agent.stats, self.budget, left, agent.rng)
            algorithm = agent.algorithm or ("MaskablePPO" if lanes.has_masks else "PPO")
            self._oracle = NeuralOracle(
                algorithm, agent.algorithm_kwargs, lanes, agent.oracle_weights
            )
            self._closing = stack.pop_all()
        self._pieces = agent.double_oracle(lanes, self._oracle)
        self._next_piece: float = 0

    def advance(self, until: int) -> None:
        while self.budget - self._lanes.left + self._next_piece <= until:
            self._next_piece = next(self._pieces, math.inf)
        self.done = until

    def measure(self) -> Row:
        row = {"episodes": self.agent.stats.episodes, "members": len(self.agent.policy.members)}
        return row | {"response_gain": self.agent.response_gain} | super().measure()

    def state(self) -> Tree:
        return {"done": self.done}

    def finish(self) -> None:
        if not self.agent.stats.episodes:
            check_length(self._lanes.longest_episode(), most=SUSPICIOUS_STEPS)
        if not self.agent.oracle_weights:
            warnings.warn(
                f"DeepSSB has learnt nothing: {self.budget:,} steps leave no room for a rollout "
                f"of {self._oracle.rollout_steps:,} and its evaluation. Raise steps, or lower "
                "n_envs or the algorithm's n_steps or learning_starts.",
                RuntimeWarning,
                stacklevel=4,
            )

    def close(self) -> None:
        self._closing.close()
