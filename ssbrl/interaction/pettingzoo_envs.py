"""A PettingZoo game as a Gymnasium env with a pair of actions. Nothing here imports PettingZoo."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Element, Info, ResetResult, StepResult
from ssbrl.interaction.mask_forms import MaskDecoder, MaskLike, as_decoded
from ssbrl.interaction.views import ViewCheck
from ssbrl.spaces import MAX_TABLE_ENTRIES, Index

# PettingZoo's wrappers that leave a legal move alone, and take longer over it than most games do.
_GUARDS = {"OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper"}


class JointEnv(gym.Env[Any, Any]):
    """A two-player zero-sum ParallelEnv, as its first agent sees and is paid by it.

    second_view: what the second agent sees now.
    """

    players = 2
    second_view: Element = None

    def __init__(self, env: Any) -> None:
        if len(env.possible_agents) != 2:
            raise ValueError(f"A game needs two agents, but this env has {env.possible_agents}.")
        self._env, self._agents = env, list(env.possible_agents)
        # A wrapper hands on the attributes of the env inside, though it may change how that plays.
        self.model = getattr(env, "model", None) if getattr(env, "unwrapped", env) is env else None
        self.discount = getattr(env, "discount", None)
        self.observation_space, self.second_space = (
            _without_mask(env.observation_space(agent)) for agent in self._agents
        )
        self.action_space = spaces.Tuple([env.action_space(agent) for agent in self._agents])
        self._views = ViewCheck()

    @property
    def max_episode_steps(self) -> int | None:
        """The time limit that goes with `model`."""
        return getattr(self._env, "max_cycles", None)

    def reset(self, *, seed: int | None = None, options: Any = None) -> ResetResult:
        # A stream of its own, so that an opponent's draws do not mirror the env's.
        super().reset(seed=None if seed is None else seed + 2**32)
        observations, infos = self._env.reset(seed=seed, options=options)
        return self._seen(observations, infos, (None, None), False)

    def step(self, action: Any) -> StepResult:
        joint = dict(zip(self._agents, action, strict=True))
        observations, rewards, terminations, truncations, infos = self._env.step(joint)
        won = _zero_sum(*(float(rewards[agent]) for agent in self._agents))
        terminated, truncated = any(terminations.values()), any(truncations.values())
        observation, info = self._seen(observations, infos, action, terminated or truncated)
        return observation, won, terminated, truncated, info

    def close(self) -> None:
        self._env.close()

    def _seen(self, observations: Any, infos: Any, taken: Any, has_ended: bool) -> ResetResult:
        if self._agents[0] not in observations:
            raise ValueError(
                f"The env gave no observation for {self._agents[0]!r}. A ParallelEnv must give "
                "each agent one on every step, the last included."
            )
        (view, mask), (self.second_view, second_mask) = (
            _view_and_mask(observations.get(agent), infos.get(agent, {})) for agent in self._agents
        )
        if self._views.steps_left and not has_ended:
            self._views.steps_left -= 1
            # An agent knows its own last move, which may be all that the other is shown.
            self._views.check(self._agents[0], (view, taken[0]), self.second_view)
            self._views.check(self._agents[1], (self.second_view, taken[1]), view)
        return view, {**infos.get(self._agents[0], {}), "action_mask": (mask, second_mask)}


class TurnsEnv(JointEnv):
    """The same for an AEC env. A step is one move, and the observation is that of the next mover.

    So each seat's policy is shown just what PettingZoo would show it. The player who waits has
    action 0 alone, and is ignored.

    most_positions: how many observations a table can hold, beside these actions.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        if self.observation_space != self.second_space:
            raise ValueError(
                "Agents who take turns must share an observation space, but have "
                f"{self.observation_space} and {self.second_space}. Show both the whole state, in "
                "one form."
            )
        self.discount = 1.0 if self.discount is None else self.discount
        self._seats = [Index(env.action_space(agent), role="action") for agent in self._agents]
        self._decoders = [MaskDecoder(seat.space) for seat in self._seats]
        self._waiting = [as_decoded(np.arange(seat.size) == 0) for seat in self._seats]
        self.most_positions = MAX_TABLE_ENTRIES // (self._seats[0].size * self._seats[1].size)
        self._mover = 0
        self._mask: Any = None  # the mover's
        self._unguarded = env
        while _is_guard(self._unguarded):
            self._unguarded = self._unguarded.env

    def reset(self, *, seed: int | None = None, options: Any = None) -> ResetResult:
        gym.Env.reset(self, seed=None if seed is None else seed + 2**32)
        self._env.reset(seed=seed, options=options)
        return self._shown(self._env, False)

    def step(self, action: Any) -> StepResult:
        mover, mask = self._mover, self._mask
        is_illegal = mask is not None and not mask[self._seats[mover](action[mover])]
        env = self._env if mask is None or is_illegal else self._unguarded
        if is_illegal:
            env.observe(self._agents[mover])  # Its guard goes by the last mask that it saw.
        env.step(action[mover])
        paid = [float(env.rewards.get(agent, 0)) for agent in self._agents]
        terminated, truncated = any(env.terminations.values()), any(env.truncations.values())
        if is_illegal:
            paid[1 - mover] = -paid[mover]  # PettingZoo fines an illegal move, and pays nobody.
        elif terminated and truncated and paid[mover] < 0 == paid[1 - mover]:
            raise ValueError(
                f"The env fined {self._agents[mover]!r} for an illegal move, though its mask "
                f"allowed {action[mover]!r}. A wrapper that changes actions must change masks too."
            )
        observation, info = self._shown(env, terminated or truncated)
        return observation, _zero_sum(*paid), terminated, truncated, info

    def _shown(self, env: Any, has_ended: bool) -> ResetResult:
        agent = env.agent_selection
        self._mover, info = self._agents.index(agent), env.infos.get(agent, {})
        view, mask = _view_and_mask(env.observe(agent), info)
        self._mask = self._decoders[self._mover].decode(mask, has_ended)
        if self._views.steps_left and not has_ended:
            self._views.steps_left -= 1
            # Observing for the other agent may overwrite it.
            view = view.copy() if type(view) is np.ndarray else copy.deepcopy(view)
            other_view, _ = _view_and_mask(env.observe(self._agents[1 - self._mover]), {})
            self._views.check(agent, view, other_view)
            self._views.check_turn(agent, view)
        waiting = self._waiting[1 - self._mover]
        masks = (waiting, self._mask) if self._mover else (self._mask, waiting)
        return view, {**info, "action_mask": masks}


def _is_guard(env: object) -> bool:
    return type(env).__module__.startswith("pettingzoo.") and type(env).__name__ in _GUARDS


def _view_and_mask(observation: Element, info: Info) -> tuple[Element, MaskLike]:
    if isinstance(observation, dict) and "action_mask" in observation:
        return _rest(observation), observation["action_mask"]
    return observation, info.get("action_mask")


def _without_mask(space: Any) -> Any:
    if not (isinstance(space, spaces.Dict) and "action_mask" in space.spaces):
        return space
    rest = _rest(space.spaces)
    return spaces.Dict(rest) if isinstance(rest, dict) else rest


def _rest(parts: dict[str, Any]) -> Any:
    """Return what an observation, or its space, holds beside the mask."""
    rest = {key: part for key, part in parts.items() if key != "action_mask"}
    return rest["observation"] if rest.keys() == {"observation"} else rest


def _zero_sum(won: float, lost: float) -> float:
    if abs(won + lost) > 1e-6 * max(abs(won), abs(lost)) + 1e-12:
        raise ValueError(
            f"The game must be zero-sum, but one step paid {won:g} and {lost:g}. "
            "Wrap it so that each agent is paid the negative of the other."
        )
    return won
