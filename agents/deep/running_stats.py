"""What DeepSSB notes about an env while it plays: scales, masks and lengths of episodes."""

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers.utils import RunningMeanStd

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Space
from ssbrl.io.archive import Tree
from ssbrl.policies.network import Scaling, features_of
from ssbrl.spaces import Index, is_finite

_MOST_REMEMBERED_OBSERVATIONS = 100_000
_LENGTH_MEMORY = 100


class RunningStats:
    """Running statistics of everything that was observed. `size` counts the features."""

    def __init__(self, observation_space: Space) -> None:
        self._space = observation_space
        self._is_continuous = _continuous_features(observation_space)
        self._index = Index(observation_space) if is_finite(observation_space) else None
        self.size = len(self._is_continuous)
        self._moments = RunningMeanStd(epsilon=0, shape=(self.size,))
        self.masks: Bools | None = None
        self.steps = 0
        self.start_seeds: list[int] = []  # under same_start, of every member's episodes in turn
        self.episodes = 0
        self.typical_length = 0.0
        self.longest = 0

    def note_observations(self, observations: Element) -> None:
        if self._is_continuous.any():
            self._moments.update(features_of(self._space, observations).astype(float))

    def note_masks(self, observations: Element, masks: Bools) -> None:
        if self._index is not None and self._index.size <= _MOST_REMEMBERED_OBSERVATIONS:
            if self.masks is None:
                self.masks = np.ones((self._index.size, masks.shape[1]), dtype=bool)
            self.masks[self._index.numbers(observations)] = masks

    def note_length(self, length: int) -> None:
        self.episodes += 1
        self.typical_length += (length - self.typical_length) / min(self.episodes, _LENGTH_MEMORY)
        self.longest = max(self.longest, length)

    def scaling(self) -> Scaling:
        """Return what standardises the continuous features, and leaves the one-hot ones be."""
        mean, deviation = self._moments.mean, np.sqrt(self._moments.var)
        varies = self._is_continuous & (deviation > 1e-6 * np.abs(mean))
        return Scaling(mean * self._is_continuous, np.where(varies, deviation, 1.0))

    def state(self) -> Tree:
        lengths = (self.steps, self.episodes, self.typical_length, self.longest)
        count, mean, variance = self._moments.count, self._moments.mean, self._moments.var
        moments = np.array([np.full(self.size, count), mean, count * variance])
        return {"moments": moments, "masks": self.masks, "lengths": lengths}

    def set_state(self, state: Tree) -> None:
        counts, mean, squares = checks.finite_array("moments", state["moments"]).copy()
        self._moments.count, self._moments.mean[:] = counts.max(), mean
        self._moments.var[:] = squares.clip(min=0) / counts.clip(min=1)
        self.masks = None if state["masks"] is None else state["masks"].copy()
        self.steps, self.episodes, self.typical_length, self.longest = state["lengths"]


def _continuous_features(space: Space) -> Bools:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return np.concatenate([_continuous_features(part) for part in parts])
    if not isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        raise ValueError(
            f"DeepSSB observes Box and finite spaces, and Tuples and Dicts of them, but got "
            f"{space}. Turn it into one of those with gymnasium.wrappers.TransformObservation."
        )
    return np.full(spaces.flatdim(space), isinstance(space, spaces.Box))
