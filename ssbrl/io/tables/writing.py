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

    frame = pd.DataFrame([list(map(_inert, row)) for row in rows], dtype=object)
    titles = list(map(_inert, header))
    frame.to_csv(
        file, header=titles, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC
    )


def _inert(cell: object) -> object:
    """Put an apostrophe before text that would not stay text."""
    is_active = isinstance(cell, str) and _ACTIVE.match(cell) and not _UNHARMED.fullmatch(cell)
    return f"'{cell}" if is_active else cell
