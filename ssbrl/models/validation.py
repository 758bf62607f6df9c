"""Checking a model's tables, and filling in what the rules leave to a default."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Floats
from ssbrl.models.graphs import Graph
from ssbrl.models.moves import Moves

RowNamer: TypeAlias = Callable[[int], str]


def start_distribution(start: ArrayLike | None, states: int) -> Floats:
    if start is None:
        return np.full(states, 1 / states)
    if isinstance(start, int | np.integer) and 0 <= start < states:
        return (np.arange(states) == start).astype(float)
    if np.shape(start) != (states,):
        got = f"shape {np.shape(start)}" if np.ndim(start) else repr(start)
        raise ValueError(
            f"start must be a state from 0 to {states - 1}, or a distribution of shape "
            f"({states},), but got {got}."
        )
    return checks.distributions("start", start)


def mask_or(default: Bools, name: str, mask: ArrayLike | None) -> Bools:
    if mask is None:
        return default
    if np.shape(mask) != default.shape:
        raise ValueError(f"{name} must have shape {default.shape}, not {np.shape(mask)}.")
    return checks.finite_array(name, mask) != 0


def row_totals(moves: Moves, name_row: RowNamer) -> Floats:
    """Return the sum of each row's probabilities, once sure that it is 0 or nearly 1."""
    for is_right, values, rule in (
        (lambda each: each >= 0, moves.probabilities, "Probabilities cannot be negative"),
        (np.isfinite, moves.rewards, "Rewards cannot be infinite"),
    ):
        if not is_right(values).all():
            entry = is_right(values).argmin()
            row = int(np.searchsorted(moves.first, entry, side="right")) - 1
            raise ValueError(
                f"{rule} or NaN, but {name_row(row)} has {values[entry]}. Correct that entry."
            )
    totals = moves.totals(moves.probabilities)
    is_short = (totals > 0) & (totals < 1 - checks.SUM_TOLERANCE)
    if (wrong := is_short | (totals > 1 + checks.SUM_TOLERANCE)).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"Each row of transitions must sum to 1, but {name_row(row)} sums to "
            f"{totals[row]:.9g}. Correct it, or leave it all zero if it is unavailable."
        )
    return totals


def dead_ends(moves: Moves, masks: list[Bools], start: Floats, states: Sequence[Hashable]) -> Bools:
    """Flag the states that have no action, once sure that no episode enters one."""
    dead = ~(masks[0].any(axis=1) & masks[1].any(axis=1))
    if dead.any() and (entered := dead & Graph.of(moves, len(dead)).reachable(start > 0)).any():
        raise ValueError(
            f"State {states[entered.argmax()]!r} can be reached but has no available "
            "action. Give it one, or make it an outcome or a terminal state."
        )
    return dead
