"""A log in a table, with one transition a row."""

import re
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools
from ssbrl.data.columns import Arguments, Column
from ssbrl.io.archive import PathLike
from ssbrl.io.tables import Table, are_missing, read_table, readings

Columns: TypeAlias = Mapping[str, Hashable | Sequence[Hashable]] | None

REQUIRED = ("observation", "action", "reward", "next_observation")
ROLES = (*REQUIRED, "opponent_action", "terminated")
# To pass over one of these in silence would change what is learnt.
_NEAR_MISSES = {
    "terminated": ("done", "dones", "terminal", "terminals", "is_terminal", "terminations"),
    "opponent_action": ("opponent_actions",),
}
# Padded with zeros, too long for a float to keep apart, or a percentage: a name, however numeric.
_NAME = re.compile(r"\n[-+]?(?:0\d+|\d{16,})(?=\n)|%\n")


def file_arguments(path: PathLike, columns: Columns) -> Arguments:
    """Return the arguments of Transitions."""
    names = [str(name) for each in _wanted(columns).values() for name in each]
    return table_arguments(read_table(path, names), columns)


def _wanted(columns: Columns) -> dict[str, list[Hashable]]:
    """Return the names of each role's columns."""
    if not isinstance(columns, Mapping | None):
        raise ValueError(
            f'columns must map roles to column names, as in {{"observation": "state"}}, but got '
            f"{columns!r}."
        )
    wanted: dict[str, list[Hashable]] = {role: [role] for role in ROLES}
    for role, given in (columns or {}).items():
        checks.one_of("Each role in columns", role, ROLES)
        if isinstance(given, Iterable) and not isinstance(given, str):
            wanted[role] = list(given)
        else:
            wanted[role] = [] if given is None else [given]
        if len(wanted[role]) > 1 and not role.endswith("observation"):
            raise ValueError(f"Only observations take a list of columns, but {role} got {given!r}.")
        if not wanted[role] and role in REQUIRED:
            raise ValueError(f"A log needs a column for {role}, but got {given!r}.")
    return wanted


def _places(table: Table, columns: Columns) -> dict[str, list[int]]:
    """Return where each role's columns are. An optional role that has none is left out."""
    wanted, given = _wanted(columns), columns or {}
    following: list[Hashable] = [f"next_{name}" for name in wanted["observation"]]
    if "next_observation" not in given and (
        len(following) > 1 or table.find("next_observation") is None
    ):
        wanted["next_observation"] = following
    places: dict[str, list[int]] = {}
    for role, names in wanted.items():
        for name in names:
            if (place := table.find(name)) is not None:
                places.setdefault(role, []).append(place)
            elif role in REQUIRED or role in given:
                raise ValueError(
                    f"{table.source} has no column {name!r}, only {checks.listing(table.header)}. "
                    f"Add it, or say which to use: {_option(role, 'NAME')}."
                )
            else:
                _refuse_near_misses(table, role)
    if len(places["observation"]) != len(places["next_observation"]):
        raise ValueError(
            f"observation and next_observation need as many columns as each other, but got "
            f"{wanted['observation']} and {wanted['next_observation']}."
        )
    return places


def _refuse_near_misses(table: Table, role: str) -> None:
    for name in _NEAR_MISSES[role]:
        if table.find(name) is not None:
            raise ValueError(
                f"{table.source} has no column {role!r}, but has {name!r}. If that means the "
                f"same, pass {_option(role, name)}. If not, pass {_option(role, None)}."
            )


def _option(role: str, name: str | None) -> str:
    return f"columns={ {role: name} } (to ssbrl fit, --column {role}={name or ''})"


def table_arguments(table: Table, columns: Columns) -> Arguments:
    """Return the arguments of Transitions."""
    places = _places(table, columns)
    arguments = {"rewards": table.numbers(places["reward"])[:, 0]}
    ended = np.zeros(len(table), dtype=bool)
    if "terminated" in places:
        arguments["terminated"] = ended = table.flags(*places["terminated"])
    for role in ("action", "opponent_action"):
        if role in places:
            arguments[f"{role}s"] = _values(table, places[role], ended, False)[:, 0]
    pairs = zip(places["observation"], places["next_observation"], strict=True)
    is_vector = len(places["observation"]) > 1
    parts = [_values(table, pair, ended, is_vector) for pair in pairs]
    both = np.stack(parts, axis=-1) if is_vector else parts[0]
    return arguments | {"observations": both[:, 0], "next_observations": both[:, 1]}


def _values(table: Table, places: Sequence[int], ended: Bools, in_vector: bool) -> Column:
    """Return [rows, places]: numbers if all the cells are, and otherwise names.

    A second place holds next observations. Nothing follows an ending, so there it may be missing.
    """
    columns = [table.columns[place] for place in places]
    if all(column.dtype.kind in "biuf" for column in columns):
        table.numbers(places)
        return np.column_stack(columns)
    cells = table.texts(places)
    is_spare = ended[:, None] & (np.arange(len(places)) == 1)
    is_blank = cells == ""
    table.refuse(is_blank & ~is_spare, places, "Fill it in, or delete the row.")
    if not table.separator:
        values = np.column_stack([column.astype(object) for column in columns])
        return _typed(table, places, np.where(is_blank, values[:, :1], values))

    is_missing = are_missing(cells)
    if not _are_numbers(table, cells[~is_missing], in_vector):
        table.warn_of_lookalikes(cells[~is_blank])
        return np.where(is_blank, cells[:, :1], cells)
    numbers = table.numbers(places, skip=is_missing & is_spare)
    numbers = np.where(is_missing, numbers[:, :1], numbers)
    is_whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if is_whole else numbers


def _are_numbers(table: Table, cells: Column, in_vector: bool) -> bool:
    """Say whether cells are meant as numbers, though a stray one may have to be refused."""
    text = "\n".join(["", *cells, ""])
    # Between commas, a quoted "0,1" is far likelier a square of a grid than a decimal.
    is_pair = table.separator == "," and "," in text and not in_vector
    if not len(cells) or is_pair or _NAME.search(text):
        return False
    values = np.fmax(*readings(cells, table.separator))
    words, numbers = cells[np.isnan(values)], values[np.isfinite(values)]
    if not len(words) or all(word.startswith("#") for word in words):  # A spreadsheet's errors.
        return bool(len(numbers))
    if len(words) > len(numbers):
        return False
    # Whole numbers beside a word are names, like 1, 2, "broken". Measurements beside one are not.
    if (numbers % 1).any():
        return True
    if slip := next((word for word in words if re.search(r"\d", word)), None):
        warnings.warn(
            f"{table.source} has {slip!r} among numbers, so they are all read as names. If it "
            "is meant as a number, correct it.",
            stacklevel=2,
        )
    return False


def _typed(table: Table, places: Sequence[int], values: Column) -> Column:
    """Return a DataFrame's cells as names or, where they hold arrays, stacked."""
    first = values[0, 0]
    is_point = isinstance(first, tuple) and all(isinstance(part, float) for part in first)
    if is_point or isinstance(first, list | np.ndarray):
        differs = np.array([[np.shape(cell) != np.shape(first) for cell in row] for row in values])
        table.refuse(differs, places, f"It must have shape {np.shape(first)}, like the first.")
        return np.array(values.tolist())
    try:
        names = set(values.flat)
    except TypeError as error:
        raise ValueError(
            f"The column {table.header[places[0]]!r} must hold numbers, names or arrays, but has "
            f"an {error}. Give each part a column of its own."
        ) from None
    if twins := sorted(names & {str(name) for name in names if not isinstance(name, str)}):
        rule = "It also appears as a value that is not text. Give the columns one type."
        table.refuse(values == twins[0], places, rule)
    return values
