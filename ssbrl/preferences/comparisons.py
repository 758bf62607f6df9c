"""Reading who beat whom from a file, in any of three layouts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats, Ints, Texts
from ssbrl.io.archive import PathLike
from ssbrl.io.tables import Table, are_missing, as_written, key, read_table, readings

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
        """Return [pairs, 2]: the positions of the labels that never met."""
        return np.argwhere(np.triu(self.wins + self.wins.T + self.ties == 0, 1))


def read_comparisons(path: PathLike) -> Comparisons:
    """Return the wins and ties in a file, whose header shows its layout."""
    table = read_table(path, COLUMNS, labelled=True)
    left, right, winner, loser = (table.find(name) for name in COLUMNS[:4])
    if winner is not None and left is not None and right is not None:
        pairs = table.names([left, right])
        return _counted(table, pairs, _verdicts(table, pairs, winner), [left, right, winner])
    if winner is not None and loser is not None:
        pairs = table.names([winner, loser])
        is_tie = np.isin(pairs, [x for x in set(pairs.flat) if _VERDICTS.get(key(x)) == TIE])
        table.refuse(is_tie, [winner, loser], "For ties, use the columns left, right and winner.")
        return _counted(table, pairs, np.full(len(table), LEFT), [winner, loser])
    return _square(table)


def single_comparisons(table: Table, places: Sequence[int]) -> tuple[Texts, Ints]:
    """Return the labels [rows, 2], and [rows] of 1, 0 or -1 as the left won, tied or lost."""
    pairs = table.names(places[:2])
    signs = np.array([1, -1, 0])[_verdicts(table, pairs, places[2])]
    return np.vectorize(as_written, otypes=[object])(pairs), signs


def _verdicts(table: Table, pairs: Texts, winner: int) -> Ints:
    """Return [rows] of LEFT, RIGHT or TIE. A winner is given by its side or by its label."""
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


def _counted(table: Table, pairs: Texts, verdicts: Ints, used: list[int]) -> Comparisons:
    counts = np.ones((len(table), 1))
    if (count := table.find("count")) is not None:
        counts, used = table.numbers([count]), [*used, count]
        table.refuse(counts < 0, [count], "A count cannot be negative.")
    labels = sorted(set(pairs.ravel()))
    _check_labels(table, labels)
    positions = {label: position for position, label in enumerate(labels)}
    first, second = ([positions[label] for label in side] for side in pairs.T)
    totals = np.zeros((3, len(labels), len(labels)))
    np.add.at(totals, tuple(np.array([verdicts, first, second])), counts[:, 0])
    unread = [title for place, title in enumerate(table.header) if title and place not in used]
    return Comparisons(labels, totals[LEFT] + totals[RIGHT].T, totals[TIE] + totals[TIE].T, unread)


def _square(table: Table) -> Comparisons:
    labels, places, unread = _layout(table)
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
    return Comparisons(labels, wins, np.zeros_like(wins), unread)


def _layout(table: Table) -> tuple[list[str], list[int], list[str]]:
    """Return the label of each row, the place of its column, and the columns of mere remarks."""
    keys, everywhere = list(map(key, table.header)), range(len(table.header))
    # The labels' own column has no title, or one that is neither a label nor a number.
    is_number = np.isfinite(readings(np.array(table.header, object), table.separator)).any(axis=0)
    for corner in np.flatnonzero(~is_number).tolist():
        labels = table.texts([corner])[:, 0].tolist()
        found = set(map(key, labels)) - {""}
        if keys[corner] not in found and not found.isdisjoint(keys):
            break
    else:
        raise ValueError(
            f"{table.source} must have the columns left, right and winner; or winner and loser; "
            "or the same labels along its header and down its first column, with a blank corner. "
            f"Its header is {checks.listing(table.header)}."
        )
    _check_labels(table, labels)
    rule = "A square table has one row and one column for each label."
    # Letter case only counts where it tells two labels apart.
    spelt = key if len(set(map(key, labels))) == len(set(labels)) else str
    free = {spelt(table.header[place]): place for place in everywhere if place != corner}
    places = [free.pop(spelt(label), -1) if label else -1 for label in labels]
    table.refuse(np.array([places]).T < 0, [corner], f"It is repeated, or has no column. {rule}")
    others = sorted({*everywhere} - {corner, *places})
    for place in others:
        if np.isfinite(readings(table.texts([place])[:, 0], table.separator)).any():
            raise ValueError(
                f"{table.source} has a column {table.header[place]!r} that is repeated, or has no "
                f"row. {rule}"
            )
    return labels, places, [table.header[place] for place in others if table.header[place]]


def _check_labels(table: Table, labels: list[str]) -> None:
    if len(labels) > MAX_OUTCOMES:
        raise ValueError(
            f"{table.source} has {len(labels):,} labels, past the limit of {MAX_OUTCOMES:,}. "
            "Group them, or keep those that were compared most."
        )
    table.warn_of_lookalikes(labels)
