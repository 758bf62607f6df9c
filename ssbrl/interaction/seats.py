"""The one shape that every two-player env is given: a Gymnasium env with a pair of actions."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Element, Space


class JointEnv(gym.Env[Any, Any]):
    """A two-player zero-sum PettingZoo ParallelEnv, as its first agent sees and is paid by it."""

    players = 2

    def __init__(self, env: Any) -> None:
        if len(env.possible_agents) != 2:
            raise ValueError(f"A game needs two agents, but this env has {env.possible_agents}.")
        self._env, self._agents = env, list(env.possible_agents)
        # A wrapper hands on the attributes of the env inside, though it may change how that plays.
        self.model = getattr(env, "model", None) if getattr(env, "unwrapped", env) is env else None
        self.discount = getattr(env, "discount", None)
        observed = env.observation_space(self._agents[0])
        self._mask_is_observed = isinstance(observed, spaces.Dict) and set(observed.spaces) == {
            "observation",
            "action_mask",
        }
        self.observation_space = observed["observation"] if self._mask_is_observed else observed
        self.action_space = spaces.Tuple([env.action_space(agent) for agent in self._agents])

    @property
    def max_episode_steps(self) -> int | None:
        """The time limit that goes with `model`."""
        return getattr(self._env, "max_cycles", None)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        # A stream of its own, so that an opponent's draws do not mirror the env's.
        super().reset(seed=None if seed is None else seed + 2**32)
        return self._seen(*self._env.reset(seed=seed, options=options))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        joint = dict(zip(self._agents, action, strict=True))
        observations, rewards, terminations, truncations, infos = self._env.step(joint)
        won, lost = (float(rewards[agent]) for agent in self._agents)
        if abs(won + lost) > 1e-6 * max(abs(won), abs(lost)) + 1e-12:
            raise ValueError(
                f"The game must be zero-sum, but one step paid {won:g} and {lost:g}. "
                "Wrap it so that each agent is paid the negative of the other."
            )
        observation, info = self._seen(observations, infos)
        return observation, won, any(terminations.values()), any(truncations.values()), info

    def close(self) -> None:
        self._env.close()

    def _seen(self, observations: Any, infos: Any) -> tuple[Any, dict[str, Any]]:
        if self._agents[0] not in observations:
            raise ValueError(
                f"The env gave no observation for {self._agents[0]!r}. A ParallelEnv must give "
                "each agent one on every step, the last included."
            )
        holders = observations if self._mask_is_observed else infos
        masks = tuple(holders.get(agent, {}).get("action_mask") for agent in self._agents)
        observation = observations[self._agents[0]]
        info = {**infos.get(self._agents[0], {}), "action_mask": masks}
        return observation["observation"] if self._mask_is_observed else observation, info


def as_gymnasium(env: Any) -> Any:
    """Return a Gymnasium env or vector env as it is, and a ParallelEnv as a JointEnv."""
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return env
    if hasattr(env, "possible_agents") and not hasattr(env, "agent_iter"):
        return JointEnv(env)
    remedy = "Pass a Gymnasium env, or a two-player PettingZoo ParallelEnv."
    if isinstance(env, str):
        remedy = f"Pass gym.make({env!r})."
    elif hasattr(env, "agent_iter"):
        remedy = "Its agents take turns. Build it with its module's parallel_env() instead."
    elif hasattr(env, "moves"):
        remedy = "Pass ModelEnv(model) to play a model."
    raise ValueError(f"Expected an env, but got a {type(env).__name__}. {remedy}")


def seats(joint: spaces.Space[Any]) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """Split a joint action space into each player's."""
    if isinstance(joint, spaces.Tuple | spaces.MultiDiscrete) and len(joint) == 2:
        return joint[0], joint[1]
    raise ValueError(
        f"An env with players = 2 must take a pair of actions, as MultiDiscrete([A, B]) or a "
        f"Tuple, but its action space is {joint}."
    )


def joint_action(space: Space, pair: Sequence[Element]) -> Element:
    """Return both players' actions as an element of the env's action space."""
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise ValueError(f"In a game an action is a pair, one for each player, but got {pair!r}.")
    return tuple(pair) if isinstance(space, spaces.Tuple) else np.array(pair)
