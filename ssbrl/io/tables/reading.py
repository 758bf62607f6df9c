"""From a file to a Table: finding the separator and the header, and dropping what is blank.

Cells are parted by commas, semicolons or tabs. The header may stand below a title. Blank rows, and
repeats of the header, are skipped.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssbrl.aliases import Bools
from ssbrl.io.archive import PathLike
from ssbrl.io.tables.frames import is_parquet, read_parquet
from ssbrl.io.tables.table import Table, key, tidied, tidy
from ssbrl.io.tables.text import bytes_of, text_of

HEADER_WITHIN = 100  # rows from the top
SEPARATORS = ",;\t"
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[-+][0-9]+)?")
_GAPS = ("", "NA")


class Row(NamedTuple):
    """One row. It starts on `line`, and quoted line breaks may carry it further."""

    line: int
    cells: list[str]


def read_table(
    path: PathLike, names: Collection[str], *, labelled: bool = False, measures: bool = False
) -> Table:
    """Return the table in Parquet, or in text whose header is the first row with the most `names`.

    labelled: whether the header may instead repeat the rows' labels, as a square table's does.
    measures: whether columns of measurements may come as floats, which is far faster than text.
    """
    if is_parquet(path):
        return read_parquet(path)
    text = text_of(bytes_of(path), path)
    return parse_table(text, path, names, labelled=labelled, measures=measures)


def parse_table(
    text: str,
    path: PathLike,
    names: Collection[str],
    *,
    labelled: bool = False,
    measures: bool = False,
    may_be_empty: bool = False,
) -> Table:
    """Return the table in the text of a file, as `read_table` does."""
    keys = set(map(key, names))
    separator, header = _find_header(text, keys, labelled)
    body = text.split("\n", header.line - 1)[-1]
    titles = [tidy(cell) for cell in header.cells]
    width = max((place + 1 for place, title in enumerate(titles) if title), default=0)
    if not width:
        raise ValueError(f"{path} is empty, or has no header in its first {HEADER_WITHIN} rows.")
    if labelled and width < len(titles) and titles[0] and keys.isdisjoint(map(key, titles)):
        width += 1  # The rows' labels may stand in a last column, which has no title.

    def line_of(row: int) -> str:
        *_, record = islice(_rows(body, separator), row + 2)
        return f"{path}, line {header.line - 1 + record.line}"

    columns = _split(body, separator, width, line_of, measures)
    # Files that were joined end to end repeat their header.
    repeats = _matching(columns, titles[:width])
    kept = np.flatnonzero(~(repeats | _matching(columns, [""] * width)))
    if not (len(kept) or may_be_empty):
        raise ValueError(f"{path} has no rows below its header, on line {header.line}.")
    return Table(str(path), titles[:width], columns, line_of, separator).take(kept)


def _rows(text: str, separator: str) -> Iterator[Row]:
    """Yield rows with their line numbers, which pandas does not keep."""
    lines = (match.group() for match in re.finditer(r".*\n|.+", text))
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    with suppress(csv.Error):
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
        return
    yield Row(line, [])  # A cell too long to be one: a quote was left open.


def _find_header(text: str, keys: set[str], labelled: bool) -> tuple[str, Row]:
    """Return the likeliest separator and header. Without names, the wordiest row serves."""
    best, found = (0, 0, 0, 0), (SEPARATORS[0], Row(1, []))
    for separator in SEPARATORS:
        top = list(islice(_rows(text, separator), HEADER_WITHIN))
        sides = [_ends(record) for record in top] if labelled else []
        for number, record in enumerate(top):
            cells = [cell for cell in map(key, record.cells) if cell.strip(SEPARATORS)]
            options = [keys, *map(set, zip(*sides[number + 1 :], strict=True))]
            hits = max(len(option.intersection(cells)) for option in options)
            # Two names outrank any likeness to other rows, which the scores of a match have too.
            named, words = len(keys.intersection(cells)), sum(map(_is_word, cells))
            # A lone cell is a title, whatever it says.
            if hits and len(cells) > 1:
                score = (named * (named > 1), hits, 0, 0)
            else:
                score = (0, 0, min(len(cells), 2), words)
            if score > best:
                best, found = score, (separator, record)
    return found


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _ends(record: Row) -> tuple[str, str]:
    """Return a row's first and last cells, blanks aside: where its label may stand."""
    cells = [cell for cell in record.cells if cell.strip()] or [""]
    return key(cells[0]), key(cells[-1])


def _split(
    body: str, separator: str, width: int, line_of: Callable[[int], str], measures: bool
) -> list[NDArray[Any]]:
    """Return the cells under a header of `width` columns."""
    import pandas as pd

    too_long = (
        f"the row has more cells than the header's {width}. Put a cell that holds "
        f"{separator!r} in double quotes, or name the extra column."
    )
    header, *top = islice(_rows(body, separator), HEADER_WITHIN)
    below = body.split("\n", top[0].line - 1)[-1] if top else ""
    # Leave room for the empty cells that some programs end a row with.
    room = max(len(cells) for _, cells in (header, *top)) + 1
    # Between semicolons, a point may set off thousands.
    measured = _measured([cells for _, cells in top]) if measures and separator != ";" else []
    # Before 3.1, pandas may get a number's last digit wrong. From then on it deprecates the remedy.
    is_old = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    exact = {"float_precision": "round_trip"} if is_old else {}
    try:
        frame = pd.read_csv(
            io.BytesIO(below.encode()),
            sep=separator,
            names=range(room),
            dtype={place: object for place in range(room) if place not in measured},
            na_values=dict.fromkeys(measured, _GAPS),
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **exact,
        )
    except pd.errors.ParserError:
        for row, record in enumerate(_rows(body, separator), start=-1):
            if len(record.cells) > room:
                raise ValueError(f"{line_of(row)}: {too_long}") from None
        raise ValueError(f"{line_of(row)}: a double quote is never closed.") from None
    # pandas leaves a column as text if it turns out to hold a word.
    columns = [
        column.to_numpy() if column.dtype == float else column.to_numpy(object, na_value="")
        for _, column in frame.items()
    ]
    if not (fits := _matching(columns[width:], [""] * (room - width))).all():
        raise ValueError(f"{line_of(int(fits.argmin()))}: {too_long}")
    return columns[:width]


def _measured(rows: list[list[str]]) -> list[int]:
    """Return the places in which some rows hold only plain numbers and gaps, and some fractions."""
    places = []
    for place, column in enumerate(zip_longest(*rows, fillvalue="")):
        numbers = [_PLAIN_NUMBER.fullmatch(cell) for cell in column if cell not in _GAPS]
        if all(numbers) and any(number and float(number[0]) % 1 for number in numbers):
            places.append(place)
    return places


def _matching(columns: list[NDArray[Any]], cells: list[str]) -> Bools:
    """Flag the rows that read exactly `cells`."""
    alike = np.ones(len(columns[0]), dtype=bool)
    for column, expected in zip(columns, cells, strict=True):
        if column.dtype == object:
            alike[alike] = tidied(column[alike]) == expected
        else:
            alike &= np.isnan(column) & (expected == "")
    return alike
