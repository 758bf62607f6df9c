"""One call of `train` on DeepSSB: its envs, its oracle, and pausing its rounds on request."""

import math
import warnings
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, cast

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit

from ssbrl.agents.deep.lanes import Lanes, LockstepLanes
from ssbrl.aliases import Env, VectorEnv
from ssbrl.errors import NoModelError
from ssbrl.interaction.copies import copy_of
from ssbrl.interaction.sb3_vector import SB3VectorEnv
from ssbrl.interaction.signature import attribute
from ssbrl.interaction.stream import Stream, check_length
from ssbrl.interaction.vector_stream import VectorStream
from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.models.problems import tables_of
from ssbrl.preferences import Preference
from ssbrl.training import Plan, Run
from ssbrl.training.online import SUSPICIOUS_STEPS, measured_on
from ssbrl.training.run import Row

if TYPE_CHECKING:
    from ssbrl.agents.deep_ssb import DeepSSB

USUAL_ENVS = 32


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
        _check_copies(env, agent.n_envs)
        left = self.budget - (plan.resumed["done"] if plan.resumed else 0)
        shared = (agent.stats, self.budget, left, agent.rng)
        with ExitStack() as stack:
            if isinstance(env, SB3VectorEnv):
                lanes: Lanes = LockstepLanes(VectorStream(env, preference=preference), *shared)
            else:
                # How many generators a copy holds depends on the env's past: rng must not shift.
                own = cast(np.random.PCG64, agent.rng.bit_generator)
                given, made = _envs_for(env, agent.n_envs, np.random.Generator(own.jumped()))
                for each in made:
                    stack.callback(each.close)
                lanes = Lanes(Stream(given + made, preference=preference), *shared)
            algorithm = agent.algorithm or ("MaskablePPO" if lanes.has_masks else "PPO")
            self._oracle = NeuralOracle(
                algorithm, agent.algorithm_kwargs, lanes, agent.oracle_weights
            )
            stack.callback(self._oracle.close)
            self._closing = stack.pop_all()
        self._lanes, self._reported = lanes, agent.stats.episodes
        self._pieces = agent.double_oracle(lanes, self._oracle)
        self._next_piece: float = 0

    def advance(self, until: int) -> None:
        while self.budget - self._lanes.left + self._next_piece <= until:
            self._next_piece = next(self._pieces, math.inf)
        self.done = until

    def measure(self) -> Row:
        agent, lanes = self.agent, self._lanes
        ended, self._reported = agent.stats.episodes - self._reported, agent.stats.episodes
        row: Row = {"episodes": agent.stats.episodes, "members": len(agent.policy.members)}
        row |= {"response_gain": agent.response_gain}
        row["mean_return"], lanes.earned = lanes.earned / ended if ended else math.nan, 0.0
        self._oracle.log(row := row | super().measure())
        return row

    def state(self) -> Tree:
        return {"done": self.done}

    def finish(self) -> None:
        if not self.agent.stats.episodes:
            check_length(
                self._lanes.longest_episode(range(len(self._lanes))), most=SUSPICIOUS_STEPS
            )
        if not (self.agent.oracle_weights or self.agent.guide.weights):
            warnings.warn(
                f"DeepSSB has learnt nothing: {self.budget:,} steps leave no room for a rollout "
                f"of {self._oracle.rollout_steps:,} and its evaluation. Raise steps, or lower "
                "n_envs or the algorithm's n_steps or learning_starts.",
                RuntimeWarning,
                stacklevel=4,
            )

    def close(self) -> None:
        self._closing.close()


def _check_copies(env: Env | VectorEnv, n_envs: int) -> None:
    is_given = isinstance(env, SB3VectorEnv | gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    if is_given and n_envs not in (USUAL_ENVS, copies := attribute(env, "num_envs")):
        raise ValueError(
            f"n_envs is {n_envs}, but this vector env has {copies} copies. Leave n_envs out."
        )


def _envs_for(
    env: Env | VectorEnv, n_envs: int, rng: np.random.Generator
) -> tuple[list[Env], list[Env]]:
    """Return the envs to play in: those that the user owns, and those that were made here."""
    if isinstance(env, gym.vector.SyncVectorEnv):
        return list(env.envs), []
    if isinstance(env, gym.vector.AsyncVectorEnv):
        return [], [make() for make in env.env_fns]
    if not isinstance(env, gym.vector.VectorEnv):
        given = [single := env]
    else:
        if not hasattr(env, "single_env"):  # Ours knows the env that it stands for.
            raise ValueError(
                f"DeepSSB steps its copies one at a time, which {type(env).__name__} cannot do. "
                "Pass a single env, or a SyncVectorEnv with the wrappers around each copy."
            )
        limit = attribute(env, "max_episode_steps")
        given, single = [], TimeLimit(env.single_env, limit) if limit else env.single_env
    remedy = "Train on a SyncVectorEnv of envs that you build, or pass n_envs=1."
    return given, [copy_of(single, rng, remedy) for _ in range(n_envs - len(given))]
