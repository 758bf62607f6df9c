"""Observations that come as a table: named columns of numbers, text or flags, with blanks."""

from numbers import Number
from typing import TYPE_CHECKING

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Column, Element, Space
from ssbrl.data.inferred_spaces import ordered
from ssbrl.io.tables import pandas_frame
from ssbrl.spaces import Columns, Names, has_names, is_blank, is_table, plain, whole_if_exact

if TYPE_CHECKING:
    import pandas as pd

FLAGS = (False, True)


def has_columns(rows: Element) -> bool:
    return hasattr(rows, "columns") or (isinstance(rows, np.ndarray) and has_names(rows))


def covariates_in(
    sides: dict[str, Element], ended: Bools, space: Space | None
) -> tuple[list[Column], Columns]:
    """Return the tables of observations, and of any next ones, as arrays; and their columns.

    ended: [n], the rows whose next row may be blank throughout.
    """
    frames = [_frame(name, rows, len(ended)) for name, rows in sides.items()]
    frames[1:] = [_titled_like(frames[0], each) for each in frames[1:]]
    given = Columns.of(space) if space is not None and is_table(space) else None
    # A space of names must be shown a category that it lacks, and not a blank in its place.
    columns = _columns_in(frames) if given is None or isinstance(space, Names) else given
    return _arrays(frames, columns, ended), given or columns


def _frame(name: str, rows: Element, length: int) -> "pd.DataFrame":
    import pandas as pd

    frame = pandas_frame(rows) if hasattr(rows, "columns") else pd.DataFrame(rows).infer_objects()
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates or "" in frame.columns:
        raise ValueError(
            f"Each column of {name} needs a name of its own, but they are "
            f"{checks.listing(frame.columns.tolist(), most=50)}."
        )
    if len(frame) != length:
        raise ValueError(f"{name} must have {length} rows, but has {len(frame)}.")
    return frame


def _titled_like(here: "pd.DataFrame", following: "pd.DataFrame") -> "pd.DataFrame":
    """Return the next rows under the same names: matched by NAME or next_NAME, or else by order."""
    following = following.rename(columns={f"next_{x}": x for x in here if x not in following})
    pairs = zip(here, following, strict=False)
    is_in_order = here.shape == following.shape and all(x == y or y not in here for x, y in pairs)
    return following.set_axis(here.columns, axis=1) if is_in_order else following


def _columns_in(frames: list["pd.DataFrame"]) -> Columns:
    names = frames[0].columns.tolist()
    return Columns(names, (_levels(x, [y[x] for y in frames if x in y]) for x in names))


def _levels(name: str, parts: list["pd.Series"]) -> list[Element] | None:
    """Return a column's categories, or None if it holds numbers."""
    if parts[0].dtype.kind in "iuf":
        return None
    if parts[0].dtype.kind in "mM":
        raise ValueError(
            f"The column {name!r} holds times, but an observation takes numbers, text and flags. "
            "Turn it into what matters about it, such as the hour or an age in days."
        )
    try:
        seen = {plain(x) for part in parts for x in part.unique().tolist() if not is_blank(x)}
    except TypeError as error:
        raise ValueError(
            f"The column {name!r} must hold numbers, text or flags, but has an {error}. Give each "
            "part a column of its own."
        ) from None
    if seen and all(isinstance(each, bool) for each in seen):
        return list(FLAGS)
    are_numbers = parts[0].dtype != "category" and all(isinstance(x, Number) for x in seen)
    return None if are_numbers else ordered(seen)


def _arrays(frames: list["pd.DataFrame"], columns: Columns, ended: Bools) -> list[Column]:
    """Return plain arrays where they can hold the rows, and otherwise structured ones."""
    if not columns.names:
        return [np.zeros(len(ended), dtype=np.int64) for _ in frames]
    points = [columns.encode(rows) for rows in frames]
    is_spare = ended & np.isnan(points[-1]).all(axis=1)
    points[-1][is_spare] = points[0][is_spare]
    is_full, is_single = not any(np.isnan(x).any() for x in points), len(columns.names) == 1
    # By repr, since the categories 0 and 1 equal the flags.
    if is_full and all(x is None or repr(x) == repr(FLAGS) for x in columns.levels):
        are_whole = all(x.dtype.kind != "f" for x in columns.cells(frames[0])[1])
        arrays = [whole_if_exact(each) if are_whole else each for each in points]
        return [each[:, 0] if is_single else each for each in arrays]
    records = [columns.records(each) for each in points]
    return [each[columns.names[0]] if is_full and is_single else each for each in records]
