"""A model as a compiled learner meets it: observations, rewards and endings, one step at a time."""

from typing import Any, NamedTuple

import numpy as np

from ssbrl.aliases import Ints, Records
from ssbrl.compiled import inline_kernel
from ssbrl.interaction.pcg import uniform
from ssbrl.models.sampler import Sampler, draw_move, draw_start

# How play stands. The Python path keeps the same record.
PLAY = np.dtype(
    [
        ("state", np.int64),
        ("observation", np.int64),
        ("elapsed", np.int64),  # 0 between episodes
        ("episodes", np.int64),
        ("running_return", np.float64),
        ("summed_returns", np.float64),
    ]
)


class Simulator(NamedTuple):
    sampler: Sampler
    limit: int  # the time limit, or 0
    play: Records  # [1] of PLAY


@inline_kernel
def begin_if_due(simulator: Simulator, rng: Ints) -> bool:
    """Begin an episode if none is in progress, and say whether it did."""
    is_due = simulator.play[0].elapsed == 0
    if is_due:
        move = draw_start(simulator.sampler, uniform(rng))
        simulator.play[0].state, simulator.play[0].observation = move.state, move.observation
    return is_due


@inline_kernel
def observation_of(simulator: Simulator) -> int:
    return simulator.play[0].observation


@inline_kernel
def take_action(simulator: Simulator, action: int, rng: Ints) -> Any:
    """Return a move, with .observation, .reward, .terminated and .outcome."""
    play = simulator.play[0]
    move = draw_move(simulator.sampler, play.state, action, uniform(rng))
    play.state, play.observation = move.state, move.observation
    play.elapsed += 1
    play.running_return += move.reward
    if move.terminated or play.elapsed == simulator.limit:
        play.episodes += 1
        play.summed_returns += play.running_return
        play.elapsed, play.running_return = 0, 0.0
    return move
