"""Playing policies in an env."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from ssbrl.interaction.copies import copy_of, is_reserved
from ssbrl.interaction.seats import as_gymnasium, joint_action, split_masks
from ssbrl.interaction.signature import mask_reader, signature_of
from ssbrl.interaction.stream import Step, check_single
from ssbrl.policies.foreign import as_policy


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
        as_policy(each, env, seat) for seat, each in enumerate([policy, opponent][: 1 + is_game])
    ]
    states = [None] * len(players)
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
            actions = []
            for seat, player in enumerate(players):
                action, states[seat] = player.sample(
                    observation, states[seat], is_first, masks[seat], rng
                )
                actions.append(action)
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
