"""Reading who beat whom from a file, in any of three layouts."""

from typing import Any, NamedTuple

import numpy as np

from ssbrl import checks
from ssbrl.archive import PathLike
from ssbrl.arrays import Floats, Ints
from ssbrl.tables import MISSING, Table, key, read_table

MAX_OUTCOMES = 5_000
COLUMNS = ("left", "right", "winner", "loser", "count")
LEFT, RIGHT, TIE, UNKNOWN = range(4)
_VERDICTS = {"left": LEFT, "right": RIGHT, "tie": TIE, "draw": TIE}
_TOTALS = ("total", "totals", "grandtotal", "sum", "all")


class Comparisons(NamedTuple):
    labels: list[str]
    wins: Floats  # [labels, labels], of the row over the column
    ties: Floats  # [labels, labels], symmetric
    unread: list[str]  # the columns that played no part

    def never_compared(self) -> Ints:
        """Return [pairs, 2]."""
        return np.argwhere(np.triu(self.wins + self.wins.T + self.ties == 0, 1))


def read_comparisons(path: PathLike) -> Comparisons:
    table = read_table(path, COLUMNS, labelled=True)
    left, right, winner, loser = (table.find(name) for name in COLUMNS[:4])
    if winner is not None and left is not None and right is not None:
        pairs = table.names([left, right])
        return _counted(table, pairs, _verdicts(table, pairs, winner), [left, right, winner])
    if winner is not None and loser is not None:
        pairs = table.names([winner, loser])
        is_tie = np.isin(np.frompyfunc(key, 1, 1)(pairs), ["tie", "draw"])
        table.refuse(is_tie, [winner, loser], "For ties, use the columns left, right and winner.")
        return _counted(table, pairs, np.full(len(table), LEFT), [winner, loser])
    return _square(table)


def _verdicts(table: Table, pairs: Any, winner: int) -> Ints:
    """A winner is given by its side or by its label."""
    cells = table.texts([winner])
    words = {cell: _VERDICTS.get(key(cell), UNKNOWN) for cell in set(cells[:, 0])}
    by_word = np.array([words[cell] for cell in cells[:, 0]])
    by_label = np.select(list((pairs == cells).T), [LEFT, RIGHT], UNKNOWN)
    table.refuse(
        ((by_word == UNKNOWN) & (by_label == UNKNOWN))[:, None],
        [winner],
        "It must be left, right, tie, draw, or one of the row's two labels.",
    )
    table.refuse(
        ((by_word != UNKNOWN) & (by_label != UNKNOWN) & (by_word != by_label))[:, None],
        [winner],
        "That is both a verdict and a label in this row. Rename the label.",
    )
    return np.minimum(by_word, by_label)


def _counted(table: Table, pairs: Any, verdicts: Ints, used: list[int]) -> Comparisons:
    counts = np.ones((len(table), 1))
    if (count := table.find("count")) is not None:
        counts, used = table.numbers([count]), [*used, count]
        table.refuse(counts < 0, [count], "A count cannot be negative.")
    labels = sorted(set(pairs.ravel()))
    _check_labels(table, labels)
    positions = {label: position for position, label in enumerate(labels)}
    first, second = ([positions[label] for label in side] for side in pairs.T)
    totals = np.zeros((3, len(labels), len(labels)))
    np.add.at(totals, (verdicts, first, second), counts[:, 0])
    unread = [title for place, title in enumerate(table.header) if title and place not in used]
    return Comparisons(labels, totals[LEFT] + totals[RIGHT].T, totals[TIE] + totals[TIE].T, unread)


def _square(table: Table) -> Comparisons:
    # A sheet's table need not start in its first column.
    corner = next(place for place in range(len(table.header)) if table.texts([place]).any())
    places = list(range(corner + 1, len(table.header)))
    labels, rows = [table.header[place] for place in places], table.texts([corner])[:, 0].tolist()
    if not (set(labels) & set(rows)) - {""}:
        raise ValueError(
            f"{table.source} must have the columns left, right and winner; or winner and loser; "
            "or the same labels along its header and down its first column. Its header is "
            f"{checks.listing(table.header)}."
        )
    _check_labels(table, labels)
    _check_square(table, corner, labels, rows)

    order = np.argsort([labels.index(row) for row in rows])
    is_diagonal = np.array(rows, dtype=object)[:, None] == np.array(labels, dtype=object)
    is_blank = np.frompyfunc(lambda cell: cell.lower() in MISSING, 1, 1)(table.texts(places))
    is_blank = is_blank.astype(bool)
    table.refuse(
        is_blank & ~is_blank[order].T[np.argsort(order)],
        places,
        "The cell across the diagonal is filled in. Fill in both, or neither for a pair that "
        "was never compared.",
    )
    wins = table.numbers(places, skip=is_blank | is_diagonal)
    table.refuse(wins < 0, places, "Wins cannot be negative. For margins, use Preference(matrix).")
    if key(labels[-1]) in _TOTALS and np.allclose(
        wins[order][-1, :-1], wins[order][:-1, :-1].sum(0)
    ):
        raise ValueError(f"{table.source}: {labels[-1]!r} holds totals. Delete its row and column.")
    return Comparisons(labels, wins[order], np.zeros_like(wins), [])


def _check_square(table: Table, corner: int, labels: list[str], rows: list[str]) -> None:
    rule = "A square table has one row and one column for each label."
    waiting = dict.fromkeys(labels)
    if len(waiting) < len(labels):
        repeated = next(label for label in labels if labels.count(label) > 1)
        raise ValueError(f"{table.source} has several columns called {repeated!r}. {rule}")
    is_stray = np.array([[waiting.pop(row, True) is True] for row in rows])
    table.refuse(is_stray, [corner], f"It repeats a row, or is not in the header. {rule}")
    if waiting:
        raise ValueError(f"{table.source} has no row for {checks.listing(waiting)}. {rule}")


def _check_labels(table: Table, labels: list[str]) -> None:
    if len(labels) > MAX_OUTCOMES:
        raise ValueError(
            f"{table.source} has {len(labels):,} labels, past the limit of {MAX_OUTCOMES:,}. "
            "Group them, or keep those that were compared most."
        )
    table.warn_of_lookalikes(labels)
