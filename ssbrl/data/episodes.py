"""Playing policies in an env, and what is demanded of its episodes."""

import copy
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ssbrl.data.copies import copy_of, is_reserved
from ssbrl.models.signature import mask_reader, signature_of
from ssbrl.models.two_players import as_gymnasium, joint_action, split_masks
from ssbrl.policies.players import Player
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


def play(env: Any, policy: Any, opponent: Any, seed: int | None) -> Iterator[Step]:
    """Play episode after episode. A policy of None is uniform over the available actions."""
    check_single(env)
    env = as_gymnasium(env)
    if is_reserved(env):  # A callback is looking at the env that is being trained on.
        env = copy_of(env, np.random.default_rng(seed), "In a callback, play in a second env.")
    signature, read_mask = signature_of(env), mask_reader(env)
    is_game = signature.opponent_space is not None
    if opponent is not None and not is_game:
        raise ValueError("An opponent needs a game: an env with players = 2, or a ParallelEnv.")
    players = [
        Player(each, env, seat) for seat, each in enumerate([policy, opponent][: 1 + is_game])
    ]
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))

    def masks_in(info: dict[str, Any]) -> tuple[Any, ...]:
        masks = (
            split_masks(read_mask(info), signature.action_space) if is_game else [read_mask(info)]
        )
        return tuple(None if mask is None else np.array(mask, dtype=bool) for mask in masks)

    while True:
        observation, info = env.reset(seed=seed)
        # Copies, because some envs write each observation into the same array.
        observation, masks, is_first, seed = copy.deepcopy(observation), masks_in(info), True, None
        while True:
            actions = [
                player.act(observation, mask, is_first, rng)
                for player, mask in zip(players, masks, strict=True)
            ]
            action = joint_action(env.action_space, *actions) if is_game else actions[0]
            following, reward, terminated, truncated, info = env.step(action)
            following, next_masks = copy.deepcopy(following), masks_in(info)
            ends = (bool(terminated), bool(truncated))
            yield Step(
                observation, actions, float(reward), following, *ends, info, masks, next_masks
            )
            if terminated or truncated:
                break
            observation, masks, is_first = following, next_masks, False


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
