"""Columns that have no role, but look as if they should. To guess would change what is learnt.

Each is refused until the user maps the role or declines it.
"""

import re
from contextlib import suppress
from typing import NoReturn

import numpy as np

from ssbrl.aliases import Bools, Ints
from ssbrl.io.tables import Table, key
from ssbrl.readers import cells
from ssbrl.readers.layout import LOG
from ssbrl.readers.roles import Places

_EPISODE = re.compile(
    r"(episode|ep|trajectory|traj|session|run|game|patient|person|subject|participant|user"
    r"|customer|client|student)s?(id|no|nr|num|number|index|idx)?"
)
_ENDING = re.compile(
    r".*(done|terminat|terminal|absorb|finish).*|(is|episode|game)?(end|ended|last|over)"
)
_TIME = re.compile(
    r"(t|time|timestamp|timestep|step|date|datetime|day|week|month|year|period|visit|turn|round)"
    r"(no|nr|num|number|index|idx)?"
)


def refuse_unused_ids(table: Table, places: Places, ends: Bools | None) -> None:
    """Refuse a column that groups the rows otherwise than their ends [n] do, if they have any."""
    import pandas as pd

    for place in _unused(table, places):
        try:
            ids, distinct = pd.factorize(table.columns[place], use_na_sentinel=False)
        except TypeError:  # Its cells hold arrays.
            continue
        changes, title = ids[1:] != ids[:-1], key(table.header[place])
        if (ends is not None and ends[:-1][changes].all()) or len(distinct) > 0.9 * len(ids):
            continue
        # Episodes outnumber their steps, and come one by one or are all as long, or have a name.
        is_grouped = changes.sum() < len(distinct) or np.ptp(np.bincount(ids)) == 0
        are_many = len(distinct) ** 2 >= max(len(ids), 9)
        if (are_many and (is_grouped or title.endswith("id"))) or _EPISODE.fullmatch(title):
            unless = "rows are separate decisions" if ends is None else "flags show every end"
            _refuse(table, "episode", place, "ids of episodes", f"If the {unless}")


def refuse_unused_times(table: Table, places: Places, order: Ints, episodes: Ints) -> None:
    """Refuse a column of times that disagrees with the order of an episode's rows.

    order: [n], the rows, one episode after another.
    """
    goes_on = np.diff(episodes[order]) == 0
    for place in _unused(table, places) + places.get("observation", []):
        if _TIME.fullmatch(key(table.header[place])):
            times = np.zeros(len(table))
            with suppress(ValueError):
                times = cells.times(table, place)
            changes = np.diff(times[order])[goes_on]
            gaps = np.diff(times[np.lexsort((times, episodes))])[goes_on]
            if (changes < 0).any() and ((changes <= 0).all() or (gaps > 0).all()):
                _refuse(table, "step", place, "times, out of order", "If the rows are in order")


def refuse_unused_ends(table: Table, places: Places, episodes: Ints, is_last: Bools) -> None:
    """Refuse flags that are named like ends, or that mark the rows after which play breaks off.

    is_last: [n], those rows.
    """
    ends = is_last & ("next_observation" not in places)  # as things stand
    # Where every episode ends at one length, a flag on some last rows is only a result.
    is_settled = ends.any() and np.ptp(np.bincount(episodes)) == 0
    for place in _unused(table, places):
        if not table.holds_flags(place):
            continue
        flags = table.flags(place)
        if (flags == ends).all() or (ends.any() and (flags != ends).all()):
            continue
        shares = [is_last[x].mean() for x in (flags, ~flags) if x.any() and not x.all()]
        marks_ends = any(share == 1 if "episode" in places else share > 0.5 for share in shares)
        if (marks_ends and not is_settled) or _ENDING.fullmatch(key(table.header[place])):
            remedy = "If it is false at an end, add its opposite as 'terminated'. If it marks none"
            _refuse(table, "terminated", place, "flags for where episodes end", remedy)


def _unused(table: Table, places: Places) -> list[int]:
    used = {place for each in places.values() for place in each}
    return [at for at, title in enumerate(table.header) if at not in used and title != ""]


def _refuse(table: Table, role: str, place: int, content: str, otherwise: str) -> NoReturn:
    title = table.header[place]
    raise ValueError(
        f"{table.source} has no column for {role}, but {title!r} looks like {content}. If so, "
        f"pass {LOG.option(role, title)}. {otherwise}, pass {LOG.option(role, None)}."
    )
