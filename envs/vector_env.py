"""Many copies of a model's env, stepped as arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Info, Ints, ResetResult, VectorEnv
from ssbrl.envs.model_env import ModelEnv
from ssbrl.models.sampler import NO_OUTCOME, draw_rows, sampler_of

_START = -1


class ModelVectorEnv(VectorEnv):
    """`num_envs` copies of make(**arguments), under any of Gymnasium's autoreset modes."""

    def __init__(
        self,
        make: Callable[..., Any],
        num_envs: int,
        *,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **arguments: object,
    ) -> None:
        env: ModelEnv = make(**arguments)
        self._env, self.model, self._sampler = env, env.model, sampler_of(env.model)
        self.num_envs = checks.whole_number("num_envs", num_envs)
        self.max_episode_steps, self._mode = None, AutoresetMode(autoreset_mode)
        if max_episode_steps not in (None, -1):  # As in gym.make, -1 lifts the limit.
            self.max_episode_steps = checks.whole_number("max_episode_steps", max_episode_steps)
        self.metadata = {**env.metadata, "autoreset_mode": self._mode}
        self.render_mode, self.players = env.render_mode, env.players
        self.same_start = getattr(env, "same_start", False)
        self.discount = getattr(env, "discount", None)
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, self.num_envs)
        self.action_space = batch_space(env.action_space, self.num_envs)
        self._states, self._seen, self._elapsed = np.zeros((3, self.num_envs), dtype=np.int64)
        self._ended: Bools | None = None

    @property
    def preference(self) -> Any:
        return getattr(self._env, "preference", None)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> ResetResult:
        if isinstance(seed, Sequence):  # One generator serves all copies.
            given = [each for each in seed if each is not None]
            seed = int(np.random.SeedSequence(given).generate_state(1)[0]) if given else None
        super().reset(seed=checks.optional_seed(seed))
        chosen = np.array((options or {}).get("reset_mask", np.ones(self.num_envs)), dtype=bool)
        self._ended = ~chosen if self._ended is None else self._ended & ~chosen
        self._restart(chosen)
        return self._observations(), self._masks(chosen)

    def step(self, actions: Element) -> tuple[Element, Floats, Bools, Bools, Info]:
        if self._ended is None or (self._mode is AutoresetMode.DISABLED and self._ended.any()):
            raise gym.error.ResetNeeded("Some copies have no episode in progress. Call reset().")
        choices = self._env.action_index.numbers(actions)
        if choices.shape != (self.num_envs,):
            raise ValueError(f"Expected {self.num_envs} actions, but got {np.shape(actions)}.")
        rows = np.where(self._ended, _START, self.model.rows_of(self._states, choices))
        moves = draw_rows(self._sampler, rows, self.np_random.random(self.num_envs))
        self._states[:], self._seen[:] = moves["state"], moves["observation"]
        self._elapsed = np.where(self._ended, 0, self._elapsed + 1)
        terminated = moves["terminated"].copy()
        truncated = self._elapsed >= (self.max_episode_steps or np.inf)
        self._ended = ended = terminated | truncated

        infos = self._masks(np.ones(self.num_envs, dtype=bool))
        if (finished := moves["outcome"] != NO_OUTCOME).any():
            outcomes = np.maximum(moves["outcome"], 0, dtype=np.int64)
            infos |= {"outcome": outcomes, "_outcome": finished}
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            final = self._final(ended, infos)
            self._restart(ended)
            self._ended = np.zeros(self.num_envs, dtype=bool)
            infos = self._masks(~self._ended) | final
        return self._observations(), moves["reward"].copy(), terminated, truncated, infos

    def action_masks(self) -> Ints:
        return np.hstack([mask[self._states] for mask in self._env.mask_tables])

    def render(self) -> tuple[Any, ...]:
        return tuple(self._env.render_state(state) for state in self._states.tolist())

    def _restart(self, chosen: Bools) -> None:
        count = np.count_nonzero(chosen)
        moves = draw_rows(self._sampler, np.full(count, _START), self.np_random.random(count))
        self._states[chosen], self._seen[chosen] = moves["state"], moves["observation"]
        self._elapsed[chosen] = 0

    def _observations(self) -> Element:
        return self._env.observation_index.elements(self._seen)

    def _masks(self, given: Bools) -> Info:
        """In a game, each copy's entry is a pair of masks: [n, 2, A] where their sizes agree."""
        masks = [mask.take(self._states, axis=0) for mask in self._env.mask_tables]
        if self.players == 1:
            batch = masks[0]
        elif masks[0].shape == masks[1].shape:
            batch = np.stack(masks, axis=1)
        else:
            batch = np.fromiter(zip(*masks, strict=True), object, self.num_envs)
        return {"action_mask": batch, "_action_mask": given}

    def _final(self, ended: Bools, infos: Info) -> Info:
        last = np.full(self.num_envs, None, dtype=object)
        for lane in np.flatnonzero(ended).tolist():
            last[lane] = self._env.observation_index.element(self._seen.item(lane))
        info = infos | {"_action_mask": ended}
        info["action_mask"][~ended] = 0
        return {"final_obs": last, "_final_obs": ended, "final_info": info, "_final_info": ended}


def __getattr__(name: str) -> Callable[..., ModelVectorEnv]:
    """Return a built-in env's vector entry point. gym.make_vec tells it no id, only this name."""
    if (spec := gym.registry.get(f"ssbrl/{name}-v0")) is None:
        raise AttributeError(name)
    return partial(ModelVectorEnv, load_env_creator(str(spec.entry_point)))
