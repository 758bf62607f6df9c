"""Writing a table that a spreadsheet shows as it was written."""

import csv
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs the first kind as a formula, and turns the second into a number or a date.
_ACTIVE = re.compile(r"\s*[-=+@]|[\t\r\n]|[\d.][-+\d.,/:%eE ]*\Z")
_UNHARMED = re.compile(r"0|-?[1-9]\d{0,14}")


def write_table(
    file: IO[bytes], header: Sequence[str], rows: "Sequence[Sequence[object]] | pd.DataFrame"
) -> None:
    """Write CSV in UTF-8, with the byte-order mark by which Excel knows it."""
    import pandas as pd

    frame = rows.copy() if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, dtype=object)
    titles = list(map(_cell, header))
    for place, kind in enumerate(frame.dtypes):
        if kind.kind not in "iuf":
            frame.isetitem(place, pd.array(list(map(_cell, frame.iloc[:, place])), dtype=object))
    frame.to_csv(
        file, header=titles, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC
    )


@lru_cache(maxsize=2**12)
def inert(text: str) -> str:
    """Return text with an apostrophe before it, if it would not otherwise stay text."""
    bare = text.lstrip("'")
    return f"'{text}" if _ACTIVE.match(bare) and not _UNHARMED.fullmatch(bare) else text


def as_written(cell: str) -> str:
    """Return the text that `inert` was given."""
    return cell[1:] if cell[:1] == "'" and inert(cell) != cell else cell


def _cell(value: object) -> object:
    return inert(str(value)) if isinstance(value, str | bool) else value
