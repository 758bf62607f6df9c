"""DeepSSB's lanes as a Stable-Baselines3 VecEnv, which pays for beating the mixture."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv

from ssbrl.agents.deep.algorithms import GUIDED_DISCOUNT
from ssbrl.agents.deep.lanes import Lanes
from ssbrl.agents.deep.payoffs import Reward
from ssbrl.aliases import Bools, Element, Floats, Info
from ssbrl.policies import draw
from ssbrl.policies.actors import output_size
from ssbrl.policies.network import MOST_DEVIATIONS
from ssbrl.policies.sb3_network import inputs_of


class ResponseEnv(VecEnv):
    """Takes Discrete actions or a Box from -1 to 1, whatever the env's.

    is_flat: whether to show standardised features, or else the observations themselves.

    The two attributes are set before each round. `reward` pays for outcomes, and then every ending
    is a termination. Or it is a guide's (a, b), and each step pays a * the env's reward + b.
    """

    reward: Reward | Floats
    start_numbers: Iterator[int]

    def __init__(self, lanes: Lanes, is_flat: bool) -> None:
        self._lanes, self._all, outputs = lanes, range(len(lanes)), output_size(lanes.action_space)
        self.is_flat = lanes.notes_features = is_flat
        self._masks: Bools | None = None
        self._unmasked = np.ones((len(lanes), outputs), dtype=bool)
        self._returns, self._spread = np.zeros(len(lanes)), RunningMeanStd()
        acted = spaces.Discrete(outputs) if lanes.actions else spaces.Box(-1, 1, (outputs,))
        observed = (lanes.normaliser or lanes).observation_space
        if is_flat:
            observed = spaces.Box(-MOST_DEVIATIONS, MOST_DEVIATIONS, (lanes.stats.size,))
        super().__init__(len(lanes), observed, acted)

    def reset(self) -> Element:
        self.scaling = self._lanes.stats.scaling() if self.is_flat else self._users_scaling()
        # A guide takes up the episodes in progress, or a short round would never see one end.
        self._lanes.begin(self.start_numbers, self._all if callable(self.reward) else ())
        return self._inputs()

    def step_async(self, actions: Floats) -> None:
        self._choices = actions

    def step_wait(self) -> tuple[Element, Floats, Bools, list[Info]]:
        choices = self._choices
        if self._masks is not None and not (allowed := self._masks[self._all, choices]).all():
            # A random stand-in is no better than the best action, so the learner drops the habit.
            choices = np.where(allowed, choices, draw(self._masks, self._lanes.rng))
        steps, endings = self._lanes.step(self._all, choices)
        rewards, ended = np.zeros(self.num_envs, np.float32), np.zeros(self.num_envs, bool)
        ended[list(endings)] = True
        infos: list[Info] = [{} for _ in self._all]
        for lane, ending in endings.items():
            infos[lane]["episode"] = {"r": ending.earned, "l": ending.length}
        if not callable(self.reward):
            factor, bonus = self.reward
            rewards[:] = self._scaled(factor * np.array([step.reward for step in steps]) + bonus)
            self._returns[ended] = 0
            for step in steps:
                if step.truncated or step.info.get("timed_out"):
                    last = inputs_of(
                        self._lanes.observation_space, self.scaling, step.next_observation
                    )
                    infos[step.lane] |= {"TimeLimit.truncated": True, "terminal_observation": last}
        elif endings:
            rewards[list(endings)] = self.reward(list(endings.values()))
        return self._inputs(), rewards, ended, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> Any:
        """Answer the one call that an algorithm makes: MaskablePPO's, for `action_masks`."""
        return self._unmasked if self._masks is None else self._masks

    def get_attr(self, *args: Any, **kwargs: Any) -> Any:
        """Answer the rest of VecEnv's calls: no lane has attributes or wrappers to show."""
        return [None] * self.num_envs

    set_attr = env_is_wrapped = close = get_attr

    def _inputs(self) -> Element:
        observations, self._masks = self._lanes.look(self._all)
        return inputs_of(self._lanes.observation_space, self.scaling, observations)

    def _scaled(self, rewards: Floats) -> Floats:
        """Return rewards in deviations of the discounted return, as VecNormalize does."""
        self._returns = GUIDED_DISCOUNT * self._returns + rewards
        self._spread.update(self._returns)
        return np.clip(rewards / np.sqrt(self._spread.var + 1e-8), -10, 10)

    def _users_scaling(self) -> dict[str, tuple[Floats, Floats, float]]:
        """Return the scales that a VecNormalize has now, which hold for the round."""
        wrapper = self._lanes.normaliser
        if wrapper is None or not wrapper.norm_obs:
            return {}
        moments = wrapper.obs_rms if isinstance(wrapper.obs_rms, dict) else {"": wrapper.obs_rms}
        return {
            key: (each.mean.copy(), np.sqrt(each.var + wrapper.epsilon), wrapper.clip_obs)
            for key, each in moments.items()
        }
