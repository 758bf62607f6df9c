"""Playing an env's model in compiled code, with the very draws that the env itself would make."""

from typing import NamedTuple, Protocol, runtime_checkable
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np

from ssbrl.aliases import Bools, Env, Floats, Ints, Records
from ssbrl.compiled import inline_kernel, kernel
from ssbrl.interaction.copies import is_reserved
from ssbrl.interaction.pcg import borrowed, stream_of, uniform
from ssbrl.models import Model
from ssbrl.models.problems import Tables, tables_of
from ssbrl.models.sampler import MOVE, Sampler, draw_move, draw_start, sampler_of
from ssbrl.policies import CategoricalPolicy, Policy, TabularPolicy
from ssbrl.policies.foreign import UniformPolicy
from ssbrl.policies.playing import players_rng
from ssbrl.policies.tabular import HiddenStatePolicy

# Fewer steps than this, in all of an env's logs, take less time than loading compiled code does.
FEWEST_STEPS = 5_000
_collected: WeakKeyDictionary[Env, int] = WeakKeyDictionary()
# These draw one number for a start and one for a step. Wrappers that draw, or that record what
# they see, must really be stepped.
_SAMPLING = ("ssbrl.envs.model_env", "gymnasium.envs.toy_text.")
_SILENT = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, gym.wrappers.TimeLimit)


@runtime_checkable
class Unrolled(Protocol):
    """WithOutcomes, whose model keeps an ending's outcome but not where the env inside stood."""

    env: Env

    def last_observations(
        self, inner: Ints, lengths: Ints, totals: Floats, starts: Ints
    ) -> Ints: ...


class Rollout(NamedTuple):
    """n steps in a model."""

    states: Ints  # [n]
    choices: Ints  # [n], both players' actions as one number, in C order
    moves: Records  # [n] of MOVE
    is_first: Bools  # [n], where an episode begins


def compiled_tables(env: Env, players: list[Policy], steps: int) -> Tables | None:
    """Return an env's tables, if playing them is quicker and gives the same log."""
    *wrappers, core = _layers(env)
    if not type(core).step.__module__.startswith(_SAMPLING):
        return None
    steps = _collected[core] = _collected.get(core, 0) + steps
    if (
        steps < FEWEST_STEPS
        or not all(type(each) in _SILENT or isinstance(each, Unrolled) for each in wrappers)
        or core.render_mode == "human"
        or type(core.np_random.bit_generator) is not np.random.PCG64
        or is_reserved(env)
        or any(type(each).sample is not CategoricalPolicy.sample for each in players)
        or any(isinstance(each, HiddenStatePolicy) for each in players)
    ):
        return None
    try:
        tables = tables_of(env, max_states=steps)
    except ValueError:  # It has no model, or one that is at fault where play may never go.
        return None
    are_tables = all(isinstance(each, TabularPolicy | UniformPolicy) for each in players)
    return tables if are_tables or tables.model.n_states <= steps else None


def rollout(
    env: Env, tables: Tables, chances: list[Floats], steps: int, seed: int | None
) -> tuple[Rollout, Model, Rollout]:
    """Return play from a new episode on; and the innermost env's model, with the same play in it.

    chances: each player's, [S, A] and perhaps [S, B].
    """
    played = _blank(steps)
    sums = [np.cumsum(each, axis=1) for each in chances]
    to_move = np.zeros(0, np.int8) if tables.model.to_move is None else tables.model.to_move
    players = (sums[0], sums[-1], len(sums) == 2, to_move, stream_of(players_rng(seed)))
    gym.Env.reset(env.unwrapped, seed=seed)  # This only seeds it.
    with borrowed(env.unwrapped.np_random) as stream:
        draws = stream.copy()
        _play(sampler_of(tables.model), tables.limit or 0, stream, *players, *played)
    outer = next((each for each in _layers(env) if isinstance(each, Unrolled)), None)
    if outer is None:
        return played, tables.model, played

    inner = tables_of(outer.env).model
    within = _blank(steps)._replace(choices=played.choices, is_first=played.is_first)
    _replay(sampler_of(inner), draws, *within)
    firsts = np.flatnonzero(played.is_first)
    lasts = np.append(firsts[1:], steps) - 1
    facts = (
        within.moves["observation"][lasts].astype(np.int64),
        lasts - firsts + 1,
        np.add.reduceat(within.moves["reward"], firsts),
        inner.observations[within.states[firsts]],
    )
    ended = played.moves["terminated"][lasts]
    played.moves["observation"][lasts[ended]] = outer.last_observations(*(x[ended] for x in facts))
    return played, inner, within


def _blank(steps: int) -> Rollout:
    return Rollout(*(np.empty(steps, dtype) for dtype in (np.int64, np.int64, MOVE, bool)))


def _layers(env: Env) -> list[Env]:
    return [env, *_layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


@inline_kernel
def _choice(cumulative: Floats, state: int, u: float) -> int:
    mark, action = u * cumulative[state, cumulative.shape[1] - 1], 0
    while action < cumulative.shape[1] - 1 and cumulative[state, action] <= mark:
        action += 1
    return action


@kernel
def _play(
    sampler: Sampler,
    limit: int,
    env_rng: Ints,
    own: Floats,
    other: Floats,
    is_game: bool,
    to_move: Ints,
    rng: Ints,
    states: Ints,
    choices: Ints,
    moves: Records,
    is_first: Bools,
) -> None:
    state = elapsed = 0
    for i in range(len(states)):
        is_first[i] = elapsed == 0
        if is_first[i]:
            state = draw_start(sampler, uniform(env_rng)).state
        choice = played = action = _choice(own, state, uniform(rng))
        if is_game:
            reply = _choice(other, state, uniform(rng))
            choice = played = action * other.shape[1] + reply
            if len(to_move):
                played = reply if to_move[state] else action
        move = draw_move(sampler, state, played, uniform(env_rng))
        states[i], choices[i], moves[i] = state, choice, move
        state, elapsed = move.state, 0 if move.terminated or elapsed + 1 == limit else elapsed + 1


@kernel
def _replay(
    sampler: Sampler, env_rng: Ints, states: Ints, choices: Ints, moves: Records, is_first: Bools
) -> None:
    for i in range(len(states)):
        states[i] = (
            draw_start(sampler, uniform(env_rng)).state if is_first[i] else moves[i - 1].state
        )
        moves[i] = draw_move(sampler, states[i], choices[i], uniform(env_rng))
