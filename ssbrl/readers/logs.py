"""A log in a table, with one step a row.

A column that merely has a role's title, such as `outcome` or `step`, may mean something else. If it
does not fit the role, it is ignored with a warning. That is an error instead if the user mapped it,
if the log needs it, or if it plainly holds what its title says, with a slip or in percent.

Where each row is one decision, a row with neither an action nor a result is left out.
"""

import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ssbrl.io.archive import PathLike
from ssbrl.io.tables import Table, read_table, readings
from ssbrl.readers import cells, doubts, layout
from ssbrl.readers.arguments import arguments_in
from ssbrl.readers.layout import ARGUMENTS, COMMON_WORDS, LOG, are_single_decisions
from ssbrl.readers.order import in_order
from ssbrl.readers.roles import MOSTLY, Places, Titles, UnfitColumnError

Log = TypeVar("Log", bound=doubts.Log)

_ROLES = {name: role for role, name in ARGUMENTS.items()}


def table_in(path: PathLike, columns: Titles) -> Table:
    """Return the table in a CSV or Parquet file."""
    return read_table(path, LOG.sought(LOG.given(columns)), measures=True)


def log_in(table: Table, columns: Titles, build: Callable[..., Log]) -> Log:
    """Return build(**arguments), less any column that was only guessed at and does not fit."""
    given = layout.given_for(table, columns)
    places = layout.places_of(table, given)
    doubts.refuse_near_misses(table, places, given)
    needed = {*given, *(LOG.titles.keys() - COMMON_WORDS)}
    needed |= set() if "reward" in places else {"outcome"}
    needed |= set() if "next_observation" in places else {"episode"}
    titles = {**given, **(columns or {})}
    if are_single_decisions(places):
        table = _without_idle_rows(table, places)
    while True:
        ordered = table
        try:
            ordered = in_order(table, places, given)
            log = build(**arguments_in(ordered, places, titles))
            doubts.refuse_unused(ordered, places, given, log)
            return log
        except UnfitColumnError as error:
            role = _ROLES.get(error.name, error.name)
            reason = str(error.__cause__ or _reason(ordered, places, role, error))
            if role in needed or role not in places:
                raise ValueError(reason) from None
            reason += f" If it means something else, pass {LOG.option(role, None)}."
            if _is_plainly_meant(table, role, places[role][0]):
                raise ValueError(reason) from None
            notice = f"The column {role!r} was ignored, as it does not fit that role. {reason}"
            warnings.warn(notice, stacklevel=3)
            del places[role]


def _is_plainly_meant(table: Table, role: str, place: int) -> bool:
    """Say whether a column is plainly the steps, chances or flags that its title says."""
    if role == "step":
        return any(map(str.isdigit, str(table.columns[place][0])))
    if role == "probability":
        chances = np.fmax(*readings(table.texts([place])[:, 0], table.separator))
        are_shares, are_percents = (chances > 0) & (chances <= 1), (chances > 1) & (chances <= 100)
        return bool(max(are_shares.mean(), are_percents.mean()) > MOSTLY)
    rows = np.flatnonzero(~cells.are_blank(table, place))
    return role == "truncated" and bool(len(rows)) and table.take(rows).holds_flags(place)


def _reason(table: Table, places: Places, role: str, error: UnfitColumnError) -> str:
    where = table.source if error.row is None else table.where(error.row)
    titles = [table.header[place] for place in places.get(role, ())]
    column = f", column {titles[0]!r}" if len(titles) == 1 else ""
    note = " With no column for episode, each row is one." * are_single_decisions(places)
    return f"{where}{column}: {error.rule}.{note}"


def _without_idle_rows(table: Table, places: Places) -> Table:
    """Drop the rows in which nothing was decided and nothing came of it."""
    is_idle = np.ones(len(table), dtype=bool)
    for role in ("action", "opponent_action", "reward", "outcome"):
        for place in places.get(role, ()):
            is_idle &= cells.are_blank(table, place) if is_idle.any() else False
    if is_idle.all() or not is_idle.any():
        return table
    warnings.warn(
        f"Rows with neither an action nor a result are left out: {is_idle.sum():,}, of which the "
        f"first is {table.where(int(is_idle.argmax()))}.",
        stacklevel=4,
    )
    return table.take(np.flatnonzero(~is_idle))
