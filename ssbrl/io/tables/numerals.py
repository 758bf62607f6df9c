"""Numbers as they are typed, with a decimal point or a decimal comma."""

import re
from contextlib import suppress
from functools import cache

import numpy as np

from ssbrl.aliases import Floats, Texts

_NUMERALS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)? ?%?"
    )
    for mark, thousands in (".,", ",.")
}


def readings(cells: Texts, separator: str) -> tuple[Floats, Floats]:
    """Return what texts [n] mean with a decimal point, and with a decimal comma; else NaN.

    Where a file is not separated by semicolons and no cell has a comma, a point is decimal.
    """
    text = "".join(cells)
    has_one_reading = "," not in text and (separator != ";" or "." not in text)
    if has_one_reading and "_" not in text:
        with suppress(ValueError):
            values = cells.astype(float)
            return values, values
    read = np.vectorize(cache(_number), otypes=[float])
    point = read(cells, ".")
    return point, point if has_one_reading else read(cells, ",")


def _number(cell: str, mark: str) -> float:
    if not cell.isascii():
        cell = re.sub(r"\s", " ", cell).replace("\N{MINUS SIGN}", "-")
    if not _NUMERALS[mark].fullmatch(cell):
        return np.nan
    value = float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", "."))
    return value / 100 if cell.endswith("%") else value
