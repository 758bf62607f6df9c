"""A log in a table, with one transition a row."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ssbrl import checks
from ssbrl.aliases import Bools
from ssbrl.io.archive import PathLike
from ssbrl.io.tables import Table, are_missing, read_table, readings
from ssbrl.readers import layout
from ssbrl.readers.layout import ARGUMENTS, LOG, STAND_INS
from ssbrl.readers.roles import Places, Titles, UnfitColumnError

Log = TypeVar("Log")
Column: TypeAlias = NDArray[Any]
Arguments: TypeAlias = dict[str, Any]

# Padded with zeros, too long for a float to keep apart, or a percentage: a name, however numeric.
_NAME = re.compile(r"\n[-+]?(?:0\d+|\d{16,})(?=\n)|%\n")


def table_in(path: PathLike, columns: Titles) -> Table:
    """Return the table in a CSV or Parquet file."""
    if not str(path).lower().endswith((".parquet", ".pq")):
        return read_table(path, LOG.sought(LOG.given(columns)))
    import pandas as pd

    arrow = checks.optional_library("pyarrow", "parquet")
    os.stat(path)  # pandas would take an address too, and fetch it.
    try:
        frame = pd.read_parquet(os.path.abspath(path), engine="pyarrow")
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
    if frame.empty:
        raise ValueError(f"{path} has no rows.")
    frame = frame.reset_index([x for x in frame.index.names if x is not None and x not in frame])
    return replace(Table.of_frame(frame), source=str(path), where=lambda row: f"{path}, row {row}")


def log_in(table: Table, columns: Titles, build: Callable[..., Log]) -> Log:
    """Return build(**arguments), less any column that was only guessed at and does not fit."""
    given = LOG.given(columns)
    places = layout.places_of(table, given)
    needed = {*given, *(other for role, other in STAND_INS.items() if role not in places)}
    while True:
        try:
            log = build(**_arguments(table, places))
            break
        except UnfitColumnError as error:
            role = next(role for role, name in ARGUMENTS.items() if name == error.name)
            reason = str(error.__cause__ or "")
            if not reason:
                place = table.source if error.row is None else table.where(error.row)
                reason = f"{place}, column {table.header[places[role][0]]!r}: {error.rule}."
            if role in needed:
                raise ValueError(reason) from None
            layout.warn_of_unfit(role, reason)
            del places[role]
    if "terminated" not in places and "terminated" not in given:
        layout.warn_of_unused_flags(table, places)
    return log


def _arguments(table: Table, places: Places) -> Arguments:
    arguments: Arguments = {"rewards": None, "next_observations": None}
    if "reward" in places:
        arguments["rewards"] = table.numbers(places["reward"])[:, 0]
    ended = np.zeros(len(table), dtype=bool)
    for role, read in _READERS.items():
        try:
            if role in places:
                arguments[ARGUMENTS[role]] = read(table, places[role])
        except ValueError as error:
            if role in layout.COMMON_WORDS:
                raise UnfitColumnError(ARGUMENTS[role], None, "") from error
            raise
    if "terminated" in places:
        arguments["terminated"] = ended = table.flags(*places["terminated"])
    elif "outcome" in places:
        ended = np.array([label is not None for label in arguments["outcomes"]])

    sides = [places[role] for role in ("observation", "next_observation") if role in places]
    is_vector = len(sides[0]) > 1
    parts = [_values(table, pair, ended, is_vector) for pair in zip(*sides, strict=True)]
    both = np.stack(parts, axis=-1) if is_vector else parts[0]
    names = ("observations", "next_observations")
    return arguments | dict(zip(names, both.swapaxes(0, 1), strict=False))


def _names_or_numbers(table: Table, places: Sequence[int]) -> Column:
    return _values(table, places, np.zeros(len(table), dtype=bool), False)[:, 0]


def _outcomes(table: Table, places: Sequence[int]) -> Column:
    """Return [rows] of labels, which are numbers if all of them are, with None for a gap."""
    cells = table.texts(places)
    is_gap = are_missing(cells) if table.separator else cells == ""
    given = cells[~is_gap]
    if not len(given):
        raise ValueError(f"{table.source} has nothing in {table.header[places[0]]!r}.")
    if not table.separator:
        cells = table.columns[places[0]][:, None]
    elif np.isfinite(np.fmax(*readings(given, table.separator))).all() and _are_numbers(
        table, given, False
    ):
        cells = table.numbers(places, skip=is_gap)
    else:
        table.warn_of_lookalikes(given)
    labels = cells[:, 0].astype(object)
    labels[is_gap[:, 0]] = None
    # Parquet hands back a tuple as an array.
    return np.fromiter(
        (tuple(x.tolist()) if isinstance(x, np.ndarray) else x for x in labels), object
    )


_READERS: dict[str, Callable[[Table, Sequence[int]], Column]] = {
    "action": _names_or_numbers,
    "opponent_action": _names_or_numbers,
    "episode": _names_or_numbers,
    "outcome": _outcomes,
    "probability": lambda table, places: table.numbers(places)[:, 0],
}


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
