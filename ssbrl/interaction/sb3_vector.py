"""A Stable-Baselines3 VecEnv as a Gymnasium vector env. Nothing here imports SB3."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, iterate

from ssbrl.aliases import Element, Info

_ASKED_OF_COPIES = ("discount", "same_start", "players")


class SB3VectorEnv(gym.vector.VectorEnv[Any, Any, Any]):
    """Shows the observations and rewards from before any VecNormalize, whose scales drift.

    Its infos are a list, with one for each copy.
    """

    autoreset_mode = AutoresetMode.SAME_STEP

    def __init__(self, envs: Any) -> None:
        self._envs, self.num_envs = envs, envs.num_envs
        self.normaliser = inner = _normaliser_in(envs)
        self.single_observation_space = (envs if inner is None else inner.venv).observation_space
        self.single_action_space = envs.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def __getattr__(self, name: str) -> Any:
        # Asking a subprocess for an attribute that it lacks would shut it down.
        if name in _ASKED_OF_COPIES and self._envs.has_attr(name):
            return self._envs.get_attr(name, 0)[0]
        if name == "action_masks" and self._envs.has_attr("action_masks"):
            return lambda: self.call(name)
        raise AttributeError(name)

    @cached_property
    def preference(self) -> object:
        if self._envs.has_attr("sendable_preference"):
            return self._envs.env_method("sendable_preference", indices=0)[0].fn
        try:
            return (
                self._envs.get_attr("preference", 0)[0]
                if self._envs.has_attr("preference")
                else None
            )
        except EOFError:
            raise ValueError(
                "A subprocess failed to send its env's preference. Define that function at the top "
                "level of a module that it can import, or use a DummyVecEnv."
            ) from None

    def call(self, name: str) -> list[Any]:
        return self._envs.env_method(name)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Any:
        if seed is not None:
            self._envs.seed(seed)
        with self._unnormalised():
            return self._envs.reset(), list(self._envs.unwrapped.reset_infos)

    def step(self, actions: Element) -> Any:
        if not isinstance(actions, np.ndarray):  # SB3 wants Tuple and Dict actions copy by copy.
            actions = list(iterate(self.action_space, actions))
        with self._unnormalised():
            observations, rewards, ended, infos = self._envs.step(actions)
        truncated = np.array([info.get("TimeLimit.truncated", False) for info in infos])
        infos = list(infos)
        for lane in np.flatnonzero(ended):
            ending = {"final_obs": infos[lane]["terminal_observation"], "final_info": infos[lane]}
            infos[lane] = self._envs.unwrapped.reset_infos[lane] | ending
        return observations, rewards, ended & ~truncated, truncated, infos

    @contextmanager
    def _unnormalised(self) -> Iterator[None]:
        """Let a VecNormalize keep its statistics, but pass everything on as it came.

        Undoing its work afterwards would skip the wrappers outside it, and cannot undo a clip.
        """
        overrides = {} if self.normaliser is None else vars(self.normaliser)
        overrides.update(normalize_obs=copy.deepcopy, normalize_reward=np.copy)
        try:
            yield
        finally:
            del overrides["normalize_obs"], overrides["normalize_reward"]


def _normaliser_in(envs: Any) -> Any:
    """Return the VecNormalize among a VecEnv's wrappers, if there is one."""
    while "venv" in vars(envs) and "obs_rms" not in vars(envs) and "ret_rms" not in vars(envs):
        outer, envs = envs, envs.venv
        if outer.observation_space != envs.observation_space and _normaliser_in(envs):
            raise ValueError(
                f"A policy must keep the scales that it learnt with, but {type(outer).__name__} "
                "hides those of the VecNormalize inside it. Put VecNormalize outermost."
            )
    return envs if "venv" in vars(envs) else None
