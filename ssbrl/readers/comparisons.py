"""Reading who beat whom from a file: one comparison a row, or a square table."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Floats, Ints, Texts
from ssbrl.io.archive import PathLike
from ssbrl.io.tables import Table, are_missing, as_written, key, read_table, readings
from ssbrl.readers.roles import Roles, Titles

MAX_OUTCOMES = 5_000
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
_SCORE = re.compile(r"\d+\W+\d+$")
_TOTALS = ("total", "totals", "grandtotal", "sum", "all")
_as_written = np.vectorize(as_written, otypes=[object])


class Results(NamedTuple):
    """Comparisons so far, as [labels, labels]."""

    wins: Floats  # of the row over the column
    ties: Floats  # symmetric

    @classmethod
    def of(
        cls, labels: int, left: Ints, right: Ints, signs: Ints, counts: Floats | None = None
    ) -> Self:
        """Return the totals of verdicts [n], whose signs are positive where the left won."""
        cells = ((signs + 1) * labels + left) * labels + right
        totals = np.bincount(cells.astype(int), counts, 3 * labels**2).astype(float)
        # A label that met itself shows nothing.
        lost, tied, won = totals.reshape(3, labels, labels) * (1 - np.eye(labels))
        return cls(won + lost.T, tied + tied.T)

    @property
    def counts(self) -> Floats:
        """How often each pair has met."""
        return self.wins + self.wins.T + self.ties

    @property
    def rates(self) -> Floats:
        """Wins less losses as a share of each pair's meetings, or 0 if there were none."""
        counts = self.counts
        return (self.wins - self.wins.T) / np.where(counts > 0, counts, 1)

    @property
    def is_whole(self) -> bool:
        """Whether these can be counts, and not rates."""
        return not ((self.wins % 1).any() or (self.ties % 1).any())


class Comparisons(NamedTuple):
    labels: list[str]
    results: Results
    header: list[str]
    unread: list[str]  # the columns that played no part
    places: dict[str, int]  # of each role's column; a square table has no roles
    groups: Mapping[str, "Comparisons"] = {}  # the rows that share a value, in the role "by"

    def unmet(self) -> Bools:
        """Return [labels, labels]: which pairs of different labels were never compared."""
        return self.results.counts + np.eye(len(self.labels)) == 0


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
    if not given and by is None and (corner := _corner(table)) is not None:
        try:
            return _square(table, corner)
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
    _check_labels(table, sorted(set(pairs[answered].flat)))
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


def _corner(table: Table) -> int | None:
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


def _square(table: Table, corner: int) -> Comparisons:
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
    _check_labels(table, labels)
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


def _check_labels(table: Table, labels: list[str]) -> None:
    if len(labels) > MAX_OUTCOMES:
        raise ValueError(
            f"{table.source} has {len(labels):,} labels, past the limit of {MAX_OUTCOMES:,}. "
            "Group them, or keep those that were compared most."
        )
    table.warn_of_lookalikes(labels)
