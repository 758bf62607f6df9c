"""Which of a table's columns plays each role in a log."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from typing import TypeAlias

from ssbrl import checks
from ssbrl.io.tables import Table

Columns: TypeAlias = Mapping[str, Hashable | Sequence[Hashable]] | None
Places: TypeAlias = dict[str, list[int]]

# Each role, with the argument of Transitions that it fills.
ROLES = {
    "episode": "episodes",
    "observation": "observations",
    "action": "actions",
    "opponent_action": "opponent_actions",
    "reward": "rewards",
    "next_observation": "next_observations",
    "terminated": "terminated",
    "outcome": "outcomes",
    "probability": "probabilities",
}
REQUIRED = ("observation", "action", "reward", "next_observation")
STAND_INS = {"reward": "outcome", "next_observation": "episode"}
# Words that a table may well use for something else.
COMMON_WORDS = ("episode", "outcome", "probability")
# To pass over one of these in silence would change what is learnt.
_NEAR_MISSES = {
    "terminated": ("done", "dones", "terminal", "terminals", "is_terminal", "terminations"),
    "opponent_action": ("opponent_actions",),
    "reward": ("rewards",),
    "next_observation": ("next_observations", "next_obs", "next_state"),
}
_GLANCE = 100  # rows, which rule most columns out as flags


def names_of(columns: Columns) -> dict[str, list[Hashable]]:
    """Return the names of each role's columns."""
    if not isinstance(columns, Mapping | None):
        raise ValueError(
            f'columns must map roles to column names, as in {{"observation": "state"}}, but got '
            f"{columns!r}."
        )
    wanted: dict[str, list[Hashable]] = {role: [role] for role in ROLES}
    for role, given in (columns or {}).items():
        checks.one_of("Each role in columns", role, ROLES)
        if isinstance(given, Iterable) and not isinstance(given, str):
            wanted[role] = list(given)
        else:
            wanted[role] = [] if given is None else [given]
        if len(wanted[role]) > 1 and not role.endswith("observation"):
            raise ValueError(f"Only observations take a list of columns, but {role} got {given!r}.")
    return wanted


def places_of(table: Table, columns: Columns) -> Places:
    """Return where each role's columns are. A role that has none, and needs none, is left out."""
    wanted, given = names_of(columns), columns or {}
    if "observation" not in given and table.find("observation") is None:
        parts = takewhile(
            lambda name: table.find(name) is not None, map("observation_{}".format, count())
        )
        wanted["observation"] = [*parts] or ["observation"]
    following: list[Hashable] = [f"next_{name}" for name in wanted["observation"]]
    if "next_observation" not in given and (
        len(following) > 1 or table.find("next_observation") is None
    ):
        wanted["next_observation"] = following

    places: Places = {}
    absent: dict[str, Hashable] = {}
    for role in sorted(ROLES, key=COMMON_WORDS.__contains__):
        is_guess = role in COMMON_WORDS and role not in given
        try:
            found = [table.find(name) for name in wanted[role]]
        except ValueError as error:  # Several columns have that name.
            if not is_guess:
                raise
            warn_of_unfit(role, error)
            continue
        if None in found:
            absent[role] = wanted[role][found.index(None)]
        is_taken = is_guess and any(found[0] in each for each in places.values())
        if not is_taken and (present := [place for place in found if place is not None]):
            places[role] = present

    needed = [role for role in REQUIRED if STAND_INS.get(role) not in places]
    if lacking := [role for role in absent if role in (*needed, *given, *places)]:
        raise ValueError(_lack(table, {role: absent[role] for role in lacking}))
    for role in needed:
        if role not in places:
            raise ValueError(f"A log needs a column for {role}, but got {given[role]!r}.")
    for role in absent:
        _refuse_near_misses(table, role)
    if len(places.get("next_observation", places["observation"])) != len(places["observation"]):
        raise ValueError(
            f"observation and next_observation need as many columns as each other, but got "
            f"{wanted['observation']} and {wanted['next_observation']}."
        )
    return places


def warn_of_unfit(role: str, reason: object) -> None:
    warnings.warn(
        f"The column {role!r} was ignored, as it does not fit that role. {reason} If it means "
        f"something else, pass {_option(role, None)}.",
        stacklevel=2,
    )


def warn_of_unused_flags(table: Table, places: Places) -> None:
    """Name the columns that may mark where episodes end, in a table with no `terminated`."""
    used, titles = {place for each in places.values() for place in each}, []
    top = replace(table, columns=[column[:_GLANCE] for column in table.columns])
    for place, title in enumerate(table.header):
        if place not in used and title != "":
            with suppress(ValueError):
                top.flags(place), table.flags(place)
                titles.append(title)
    if titles:
        warnings.warn(
            f"{table.source} has no column 'terminated', but has unused flags in "
            f"{checks.listing(titles)}. If one is true where an episode ends, pass "
            f"{_option('terminated', 'NAME')}; if it is false there, add its opposite as "
            f"'terminated'. If none marks the ends, pass {_option('terminated', None)}.",
            stacklevel=2,
        )


def _lack(table: Table, names: Mapping[str, Hashable]) -> str:
    """Return the message for a table that has none of the names of these roles."""
    lacking = " or ".join(
        repr(name) if name == role else f"{name!r} (for {role})" for role, name in names.items()
    )
    message = (
        f"{table.source} has no column {lacking}, only {checks.listing(table.header, most=50)}. "
        f"Add it, or say which to use: {_option(next(iter(names)), 'NAME')}."
    )
    spared = (
        f" With a column {STAND_INS[x]!r}, a log needs no {x}." for x in names if x in STAND_INS
    )
    return message + "".join(spared)


def _refuse_near_misses(table: Table, role: str) -> None:
    for name in _NEAR_MISSES.get(role, ()):
        if table.find(name) is not None:
            raise ValueError(
                f"{table.source} has no column {role!r}, but has {name!r}. If that means the "
                f"same, pass {_option(role, name)}. If not, pass {_option(role, None)}."
            )


def _option(role: str, name: str | None) -> str:
    return f"columns={ {role: name} } (to ssbrl fit, --column {role}={name or ''})"
