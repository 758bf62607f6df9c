"""Playing policies in an env, and what is demanded of its episodes."""

from numbers import Integral
from typing import Any, NamedTuple

import gymnasium as gym

from ssbrl.preferences import Comparator, Preference

MAX_EPISODE_STEPS = 100_000


class Step(NamedTuple):
    """`actions` and the masks have an entry for each player. A mask may be None."""

    observation: Any
    actions: list[Any]
    reward: float
    next_observation: Any
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    masks: tuple[Any, ...]
    next_masks: tuple[Any, ...]


def outcome_of(info: dict[str, Any], preference: Preference | Comparator) -> Any:
    """Return the outcome that an episode's last step reports."""
    if "outcome" not in info:
        raise ValueError(
            'An episode ended without info["outcome"], perhaps cut by a time limit. Wrap the env '
            "in WithOutcomes, outside any TimeLimit, so that every ending has an outcome."
        )
    outcome = info["outcome"]
    if isinstance(preference, Preference) and not (
        isinstance(outcome, int | Integral) and 0 <= int(outcome) < len(preference)
    ):
        raise ValueError(
            f'info["outcome"] must be an index from 0 to {len(preference) - 1} into the '
            f"preference, but is {outcome!r}. For labels, use WithOutcomes."
        )
    return outcome


def check_single(env: Any) -> None:
    if isinstance(env, gym.vector.VectorEnv) or hasattr(env, "num_envs"):
        raise ValueError("This takes a single env, not a vector env. Build one with gym.make.")


def check_length(steps: float, *, most: int = MAX_EPISODE_STEPS) -> None:
    if steps >= most:
        raise ValueError(
            f"An episode has not ended after {int(steps):,} steps, and may never end. Give it a "
            "horizon: WithOutcomes(..., horizon=...), or a TimeLimit where there are no outcomes."
        )
