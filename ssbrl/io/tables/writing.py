"""Writing a table that a spreadsheet shows as it was written."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import IO

# A spreadsheet runs the first kind as a formula, and turns the second into a number or a date.
_ACTIVE = re.compile(r"\s*[-=+@]|[\t\r\n]|[\d.][-+\d.,/:%eE ]*\Z")
_UNHARMED = re.compile(r"0|-?[1-9]\d{0,14}")


def write_table(file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV in UTF-8, with the byte-order mark by which Excel knows it."""
    import pandas as pd

    frame = pd.DataFrame([list(map(_cell, row)) for row in rows], dtype=object)
    titles = list(map(_cell, header))
    frame.to_csv(
        file, header=titles, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC
    )


def inert(text: str) -> str:
    """Return text with an apostrophe before it, if it would not otherwise stay text."""
    bare = text.lstrip("'")
    return f"'{text}" if _ACTIVE.match(bare) and not _UNHARMED.fullmatch(bare) else text


def as_written(cell: str) -> str:
    """Return the text that `inert` was given."""
    return cell[1:] if cell[:1] == "'" and inert(cell) != cell else cell


def _cell(value: object) -> object:
    return inert(value) if isinstance(value, str) else value
