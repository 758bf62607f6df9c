"""Comparisons as a square table: the wins, or win rates, of each row's label over each column's.

Its diagonal is ignored. Both cells of a pair that was never compared are blank.
"""

import re

import numpy as np

from ssbrl.aliases import Bools, Texts
from ssbrl.io.tables import Table, are_missing, key, readings
from ssbrl.readers.results import Comparisons, Results, check_labels

_SCORE = re.compile(r"\d+\W+\d+$")
_TOTALS = ("total", "totals", "grandtotal", "sum", "all")


def corner_of(table: Table) -> int | None:
    """Return the place of the column that labels the rows of a square table, if this is one."""
    keys = list(map(key, table.header))
    # That column has no title, or one that is neither a label nor a number.
    for corner in np.flatnonzero(~_are_numbers(table, np.array(table.header, object))).tolist():
        found = set(map(key, table.texts([corner])[:, 0])) - {""}
        named = [place for place, title in enumerate(keys) if title in found]
        if keys[corner] not in found and named:
            cells = table.texts(named[:10]).ravel()
            # Winners can name columns too, but those hold names and not numbers.
            if (
                all(map(_SCORE.match, cells[~are_missing(cells)]))
                or _are_numbers(table, cells).any()
            ):
                return corner
    return None


def _are_numbers(table: Table, cells: Texts) -> Bools:
    return np.isfinite(readings(cells, table.separator)).any(axis=0)


def square_comparisons(table: Table, corner: int) -> Comparisons:
    labels, places, unread = _layout(table, corner)
    is_blank = are_missing(table.texts(places))
    table.refuse(
        is_blank & ~is_blank.T,
        places,
        "The cell across the diagonal is filled in. Fill in both, or neither for a pair that "
        "was never compared.",
    )
    wins = table.numbers(places, skip=is_blank | np.eye(len(labels), dtype=bool))
    table.refuse(wins < 0, places, "Wins cannot be negative. For margins, use Preference(matrix).")
    if key(labels[-1]) in _TOTALS and np.allclose(wins[-1, :-1], wins[:-1, :-1].sum(axis=0)):
        raise ValueError(f"{table.source}: {labels[-1]!r} holds totals. Delete its row and column.")
    return Comparisons(labels, Results(wins, np.zeros_like(wins)), table.header, unread, {})


def _layout(table: Table, corner: int) -> tuple[list[str], list[int], list[str]]:
    """Return the label of each row, the place of its column, and the columns of mere remarks."""
    labels, everywhere = table.texts([corner])[:, 0].tolist(), range(len(table.header))
    check_labels(table, labels)
    rule = "A square table has one row and one column for each label."
    # Letter case only counts where it tells two labels apart.
    spelt = key if len(set(map(key, labels))) == len(set(labels)) else str
    free = {spelt(table.header[place]): place for place in everywhere if place != corner}
    places = [free.pop(spelt(label), -1) if label else -1 for label in labels]
    table.refuse(np.array([places]).T < 0, [corner], f"It is repeated, or has no column. {rule}")
    others = sorted({*everywhere} - {corner, *places})
    for place in others:
        if _are_numbers(table, table.texts([place])[:, 0]).any():
            raise ValueError(
                f"{table.source} has a column {table.header[place]!r} that is repeated, or has no "
                f"row. {rule}"
            )
    return labels, places, [table.header[place] for place in others if table.header[place]]
