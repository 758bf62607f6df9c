"""Columns that have no role, but look as if they should. To guess would change what is learnt.

Each is refused until the user maps the role or declines it:

- for any role, a title that nearly matches, such as done, next_state or legal_moves;
- for `episode`, a column that groups the rows, or has a title such as patient;
- for `step`, times such as visit or date that disagree with the order of the rows;
- for `terminated`, flags that fall where episodes stop, or have a title such as is_done.
"""

import re
from typing import Any, NoReturn, Protocol

import numpy as np

from ssbrl.aliases import Ints
from ssbrl.io.tables import Table, key
from ssbrl.readers import cells
from ssbrl.readers.layout import LOG, are_single_decisions
from ssbrl.readers.roles import Given, Places

_NEAR_MISSES = {
    "terminated": ("done", "dones", "terminal", "terminals", "is_terminal", "terminations"),
    "opponent_action": ("opponent_actions",),
    "reward": ("rewards",),
    "next_observation": ("next_observations", "next_obs", "next_state"),
    "available": ("legal_actions", "legal_moves", "available_actions"),
}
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
_NEARLY_ALL = 0.9  # With a value of its own in this share of the rows, a column groups nothing.


class Log(Protocol):
    """What is read here of Transitions, which lies above the readers."""

    @property
    def by_episode(self) -> Any: ...

    @property
    def states(self) -> Ints: ...

    @property
    def next_states(self) -> Ints: ...


def refuse_near_misses(table: Table, places: Places, given: Given) -> None:
    """Refuse a title that is nearly that of a role which the table lacks."""
    taken = {place for role in places.keys() & given for place in places[role]}
    for role, titles in _NEAR_MISSES.items():
        for title in () if role in (*given, *places) else titles:
            if table.find(title) not in (None, *taken):
                raise ValueError(
                    f"{table.source} has no column {role!r}, but has {title!r}. If that means the "
                    f"same, pass {LOG.option(role, title)}. If not, pass {LOG.option(role, None)}."
                )


def refuse_unused(table: Table, places: Places, given: Given, log: Log) -> None:
    """Refuse columns that look like the ids, times or ends which a log was built without."""
    used, settled = {place for each in places.values() for place in each}, {*places, *given}
    unused = [at for at, title in enumerate(table.header) if at not in used and title != ""]
    has_ids, has_next = "episode" in places, "next_observation" in places
    if "episode" not in settled and not has_next:
        for place in unused:
            _refuse_ids(table, place, None if are_single_decisions(places) else log)
    if "step" not in settled and has_ids and not has_next:
        for place in unused + places.get("observation", []):
            _refuse_times(table, place, log)
    if "terminated" not in settled and "outcome" not in places and (has_ids or has_next):
        for place in filter(table.holds_flags, unused):
            _refuse_ends(table, place, log, has_ids, has_next)


def _refuse_ids(table: Table, place: int, flagged: Log | None) -> None:
    """Refuse a column that groups the rows otherwise than the flags of a log do, if it has any."""
    import pandas as pd

    try:
        ids, distinct = pd.factorize(table.columns[place], use_na_sentinel=False)
    except TypeError:  # Its cells hold arrays.
        return
    changes, title = ids[1:] != ids[:-1], key(table.header[place])
    is_explained = flagged is not None and flagged.by_episode.is_last[:-1][changes].all()
    if is_explained or len(distinct) > _NEARLY_ALL * len(ids):
        return
    # Episodes outnumber their steps, and come one by one, or are all as long, or are called ids.
    are_many = len(distinct) >= max(len(ids) / len(distinct), 3)
    is_grouped = changes.sum() < len(distinct) or np.ptp(np.bincount(ids)) == 0
    if _EPISODE.fullmatch(title) or (are_many and (is_grouped or title.endswith("id"))):
        unless = "rows are separate decisions" if flagged is None else "flags show every end"
        _refuse(table, "episode", place, "ids of episodes", f"If the {unless}")


def _refuse_times(table: Table, place: int, log: Log) -> None:
    """Refuse times that run backwards, or that would give an episode's rows another order."""
    if not _TIME.fullmatch(key(table.header[place])):
        return
    try:
        times = cells.times(table, place)
    except ValueError:
        return
    order, episodes = log.by_episode.order, log.by_episode.numbers
    goes_on = np.diff(episodes[order]) == 0
    changes = np.diff(times[order])[goes_on]
    gaps = np.diff(times[np.lexsort((times, episodes))])[goes_on]
    if (changes < 0).any() and ((changes <= 0).all() or (gaps > 0).all()):
        _refuse(table, "step", place, "times, out of order", "If the rows are in order")


def _refuse_ends(table: Table, place: int, log: Log, has_ids: bool, has_next: bool) -> None:
    """Refuse flags that are named like ends, or that mark the rows after which play breaks off."""
    flags = table.flags(place)
    if has_ids:
        is_last = log.by_episode.is_last
    else:
        is_last = np.append(log.next_states[:-1] != log.states[1:], True)
    ends = is_last & (not has_next)  # as the log is read without the column
    if (flags == ends).all() or (not has_next and (flags != ends).all()):
        return
    shares = [is_last[rows].mean() for rows in (flags, ~flags) if rows.any() and not rows.all()]
    marks_ends = any(share == 1 if has_ids else share > 0.5 for share in shares)
    # Where every episode ends at one length, a flag on some last rows is only a result.
    is_result = not has_next and np.ptp(log.by_episode.lengths) == 0
    if (marks_ends and not is_result) or _ENDING.fullmatch(key(table.header[place])):
        remedy = "If it is false at an end, add its opposite as 'terminated'. If it marks none"
        _refuse(table, "terminated", place, "flags for where episodes end", remedy)


def _refuse(table: Table, role: str, place: int, content: str, otherwise: str) -> NoReturn:
    title = table.header[place]
    raise ValueError(
        f"{table.source} has no column for {role}, but {title!r} looks like {content}. If so, "
        f"pass {LOG.option(role, title)}. {otherwise}, pass {LOG.option(role, None)}."
    )
