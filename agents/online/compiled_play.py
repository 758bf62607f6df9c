"""An explorer's steps on the compiled path."""

import numpy as np

from ssbrl.agents.online.explorer import Explorer, count_step, optimistic_action
from ssbrl.agents.tabular.starts import row_of
from ssbrl.aliases import Ints, Records
from ssbrl.compiled import kernel
from ssbrl.interaction.compiled_stream import Simulator, begin_if_due, observation_of, take_action
from ssbrl.interaction.pcg import uniform
from ssbrl.models.problems import Tables
from ssbrl.models.sampler import NO_OUTCOME, sampler_of


@kernel
def explore(
    explorer: Explorer,
    origins: Ints,
    start: int,
    own_rng: Ints,
    simulator: Simulator,
    rng: Ints,
    steps: int,
) -> int:
    """Take the start of the episode in progress, and return that of the last one."""
    states = len(explorer.mask)
    outcomes = (len(explorer.values) - states) // max(len(origins), 1)
    for _ in range(steps):
        is_start = begin_if_due(simulator, rng)
        state = observation_of(simulator)
        start = state if is_start else start
        action = optimistic_action(explorer, state, uniform(own_rng))
        move = take_action(simulator, action, rng)
        ending = states + row_of(origins, state, start) * outcomes + move.outcome
        successor = move.observation if move.outcome == NO_OUTCOME else ending
        count_step(explorer, state, action, successor, is_start)
    return start


def inside(outer: Simulator, tables: Tables, state_of: Ints) -> Simulator:
    """Return the env inside WithOutcomes, at the point that the wrapper has reached."""
    play = outer.play.copy()
    play["observation"] = state_of[play["observation"]]
    play["state"] = tables.model.by_observation(np.arange(tables.model.n_states), 0)[
        play["observation"]
    ]
    return Simulator(sampler_of(tables.model), tables.limit or 0, play)


@kernel
def explore_inside(
    explorer: Explorer,
    own_rng: Ints,
    outer: tuple[Simulator, Ints],
    inner: tuple[Simulator, Ints],
    played: Records,
) -> None:
    """Play WithOutcomes and the env inside it on the same draws, and fill in the latter's steps."""
    states, (simulator, rng) = len(explorer.mask), inner
    for step in played:
        begin_if_due(outer[0], outer[1])
        is_start = begin_if_due(simulator, rng)
        state, length = observation_of(simulator), simulator.play[0].elapsed + 1
        action = optimistic_action(explorer, state, uniform(own_rng))
        move, outcome = (
            take_action(simulator, action, rng),
            take_action(outer[0], action, outer[1]).outcome,
        )
        is_over = simulator.play[0].elapsed == 0
        ending = min(states + outcome, len(explorer.values) - 1)  # An even explorer has but one.
        count_step(explorer, state, action, ending if is_over else move.observation, is_start)
        step.state, step.action, step.successor = state, action, move.observation
        step.closing, step.length = is_over + move.terminated, length * is_over
        step.reward, step.is_start = move.reward, is_start
