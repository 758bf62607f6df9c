"""A log in a table, with one step a row."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ssbrl.aliases import Bools, Ints
from ssbrl.io.archive import PathLike
from ssbrl.io.tables import Table, is_parquet, read_parquet, read_table, readings
from ssbrl.readers import cells, doubts, layout
from ssbrl.readers.cells import Column
from ssbrl.readers.layout import ARGUMENTS, COMMON_WORDS, LOG, SEQUENTIAL
from ssbrl.readers.masks import masks_of
from ssbrl.readers.roles import Given, Places, Titles, UnfitColumnError

Log = TypeVar("Log")
Arguments: TypeAlias = dict[str, Any]

_ROLES = {name: role for role, name in ARGUMENTS.items()}
_READERS: dict[str, Callable[[Table, int], Column]] = {
    "episode": cells.elements,
    "action": cells.elements,
    "opponent_action": cells.elements,
    "reward": cells.rewards,
    "terminated": Table.flags,
    "truncated": Table.flags,
    "probability": lambda table, place: table.numbers([place])[:, 0],
}


def table_in(path: PathLike, columns: Titles) -> Table:
    """Return the table in a CSV or Parquet file."""
    sought = LOG.sought(LOG.given(columns))
    return read_parquet(path) if is_parquet(path) else read_table(path, sought, measures=True)


def log_in(table: Table, columns: Titles, build: Callable[..., Log]) -> Log:
    """Return build(**arguments), less any column that was only guessed at and does not fit."""
    given = layout.given_for(table, columns)
    places = layout.places_of(table, given)
    needed = {*given, *(LOG.titles.keys() - COMMON_WORDS)}
    needed |= set() if "reward" in places else {"outcome"}
    needed |= set() if "next_observation" in places else {"episode"}
    titles = {**given, **(columns or {})}
    if places.keys().isdisjoint(SEQUENTIAL):
        table = _without_idle_rows(table, places)
    while True:
        ordered = table
        try:
            ordered = _in_order(table, places, given)
            arguments = _arguments(ordered, places, titles)
            log = build(**arguments)
            _check_unused(ordered, places, given, arguments)
            return log
        except UnfitColumnError as error:
            role = _ROLES.get(error.name, error.name)
            reason = str(error.__cause__ or _reason(ordered, places, role, error))
            if role in needed or role not in places:
                raise ValueError(reason) from None
            reason += f" If it means something else, pass {LOG.option(role, None)}."
            if _has_only_slips(table, role, *places[role]):
                raise ValueError(reason) from None
            notice = f"The column {role!r} was ignored, as it does not fit that role. {reason}"
            warnings.warn(notice, stacklevel=3)
            del places[role]


def _has_only_slips(table: Table, role: str, place: int) -> bool:
    """Say whether a column is plainly the steps, chances or flags that its title says."""
    if role == "step":
        return any(map(str.isdigit, str(table.columns[place][0])))
    if role == "probability":
        chances = np.fmax(*readings(table.texts([place])[:, 0], table.separator))
        are_shares, are_percents = (chances > 0) & (chances <= 1), (chances > 1) & (chances <= 100)
        return bool(max(are_shares.mean(), are_percents.mean()) > 0.75)
    rows = np.flatnonzero(~cells.are_blank(table, place))
    return role == "truncated" and bool(len(rows)) and table.take(rows).holds_flags(place)


def _reason(table: Table, places: Places, role: str, error: UnfitColumnError) -> str:
    where = table.source if error.row is None else table.where(error.row)
    titles = [table.header[place] for place in places.get(role, ())]
    column = f", column {titles[0]!r}" if len(titles) == 1 else ""
    note = " With no column for episode, each row is one." * places.keys().isdisjoint(SEQUENTIAL)
    return f"{where}{column}: {error.rule}.{note}"


@contextmanager
def _reading(role: str) -> Iterator[None]:
    """Put down any fault in the cells to that role's column, which the log may do without."""
    try:
        yield
    except ValueError as error:
        raise UnfitColumnError(role, None, "") from error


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


def _in_order(table: Table, places: Places, given: Given) -> Table:
    """Return the table with each episode's rows in the order of their steps."""
    if "step" not in places:
        return table
    if places.keys().isdisjoint(SEQUENTIAL):
        if "step" in given:
            remedy = LOG.option("episode", "NAME")
            raise ValueError(f"A step orders the rows of an episode. Name its id too: {remedy}.")
        return table
    with _reading("step"):
        steps = cells.times(table, *places["step"])
    episodes = _numbered_episodes(table, places)
    rows = np.argsort(episodes, kind="stable")
    goes_on = np.diff(episodes[rows]) == 0
    changes = np.sign(np.diff(steps[rows]))[goes_on]
    by_step = np.lexsort((steps, episodes))
    is_tied = goes_on & (np.diff(steps[by_step]) == 0)
    if "episode" not in places and is_tied.any():  # Each episode counts its steps afresh.
        return table.take(rows[::-1]) if changes.sum() < 0 else table
    if (changes >= 0).all():
        return table
    if is_tied.any():
        rule = "Its episode has that step twice, so the order of the rows is not known"
        raise UnfitColumnError("step", int(by_step[is_tied.argmax()]), rule)
    if (changes < 0).all():
        return table.take(np.arange(len(table))[::-1])
    return table.take(by_step[np.argsort(rows)])  # Each episode keeps its places in the table.


def _numbered_episodes(table: Table, places: Places) -> Ints:
    import pandas as pd

    if "episode" not in places:
        return np.zeros(len(table), dtype=np.int64)
    with _reading("episode"):
        return pd.factorize(cells.elements(table, *places["episode"]))[0]


def _arguments(table: Table, places: Places, titles: Mapping[str, Any]) -> Arguments:
    """Return the arguments of Transitions. `titles` are by role, as the user wrote them."""
    arguments: Arguments = {"rewards": None, "next_observations": None}
    for role, read in _READERS.items():
        if role in places:
            with _reading(role):
                arguments[ARGUMENTS[role]] = read(table, *places[role])
    if places.keys().isdisjoint(SEQUENTIAL):
        arguments["terminated"] = np.ones(len(table), dtype=bool)
    elif "step" in places and places.keys().isdisjoint({"episode", "next_observation"}):
        restarts = np.append(np.diff(cells.times(table, *places["step"])) < 0, False)
        arguments["truncated"] = arguments.get("truncated", False) | restarts
    ended = arguments.get("terminated", False)
    if "outcome" in places:
        with _reading("outcome"):
            arguments["outcomes"], has_outcome = _outcomes(table, places, titles.get("outcome"))
        ended = ended if "terminated" in places else has_outcome
    sides = _observations(table, places, ended, titles.get("observation"))
    arguments |= zip(("observations", "next_observations"), sides, strict=False)
    for seat in ("", "opponent_"):
        arguments |= masks_of(table, places, seat, arguments.get(f"{seat}actions"))
    return arguments


def _outcomes(table: Table, places: Places, titles: object) -> tuple[Any, Bools]:
    """Return labels or, for a list of titles, a frame of endpoints; and which rows have any."""
    import pandas as pd

    if isinstance(titles, str) or not isinstance(titles, Iterable):
        labels = cells.outcomes(table, places["outcome"])
        return labels, np.array([label is not None for label in labels])
    endpoints = {}
    for title, place in zip(titles, places["outcome"], strict=True):
        if place in places.get("observation", ()):
            raise ValueError(
                f"The column {title!r} is in both the observation and the outcome, but a policy "
                "may see only what was known before its decision. Leave it out of the observation."
            )
        endpoints[title] = cells.endpoint(table, place)
    frame = pd.DataFrame(endpoints)
    return frame, frame.notna().any(axis=1).to_numpy()


def _observations(table: Table, places: Places, ended: Bools | bool, titles: object) -> list[Any]:
    """Return the observations and any next ones: arrays of states, or frames of covariates.

    titles: what the user gave for them, if anything.
    """
    sides = [places[role] for role in ("observation", "next_observation") if role in places]
    if not sides:
        return [cells.frame_of(table, [], []).reindex(range(len(table)))]
    pairs, first = list(zip(*sides, strict=True)), sides[0][0]
    parts = [cells.values(table, pair, is_covariate=len(pairs) > 1) for pair in pairs]
    # One column stands for a state, unless it is listed, or is named and measures something.
    is_measured = parts[0][0].dtype.kind == "f" and (parts[0][0] % 1 > 0).any()
    is_table = titles is not None and (is_measured or not isinstance(titles, str | int))
    if len(pairs) == 1 and not (is_table and cells.are_blank(table, first).any()):
        parts = [cells.filled(table, pairs[0], ended)]
        if not is_table or isinstance(table.columns[first][0], list | tuple | np.ndarray):
            return parts[0]
    frames = [cells.frame_of(table, sides[0], side) for side in zip(*parts, strict=True)]
    if len(sides) > 1 and frames[0].notna().any(axis=1).all():
        is_lost = frames[1].isna().all(axis=1).to_numpy() & np.logical_not(ended)
        table.refuse(is_lost[:, None], sides[1], "Only after an ending may all of it be blank.")
    if is_table or any(x.dtype == object or np.isnan(x).any() for part in parts for x in part):
        return frames
    return [frame.to_numpy() for frame in frames]


def _check_unused(table: Table, places: Places, given: Given, arguments: Arguments) -> None:
    """Refuse unused columns that look like the ids, times or ends which the log goes without."""
    is_open = {role: role not in (*places, *given) for role in ("episode", "step", "terminated")}
    has_ids, has_next = "episode" in places, "next_observation" in places
    if not (has_ids or has_next):
        flags = [arguments[role] for role in ("terminated", "truncated") if role in places]
        if is_open["episode"]:
            doubts.refuse_unused_ids(table, places, np.any(flags, axis=0) if flags else None)
        return
    episodes = _numbered_episodes(table, places)
    order = np.argsort(episodes, kind="stable")
    if is_open["step"] and not has_next:
        doubts.refuse_unused_times(table, places, order, episodes)
    if is_open["terminated"] and "outcome" not in places:
        is_last = np.ones(len(table), dtype=bool)
        is_last[order[:-1]] = np.diff(episodes[order]) != 0 if has_ids else _breaks(arguments)
        doubts.refuse_unused_ends(table, places, episodes, is_last)


def _breaks(arguments: Arguments) -> Bools:
    """Flag the rows [n - 1] after which the next starts elsewhere than they arrived."""
    here, there = (np.asarray(arguments[name]) for name in ("observations", "next_observations"))
    differs = (here[1:] != there[:-1]) & (here[1:] == here[1:])  # NaN equals nothing.
    return differs.any(axis=tuple(range(1, differs.ndim)))
