"""Checking the columns of a log, and inferring their spaces."""

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Space
from ssbrl.spaces import Index, Names, is_finite, plain

# A row for each transition: numbers [n, ...], or names [n] as objects.
Column: TypeAlias = NDArray[Any]
# What a reader hands to Transitions, by keyword.
Arguments: TypeAlias = dict[str, Any]

# Whole numbers past this, and far sparser than the log, are identifiers rather than positions.
LARGEST_POSITION = 100_000


def column(name: str, values: ArrayLike, length: int) -> Column:
    """Return numbers as a numeric array, and anything else as an array of names."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must all have the same shape.") from None
    if array.shape[:1] != (length,):
        raise ValueError(
            f"{name} must have {length} entries, one for each reward, but has shape {array.shape}."
        )
    if array.dtype.kind in "biuf":
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            checks.finite_array(name, array)
        return array
    items = np.asarray(values, dtype=object).tolist()
    if set(map(type, items)) == {str}:
        return np.array(items, dtype=object)
    names = list(map(_name, items))
    for row, item in enumerate(names):
        if item is None or (isinstance(item, float) and np.isnan(item)):
            raise ValueError(
                f"{name}[{row}] is missing (None or NaN). Fill it in, or drop the row."
            )
    if all(isinstance(item, int | float) for item in names):
        return np.array(names)
    return np.fromiter(names, object, length)


def flags(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Bools:
    """Return truth values, or zeros and ones, as a boolean array of that shape."""
    array = np.asarray(values)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has shape {array.shape}.")
    if array.dtype != bool and (wrong := (array != 0) & (array != 1)).any():
        at = checks.first_true(wrong)
        raise ValueError(f"{name} must be true or false, but {name}{list(at)} = {array[at]!r}.")
    return array.astype(bool, copy=False)


def infer_space(*columns: Column, are_actions: bool = False) -> Space:
    """Return Discrete for whole numbers, Names for names or identifiers, and otherwise a Box.

    Vectors of integer type give a MultiDiscrete.
    """
    if len({each.shape[1:] for each in columns}) > 1:
        shapes = " and ".join(str(each.shape) for each in columns)
        raise ValueError(
            f"observations and next_observations must match, but have shapes {shapes}."
        )
    values = np.concatenate(columns)
    if values.dtype == object:
        names = {item for each in columns for item in each.tolist()}
        return Names(sorted(names, key=_order))
    low, high, are_floats = values.min(axis=0), values.max(axis=0), values.dtype.kind == "f"
    if values.ndim == 1 and not (are_floats and (values % 1).any()):
        start = int(low) if are_actions else min(int(low), 0)
        distinct, span = np.unique(values).astype(np.int64), int(high) - start
        widest = len(distinct) * 4 + 16 if are_actions else LARGEST_POSITION
        if span >= len(distinct) and span > widest:
            return Names(distinct.tolist())
        return spaces.Discrete(span + 1, start=start)
    if not are_floats:
        starts = np.minimum(low.astype(np.int64), 0)
        return spaces.MultiDiscrete(high.astype(np.int64) - starts + 1, start=starts)
    return spaces.Box(*np.atleast_1d(low.astype(float), high.astype(float)), dtype=np.float64)


def check_loggable(space: Space) -> None:
    if not (is_finite(space) or isinstance(space, spaces.Box)):
        raise ValueError(f"Logs need a finite space or a Box, but got {space}. Flatten it first.")


def in_space(name: str, values: Column, space: Space) -> Column:
    """Return the numbers [n] of a column in a finite space, or its rows [n, *shape] in a Box."""
    check_loggable(space)
    if isinstance(space, Names):
        with suppress(KeyError, TypeError):  # Index is slower, but names the culprit.
            return np.fromiter(map(space.positions.__getitem__, values.tolist()), np.int64)
    if is_finite(space):
        try:
            numbers = Index(space, role=name.removesuffix("s")).numbers(values)
        except ValueError as error:
            raise ValueError(f"In {name}: {error}") from None
        if numbers.shape == (len(values),):
            return numbers
    elif values.dtype != object and values[0].size == np.prod(shape := space.shape or ()):
        return values.reshape(len(values), *shape)
    raise ValueError(f"{name} has shape {values.shape}, which does not fit the space {space}.")


def _name(item: Element) -> Element:
    return tuple(map(_name, item)) if isinstance(item, list | tuple) else plain(item)


def _order(item: Element) -> tuple[str, float | str]:
    return type(item).__name__, item if isinstance(item, int | float | str) else repr(item)
