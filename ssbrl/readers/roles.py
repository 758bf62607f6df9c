"""Which of a table's columns plays each role, in a log or in a file of comparisons."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from shlex import quote
from typing import Any, TypeAlias, TypeGuard

from ssbrl import checks
from ssbrl.io.tables import Table

# What a user passes as columns=: for each role a title, a list of titles, or None to decline it.
Titles: TypeAlias = Mapping[str, Hashable | Iterable[Hashable]] | None
Given: TypeAlias = dict[str, list[Hashable]]
Places: TypeAlias = dict[str, list[int]]

# A column that fits a role in more than this share of its rows is meant for it, and has slips.
MOSTLY = 0.75


class UnfitColumnError(ValueError):
    """An optional column cannot play its role. A reader may name the line, or do without it."""

    def __init__(self, name: str, row: int | None, rule: str) -> None:
        super().__init__(name, row, rule)
        self.name, self.row, self.rule = name, row, rule

    def __str__(self) -> str:
        return f"In {self.name}{'' if self.row is None else [self.row]}: {self.rule}."


def is_list(titles: object) -> TypeGuard[Iterable[Hashable]]:
    return isinstance(titles, Iterable) and not isinstance(titles, str)


@contextmanager
def reading(role: str) -> Iterator[None]:
    """Blame any fault in the cells on that role's column, which the log may do without."""
    try:
        yield
    except ValueError as error:
        raise UnfitColumnError(role, None, "") from error


@dataclass(frozen=True)
class Roles:
    """The roles that columns play in one kind of table."""

    command: str  # the one that reads such tables
    titles: Mapping[str, tuple[str, ...]]  # by which each role's column is known, unless mapped
    exclusive: Collection[str]  # roles of which one column cannot play two
    several: Collection[str] = ()  # roles that take a list of columns

    def given(self, columns: Titles) -> Given:
        """Return the titles that the user gave to roles, with none for a role that is declined."""
        if not isinstance(columns, Mapping | None):
            example = {next(iter(self.titles)): "NAME"}
            raise ValueError(
                f"columns must map roles to column names, as in {example}, but got {columns!r}."
            )
        given: Given = {}
        for role, titles in (columns or {}).items():
            checks.one_of("Each role in columns", role, self.titles)
            listed: Any = titles if is_list(titles) else [] if titles is None else [titles]
            given[role] = list(listed)
            if len(given[role]) > 1 and role not in self.several:
                raise ValueError(f"{role} takes one column, but got {titles!r}.")
        return given

    def sought(self, given: Given) -> list[str]:
        """Return the titles by which a file's header is told from the lines above it."""
        return [str(title) for titles in {**self.titles, **given}.values() for title in titles]

    def places(self, table: Table, given: Given) -> Places:
        """Return where each role's columns are. One that has none, or is declined, is left out."""
        places: Places = {}
        for role, titles in given.items():
            for title in titles:
                place = self.place(table, role, title)
                if self._is_taken(place, role, places):
                    raise ValueError(f"The column {title!r} is given twice. Give it one role.")
                places.setdefault(role, []).append(place)
        for role, usual in self.titles.items():
            for found in map(table.find, () if role in given else usual):
                if found is not None and not self._is_taken(found, role, places):
                    places.setdefault(role, [found])
        return places

    def place(self, table: Table, role: str, title: Hashable) -> int:
        """Return where a column is that must be there."""
        if table.header.count(title) == 1:
            return table.header.index(title)
        if (place := table.find(title)) is None:
            raise ValueError(
                f"{table.source} has no column {title!r} (for {role}), only "
                f"{checks.listing(table.header, most=50)}. Correct the name, or add the column."
            )
        return place

    def lack(self, table: Table, roles: Collection[str]) -> str:
        """Return the message for a table that has no column for some roles."""
        return (
            f"{table.source} has no column {' or '.join(map(repr, roles))}, only "
            f"{checks.listing(table.header, most=50)}. Add it, or say which to use: "
            f"{self._options(dict.fromkeys(roles, 'NAME'))}."
        )

    def option(self, role: str, title: Hashable) -> str:
        """Return how to map a role to a column or, with None, to decline it."""
        return self._options({role: title})

    def _options(self, titles: Mapping[str, Hashable]) -> str:
        flags = (
            f"--column {role}={'' if x is None else quote(str(x))}" for role, x in titles.items()
        )
        return f"columns={titles} (to ssbrl {self.command}, {' '.join(flags)})"

    def _is_taken(self, place: int, role: str, places: Places) -> bool:
        rivals = self.exclusive if role in self.exclusive else ()
        return any(place in places.get(rival, ()) for rival in rivals)
