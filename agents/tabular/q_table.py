"""The table of a Q-learner: Q(s, a) <- Q(s, a) + (target - Q(s, a)) / n(s, a) ** exponent.

n counts the visits, this one included. Each state remembers its best action and how far that may
fall before another overtakes it, so that most steps scan nothing.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints, Records
from ssbrl.compiled import inline_kernel, kernel
from ssbrl.interaction.pcg import uniform

PAIR = np.dtype([("q", "f8"), ("step_size", "f8"), ("visits", "i8"), ("plays", "i8")])
STATE = np.dtype([("best", "i8"), ("value", "f8"), ("runner_up", "f8")])
_TABULATED_STEPS = 4_096


class QTable(NamedTuple):
    pairs: Records  # [S, A] of PAIR; "plays" is for the learner to count what it likes
    states: Records  # [S] of STATE
    mask: Bools  # [S, A]
    step_sizes: Floats  # the first few, by n
    stream: Ints  # the learner's own random numbers
    exponent: float


def new_table(mask: Bools, exponent: float) -> QTable:
    step_sizes = np.arange(_TABULATED_STEPS).clip(min=1) ** -exponent
    arrays = (np.zeros(mask.shape, PAIR), np.zeros(len(mask), STATE), mask, step_sizes)
    return QTable(*arrays, np.zeros(4, np.uint64), exponent)


@inline_kernel
def random_action(table: QTable, state: int) -> int:
    """Draw uniformly among the available actions."""
    while True:
        action = int(uniform(table.stream) * table.mask.shape[1])
        if table.mask[np.uint64(state), np.uint64(action)]:
            return action


@inline_kernel
def rank(table: QTable, state: int) -> None:
    """Find a state's best available action; the lowest among ties."""
    best, value, runner_up = 0, -np.inf, -np.inf
    for action in range(table.mask.shape[1]):
        at = np.uint64(state), np.uint64(action)
        q = table.pairs[at].q if table.mask[at] else -np.inf
        best = action if q > value else best
        runner_up = max(runner_up, min(q, value))
        value = max(value, q)
    summary = table.states[np.uint64(state)]
    summary.best, summary.value, summary.runner_up = best, value, runner_up


@kernel
def rank_range(table: QTable, start: int, stop: int) -> None:
    for state in range(start, stop):
        rank(table, state)


@inline_kernel
def td_update(table: QTable, state: int, action: int, target: float) -> None:
    pair = table.pairs[np.uint64(state), np.uint64(action)]
    pair.visits += 1
    if pair.visits < _TABULATED_STEPS:
        pair.step_size = table.step_sizes[np.uint64(pair.visits)]
    else:
        # (1 - 1/n) ** exponent by its series, good to 1e-15 here, at a fraction of pow's cost.
        x, e = 1.0 / pair.visits, table.exponent
        pair.step_size *= 1.0 - e * x * (1.0 + (1.0 - e) * x * (0.5 + (2.0 - e) * x * (1 / 6)))
    pair.q += pair.step_size * (target - pair.q)

    summary = table.states[np.uint64(state)]
    if action == summary.best and pair.q > summary.runner_up:
        summary.value = pair.q
    else:
        rank(table, state)
