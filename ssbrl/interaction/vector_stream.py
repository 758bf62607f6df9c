"""The stream of a vector env, which leaves out the steps that only reset a copy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from ssbrl.aliases import Element, Info, VectorEnv
from ssbrl.interaction.seats import joint_action
from ssbrl.interaction.signature import attribute
from ssbrl.interaction.stream import Chooser, Lane, Step, Stream
from ssbrl.preferences import PreferenceLike
from ssbrl.spaces import Names


class VectorStream(Stream):
    def __init__(
        self, env: VectorEnv, *, preference: PreferenceLike | None = None, must_end: bool = False
    ) -> None:
        super().__init__([env], preference=preference, must_end=must_end)
        self.env, self.lanes = env, [Lane() for _ in range(env.num_envs)]
        self._read_masks *= env.num_envs
        self._has_mask_method = callable(attribute(env, "action_masks"))
        # Before Gymnasium 1.4, vector envs of one class overwrite each other's metadata.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))

    def steps(
        self, choose: Chooser, seed: int | None, start_seeds: Iterator[int] | None = None
    ) -> Iterator[Step]:
        assert start_seeds is None, "a vector env chooses its own starts"
        actions: list[Element] = [None] * len(self.lanes)
        self.restart(seed)
        while True:
            for number, lane in enumerate(self.lanes):
                if lane.is_open:
                    actions[number] = choose(lane.observation, action_masks=lane.masks, lane=number)
            yield from self.advance(actions)

    def restart(self, seed: int | None) -> None:
        """Begin an episode in every lane."""
        for number, shown in enumerate(self._by_lane(*self.env.reset(seed=seed))):
            self.begin(number, *shown)

    def advance(self, actions: list[Element]) -> Iterator[Step]:
        """Step every lane. One that ends stays as it ended until the last step has been taken."""
        env, playing = self.env, [at for at, lane in enumerate(self.lanes) if lane.is_open]
        observations, *results, infos = env.step(self._batch(actions))
        shown = self._by_lane(observations, infos)
        paid = list(zip(*(np.asarray(each).tolist() for each in results), strict=True))
        self._begin_closed(shown)
        for number in playing:
            observation, info = shown[number]
            if self._mode is AutoresetMode.SAME_STEP and "final_obs" in info:
                observation, info = info["final_obs"], info.get("final_info", {})
            yield self.record(number, actions[number], (observation, *paid[number], info))
        if self._mode is AutoresetMode.SAME_STEP:
            self._begin_closed(shown)
        elif self._mode is AutoresetMode.DISABLED:
            ended = np.array([not lane.is_open for lane in self.lanes])
            if ended.any():
                self._begin_closed(self._by_lane(*env.reset(options={"reset_mask": ended})))

    def _begin_closed(self, shown: list[tuple[Element, Info]]) -> None:
        for number, lane in enumerate(self.lanes):
            if not lane.is_open:
                self.begin(number, *shown[number])

    def _batch(self, actions: list[Element]) -> Element:
        space = self.env.single_action_space
        if self.is_game:
            actions = [joint_action(space, pair) for pair in actions]
        if isinstance(space, Discrete | Names):
            return np.fromiter(actions, space.dtype or object, len(actions))
        batch: Element = create_empty_array(space, len(actions))
        return concatenate(space, actions, batch)

    def _by_lane(self, observations: Element, infos: Element) -> list[tuple[Element, Info]]:
        if isinstance(observations, np.ndarray) and observations.ndim == 1:
            observations = observations.tolist()
        else:
            observations = iterate(self.env.observation_space, observations)
        if isinstance(infos, dict):  # DictInfoToList has otherwise split them already.
            infos = _split(infos, len(self.lanes))
        if self._has_mask_method and not any("action_mask" in info for info in infos):
            masks = attribute(self.env, "call")("action_masks")
            infos = [info | {"action_mask": mask} for info, mask in zip(infos, masks, strict=True)]
        return list(zip(observations, infos, strict=True))


def _split(infos: Info, lanes: int) -> list[Info]:
    """Return each lane's part. "_key" marks the lanes that have a key; without it, all have.

    Gymnasium's DictInfoToList fails on an unmarked key in 1.1, and on a list in any release.
    """
    parts: list[Info] = [{} for _ in range(lanes)]
    for key, values in infos.items():
        each = _split(values, lanes) if isinstance(values, dict) else values
        if f"_{key}" in infos:
            for lane in infos[f"_{key}"].nonzero()[0].tolist():
                parts[lane][key] = each[lane]
        elif not str(key).startswith("_") and _length(each) == lanes:
            for part, value in zip(parts, each, strict=True):
                if value is not None:
                    part[key] = value
    return parts


def _length(values: Any) -> int | None:
    is_array = isinstance(values, np.ndarray) and values.ndim > 0
    return len(values) if is_array or isinstance(values, list | tuple) else None
