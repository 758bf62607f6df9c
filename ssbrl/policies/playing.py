"""Playing policies in an env."""

from collections.abc import Iterator

import numpy as np

from ssbrl.aliases import Element, Env
from ssbrl.interaction.copies import unreserved
from ssbrl.interaction.masks import Masks
from ssbrl.interaction.seats import as_gymnasium
from ssbrl.interaction.signature import signature_of
from ssbrl.interaction.stream import Step, Stream, check_single
from ssbrl.interaction.views import view_for
from ssbrl.policies.foreign import PolicyLike, as_policy
from ssbrl.policies.policy import Policy


def play(
    env: Env,
    policy: PolicyLike,
    opponent: PolicyLike,
    seed: int | None,
    *,
    must_end: bool = False,
    start_seeds: Iterator[int] | None = None,
) -> Iterator[Step]:
    """Play episode after episode. A policy of None is uniform over the available actions.

    must_end: whether episodes have to end, and with an outcome if the env has a preference.
    start_seeds: for each episode, what fixes its start alone.
    """
    check_single(env)
    env = unreserved(as_gymnasium(env), seed)
    preference = signature_of(env).preference if must_end else None
    stream = Stream([env], preference=preference, must_end=must_end)
    players, rng = seated(env, policy, opponent), players_rng(seed)
    memories = [None] * len(players)

    def act(seat: int, observation: Element, mask: Masks) -> Element:
        observation = view_for(players[seat], seat, env, observation)
        shown = (stream.lanes[0].length == 0, None if mask is None else mask.astype(bool))
        action, memories[seat] = players[seat].sample(observation, memories[seat], *shown, rng)
        return action

    def choose(observation: Element, *, action_masks: Masks, lane: int) -> Element:
        if not stream.is_game:
            return act(0, observation, action_masks)
        return act(0, observation, action_masks[0]), act(1, observation, action_masks[1])

    return stream.steps(choose, seed, start_seeds)


def seated(env: Env, policy: PolicyLike, opponent: PolicyLike) -> list[Policy]:
    """Return a Policy for each of an env's players."""
    is_game = signature_of(env).opponent_space is not None
    if opponent is not None and not is_game:
        raise ValueError("An opponent needs a game: an env with players = 2, or PettingZoo's.")
    return [as_policy(x, env, seat) for seat, x in enumerate([policy, opponent][: 1 + is_game])]


def players_rng(seed: int | None) -> np.random.Generator:
    """Return the generator that the players share, whose draws are not the env's."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))
