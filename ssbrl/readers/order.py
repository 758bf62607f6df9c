"""Putting a log's rows in order of time, by its column of steps."""

import numpy as np

from ssbrl.io.tables import Table
from ssbrl.readers import cells
from ssbrl.readers.layout import LOG, are_single_decisions
from ssbrl.readers.roles import Given, Places, UnfitColumnError, reading


def in_order(table: Table, places: Places, given: Given) -> Table:
    """Return the table with each episode's rows in the order of their steps."""
    import pandas as pd

    if "step" in places and "step" in given and are_single_decisions(places):
        remedy = LOG.option("episode", "NAME")
        raise ValueError(f"A step orders the rows of an episode. Name its id too: {remedy}.")
    if "step" not in places or are_single_decisions(places):
        return table
    with reading("step"):
        steps = cells.times(table, *places["step"])
    episodes = np.zeros(len(table), dtype=np.int64)
    if "episode" in places:
        with reading("episode"):
            episodes = pd.factorize(cells.elements(table, *places["episode"]))[0]

    as_given, by_step = np.argsort(episodes, kind="stable"), np.lexsort((steps, episodes))
    goes_on = np.diff(episodes[as_given]) == 0
    directions = np.sign(np.diff(steps[as_given]))[goes_on]
    is_tied = goes_on & (np.diff(steps[by_step]) == 0)
    backwards = np.arange(len(table))[::-1]
    if "episode" not in places and is_tied.any():  # Each episode counts its steps afresh.
        return table.take(backwards) if directions.sum() < 0 else table
    if (directions >= 0).all():
        return table
    if is_tied.any():
        rule = "Its episode has that step twice, so the order of the rows is not known"
        raise UnfitColumnError("step", int(by_step[is_tied.argmax()]), rule)
    # Newest first is turned round whole. Otherwise each episode keeps its places in the table.
    return table.take(backwards if (directions < 0).all() else by_step[np.argsort(as_given)])
