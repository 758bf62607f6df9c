"""Joining two logs, and putting one in spaces whose keys come in another order."""

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Arguments, Column, Element, Ints, Space
from ssbrl.data.columns import MASKS, SPACES, USES, as_column, numbered
from ssbrl.spaces import Index, is_finite

_ALWAYS_STACKED = ("rewards", "terminated", "truncated", *(x for y, _ in USES.values() for x in y))


def joined(first: Arguments, second: Arguments) -> Arguments:
    """Return the arguments of one log after another. A space that is None was only inferred."""
    if (first["opponent_actions"] is None) != (second["opponent_actions"] is None):
        raise ValueError("Cannot join the log of a game to the log of an MDP.")
    both = {}
    for name in (*SPACES, "discount"):
        both[name] = second[name] if first[name] is None else first[name]
        if second[name] is not None and second[name] != both[name]:
            raise ValueError(
                f"Logs that are joined must share their {name}, but have {first[name]} and "
                f"{second[name]}."
            )
    second = rekeyed(second, both)
    for name in _ALWAYS_STACKED:
        both[name] = None if first[name] is None else _stacked(name, first[name], second[name])

    for name in (*MASKS[0], *MASKS[1]):
        if widths := [log[name].shape[1] for log in (first, second) if log[name] is not None]:
            masks = [
                np.ones((len(log["rewards"]), widths[0]), bool) if log[name] is None else log[name]
                for log in (first, second)
            ]
            both[name] = _stacked(name, *masks)
    if first["probabilities"] is not None and second["probabilities"] is not None:
        both["probabilities"] = np.append(first["probabilities"], second["probabilities"])
    if first["outcomes"] is not None or second["outcomes"] is not None:
        both["outcomes"] = _stacked("outcomes", *map(_outcomes, (first, second)))
    return both | {"episodes": _joined_ids(first["episodes"], second["episodes"])}


def rekeyed(arguments: Arguments, wanted: Arguments) -> Arguments:
    """Return a log's arguments in the wanted spaces, wherever those equal its own.

    Two Dict spaces are equal though their keys come in different orders, and so their columns.
    """
    arguments = dict(arguments)
    for name, (columns, masks) in USES.items():
        if not differ_in_order(arguments[name], wanted[name]):
            continue
        old, new = Index(arguments[name]), Index(wanted[name])
        for each in columns:
            arguments[each] = as_column(new, _renumbered(old.numbers(arguments[each]), old, new))
        for each in masks:
            if arguments[each] is not None:
                arguments[each] = arguments[each][:, _renumbered(np.arange(new.size), new, old)]
        arguments[name] = wanted[name]
    return arguments


def differ_in_order(own: Space | None, other: Space | None) -> bool:
    """Say whether two equal finite spaces number their elements differently."""
    is_nested = isinstance(own, spaces.Dict | spaces.Tuple) and is_finite(own)
    return is_nested and own == other and repr(own) != repr(other)


def _renumbered(numbers: Ints, old: Index, new: Index) -> Ints:
    return new.numbers(old.elements(numbers))


def _stacked(name: str, first: Column, second: Column) -> Column:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return _stacked_tables(name, first, second)
    if first.shape[1:] != second.shape[1:]:
        raise ValueError(
            f"Cannot join logs whose {name} have the shapes {first.shape} and {second.shape}."
        )
    _check_twins(name, first, second)
    return np.concatenate([first, second])


def _stacked_tables(name: str, first: Element, second: Element) -> Element:
    import pandas as pd

    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):  # One lacks names.
        arrays = [x if isinstance(x, np.ndarray) else x.squeeze(axis=1) for x in (first, second)]
        return _stacked(name, *map(np.asarray, arrays))
    if set(first) != set(second):
        raise ValueError(
            f"Logs that are joined must share their columns, but only one has "
            f"{checks.listing(sorted(set(first) ^ set(second)))}."
        )
    for title in first:
        _check_twins(f"columns {title!r}", first[title].to_numpy(), second[title].to_numpy())
    return pd.concat([first, second], ignore_index=True)


def _check_twins(name: str, first: Column, second: Column) -> None:
    if (first.dtype == object) != (second.dtype == object):
        names, numbers = (first, second) if first.dtype == object else (second, first)
        if twins := sorted(set(map(str, np.unique(numbers).tolist())) & set(names.tolist())):
            raise ValueError(
                f"Cannot join logs whose {name} have {twins[0]!r} as text in one and as a number "
                "in the other. Join their tables first, so that they are read alike."
            )


def _outcomes(log: Arguments) -> Column:
    if log["outcomes"] is None and (log["terminated"].any() or log["episodes"] is False):
        raise ValueError(
            "Cannot join a log that has outcomes to one that lacks them. Give both outcomes, or "
            'leave them out with columns={"outcome": None}.'
        )
    return np.full(len(log["rewards"]), None) if log["outcomes"] is None else log["outcomes"]


def _joined_ids(first: Column | bool, second: Column | bool) -> Column | bool:
    """Return ids as they are if the logs share none, and otherwise numbers from 0."""
    if isinstance(first, bool) or isinstance(second, bool):
        return False
    (own, numbers), (other, later) = _numbered_ids(first), _numbered_ids(second)
    if first.dtype == second.dtype and set(own).isdisjoint(other):
        return np.append(first, second)
    return np.append(numbers, later + len(own))


def _numbered_ids(ids: Column) -> tuple[list[Element], Ints]:
    """Return what `numbered` does, and without a look at each row if they count up from 0."""
    if ids.dtype.kind == "i" and ids[0] == 0 and np.isin(np.diff(ids), (0, 1)).all():
        return list(range(ids[-1] + 1)), ids
    return numbered(ids.tolist())
