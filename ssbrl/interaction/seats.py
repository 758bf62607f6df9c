"""The one shape that every two-player env is given: a Gymnasium env with a pair of actions."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Element, Space
from ssbrl.interaction.openspiel_env import OpenSpielEnv, is_openspiel
from ssbrl.interaction.pettingzoo_envs import JointEnv, TurnsEnv
from ssbrl.interaction.sb3_vector import SB3VectorEnv


def as_gymnasium(env: Any) -> Any:
    """Return a Gymnasium env or vector env as it is, and that of another library as one."""
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return env
    if is_openspiel(env):
        return OpenSpielEnv(env)
    if hasattr(env, "env_is_wrapped"):
        return SB3VectorEnv(env)
    if _hides_turns(env):
        if "aec_env" in vars(env):
            return TurnsEnv(env.aec_env)
        raise ValueError(
            f"These agents take turns behind a parallel interface, inside a {type(env).__name__}. "
            "Pass the AEC env itself, in wrappers for AEC envs."
        )
    if hasattr(env, "agent_iter"):
        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            return TurnsEnv(env)
        from pettingzoo.utils import aec_to_parallel

        env = aec_to_parallel(env)  # Its agents move at once, and are only asked in turn.
    if hasattr(env, "possible_agents"):
        return JointEnv(env)
    remedy = "Pass a Gymnasium env, a two-player PettingZoo env or an OpenSpiel game."
    if isinstance(env, str):
        remedy = f"Pass gym.make({env!r})."
    elif hasattr(env, "moves"):
        remedy = "Pass ModelEnv(model) to play a model."
    raise ValueError(f"Expected an env, but got a {type(env).__name__}. {remedy}")


def _hides_turns(env: Any) -> bool:
    if type(env).__name__ == "turn_based_aec_to_parallel_wrapper":
        return True
    return hasattr(env, "possible_agents") and _hides_turns(vars(env).get("env"))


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
