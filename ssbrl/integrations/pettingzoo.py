"""A two-player Gymnasium env as a ParallelEnv. Importing this imports PettingZoo."""

import copy
from contextlib import suppress
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Element, Env, Info, Space
from ssbrl.errors import NoModelError
from ssbrl.interaction.masks import MaskReader
from ssbrl.interaction.seats import joint_action
from ssbrl.interaction.signature import attribute, signature_of
from ssbrl.models import MarkovGame
from ssbrl.models.problems import tables_of, time_limit

ParallelEnv: Any = checks.optional_library("pettingzoo", "pettingzoo").ParallelEnv

AGENTS = ("player_0", "player_1")
ByAgent: TypeAlias = dict[str, Any]


class ParallelGame(ParallelEnv):
    """Both agents see the same observation. The first is paid the reward, and the second pays it.

    An agent's action mask, if it has one, is info["action_mask"].
    """

    def __init__(self, env: Env, max_cycles: int | None) -> None:
        self.model = None
        with suppress(NoModelError):
            self.model = tables_of(env).model
        self._is_game = attribute(env, "players") == 2
        if not (isinstance(env, gym.Env) and (self._is_game or isinstance(self.model, MarkovGame))):
            raise ValueError(
                f"to_parallel_env needs a MarkovGame, or a single env with players = 2, not {env}."
            )
        signature = signature_of(env)
        self.discount, self.max_cycles = signature.discount, max_cycles
        self.possible_agents = list(AGENTS)
        self.agents: list[str] = []
        self.render_mode = env.render_mode
        self.metadata = env.metadata | {"name": "ssbrl_game", "is_parallelizable": True}
        # Copies, because each space has a generator of its own. An MDP's opponent has one action.
        acted = (signature.action_space, signature.opponent_space or spaces.Discrete(1))
        self.action_spaces = dict(zip(AGENTS, map(copy.deepcopy, acted), strict=True))
        self.observation_spaces = {agent: copy.deepcopy(env.observation_space) for agent in AGENTS}
        self._env, self._read_mask, self._cycles = env, MaskReader(env), 0

    @property
    def max_cycles(self) -> int | None:
        """The steps after which an episode is truncated, here or by the env's own time limit."""
        return min(filter(None, (self._max_cycles, time_limit(self._env))), default=None)

    @max_cycles.setter
    def max_cycles(self, steps: int | None) -> None:
        self._max_cycles = steps

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Info | None = None
    ) -> tuple[ByAgent, ByAgent]:
        observation, info = self._env.reset(seed=checks.optional_seed(seed), options=options)
        self.agents, self._cycles = list(AGENTS), 0
        return self._shared(observation), self._infos(info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        if not self.agents:
            raise gym.error.ResetNeeded("No episode is in progress. Call reset() before step().")
        if not isinstance(actions, dict) or not actions.keys() >= set(AGENTS):
            raise ValueError(f"step takes a dict with actions for {AGENTS}, but got {actions!r}.")
        first, second = (actions[agent] for agent in AGENTS)
        action = joint_action(self._env.action_space, (first, second)) if self._is_game else first
        observation, reward, terminated, truncated, info = self._env.step(action)
        self._cycles += 1
        truncated = truncated or (self._max_cycles is not None and self._cycles >= self._max_cycles)
        if terminated or truncated:
            self.agents = []
        rewards = dict(zip(AGENTS, (float(reward), 0.0 - float(reward)), strict=True))
        ends = (dict.fromkeys(AGENTS, bool(terminated)), dict.fromkeys(AGENTS, bool(truncated)))
        return self._shared(observation), rewards, *ends, self._infos(info)

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _shared(self, observation: Element) -> ByAgent:
        # PettingZoo's checks expect even a Discrete observation to have its space's dtype.
        if isinstance(space := self._env.observation_space, spaces.Discrete):
            return dict.fromkeys(AGENTS, space.dtype.type(observation))
        return {agent: copy.deepcopy(observation) for agent in AGENTS}

    def _infos(self, info: Info) -> ByAgent:
        both = self._read_mask(info, not self.agents)
        masks = both if self._is_game else (both, None)
        rest = {name: value for name, value in info.items() if name != "action_mask"}
        return {
            agent: rest | ({} if mask is None else {"action_mask": np.array(mask, dtype=np.int8)})
            for agent, mask in zip(AGENTS, masks, strict=True)
        }
