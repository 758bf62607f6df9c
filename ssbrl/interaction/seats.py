"""The one shape that every two-player env is given: a Gymnasium env with a pair of actions."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Element, Info, Space
from ssbrl.interaction.sb3_vector import SB3VectorEnv
from ssbrl.spaces import MAX_TABLE_ENTRIES, Index

_MOST_REMEMBERED = 100_000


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
        won = _zero_sum(*(float(rewards[agent]) for agent in self._agents))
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


class TurnsEnv(JointEnv):
    """The same for an AEC env. A step is one move, and the observation is that of the next mover.

    So each seat's policy is shown just what PettingZoo would show it. The player who waits has
    action 0 alone, and is ignored.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        first, second = (env.observation_space(agent) for agent in self._agents)
        if first != second:
            raise ValueError(
                f"Agents who take turns must share an observation space, but have {first} and "
                f"{second}. Show both the whole state, in one form."
            )
        self.discount = 1.0 if self.discount is None else self.discount
        self._seats = [Index(space, role="action") for space in seats(self.action_space)]
        pairs = self._seats[0].size * self._seats[1].size
        self.observation_space = _numbered(self.observation_space, MAX_TABLE_ENTRIES // pairs)
        self._mover = 0
        self._mask: Any = None  # the mover's, as the env gave it
        self._movers: dict[int, int] = {}  # for the hash of each observation

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        gym.Env.reset(self, seed=None if seed is None else seed + 2**32)
        self._env.reset(seed=seed, options=options)
        return self._shown(False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        env, mover = self._env, self._mover
        env.step(action[mover])
        paid = [float(env.rewards.get(agent, 0)) for agent in self._agents]
        if np.ndim(self._mask) == 1 and not self._mask[self._seats[mover](action[mover])]:
            paid[1 - mover] = -paid[mover]  # PettingZoo fines an illegal move, and pays nobody.
        terminated, truncated = any(env.terminations.values()), any(env.truncations.values())
        observation, info = self._shown(terminated or truncated)
        return observation, _zero_sum(*paid), terminated, truncated, info

    def _shown(self, has_ended: bool) -> tuple[Any, Info]:
        agent = self._env.agent_selection
        observation, info = self._env.observe(agent), self._env.infos.get(agent, {})
        self._mask = copy.copy((observation if self._mask_is_observed else info).get("action_mask"))
        self._mover = self._agents.index(agent)
        observation = observation["observation"] if self._mask_is_observed else observation
        if not has_ended:
            self._check_turn(observation)
        waiting = np.arange(self._seats[1 - self._mover].size) == 0
        masks = (waiting, self._mask) if self._mover else (self._mask, waiting)
        return observation, {**info, "action_mask": masks}

    def _check_turn(self, observation: Element) -> None:
        """Refuse an observation that both have had: its value would have either sign."""
        if len(self._movers) >= _MOST_REMEMBERED:
            return
        shown = observation.tobytes() if type(observation) is np.ndarray else repr(observation)
        if self._movers.setdefault(hash(shown), self._mover) != self._mover:
            raise ValueError(
                f"An observation must show whose turn it is, but both agents have had to move at "
                f"{observation!r}. Add the agent's index to what `observe` returns. If they really "
                "move at once, pass the env's parallel form."
            )


def _numbered(space: Space, most: int) -> Space:
    """Return a Box of whole numbers as a finite space, if a table can hold all its elements."""
    if not (isinstance(space, spaces.Box) and space.dtype.kind in "biu" and space.shape):
        return space
    sizes = space.high.astype(float) - space.low + 1
    if np.log(sizes).sum() > math.log(max(most, 1)):
        return space
    return spaces.MultiDiscrete(sizes.astype(np.int64), start=space.low.astype(np.int64))


def _zero_sum(won: float, lost: float) -> float:
    if abs(won + lost) > 1e-6 * max(abs(won), abs(lost)) + 1e-12:
        raise ValueError(
            f"The game must be zero-sum, but one step paid {won:g} and {lost:g}. "
            "Wrap it so that each agent is paid the negative of the other."
        )
    return won


def as_gymnasium(env: Any) -> Any:
    """Return a Gymnasium env or vector env as it is, and PettingZoo's or SB3's as one."""
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return env
    if hasattr(env, "env_is_wrapped"):
        return SB3VectorEnv(env)
    if hasattr(env, "agent_iter"):
        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            return TurnsEnv(env)
        from pettingzoo.utils import aec_to_parallel

        env = aec_to_parallel(env)  # Its agents move at once, and are only asked in turn.
    if hasattr(env, "possible_agents"):
        return JointEnv(env)
    remedy = "Pass a Gymnasium env, or a two-player PettingZoo env."
    if isinstance(env, str):
        remedy = f"Pass gym.make({env!r})."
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
