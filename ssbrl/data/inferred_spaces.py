"""The space of a log's column, where none is given."""

from collections.abc import Iterable

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl.aliases import Column, Element, Space
from ssbrl.spaces import Names

# Whole numbers past this, and far sparser than the log, are identifiers rather than positions.
LARGEST_POSITION = 100_000


def infer_space(*columns: Column, are_actions: bool = False) -> Space:
    """Return Discrete for whole numbers, Names for names or identifiers, and otherwise a Box."""
    if len({each.shape[1:] for each in columns}) > 1:
        shapes = " and ".join(str(each.shape) for each in columns)
        raise ValueError(
            f"observations and next_observations must match, but have shapes {shapes}."
        )
    if any(each.dtype == object for each in columns):
        return Names(ordered({item for each in columns for item in each.tolist()}))
    values = np.concatenate(columns)
    if values.ndim > 1 or (values.dtype.kind == "f" and (values % 1).any()):
        return box_around(values)
    start = int(values.min()) if are_actions else min(int(values.min()), 0)
    span = int(values.max()) - start
    if span > (16 if are_actions else LARGEST_POSITION):
        distinct = np.unique(values).astype(np.int64)
        if span >= (len(distinct) * 4 + 17 if are_actions else len(distinct)):
            return Names(distinct.tolist())
    return spaces.Discrete(span + 1, start=start)


def infer_action_space(actions: Column, masks: Iterable[ArrayLike | None]) -> Space:
    """Return the space that the masks' width, or else the actions, show."""
    widths = [np.shape(mask)[-1] for mask in masks if mask is not None and np.ndim(mask) == 2]
    if widths and actions.dtype.kind in "iuf":
        return spaces.Discrete(widths[0])
    if actions.ndim > 1 and actions.dtype.kind in "biu":
        return grid_in(box_around(actions))
    return infer_space(actions, are_actions=True)


def box_around(values: Column) -> spaces.Box:
    values = np.asfortranarray(values)  # NumPy is slow to reduce short rows.
    bounds = (values.min(axis=0).astype(float), values.max(axis=0).astype(float))
    return spaces.Box(*np.atleast_1d(*bounds), dtype=np.float64)


def grid_in(box: spaces.Box) -> spaces.MultiDiscrete:
    """Return the whole numbers from 0, or from a box's negative bound, up to its top."""
    starts = box.low.clip(max=0).astype(np.int64)
    return spaces.MultiDiscrete(box.high.astype(np.int64) - starts + 1, start=starts)


def ordered(names: Iterable[Element]) -> list[Element]:
    """Return names sorted, even if their types differ."""
    return sorted(names, key=_order)


def _order(item: Element) -> tuple[str, float | str]:
    return type(item).__name__, item if isinstance(item, int | float | str) else repr(item)
