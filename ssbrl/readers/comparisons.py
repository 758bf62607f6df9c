"""Reading who beat whom from a file: one comparison a row, or a square table."""

import re
from collections.abc import Mapping

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Ints, Texts
from ssbrl.io.archive import PathLike
from ssbrl.io.tables import Table, as_written, key, read_table
from ssbrl.readers.results import Comparisons, Results, check_labels
from ssbrl.readers.roles import Roles, Titles
from ssbrl.readers.square_tables import corner_of, square_comparisons

# The titles that each role's column may have. The second ones are Chatbot Arena's.
TITLES = {
    "left": ("left", "model_a"),
    "right": ("right", "model_b"),
    "winner": ("winner",),
    "loser": ("loser",),
    "left_score": ("left_score", "winner_model_a"),
    "right_score": ("right_score", "winner_model_b"),
    "count": ("count",),
}
COMPARISONS = Roles("lottery", TITLES, exclusive=TITLES)
SIDES = ("left", "right", "winner")
LAYOUTS = (SIDES, ("left", "right", "left_score", "right_score"), ("winner", "loser"))
LEFT, TIE, RIGHT, UNANSWERED, UNKNOWN = 1, 0, -1, 2, 3
_TIES = ("tie", "draw", "tie(bothbad)", "bothbad")
_CHESS = {"1-0": LEFT, "0-1": RIGHT, "1/2-1/2": TIE, "½-½": TIE, "0.5-0.5": TIE, "0,5-0,5": TIE}
_as_written = np.vectorize(as_written, otypes=[object])


def read_comparisons(
    path: PathLike, *, columns: Titles = None, by: str | None = None
) -> Comparisons:
    """Return the wins and ties in a file, whose header shows its layout.

    by: a column whose values part the rows into groups.
    """
    given = COMPARISONS.given(columns)
    names = COMPARISONS.sought(given)
    table = read_table(path, names, labelled=not given and by is None)
    places = {role: place for role, [place] in COMPARISONS.places(table, given).items()}
    for layout in LAYOUTS:
        used = {role: place for role, place in places.items() if role in (*layout, "count")}
        if {*layout, *given.keys() & places} <= used.keys():
            return _counted(
                table, used if by is None else used | {"by": _grouping(table, by, used)}
            )
    if not given and by is None and (corner := corner_of(table)) is not None:
        try:
            return square_comparisons(table, corner)
        except ValueError:
            # A row of results can pass for a header, by sharing a number with the first column.
            if read_table(path, names).header == table.header:
                raise
    square = "" if by else "; or the same labels along its header and down its first column"
    raise ValueError(
        f"{path} must have the columns left, right and winner; or left, right, left_score and "
        f"right_score; or winner and loser{square}. Its header is "
        f"{checks.listing(read_table(path, names).header, most=40)}. Say "
        "which is which, as in columns={'left': 'home', 'right': 'away', 'winner': 'result'} (to "
        "ssbrl lottery, --column left=home and so on)."
    )


def single_comparisons(table: Table, places: Mapping[str, int]) -> tuple[Texts, Ints]:
    """Return the labels [rows, 2], and [rows] of LEFT, TIE, RIGHT or UNANSWERED."""
    sides = [places[role] for role in (("winner", "loser") if "loser" in places else SIDES[:2])]
    pairs = table.names(sides)
    if "loser" in places:
        is_tie = np.isin(pairs, [cell for cell in set(pairs.flat) if key(cell) in _TIES])
        table.refuse(is_tie, sides, "For ties, use the columns left, right and winner.")
        signs = np.full(len(table), LEFT)
    elif "winner" in places:
        signs = _winners(table, pairs, sides, places["winner"])
    else:
        scores = table.numbers([places["left_score"], places["right_score"]])
        signs = np.sign(scores[:, 0] - scores[:, 1]).astype(int)
    return _as_written(pairs), signs


def _winners(table: Table, pairs: Texts, sides: list[int], winner: int) -> Ints:
    """Return [rows] of signs. A winner is given by its side, its column's title or its label."""
    cells, titles = table.texts([winner]), [table.header[side] for side in sides]
    meanings = {"left": LEFT, "right": RIGHT, key(titles[0]): LEFT, key(titles[1]): RIGHT}
    meanings |= dict.fromkeys(_TIES, TIE) | {"noanswer": UNANSWERED}
    words = {cell: meanings.get(key(cell), UNKNOWN) for cell in set(cells[:, 0])}
    for cell in words.keys() - set(pairs.flat):
        words[cell] = min(words[cell], _spelt_out(cell))
    by_word = np.array([words[cell] for cell in cells[:, 0]])
    by_label = np.select(list((pairs == cells).T), [LEFT, RIGHT], UNKNOWN)
    table.refuse(
        ((by_word == UNKNOWN) & (by_label == UNKNOWN))[:, None],
        [winner],
        f"It must be {titles[0]}, {titles[1]}, tie, draw, 1-0, 0-1, 1/2-1/2, or one of the row's "
        "two labels.",
    )
    table.refuse(
        ((by_word != UNKNOWN) & (by_label != UNKNOWN) & (by_word != by_label))[:, None],
        [winner],
        "That is both a verdict and a label in this row. Rename the label.",
    )
    return np.minimum(by_word, by_label)


def _spelt_out(cell: str) -> int:
    """Return the sign of a chess result, or of a tie that gives its reason."""
    if re.fullmatch(r"(tie|draw)\(.*\)", key(cell)):
        return TIE
    return _CHESS.get(re.sub(r"\s*[-:\N{EN DASH}]\s*", "-", as_written(cell)), UNKNOWN)


def _counted(table: Table, places: dict[str, int]) -> Comparisons:
    pairs, signs = single_comparisons(table, places)
    counts = np.ones((len(table), 1))
    if "count" in places:
        counts = table.numbers([places["count"]])
        table.refuse(counts < 0, [places["count"]], "A count cannot be negative.")
    answered = np.flatnonzero(signs != UNANSWERED)
    if not len(answered):
        raise ValueError(f"{table.source} has no verdicts: every row says 'no answer'.")
    check_labels(table, sorted(set(pairs[answered].flat)))
    unread = [title for at, title in enumerate(table.header) if title and at not in places.values()]

    def among(rows: Ints) -> Comparisons:
        labels = sorted(set(pairs[rows].flat))
        positions = {label: position for position, label in enumerate(labels)}
        left, right = np.array([[positions[label] for label in side] for side in pairs[rows].T])
        results = Results.of(len(labels), left, right, signs[rows], counts[rows, 0])
        return Comparisons(labels, results, table.header, unread, places)

    if "by" not in places:
        return among(answered)
    cells = _as_written(table.names([places["by"]]))
    names, groups = np.unique(cells[answered, 0], return_inverse=True)
    table.warn_of_lookalikes(names)
    parts = {name: among(answered[groups == at]) for at, name in enumerate(names)}
    return among(answered)._replace(groups=parts)


def _grouping(table: Table, title: str, used: Mapping[str, int]) -> int:
    """Return the place of the column by which to group the rows."""
    if (place := table.find(title)) is None or place in used.values():
        spare = [each for at, each in enumerate(table.header) if each and at not in used.values()]
        raise ValueError(
            f"--by takes a column that has no other role, but got {title!r}. {table.source} has "
            f"{checks.listing(spare, most=40) or 'none'}."
        )
    return place
