"""DeepSSB's lanes as a Stable-Baselines3 VecEnv, which pays for beating the mixture."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from ssbrl.agents.deep.lanes import Lanes
from ssbrl.agents.deep.payoffs import Reward
from ssbrl.aliases import Bools, Floats, Info
from ssbrl.policies import draw
from ssbrl.policies.network import MOST_DEVIATIONS, Scaling, output_size


class ResponseEnv(VecEnv):
    """Shows scaled features, and takes Discrete actions or a Box from -1 to 1, whatever the env's.

    Every ending is a termination. The three attributes are set before each round.
    """

    reward: Reward
    scaling: Scaling
    start_numbers: Iterator[int]

    def __init__(self, lanes: Lanes) -> None:
        self._lanes, self._all, outputs = lanes, range(len(lanes)), output_size(lanes.action_space)
        self._masks: Bools | None = None
        self._unmasked = np.ones((len(lanes), outputs), dtype=bool)
        acted = spaces.Discrete(outputs) if lanes.actions else spaces.Box(-1, 1, (outputs,))
        observed = spaces.Box(-MOST_DEVIATIONS, MOST_DEVIATIONS, (lanes.stats.size,))
        super().__init__(len(lanes), observed, acted)

    def reset(self) -> Floats:
        self._lanes.begin(self.start_numbers)
        return self._inputs()

    def step_async(self, actions: Floats) -> None:
        self._choices = actions

    def step_wait(self) -> tuple[Floats, Floats, Bools, list[Info]]:
        choices = self._choices
        if self._masks is not None and not (allowed := self._masks[self._all, choices]).all():
            # A random stand-in is no better than the best action, so the learner drops the habit.
            choices = np.where(allowed, choices, draw(self._masks, self._lanes.rng))
        rewards, ended = np.zeros(self.num_envs, np.float32), np.zeros(self.num_envs, bool)
        if endings := self._lanes.step(self._all, choices):
            rewards[list(endings)], ended[list(endings)] = self.reward(list(endings.values())), True
        return self._inputs(), rewards, ended, [{} for _ in self._all]

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> Any:
        """Answer the one call that an algorithm makes: MaskablePPO's, for `action_masks`."""
        return self._unmasked if self._masks is None else self._masks

    def get_attr(self, *args: Any, **kwargs: Any) -> Any:
        """Answer the rest of VecEnv's calls: no lane has attributes or wrappers to show."""
        return [None] * self.num_envs

    set_attr = env_is_wrapped = close = get_attr

    def _inputs(self) -> Floats:
        features, self._masks = self._lanes.look(self._all)
        return self.scaling(features)
