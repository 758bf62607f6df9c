"""The compiled path: an env's model is sampled with the env's generator, just as `step` would."""

from collections.abc import Callable
from typing import TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding

from ssbrl import checks
from ssbrl.aliases import Env, Ints, VectorEnv
from ssbrl.errors import NoModelError
from ssbrl.interaction.compiled_stream import Simulator
from ssbrl.interaction.pcg import borrowed
from ssbrl.io.archive import Tree
from ssbrl.models.problems import Tables
from ssbrl.models.sampler import sampler_of
from ssbrl.spaces import Index
from ssbrl.training import OnlineAgent, Plan
from ssbrl.training.online import ExactModel, OnlineRun

Play: TypeAlias = Callable[[Simulator, Ints, int], None]


class CompiledRun(OnlineRun):
    """play(simulator, rng, steps) chooses and learns in lane 0. Its `rng` is the simulator's."""

    compiled = True

    def __init__(
        self,
        agent: OnlineAgent,
        env: Env | VectorEnv,
        plan: Plan,
        model: ExactModel,
        tables: Tables,
        play: Play,
    ) -> None:
        super().__init__(agent, env, plan, model)
        self.env, self._play = env, play
        self.simulator = Simulator(sampler_of(tables.model), tables.limit or 0, self.play)
        if plan.seed is not None:
            env.np_random = seeding.np_random(plan.seed)[0]
        if plan.resumed is not None:
            checks.indices(
                "The checkpoint's state",
                self.play["state"][self.play["elapsed"] != 0],
                tables.model.n_states,
            )
            observations = Index(tables.model.observation_space).size
            checks.indices("The checkpoint's observation", self.play["observation"], observations)
            env.np_random.bit_generator.state = plan.resumed["rng"]

    def advance(self, until: int) -> None:
        with borrowed(self.env.np_random) as stream:
            self._play(self.simulator, stream, until - self.done)
        self.done = until

    def state(self) -> Tree:
        return super().state() | {"rng": self.env.np_random.bit_generator.state}


def check_compilable(env: Env | VectorEnv, tables: Tables) -> None:
    """Say what keeps an env that has a model off the compiled path."""
    model = tables.model
    if isinstance(env, gym.vector.VectorEnv):
        raise NoModelError("A vector env is always stepped. Pass a single env.")
    if type(env.np_random.bit_generator) is not np.random.PCG64:
        raise NoModelError("The env's np_random is not NumPy's default kind of generator.")
    if model.shared_observation is not None:
        shown = model.by_observation(model.mask, True)[model.observations]
        if (shown != model.mask)[model.is_reachable].any():
            raise NoModelError("States that look alike have different action masks.")
