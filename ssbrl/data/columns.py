"""Checking the columns of a log, and numbering them in their spaces."""

from collections import defaultdict
from collections.abc import Iterable, Sized
from itertools import count

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Column, Element, Floats, Ints, Space
from ssbrl.data.inferred_spaces import infer_action_space
from ssbrl.readers.roles import UnfitColumnError
from ssbrl.spaces import Columns, Index, as_elements, is_finite, is_missing, objects, plain

MASKS = (("masks", "next_masks"), ("opponent_masks", "next_opponent_masks"))
# Each space, with the columns that hold its elements and the masks over it.
USES = {
    "observation_space": (("observations", "next_observations"), ()),
    "action_space": (("actions",), MASKS[0]),
    "opponent_space": (("opponent_actions",), MASKS[1]),
}
SPACES = tuple(USES)


def column(name: str, values: ArrayLike, length: int) -> Column:
    """Return a copy of numbers as a numeric array, and of anything else as an array of names."""
    try:
        array = np.array(values)
    except ValueError:
        raise ValueError(f"{name} must all have the same shape.") from None
    if array.shape[:1] != (length,):
        raise ValueError(
            f"{name} must have {length} entries, one for each row, but has shape {array.shape}."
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
        if is_missing(item):
            raise ValueError(
                f"{name}[{row}] is missing (None or NaN). Fill it in, or drop the row."
            )
        if isinstance(item, dict):
            raise ValueError(f"{name}[{row}] is a dict. Give named columns as a DataFrame.")
    if all(isinstance(item, int | float) for item in names):
        return np.array(names)
    return objects(names)


def numbered(items: list[Element]) -> tuple[list[Element], Ints]:
    """Return the distinct items as they first appear, and each item's number among them."""
    positions: defaultdict[Element, int] = defaultdict(count().__next__)
    try:
        numbers = np.fromiter(map(positions.__getitem__, items), np.int64)
    except TypeError:  # What cannot be hashed is only the same as itself.
        by_id = {id(item): item for item in items}
        return list(by_id.values()), numbered(list(map(id, items)))[1]
    return list(positions), numbers


def places_in(distinct: Column, sought: Column) -> Ints:
    """Return where each sought value is among sorted ones, or -1."""
    places = np.minimum(distinct.searchsorted(sought), len(distinct) - 1)
    return np.where(distinct[places] == sought, places, -1)


def as_column(index: Index, numbers: Ints) -> Column:
    """Return numbered elements as one array, whatever the nesting of their space."""
    is_nested = isinstance(index.space, spaces.Tuple | spaces.Dict)
    return index.columns(numbers) if is_nested else index.elements(np.asarray(numbers, np.int64))


def reward_column(rewards: ArrayLike | None, actions: ArrayLike) -> Floats:
    """Return a copy of the rewards or, in a log with outcomes instead, a zero for each action."""
    if rewards is None:
        rewards = np.zeros(len(actions) if isinstance(actions, Sized) else 1)
    if not len(array := checks.finite_array("rewards", rewards, ndim=1)):
        raise ValueError("The batch is empty: it needs at least one transition.")
    return array.copy()


def probability_column(values: ArrayLike, length: int) -> Floats:
    """Return a copy of the chances of actions that were taken, which therefore exceed 0."""
    name = "probabilities"
    array = checks.finite_array(name, column(name, values, length), ndim=1)
    if (wrong := (array <= 0) | (array > 1 + checks.SUM_TOLERANCE)).any():
        rule = (
            f"The chance of an action taken must be above 0 and at most 1, not {array[wrong][0]:g}"
        )
        raise UnfitColumnError(name, int(wrong.argmax()), rule)
    return array


def flags(name: str, values: ArrayLike | None, shape: tuple[int, ...]) -> Bools:
    """Return truth values, or zeros and ones, as a boolean array of that shape."""
    array = np.asarray(values)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has shape {array.shape}.")
    if array.dtype != bool and (wrong := (array != 0) & (array != 1)).any():
        at = checks.first_true(wrong)
        raise ValueError(f"{name} must be true or false, but {name}{list(at)} = {array[at]!r}.")
    return array.astype(bool)


def player_columns(
    name: str, values: ArrayLike, n: int, space: Space | None, masks: Iterable[ArrayLike | None]
) -> tuple[Column, Space, Ints]:
    """Return one player's actions, their space and their numbers in it."""
    actions = column(name, values, n)
    space = infer_action_space(actions, masks) if space is None else space
    if not is_finite(space):
        raise ValueError(
            f"{name} must be whole numbers or names, but their space is {space}, which is "
            "continuous. Give each action that could be chosen a number or a name."
        )
    return actions, space, in_space(name, actions, space)


def check_loggable(space: Space) -> None:
    if not (is_finite(space) or isinstance(space, spaces.Box | Columns)):
        raise ValueError(f"Logs need a finite space or a Box, but got {space}. Flatten it first.")


def in_space(name: str, values: Column, space: Space) -> Column:
    """Return the numbers [n] of a column in a finite space, or its rows [n, ...] in any other."""
    check_loggable(space)
    if isinstance(space, Columns):
        return space.encode(values)
    values = as_elements(space, values)
    if is_finite(space):
        try:
            numbers = Index(space, role=name.removesuffix("s")).numbers(values)
        except ValueError as error:
            raise ValueError(f"In {name}: {error}") from None
        if numbers.shape == (len(values),):
            return numbers
    elif values.dtype.kind in "biuf" and values[0].size == np.prod(shape := space.shape or ()):
        return values.reshape(len(values), *shape)
    raise ValueError(f"{name} has shape {values.shape}, which does not fit the space {space}.")


def _name(item: Element) -> Element:
    return tuple(map(_name, item)) if isinstance(item, list | tuple) else plain(item)
