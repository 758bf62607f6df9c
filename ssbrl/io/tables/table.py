"""Named columns of cells, read as text, numbers or flags, with errors that say where."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ssbrl import checks
from ssbrl.aliases import Bools, Floats, Ints, Texts
from ssbrl.io.tables.numerals import readings

_MISSING = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null"}
_FLAGS = dict.fromkeys(("true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n"), False)
_FINITE = "It must be a finite number. Correct it, or delete the row."
_GLANCE = 100  # rows, which rule most columns out as flags


@dataclass(frozen=True)
class Table:
    """A file's cells are text, or floats. A DataFrame's keep their types; it has no separator."""

    source: str
    header: list[Any]
    columns: list[NDArray[Any]]  # each [rows]
    where: Callable[[int], str]  # names a row for an error
    separator: str = ""
    attrs: Mapping[Hashable, Any] = field(default_factory=dict)  # a DataFrame's
    categorical: Collection[int] = ()  # the places of its columns of that type

    def __len__(self) -> int:
        return len(self.columns[0])

    def find(self, name: Hashable) -> int | None:
        """Return the place of a column, whatever its letter case and spacing, or None."""
        places = [place for place, title in enumerate(self.header) if key(title) == key(name)]
        if not places and key(self.header[0]) == f"#{key(name)}":  # As numpy.savetxt writes it.
            return 0
        if len(places) > 1:
            raise ValueError(
                f"{self.source} has {len(places)} columns called {name!r}. Rename all but one."
            )
        return places[0] if places else None

    def has(self, name: Hashable) -> bool:
        return self.find(name) is not None

    def is_text(self, place: int) -> bool:
        """Say whether a column is as it was typed, so that what it means is still to be read."""
        return bool(self.separator) and self.columns[place].dtype == object

    def take(self, rows: Ints) -> Self:
        """Return some rows, which errors still name as the source does."""
        columns = [column[rows] for column in self.columns]
        return replace(self, columns=columns, where=lambda row: self.where(int(rows[row])))

    def distinct(self, places: Sequence[int]) -> tuple[Texts, Ints]:
        """Return the strings in some columns, tidied, and [rows, places] of positions in them."""
        import pandas as pd

        texts = [self.columns[x] if self.is_text(x) else _as_text(self.columns[x]) for x in places]
        positions, found = pd.factorize(np.concatenate(texts))
        return tidied(found), positions.reshape(len(places), len(self)).T

    def texts(self, places: Sequence[int]) -> Texts:
        """Return [rows, places] of strings, tidied."""
        found, positions = self.distinct(places)
        return found[positions]

    def names(self, places: Sequence[int]) -> Texts:
        """Return the same, refusing a blank."""
        cells = self.texts(places)
        self.refuse(cells == "", places, "Fill it in, or delete the row.")
        return cells

    def numbers(self, places: Sequence[int], *, skip: Bools = False) -> Floats:
        """Return [rows, places] of finite numbers that share a decimal mark; 0 where `skip`."""
        if all(self.columns[place].dtype.kind in "biuf" for place in places):
            values = np.where(skip, 0.0, np.column_stack([self.columns[each] for each in places]))
            self.refuse(~np.isfinite(values), places, _FINITE)
            return values
        return self.numbers_of(places, *self.distinct(places), skip)

    def numbers_of(
        self, places: Sequence[int], found: Texts, positions: Ints, skip: Bools
    ) -> Floats:
        """Return the same, from what `distinct` gave for those places."""
        is_read = np.zeros(len(found), dtype=bool)
        is_read[positions[~np.broadcast_to(skip, positions.shape)]] = True
        both = readings(np.where(is_read, found, "0"), self.separator)
        point, comma = (np.where(skip, 0.0, each[positions]) for each in both)
        fits_point, fits_comma = np.isfinite(point), np.isfinite(comma)
        self.refuse(~(fits_point | fits_comma), places, _FINITE)
        if fits_point.all() and fits_comma.all():
            self.refuse(
                point != comma,
                places,
                "That may be a decimal or a number of thousands. Save the numbers without "
                "thousands separators, or with other than three decimals.",
            )
        elif not fits_comma.all():
            rule = "Other numbers have a decimal point. Use one decimal mark throughout."
            self.refuse(~fits_point, places, rule)
        return point if fits_point.all() else comma

    def flags(self, place: int) -> Bools:
        """Return [rows] of true or false, however they are spelt."""
        if self.columns[place].dtype == bool:
            return self.columns[place]
        found, positions = self.distinct([place])
        numbers = np.fmin(*readings(found, self.separator))  # "1,000" is no thousand here.
        meant = [_FLAGS.get(x.lower(), number) for x, number in zip(found, numbers, strict=True)]
        flags = np.array(meant, dtype=float)[positions]
        rule = "It must be true or false, yes or no, or 1 or 0."
        self.refuse(~np.isin(flags, (0, 1)), [place], rule)
        return flags[:, 0].astype(bool)

    def holds_flags(self, place: int) -> bool:
        """Say whether `flags` can read a column."""
        try:
            replace(self, columns=[x[:_GLANCE] for x in self.columns], where=str).flags(place)
            replace(self, where=str).flags(place)
        except ValueError:
            return False
        return True

    def refuse(self, wrong: Bools, places: Sequence[int], rule: str) -> None:
        """Raise for the first cell flagged in `wrong` [rows, places], if there is one."""
        if wrong.any():
            row, column = checks.first_true(wrong)
            cell = tidy(_as_text(self.columns[places[column]][row : row + 1])[0])
            title = self.header[places[column]]
            subject = f"column {places[column] + 1 if title == '' else title!r}"
            found = repr(cell[:80]) if cell else "blank"
            raise ValueError(f"{self.where(row)}: {subject} is {found}. {rule}")

    def warn_of_lookalikes(self, names: Collection[str]) -> None:
        """Names such as "Run" and "run" are kept apart, but are more often a slip than meant."""
        seen: dict[str, str] = {}
        for name in sorted(set(names)):
            twin = seen.setdefault(_folded(name).removesuffix("."), name)
            if twin != name:
                warnings.warn(
                    f"{self.source} has both {twin!r} and {name!r}, which are read as different "
                    "names. If they are one, spell them alike.",
                    stacklevel=2,
                )
                return


def tidy(cell: str) -> str:
    """Return text without the differences that nobody can see: outer spaces, and accents' form."""
    return (cell if cell.isascii() else unicodedata.normalize("NFC", cell).strip("\ufeff")).strip()


def tidied(cells: Texts) -> Texts:
    """Return the same of many cells [n]."""
    return np.fromiter(map(str.strip if "".join(cells).isascii() else tidy, cells), object)


def are_missing(texts: Texts, *, also: Collection[str] = ()) -> Bools:
    """Flag what stands for a missing number. Among names, only a blank is missing."""
    marks = {*_MISSING, *also}
    return np.array([cell.lower() in marks for cell in texts.flat], dtype=bool).reshape(texts.shape)


@lru_cache(maxsize=2**14, typed=True)
def key(name: Hashable) -> str:
    """Return what is left of a column's name when case, spaces and underscores do not count."""
    return re.sub(r"[\s_]|(?<=\w)-", "", _folded(tidy(str(name))))


def _as_text(column: NDArray[Any]) -> Texts:
    import pandas as pd

    return np.where(pd.isna(column), "", np.fromiter(map(str, column.tolist()), object))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
