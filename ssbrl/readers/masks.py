"""Masks, from columns that list the available actions.

A cell holds a list, or text such as a|b, "a, b", 0 1, or a list as Python prints one.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Arguments, Column, Ints, Space
from ssbrl.io.tables import Table
from ssbrl.readers.layout import ARGUMENTS
from ssbrl.readers.roles import MOSTLY, Places, UnfitColumnError
from ssbrl.spaces import Names, objects, plain

_RULE = "It must list the available actions, each once, and among them the one that was taken."


def masks_of(table: Table, places: Places, seat: str, actions: Column | None) -> Arguments:
    """Return a seat's masks and the space that they are over, as arguments of Transitions.

    seat: "" or "opponent_".
    """
    import pandas as pd

    own = f"{seat}available"
    if not (roles := [role for role in (own, f"next_{own}") if role in places]):
        return {}
    if actions is None:
        raise ValueError(f"A log with a column for {roles[0]} needs one for {seat}action too.")
    if actions.ndim > 1:
        actions = objects(list(map(_hashable, actions)))
    positions, taken = pd.factorize(actions)
    known = {str(each): each for each in map(_action, taken)}
    lists = {role: _lists(table, places[role][0], known) for role in roles}
    offered = {each for distinct, _ in lists.values() for listed in distinct for each in listed}
    names = sorted({*known.values(), *offered}, key=lambda x: (type(x).__name__, x))
    numbers = {name: number for number, name in enumerate(names)}

    arguments = {f"{seat or 'action_'}space": _space(names), f"{seat}actions": actions}
    for role, (distinct, which) in lists.items():
        counts = np.zeros((len(distinct), len(names)), dtype=np.int64)
        for row, listed in zip(counts, distinct, strict=True):
            np.add.at(row, [numbers[each] for each in listed], 1)
        arguments[ARGUMENTS[role]] = (counts > 0)[which]
        wrong = counts.max(axis=1)[which] > 1
        if role == own:
            chosen = np.array([numbers[_action(each)] for each in taken])[positions]
            wrong |= counts[which, chosen] == 0
        if 1 - wrong.mean() < MOSTLY:
            raise UnfitColumnError(role, int(wrong.argmax()), _RULE.removesuffix("."))
        table.refuse(wrong[:, None], places[role], _RULE)
    return arguments


def _space(names: Sequence[Any]) -> Space:
    is_range = all(type(x) is int for x in names) and names[-1] - names[0] == len(names) - 1
    return spaces.Discrete(len(names), start=names[0]) if is_range else Names(names)


def _lists(table: Table, place: int, known: Mapping[str, Hashable]) -> tuple[list[list[Any]], Ints]:
    """Return a column's distinct lists, and each row's position among them.

    known: the actions that were taken, by their text. They say whether others are numbers.
    """
    import pandas as pd

    cells = table.texts([place])[:, 0] if table.separator else table.columns[place]
    which, distinct = pd.factorize(objects(list(map(_hashable, cells))))
    are_names = any(isinstance(each, str) for each in known.values())

    def named(item: Hashable) -> Hashable:
        return known.get(str(item), str(item) if are_names else _action(item, from_text=True))

    # A blank is at position -1.
    return [*([named(x) for x in _items(cell, known)] for cell in distinct), []], which


def _items(cell: Any, known: Mapping[str, Hashable]) -> Sequence[Hashable]:
    """Return what a cell lists."""
    if isinstance(cell, tuple):
        return cell
    if not isinstance(cell, str) or cell in known:
        return [cell]
    if cell.startswith(tuple("[({")):
        if quoted := re.findall(r"'([^']*)'|\"([^\"]*)\"", cell):
            return list(map("".join, quoted))
        cell = re.sub(r"np\.\w+\(|[][(){}]", "", cell)
    parts = re.split(r"[|;,]", cell) if re.search(r"[|;,]", cell) else cell.split()
    return [part.strip() for part in parts if part.strip()]


def _action(item: Any, *, from_text: bool = False) -> Hashable:
    """Return an action as a plain value, and a whole number as an integer."""
    item = plain(item)
    if isinstance(item, float) or from_text:
        with suppress(TypeError, ValueError):
            return int(float(item)) if float(item).is_integer() else item
    return item


def _hashable(cell: Any) -> Hashable:
    is_list = isinstance(cell, list | tuple | set | frozenset | range | np.ndarray)
    return tuple(map(_hashable, cell)) if is_list else plain(cell)
