"""Drawing from a model. Envs and compiled training loops share these tables and this rule.

A start and a step each take one uniform number u, and go to the first move whose cumulative
probability exceeds u. Gymnasium's toy-text envs draw in the same way.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ssbrl.aliases import Floats, Ints, Records
from ssbrl.compiled import inline_kernel, kernel
from ssbrl.models.model import Model

NO_OUTCOME = -1
MOVE = np.dtype(
    [
        ("cumulative", np.float64),
        ("reward", np.float64),
        ("state", np.int32),
        ("observation", np.int32),
        ("outcome", np.int32),
        ("terminated", np.bool_),
    ],
    align=True,
)
_SHORT_SEARCH = 8
_MOST_BUCKETS, _MOST_GUIDE_ENTRIES = 64, 2**21


class Sampler(NamedTuple):
    """Row `state * width + action` owns moves[first[row]:first[row + 1]]; the last row starts.

    The guide cuts each row's range of u into equal buckets, and holds the first move that a bucket
    can lead to. That move is nearly always the answer, so the search rarely mispredicts a branch.
    """

    first: Ints
    moves: Records
    width: int
    guide: Ints  # [rows * buckets + 1]
    buckets: int


_samplers: WeakKeyDictionary[Model, Sampler] = WeakKeyDictionary()


def sampler_of(model: Model) -> Sampler:
    if model not in _samplers:
        _samplers[model] = _build(model)
    return _samplers[model]


@inline_kernel
def draw_row(sampler: Sampler, row: int, u: float) -> Any:
    bucket = np.uint64(row * sampler.buckets + int(u * sampler.buckets))
    at = np.int64(sampler.guide[bucket])
    if sampler.moves[np.uint64(at)].cumulative > u:
        return sampler.moves[np.uint64(at)]
    last = np.int64(sampler.guide[bucket + np.uint64(1)])
    while last - at > _SHORT_SEARCH:
        middle = (at + last) // 2
        at, last = (middle + 1, last) if sampler.moves[middle].cumulative <= u else (at, middle)
    while sampler.moves[np.uint64(at)].cumulative <= u:
        at += 1
    return sampler.moves[np.uint64(at)]


@inline_kernel
def draw_start(sampler: Sampler, u: float) -> Any:
    """Return the MOVE that begins an episode."""
    last = len(sampler.moves) - 1
    if sampler.first[len(sampler.first) - 2] == last:
        return sampler.moves[last]
    return draw_row(sampler, len(sampler.first) - 2, u)


@inline_kernel
def draw_move(sampler: Sampler, state: int, action: int, u: float) -> Any:
    """Return the MOVE that follows an action."""
    return draw_row(sampler, state * sampler.width + action, u)


def draw_rows(sampler: Sampler, rows: Ints, uniforms: Floats) -> Records:
    """Return a MOVE from each of many rows. Row -1 begins an episode."""
    moves = np.empty(len(rows), MOVE)
    _draw_rows(sampler, rows, uniforms, moves)
    return moves


@kernel
def _draw_rows(sampler: Sampler, rows: Ints, uniforms: Floats, moves: Records) -> None:
    for i in range(len(rows)):
        row = rows[i] if rows[i] >= 0 else len(sampler.first) - 2
        moves[i] = draw_row(sampler, row, uniforms[i])


def _build(model: Model) -> Sampler:
    table, starts = model.with_stand_ins(model.moves), np.flatnonzero(model.start)
    first = np.append(table.first, table.first[-1] + len(starts))
    moves = np.zeros(first[-1], MOVE)
    steps = moves[: table.first[-1]]
    steps["reward"], steps["terminated"] = table.rewards, table.ends
    moves["state"] = np.concatenate([table.successors, starts])
    moves["outcome"] = np.maximum(moves["state"] - model.n_states, NO_OUTCOME)
    moves["observation"] = model.view.observations[moves["state"]]
    if (unseen := steps["observation"] < 0).any():
        width = model.shape[1] * model.shape[2]
        steps["observation"][unseen] = table.spread(np.repeat(model.observations, width))[unseen]

    running = np.cumsum(np.concatenate([[0.0], table.probabilities, model.start[starts]]))
    moves["cumulative"] = running[1:] - np.repeat(running[first[:-1]], np.diff(first))
    moves["cumulative"][first[1:] - 1] = np.inf
    return Sampler(first, moves, model.shape[1] * model.shape[2], *_guide(first, moves))


def _guide(first: Ints, moves: Records) -> tuple[Ints, int]:
    rows, buckets = len(first) - 1, _MOST_BUCKETS
    while buckets > 1 and rows * buckets > _MOST_GUIDE_ENTRIES:
        buckets //= 2
    # A move is passed over from the first bucket that begins at or above its cumulative.
    passed_from = np.ceil(moves["cumulative"].clip(0, 1) * buckets).astype(np.int64)
    passed_from += np.repeat(np.arange(rows) * buckets, np.diff(first))
    return np.bincount(passed_from).cumsum().astype(np.uint32), buckets
