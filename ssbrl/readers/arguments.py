"""The arguments of Transitions, from a table whose columns have their roles."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ssbrl.aliases import Arguments, Bools, Column
from ssbrl.io.tables import Table
from ssbrl.readers import cells
from ssbrl.readers.layout import ARGUMENTS, are_single_decisions
from ssbrl.readers.masks import masks_of
from ssbrl.readers.roles import Places, is_list, reading

_READERS: dict[str, Callable[[Table, int], Column]] = {
    "episode": cells.elements,
    "action": cells.elements,
    "opponent_action": cells.elements,
    "reward": cells.rewards,
    "terminated": Table.flags,
    "truncated": Table.flags,
    "probability": lambda table, place: table.numbers([place])[:, 0],
}


def arguments_in(table: Table, places: Places, titles: Mapping[str, Any]) -> Arguments:
    """Return the arguments of Transitions. `titles` are by role, as the user wrote them."""
    arguments: Arguments = {"rewards": None, "next_observations": None}
    for role, read in _READERS.items():
        if role in places:
            with reading(role):
                arguments[ARGUMENTS[role]] = read(table, *places[role])
    if are_single_decisions(places):
        arguments["terminated"] = np.ones(len(table), dtype=bool)
    elif "step" in places and places.keys().isdisjoint({"episode", "next_observation"}):
        restarts = np.append(np.diff(cells.times(table, *places["step"])) < 0, False)
        arguments["truncated"] = arguments.get("truncated", False) | restarts
    ended = arguments.get("terminated", False)
    if "outcome" in places:
        with reading("outcome"):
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

    if not is_list(titles):
        labels = cells.outcomes(table, places["outcome"])
        return labels, np.array([label is not None for label in labels])
    named = zip(titles, places["outcome"], strict=True)
    frame = pd.DataFrame({title: cells.endpoint(table, place) for title, place in named})
    return frame, frame.notna().any(axis=1).to_numpy()


def _observations(table: Table, places: Places, ended: Bools | bool, titles: object) -> list[Any]:
    """Return the observations and any next ones: arrays of states, or frames of covariates.

    titles: what the user gave for them, if anything.

    Columns keep their names if the user listed them, or named one that holds measurements.
    """
    import pandas as pd

    sides = [places[role] for role in ("observation", "next_observation") if role in places]
    if not sides:
        return [cells.frame_of(table, [], []).reindex(range(len(table)))]
    pairs, first = list(zip(*sides, strict=True)), sides[0][0]
    kind = {"is_covariate": len(pairs) > 1, "is_listed": is_list(titles)}
    parts = [cells.values(table, pair, **kind) for pair in pairs]
    has_fractions = parts[0][0].dtype.kind == "f" and (parts[0][0] % 1 > 0).any()
    keeps_names = is_list(titles) or (titles is not None and has_fractions)
    if len(pairs) == 1 and not (keeps_names and pd.isna(parts[0][0]).any()):
        parts = [cells.filled(table, pairs[0], ended)]
        if not keeps_names or isinstance(table.columns[first][0], list | tuple | np.ndarray):
            return parts[0]
    frames = [cells.frame_of(table, sides[0], side) for side in zip(*parts, strict=True)]
    if len(sides) > 1 and frames[0].notna().any(axis=1).all():
        is_lost = frames[1].isna().all(axis=1).to_numpy() & np.logical_not(ended)
        table.refuse(is_lost[:, None], sides[1], "Only after an ending may all of it be blank.")
    if keeps_names or any(x.dtype == object or np.isnan(x).any() for part in parts for x in part):
        return frames
    return [frame.to_numpy() for frame in frames]
