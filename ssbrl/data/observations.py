"""What a log's observations are: their columns, their space, and whether they can be counted."""

from numbers import Number
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Ints, Space
from ssbrl.data.columns import (
    LARGEST_POSITION,
    Column,
    box_around,
    column,
    grid_in,
    infer_space,
    ordered,
)
from ssbrl.data.episodes import Episodes
from ssbrl.spaces import (
    Columns,
    Names,
    has_names,
    is_blank,
    is_finite,
    is_table,
    named,
    plain,
    row_names,
    whole_if_exact,
)

if TYPE_CHECKING:
    import pandas as pd

FLAGS = (False, True)
# States are not counted if more than this share of the rows, and this many, are alone in theirs.
LONE_ROWS = (0.5, 100)
# Nor, over several columns, if as many episodes start where no other one goes: so would a new one.
LONE_STARTS = (0.1, 10)


class Observations(NamedTuple):
    """A log's observations, its next ones if it has any, and their columns if they have names.

    They are records where columns mix numbers with categories, or have blanks.
    """

    here: Column
    following: Column | None
    columns: Columns | None

    @classmethod
    def of(
        cls, here: Element, following: Element, ended: Bools, space: Space | None
    ) -> "Observations":
        """Check and copy them. After an ending [n], a table's next row may be blank."""
        given = {"observations": here, "next_observations": following}
        sides = {name: rows for name, rows in given.items() if rows is not None}
        columns = Columns.of(space) if space is not None and is_table(space) else None
        if all(map(_is_table, sides.values())):
            frames = [_frame(name, rows) for name, rows in sides.items()]
            frames[1:] = [_titled_like(frames[0], each) for each in frames[1:]]
            columns = columns or _columns_in(frames)
            arrays = _from_table(frames, columns, ended, space)
        else:
            arrays = [column(name, rows, len(ended)) for name, rows in sides.items()]
        return cls(arrays[0], arrays[1] if len(arrays) > 1 else None, columns)

    def loose_space(self) -> Space:
        """Return a space that holds them, for as long as it is not known whether they repeat."""
        if self.columns is not None and self.here.dtype.names:
            return self.columns
        return infer_space(*self._sides)

    def space(self, loose: Space, states: Ints, ids: Column | None) -> Space:
        """Return their space, which is finite only if states [n] repeat across episodes [n]."""
        is_several = self.here.ndim > 1 or len(self.here.dtype.names or ()) > 1
        if isinstance(loose, spaces.Box) and any(x.dtype.kind == "f" for x in self._sides):
            space: Space = loose
        elif _repeat(states, ids if is_several else None):
            space = loose if is_finite(loose) else self._finite(loose)
        elif self.here.dtype.kind in "biuf":
            space = box_around(np.concatenate(self._sides))
        else:
            space = self.columns or Columns.of(loose)
        return space if self.columns in (None, space) else named(space, self.columns)

    @property
    def _sides(self) -> list[Column]:
        return [self.here] if self.following is None else [self.here, self.following]

    def _finite(self, loose: Space) -> Space:
        """Return a grid, if they are whole numbers that are positions in one, or else the rows."""
        if isinstance(loose, spaces.Box):
            bits = np.log2(loose.high - loose.low.clip(max=0) + 1)
            are_positions = min(bits.sum(), 2 * bits.max()) < np.log2(LARGEST_POSITION)
            if (self.columns is None or are_positions) and bits.sum() < 62:
                return grid_in(loose)
        if self.columns is None:
            return loose
        points = self.columns.encode(np.concatenate(self._sides))
        distinct = points[np.unique(keys_of(points), return_index=True)[1]]
        rows = self.columns.decode(distinct[np.lexsort(distinct.T[::-1])])
        return Names(row_names(self.columns, rows))


def keys_of(rows: Column) -> Ints:
    """Return numbers [n] as they are, and a 64-bit hash of each of rows [n, ...] of numbers."""
    if rows.ndim == 1:
        return rows
    flat = np.add(rows.reshape(len(rows), -1), 0.0, dtype=float, order="C")  # -0.0 becomes 0.0.
    flat[np.isnan(flat)] = np.nan  # There are many.
    bits = flat.view(np.uint64)
    bits ^= bits >> 32  # Round numbers differ only in their high bits.
    odd = np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64) | 1
    return (bits @ odd).view(np.int64)


def _repeat(states: Ints, ids: Column | None) -> bool:
    """Say whether a new row would usually be in a state that the log has (after Good, 1953)."""
    distinct, visits = np.unique(states, return_counts=True)
    if np.sum(visits == 1) > max(LONE_ROWS[0] * len(states), LONE_ROWS[1]):
        return False
    if ids is None:
        return True
    episodes = Episodes.of(ids)
    starts = states[episodes.first]
    own_visits = np.bincount(episodes.numbers, states == starts[episodes.numbers])
    is_lone = own_visits == visits[np.searchsorted(distinct, starts)]
    return bool(is_lone.sum() <= max(LONE_STARTS[0] * len(starts), LONE_STARTS[1]))


def _is_table(rows: Element) -> bool:
    return hasattr(rows, "columns") or (isinstance(rows, np.ndarray) and has_names(rows))


def _frame(name: str, rows: Element) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(rows).rename(columns=str)
    if frame.columns.has_duplicates or "" in frame.columns:
        raise ValueError(
            f"Each column of {name} needs a name of its own, but they are "
            f"{checks.listing(frame.columns.tolist(), most=50)}."
        )
    return frame


def _titled_like(here: "pd.DataFrame", following: "pd.DataFrame") -> "pd.DataFrame":
    """Return the next rows under the same names. Theirs may have next_, or be others in order."""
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


def _from_table(
    sides: list["pd.DataFrame"], columns: Columns, ended: Bools, space: Space | None
) -> list[Column]:
    """Return a table's rows as a plain array if they can be one, and otherwise as records."""
    if isinstance(space, Names):
        columns = _columns_in(sides)
    points = [columns.encode(rows) for rows in sides]
    for name, each in zip(("observations", "next_observations"), points, strict=False):
        if len(each) != len(ended):
            raise ValueError(f"{name} must have {len(ended)} rows, but has {len(each)}.")
    is_spare = ended & np.isnan(points[-1]).all(axis=1)
    points[-1][is_spare] = points[0][is_spare]
    if not columns.names:
        return [np.zeros(len(ended), dtype=np.int64) for _ in sides]
    is_full = not any(np.isnan(each).any() for each in points)
    are_numbers = all(x is None or repr(x) == repr(FLAGS) for x in columns.levels)
    if is_full and are_numbers:
        are_whole = all(x.dtype.kind != "f" for x in columns.cells(sides[0])[1])
        arrays = [whole_if_exact(each) if are_whole else each for each in points]
        return [each[:, 0] if len(columns.names) == 1 else each for each in arrays]
    records = [columns.records(each) for each in points]
    return (
        [x[columns.names[0]] for x in records] if is_full and len(columns.names) == 1 else records
    )
