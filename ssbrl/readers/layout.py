"""Where a table holds each part of a log."""

import warnings
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile

from ssbrl import checks
from ssbrl.io.tables import Table
from ssbrl.readers.roles import Given, Places, Roles

# Each role, with the argument of Transitions that it fills.
ARGUMENTS = {
    "observation": "observations",
    "action": "actions",
    "opponent_action": "opponent_actions",
    "reward": "rewards",
    "next_observation": "next_observations",
    "terminated": "terminated",
    "episode": "episodes",
    "outcome": "outcomes",
    "probability": "probabilities",
}
LOG = Roles(
    "fit",
    {role: (role,) for role in ARGUMENTS},
    exclusive=("observation", "action", "opponent_action"),
    several=("observation", "next_observation"),
)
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


def places_of(table: Table, given: Given) -> Places:
    """Return where each role's columns are. A role that has none, and needs none, is left out."""
    places = LOG.places(table, given)
    taken = {place for role in places if role in given for place in places[role]}
    for role in COMMON_WORDS:
        if role not in given and taken.intersection(places.get(role, ())):
            del places[role]
    if "observation" not in (*given, *places):
        parts = map(table.find, map("observation_{}".format, count()))
        if found := list(takewhile(lambda place: place is not None, parts)):
            places["observation"] = found
    titles: dict[str, Hashable] = {role: role for role in ARGUMENTS}
    if "observation" in places and "next_observation" not in (*given, *places):
        following: list[Hashable] = [f"next_{table.header[at]}" for at in places["observation"]]
        titles["next_observation"] = following[0]
        if any(table.find(title) is not None for title in following):
            places["next_observation"] = [
                LOG.place(table, "next_observation", x) for x in following
            ]

    if lacking := [x for x in REQUIRED if x not in places and STAND_INS.get(x) not in places]:
        if (role := lacking[0]) in given:
            raise ValueError(f"A log needs a column for {role}.")
        spared = (
            f" With a column {STAND_INS[x]!r}, a log needs no {x}."
            for x in lacking
            if x in STAND_INS
        )
        raise ValueError(LOG.lack(table, {x: titles[x] for x in lacking}) + "".join(spared))
    for role in _NEAR_MISSES.keys() - {*given, *places}:
        _refuse_near_misses(table, role)
    if len(places.get("next_observation", places["observation"])) != len(places["observation"]):
        raise ValueError("observation and next_observation need as many columns as each other.")
    return places


def warn_of_unfit(role: str, reason: object) -> None:
    warnings.warn(
        f"The column {role!r} was ignored, as it does not fit that role. {reason} If it means "
        f"something else, pass {LOG.option(role, None)}.",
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
            f"{LOG.option('terminated', 'NAME')}; if it is false there, add its opposite as "
            f"'terminated'. If none marks the ends, pass {LOG.option('terminated', None)}.",
            stacklevel=2,
        )


def _refuse_near_misses(table: Table, role: str) -> None:
    for name in _NEAR_MISSES.get(role, ()):
        if table.find(name) is not None:
            raise ValueError(
                f"{table.source} has no column {role!r}, but has {name!r}. If that means the "
                f"same, pass {LOG.option(role, name)}. If not, pass {LOG.option(role, None)}."
            )
