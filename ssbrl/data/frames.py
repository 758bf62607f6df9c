"""A log as a DataFrame, from which `from_frame` gives the same log."""

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from ssbrl.aliases import Arguments, Bools, Column
from ssbrl.data.columns import as_column
from ssbrl.data.outcomes import Record
from ssbrl.readers.layout import ARGUMENTS
from ssbrl.spaces import Index, objects

if TYPE_CHECKING:
    import pandas as pd


def frame_of(arguments: Arguments) -> "pd.DataFrame":
    """Return a log's frame. Its attrs["columns"] maps the roles that are not under their names."""
    import pandas as pd

    table = arguments["observations"]
    own_names = list(table) if isinstance(table, pd.DataFrame) else []
    columns: dict[str, Column] = {}
    roles: dict[str, object] = {}

    def added(title: str, values: Column) -> str:
        while title in columns or title in own_names:
            title += "_"
        columns[title] = values
        return title

    for role, name in ARGUMENTS.items():
        values = arguments[name]
        if name == "observations" and isinstance(values, pd.DataFrame):
            columns |= dict(values.items())
            roles[role] = own_names
        elif isinstance(values, pd.DataFrame):
            if own_names:
                roles[role] = [added(f"next_{title}", values[title]) for title in own_names]
        elif not isinstance(values, np.ndarray) or (name == "truncated" and not values.any()):
            if role in own_names:  # An observed column would be taken for it.
                roles[role] = None
        elif name == "outcomes" and (parts := _outcome_columns(values, {*own_names, *ARGUMENTS})):
            columns |= parts
            roles[role] = list(parts)
        elif values.ndim == 2 and role.endswith("observation"):
            columns |= {f"{role}_{place}": part for place, part in enumerate(values.T)}
        else:
            if role.endswith("available"):
                seat = "opponent_space" if "opponent" in role else "action_space"
                values = _listed(values, Index(arguments[seat]))
            title = added(role, values if values.ndim == 1 else objects(list(values.copy())))
            if title != role:
                roles[role] = title
    frame = pd.DataFrame(columns, copy=True)
    frame.attrs = {"columns": roles} if roles else {}
    return frame


def _outcome_columns(outcomes: Column, taken: set[str]) -> dict[str, Column]:
    """Return the columns of records that are alike, unless a frame could not hold them as such."""
    import pandas as pd

    given = [each for each in outcomes if each is not None]
    if not given or not all(type(x) is Record and x.keys() == given[0].keys() for x in given):
        return {}
    if not all(isinstance(x, str) and x.removeprefix("next_") not in taken for x in given[0]):
        return {}
    return {x: pd.Series([each and each[x] for each in outcomes]) for x in given[0]}


def _listed(masks: Bools, actions: Index) -> Column:
    """Return [n] lists of the actions that masks [n, A] allow."""
    names = as_column(actions, np.arange(actions.size)).tolist()
    return objects([list(compress(names, mask)) for mask in masks.tolist()])
