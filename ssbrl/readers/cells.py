"""What a log's cells mean: numbers, names, flags, times or outcomes.

A file's column holds numbers if all its cells do. One such as broken, 007 or 10% makes them all
names, but a word among measurements is refused. Among numbers, NA, null and - are blanks; in a list
of columns, so are ? and unknown. As an outcome they mean none, but - is one beside + or blanks.
A DataFrame's cells keep their types.
"""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from ssbrl.aliases import Bools, Column, Floats, Texts
from ssbrl.io.tables import Table, are_missing, readings
from ssbrl.spaces import objects

if TYPE_CHECKING:
    import pandas as pd

# Padded with zeros, or too long for a float to keep apart: a name, however numeric.
_NAME = re.compile(r"\n[-+]?(?:0\d+|\d{16,})(?=\n)")
_UNKNOWN = ("?", ".", "unknown", "missing")
_NOT_MEASURED = (*_UNKNOWN, "none")
_TRUTHS = {"true": True, "false": False}  # As pandas reads them, while yes and no stay text.
_MOST_CODES = 20  # More whole numbers than this in a covariate measure something.
_LARGEST_EXACT = 2**53


def values(
    table: Table, places: Sequence[int], *, is_covariate: bool = False, is_listed: bool = False
) -> list[Column]:
    """Return columns of one kind: numbers with NaN for a blank, or names with None for one.

    is_covariate: whether they hold one of an observation's several parts.
    is_listed: whether the user gave it in a list, where it may still be a state's name.
    """
    if not any(map(table.is_text, places)):
        columns = [_typed(table.columns[place]) for place in places]
        for place, column in zip(places, columns, strict=True):
            if column.dtype.kind == "f":
                table.refuse(np.isinf(column)[:, None], [place], "It must be finite.")
        return columns
    found, positions = table.distinct(places)
    may_be_unmeasured = is_covariate or (is_listed and len(found) > _MOST_CODES)
    is_missing = are_missing(found, also=_NOT_MEASURED if may_be_unmeasured else ())
    if not all(map(table.is_text, places)) or _are_numbers(table, found[~is_missing], is_covariate):
        is_blank = is_missing[positions]
        numbers = np.where(is_blank, np.nan, table.numbers_of(places, found, positions, is_blank))
        are_whole = not (numbers % 1 > 0).any() and np.nanmax(np.abs(numbers)) < _LARGEST_EXACT
        return [x.astype(np.int64) if are_whole and not np.isnan(x).any() else x for x in numbers.T]
    if is_covariate and all(cell.lower() in _TRUTHS for cell in found[~is_missing]):
        names = objects([_TRUTHS.get(cell.lower()) for cell in found])
    else:
        table.warn_of_lookalikes(found[found != ""])
        names = objects([cell or None for cell in found])
    return list(names[positions.T])


def filled(table: Table, places: Sequence[int], ended: Bools | bool = False) -> list[Column]:
    """Return `values` that have no blanks, with any arrays in them stacked.

    A second place holds next observations. Nothing follows an ending, so there it may be blank.
    """
    import pandas as pd

    columns = values(table, places)
    is_blank = np.column_stack([pd.isna(column) for column in columns])
    is_spare = np.outer(np.broadcast_to(ended, len(table)), np.arange(len(places)) == 1)
    table.refuse(is_blank & ~is_spare, places, "Fill it in, or delete the row.")
    if is_blank.any():
        columns[1] = np.where(is_blank[:, 1], columns[0], columns[1])
        with suppress(TypeError):
            if columns[0].dtype.kind in "iu" and not (columns[1] % 1).any():
                columns[1] = columns[1].astype(columns[0].dtype)
    if table.separator or all(column.dtype.kind in "biuf" for column in columns):
        return columns
    cells = np.column_stack([column.astype(object) for column in columns])
    return list(_stacked(table, places, cells).swapaxes(0, 1))


def elements(table: Table, place: int) -> Column:
    """Return a column of ids or actions, which has no blanks."""
    return filled(table, [place])[0]


def rewards(table: Table, place: int) -> Floats:
    """Return numbers, or 1 and 0 for a column of flags."""
    if table.columns[place].dtype == object and table.holds_flags(place):
        return table.flags(place).astype(float)
    return table.numbers([place])[:, 0]


def times(table: Table, place: int) -> Column:
    """Return numbers or dates that put rows in order."""
    import pandas as pd

    column = table.columns[place]
    if column.dtype.kind in "iumM" and not pd.isna(column).any():
        return column.astype(np.int64)  # A float would round a time in nanoseconds.
    found, positions = table.distinct([place])
    if np.isfinite(np.fmax(*readings(found, table.separator)))[positions].mean() >= 0.5:
        return table.numbers_of([place], found, positions, False)[:, 0]
    dates = pd.to_datetime(found, format="ISO8601", errors="coerce", utc=True)[positions[:, 0]]
    rule = "It must be a number, or a date such as 2024-12-31."
    table.refuse(dates.isna()[:, None], [place], rule)
    return dates.asi8


def outcomes(table: Table, places: Sequence[int]) -> Column:
    """Return [rows] of labels, which are numbers if all of them are, with None for a gap."""
    found, positions = table.distinct(places)
    is_gap = are_missing(found) if table.separator else found == ""
    labels = found[~is_gap]
    if not len(labels):
        raise ValueError(f"{table.source} has nothing in {table.header[places[0]]!r}.")
    if not table.separator:
        cells = table.columns[places[0]]
    elif np.isfinite(np.fmax(*readings(labels, table.separator))).all() and _are_numbers(
        table, labels, False
    ):
        cells = table.numbers(places, skip=is_gap[positions])[:, 0]
    else:
        table.warn_of_lookalikes(labels)
        cells = found[positions[:, 0]]
        # A dash stands for none, unless blanks do that, or other outcomes are signs as well.
        if "" in found or not all(re.search(r"\w", label) for label in labels):
            is_gap &= np.array([len(cell) != 1 for cell in found])
    cells = cells.astype(object)
    cells[is_gap[positions[:, 0]]] = None
    # Parquet hands back a tuple as an array.
    return objects([tuple(x.tolist()) if isinstance(x, np.ndarray) else x for x in cells])


def endpoint(table: Table, place: int) -> Column:
    """Return `values` for one of an outcome's columns, with 1 and 0 for flags such as yes."""
    [column] = values(table, [place], is_covariate=True)
    if column.dtype != object and not table.is_text(place):
        return column
    found, positions = table.distinct([place])
    if column.dtype != object:
        is_none = np.array([cell.lower() == "none" for cell in found])[positions]
        table.refuse(is_none, [place], "Write 0, or leave it blank if it was not measured.")
        return column
    rows = np.flatnonzero(~are_missing(found, also=_UNKNOWN)[positions[:, 0]])
    if not (known := table.take(rows)).holds_flags(place):
        is_gap = are_missing(found) & (found != "-") if table.separator else found == ""
        return np.where(is_gap[positions[:, 0]], None, column)  # type: ignore[call-overload]
    flags = np.full(len(table), np.nan)
    flags[rows] = known.flags(place)
    return flags


def are_blank(table: Table, place: int) -> Bools:
    import pandas as pd

    if not table.is_text(place):
        return pd.isna(_typed(table.columns[place]))
    found, positions = table.distinct([place])
    return are_missing(found)[positions[:, 0]]


def frame_of(table: Table, places: Sequence[int], columns: Sequence[Column]) -> "pd.DataFrame":
    """Return columns under some places' titles. Ids that a float would round are categories."""
    import pandas as pd

    frame = {}
    for place, column in zip(places, columns, strict=True):
        is_whole = pd.api.types.infer_dtype(column) == "integer"
        are_ids = is_whole and (np.abs(column.astype(float)) >= _LARGEST_EXACT).any()
        is_coded = are_ids or place in table.categorical
        frame[str(table.header[place])] = pd.Categorical(column) if is_coded else column
    return pd.DataFrame(frame, copy=False)


def _typed(column: Column) -> Column:
    """Return a DataFrame's column with None for empty text, and as floats if those are exact."""
    import pandas as pd

    if column.dtype != object:
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind in ("floating", "mixed-integer-float"):
        return column.astype(float)
    return np.where(column == "", None, column) if kind == "string" else column  # type: ignore[call-overload]


def _are_numbers(table: Table, cells: Texts, is_covariate: bool) -> bool:
    """Say whether distinct cells are meant as numbers, though a stray one may be refused later."""
    text = "\n".join(["", *cells, ""])
    # A state of "10%" is a name, and a quoted "0,1" likelier a square of a grid than a decimal.
    is_label = "%\n" in text or (table.separator == "," and "," in text)
    if not len(cells) or (is_label and not is_covariate) or _NAME.search(text):
        return False
    read = np.fmax(*readings(cells, table.separator))
    words, numbers = cells[np.isnan(read)], read[np.isfinite(read)]
    if not len(words) or all(word.startswith("#") for word in words):  # A spreadsheet's errors.
        return bool(len(numbers))
    if len(words) > len(numbers):
        return False
    # Whole numbers beside a word are names, like 1, 2, "broken". Measurements beside one are not.
    if (numbers % 1).any() or (is_covariate and len(numbers) > _MOST_CODES):
        return True
    if slip := next((word for word in words if re.search(r"\d", word)), None):
        warnings.warn(
            f"{table.source} has {slip!r} among numbers, so they are all read as names. If it "
            "is meant as a number, correct it.",
            stacklevel=2,
        )
    return False


def _stacked(table: Table, places: Sequence[int], cells: Column) -> Column:
    """Return a DataFrame's cells [rows, places] as names or, where they hold arrays, stacked."""
    first = cells[0, 0]
    is_point = isinstance(first, tuple) and all(isinstance(part, float) for part in first)
    if is_point or isinstance(first, list | np.ndarray):
        differs = np.array([[np.shape(cell) != np.shape(first) for cell in row] for row in cells])
        table.refuse(differs, places, f"It must have shape {np.shape(first)}, like the first.")
        return np.array(cells.tolist())
    try:
        names = set(cells.flat)
    except TypeError as error:
        raise ValueError(
            f"The column {table.header[places[0]]!r} must hold numbers, names or arrays, but has "
            f"an {error}. Give each part a column of its own."
        ) from None
    if twins := sorted(names & {str(name) for name in names if not isinstance(name, str)}):
        rule = "It also appears as a value that is not text. Give the columns one type."
        table.refuse(cells == twins[0], places, rule)
    return cells
