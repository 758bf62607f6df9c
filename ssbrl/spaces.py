"""Spaces of names and of a table's rows, and numbering the elements of finite spaces."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Bools, Element, Floats, Ints, Records, Space
from ssbrl.checks import listing

if TYPE_CHECKING:
    import pandas as pd

MAX_TABLE_ENTRIES = 50_000_000
_INTEGERS = (int, np.integer)
_REMEMBERED = 10_000
_OTHER_OBSERVATIONS = (
    " Learn with FittedQ or DeepSSB. A tabular learner also takes a Box with an integer dtype and "
    f"at most {MAX_TABLE_ENTRIES:,} elements."
)


class Names(Space):
    """A finite space whose elements are a user's own names for states or actions."""

    def __init__(self, names: Iterable[Hashable]) -> None:
        super().__init__()
        self.names = tuple(plain(name) for name in names)
        self.positions = {name: position for position, name in enumerate(self.names)}

    def sample(self, mask: Ints | None = None, probability: Floats | None = None) -> Element:
        numbers = spaces.Discrete(len(self.names), seed=self.np_random)
        return self.names[numbers.sample(mask=mask, probability=probability)]

    def contains(self, x: object) -> bool:
        return isinstance(x, Hashable) and x in self.positions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Names) and self.names == other.names

    def __repr__(self) -> str:
        return f"Names({listing(self.names)})"


class Points(Space):
    """A finite space of listed arrays [n, ...], such as the positions that a game can reach."""

    def __init__(self, points: Floats) -> None:
        super().__init__(points.shape[1:], points.dtype)
        self.points = points
        self.positions = {point.tobytes(): position for position, point in enumerate(points)}

    def numbers(self, x: Element) -> Ints:
        """Return where one array is listed, or each of a batch; or -1."""
        rows, example = np.ascontiguousarray(x, self.dtype), self.points[0]
        batch = rows.shape[: rows.ndim - example.ndim]
        if rows.shape != batch + example.shape:
            return np.array(-1)
        keys = rows.ravel().view(f"V{example.nbytes}").tolist()
        return np.array([self.positions.get(key, -1) for key in keys], int).reshape(batch)

    def contains(self, x: Element) -> bool:
        return np.shape(x) == self.shape and bool(self.numbers(x) >= 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Points) and np.array_equal(self.points, other.points)

    def __repr__(self) -> str:
        return f"Points({len(self.points):,} of shape {self.shape})"


class Columns(Space):
    """The k columns of an observation, and the space of rows that hold anything in them.

    names: [k].
    levels: [k]: a column's categories, or None for a number.

    As a *point*, a row is k floats: a category is its position, and a blank is NaN.
    """

    def __init__(self, names: Iterable[str], levels: Iterable[Sequence[Hashable] | None]) -> None:
        super().__init__()
        self.names = tuple(names)
        self.levels = tuple(None if each is None else tuple(each) for each in levels)

    @classmethod
    def of(cls, space: Space) -> "Columns":
        """Return a table's own columns, or else one for each component of a space."""
        if is_table(space):
            return space if isinstance(space, cls) else vars(space)["columns"]
        if isinstance(space, Names | spaces.Discrete):
            index = Index(space)
            return cls(["observation"], [index.elements(np.arange(index.size)).tolist()])
        width = len(list(digits(space))) if is_finite(space) else math.prod(space.shape or ())
        is_keyed = isinstance(space, spaces.Dict) and len(space) == width
        names = map(str, space) if is_keyed else map("observation_{}".format, range(width))  # type: ignore[call-overload]
        return cls(names, [None] * width)

    @property
    def is_category(self) -> Bools:
        """[k]."""
        return np.array([each is not None for each in self.levels], dtype=bool)

    def encode(self, rows: Element) -> Floats:
        """Return the points [n, k] of some rows, or of one. An unseen category counts as blank.

        rows: a DataFrame, records or a dict, which are read by name; or plain observations.
        """
        count, columns = self.cells(rows)
        points = np.empty((count, len(self.names)))
        for at, (name, cells) in enumerate(zip(self.names, columns, strict=True)):
            known = self._positions[at]
            points[:, at] = _numbers(name, cells) if known is None else _positions(known, cells)
        return points

    def cells(self, rows: Element) -> tuple[int, list[Records]]:
        """Return how many rows there are, and each column's values [n]."""
        width = len(self.names)
        if has_names(rows):
            rows = rows.to_dict() if _is_labelled(rows) else rows
            titles = {str(x): x for x in (rows.dtype.names if hasattr(rows, "dtype") else rows)}
            if lacking := [name for name in self.names if name not in titles]:
                raise ValueError(
                    f"The rows need the column(s) {listing(lacking)}, but have only "
                    f"{listing(titles, most=50)}. Add them, blank where they are not known."
                )
            columns = [_cells(rows[titles[name]]) for name in self.names]
            is_one = isinstance(rows, Mapping | np.void)
            return len(columns[0]) if columns else 1 if is_one else len(rows), columns
        if width <= 1:
            cells = _cells(rows).ravel()
            return len(cells), [cells][:width]
        if isinstance(rows, tuple):  # One element of a Tuple space, or a vector env's batch.
            parts = [_cells(part) for part in rows]
            is_one = sum(part.size for part in parts) == width
            rows = np.concatenate(parts, axis=None) if is_one else np.column_stack(parts)
        if getattr(rows, "dtype", None) == np.dtype(object):
            rows = rows.tolist()
        array = np.asarray(rows, dtype=object if isinstance(rows, list) else None)
        if width not in (array.size, math.prod(array.shape[1:])):
            raise ValueError(
                f"An observation has the {width} columns {listing(self.names)}, but these have "
                f"shape {array.shape}."
            )
        return array.size // width, list(array.reshape(-1, width).T)

    def records(self, points: Floats) -> Records:
        """Return points as a structured array [n], with None for a blank category."""
        kinds = [object if is_category else float for is_category in self.is_category]
        records = np.empty(len(points), list(zip(self.names, kinds, strict=True)))
        for name, levels, values in zip(self.names, self.levels, points.T, strict=True):
            if levels is not None:
                values = objects([*levels, None])[np.nan_to_num(values, nan=-1).astype(int)]
            records[name] = values
        return records

    def decode(self, points: Floats) -> "pd.DataFrame":
        """Return points in the user's own words. A column of whole numbers has integer type."""
        import pandas as pd

        records = self.records(points)
        columns = {name: whole_if_exact(records[name]) for name in self.names}
        return pd.DataFrame(columns, index=range(len(points))).infer_objects()

    def contains(self, x: object) -> bool:
        try:
            return len(self.encode(x)) == 1
        except ValueError:
            return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Columns) and (self.names, self.levels) == (
            other.names,
            other.levels,
        )

    def __repr__(self) -> str:
        return f"Columns({listing(self.names)})"

    @cached_property
    def _positions(self) -> list[dict[Hashable, int] | None]:
        """Each category's position, by its text too, since one reader's 7 is another's "7"."""
        return [
            None
            if levels is None
            else {key(x): at for key in (str, plain) for at, x in enumerate(levels)}
            for levels in self.levels
        ]


_FINITE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, Names, Points)


class Index:
    """Numbers a finite space from 0 to size - 1: x - start, in C order over its components."""

    def __init__(self, space: Space, *, role: str = "observation") -> None:
        if not is_finite(space):
            raise ValueError(
                f"The {role}s must be finite (Discrete, MultiDiscrete or a Tuple of them), but "
                f"the {role} space is {space}, which is continuous or open-ended."
                + (_OTHER_OBSERVATIONS if role == "observation" else "")
            )
        self.space = space
        self.role = role
        self.digits = list(digits(space))
        self.size = math.prod(size for size, _ in self.digits)
        self._start = int(space.start) if isinstance(space, spaces.Discrete) else None
        self._is_array, self._shape = isinstance(space, spaces.MultiDiscrete), space.shape
        self._recent: dict[Hashable, int] = {}  # the numbers of arrays, which are slow to read

    def __call__(self, element: Element) -> int:
        """Return the number of one element."""
        # Every step of training comes through here, so the usual forms skip NumPy.
        number = -1
        if self._start is not None and type(element) is int:
            number = element - self._start
        elif self._start is not None and isinstance(element, _INTEGERS):
            number = int(element) - self._start
        elif self._is_array and isinstance(element, np.ndarray) and not element.dtype.hasobject:
            key = (element.dtype, element.shape, element.tobytes())
            if (number := self._recent.get(key, -1)) < 0 and element.shape == self._shape:
                if len(self._recent) == _REMEMBERED:
                    self._recent.clear()
                number = self._recent[key] = self._number_of(element.ravel().tolist())
        elif isinstance(self.space, spaces.Tuple) and isinstance(element, tuple):
            number = self._number_of(element)
        elif isinstance(self.space, Points) and type(element) is np.ndarray:
            number = self.space.positions.get(element.tobytes(), -1)
        if 0 <= number < self.size:
            return number
        numbers = self.numbers(element)
        if numbers.size != 1:
            raise ValueError(f"Expected one {self.role}, but got a batch of {numbers.size}.")
        return int(numbers.item())

    def numbers(self, elements: Element) -> Ints:
        """Return the numbers of a batch, with shape [n], or of one element, with shape []."""
        elements = as_elements(self.space, elements)
        if isinstance(self.space, Names):
            return self._look_up(self.space, elements)
        if isinstance(self.space, Points):
            if ((numbers := self.space.numbers(elements)) < 0).any():
                raise self._outside(elements[numbers.argmin()] if numbers.ndim else elements)
            return numbers
        is_column = isinstance(elements, np.ndarray) and elements.ndim == 1
        if self._start is not None and is_column and elements.dtype.kind == "i":
            numbers = elements.astype(np.int64) - self._start
            # As unsigned, a negative number is a huge one.
            if numbers.view(np.uint64).max(initial=0) < self.size:
                return numbers
        sizes, starts = np.array(self.digits).T
        try:
            columns = _columns(self.space, elements) - starts
            valid = (columns >= 0) & (columns < sizes)
            if columns.dtype.kind != "i":
                valid &= np.floor(columns) == columns
        except (TypeError, ValueError, KeyError, IndexError):
            raise self._outside(elements) from None
        if columns.ndim > 2:
            raise self._outside(elements)
        if not valid.all():
            culprit = np.atleast_2d(columns)[np.atleast_2d(valid).all(axis=1).argmin()] + starts
            raise self._outside(culprit.squeeze().tolist())
        return np.asarray(
            np.ravel_multi_index(tuple(columns.astype(np.int64, copy=False).T), sizes)
        )

    def element(self, number: int) -> Element:
        """Return the element that has a number, as the env itself would give it."""
        return self.elements(np.asarray(number)) if self._start is None else number + self._start

    def elements(self, numbers: Ints) -> Element:
        """Return a batch of elements, laid out as a vector env would."""
        if self._start is not None:
            return numbers + self._start
        if isinstance(self.space, Points):
            return self.space.points.take(numbers, axis=0)
        if isinstance(self.space, Names):
            if numbers.ndim == 0:
                return self.space.names[int(numbers)]
            return np.fromiter((self.space.names[i] for i in numbers), object, len(numbers))
        return _assemble(self.space, iter(self.columns(numbers).T))

    def columns(self, numbers: Ints) -> Ints:
        """Return the components of numbered elements side by side: [..., digits]."""
        sizes, starts = np.array(self.digits).T
        return np.stack(np.unravel_index(numbers, sizes), axis=-1) + starts

    def _number_of(self, components: Sequence[object]) -> int:
        """Return the number of a flat sequence of integers, or -1 if it is anything else."""
        if len(components) != len(self.digits):
            return -1
        number = 0
        for value, (size, start) in zip(components, self.digits, strict=True):
            if not isinstance(value, _INTEGERS) or not start <= value < start + size:
                return -1
            number = number * size + int(value) - start
        return number

    def _look_up(self, space: Names, names: Element) -> Ints:
        names = names.tolist() if hasattr(names, "tolist") else names
        batch, shape = (names, len(names)) if isinstance(names, list) else ([names], ())
        try:
            return np.fromiter(map(space.positions.__getitem__, batch), np.int64).reshape(shape)
        except (KeyError, TypeError):
            raise self._outside(next(name for name in batch if name not in space)) from None

    def _outside(self, element: Element) -> ValueError:
        return ValueError(
            f"Unknown {self.role} {element!r}: it is outside the {self.role} space, {self.space}."
        )


def named(space: Space, columns: Columns) -> Space:
    """Return a space, now known to hold the rows of a table with those columns."""
    vars(space)["columns"] = columns
    return space


def is_table(space: Space | None) -> bool:
    """Return whether a space's elements are rows, whose columns have a user's own names."""
    return isinstance(space, Columns) or hasattr(space, "columns")


def has_names(rows: Element) -> bool:
    """Return whether rows are a DataFrame, a row of one, records or a dict."""
    is_record = isinstance(rows, np.ndarray | np.void) and rows.dtype.names is not None
    return is_record or isinstance(rows, Mapping) or hasattr(rows, "columns") or _is_labelled(rows)


def is_one_row(space: Space, rows: Element) -> bool:
    """Return whether rows are a single row of a table: a dict of values, a Series or a record."""
    if not (is_table(space) and (isinstance(rows, Mapping) or _is_labelled(rows))):
        return isinstance(rows, np.void)
    return all(np.ndim(rows.get(name, 0)) == 0 for name in Columns.of(space).names)


def as_elements(space: Space, rows: Element) -> Element:
    """Return named rows as a batch of a table's own elements, and anything else as it is."""
    if not (is_table(space) and has_names(rows)):
        return rows
    columns = Columns.of(space)
    if isinstance(space, Names):
        return objects(row_names(columns, rows))
    points = columns.encode(rows)
    if isinstance(space, Columns):
        return columns.records(points)
    if (blank := np.isnan(points).any(axis=0)).any():
        raise ValueError(
            f"The column {columns.names[blank.argmax()]!r} has a blank, but had none in the log "
            "that this was built for. Fill it in, or learn with FittedQ, which copes with blanks."
        )
    if isinstance(space, spaces.Discrete):
        points = points.sum(axis=1)  # Of one column; with none, every row is state 0.
    return points if isinstance(space, spaces.Box) else whole_if_exact(points)


def row_names(columns: Columns, rows: Element) -> list[Hashable]:
    """Return each row as a tuple, or as its one value, with None for a blank."""
    cells = [[None if is_blank(x) else x for x in y.tolist()] for y in columns.cells(rows)[1]]
    return cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))


def is_finite(space: Space) -> bool:
    """Return whether a space's elements can be numbered."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return all(is_finite(part) for part in _parts(space))
    return isinstance(space, _FINITE)


def as_finite(space: Space, most: int = MAX_TABLE_ENTRIES) -> Space:
    """Return a space with each Box of whole numbers made finite, if that leaves few elements."""
    if is_finite(space) or not is_finite(finite := _with_finite_boxes(space, most)):
        return space
    return finite if Index(finite).size <= most else space


def is_finite_form(finite: Space, space: Space) -> bool:
    """Return whether a finite space is how a table reads another."""
    if isinstance(finite, Points):
        return isinstance(space, spaces.Box) and space.shape == finite.shape
    return as_finite(space) == finite


def digits(space: Space) -> Iterator[tuple[int, int]]:
    """Yield the size and the first value of each component of a finite space."""
    if isinstance(space, Names):
        yield len(space.names), 0
    elif isinstance(space, Points):
        yield len(space.points), 0
    elif isinstance(space, spaces.Discrete):
        yield int(space.n), int(space.start)
    elif isinstance(space, spaces.MultiDiscrete):
        yield from zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True)
    elif isinstance(space, spaces.MultiBinary):
        yield from [(2, 0)] * math.prod(space.shape)
    elif isinstance(space, spaces.Tuple | spaces.Dict):
        for part in _parts(space):
            yield from digits(part)


def fits_table(*axes: Space | None) -> bool:
    """Return whether some spaces, less any None, are finite and make a small enough table."""
    given = [space for space in axes if space is not None]
    return (
        all(map(is_finite, given)) and math.prod(Index(x).size for x in given) <= MAX_TABLE_ENTRIES
    )


def table_shape(*indices: Index) -> tuple[int, ...]:
    """Return the shape of a table over some finite spaces, unless it is too large to hold."""
    shape = tuple(index.size for index in indices)
    if math.prod(shape) > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"A table of shape {shape} is past the limit of {MAX_TABLE_ENTRIES:,} entries. "
            "Use a learner that needs no table, such as FittedQ, DeepMinimax or DeepSSB."
        )
    return shape


def plain(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, which prints and saves as users expect."""
    return value.item() if isinstance(value, np.generic) else value


def objects(items: Sequence[Element]) -> Records:
    """Return [n] objects, even if they are themselves sequences."""
    return np.fromiter(items, object, len(items))


def is_missing(item: Element) -> bool:
    """Say whether an item is None, NaN, or one of pandas' own marks for a gap."""
    if isinstance(item, float | np.floating):
        return bool(item != item)
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def is_blank(cell: Element) -> bool:
    """Say whether a table's cell is missing or empty."""
    return not cell if isinstance(cell, str) else is_missing(cell)


def whole_if_exact(values: Records) -> Records:
    """Return floats as integers if they all are, and anything else as it is."""
    is_whole = values.dtype.kind == "f" and (np.abs(values) < 2**53).all()
    return values.astype(np.int64) if is_whole and not (values % 1).any() else values


def _with_finite_boxes(space: Space, most: int) -> Space:
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_with_finite_boxes(part, most) for part in space.spaces])
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _with_finite_boxes(part, most)) for key, part in space.items()])
    if not (isinstance(space, spaces.Box) and space.dtype.kind in "biu"):
        return space
    sizes = space.high.astype(float) - space.low + 1
    if np.log(sizes).sum() > math.log(most + 1):
        return space
    if not space.shape:
        return spaces.Discrete(int(sizes), start=int(space.low))
    return spaces.MultiDiscrete(sizes.astype(np.int64), start=space.low.astype(np.int64))


def _is_labelled(rows: Element) -> bool:
    """Say whether rows are a pandas Series whose index is text, as is one row of a DataFrame."""
    return type(rows).__name__ == "Series" and getattr(rows, "index", np.empty(0)).dtype.kind == "O"


def _cells(values: Element) -> Records:
    if isinstance(values, list):
        return objects(values)
    return np.atleast_1d(values) if hasattr(values, "dtype") else objects([values])


def _numbers(name: str, cells: Records) -> Floats:
    try:
        if cells.dtype.kind not in "biuf":
            cells = np.array([np.nan if is_blank(x) else x for x in cells.tolist()], dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The column {name!r} must hold numbers or blanks: {error}.") from None
    if np.isinf(cells).any():
        raise ValueError(
            f"The column {name!r} must be finite, but is infinite in row "
            f"{np.isinf(cells).argmax()}. Correct that cell, or leave it blank."
        )
    return cells


def _positions(known: Mapping[Hashable, int], cells: Records) -> Floats:
    values = cells.tolist()
    positions = np.array(list(map(known.get, values)), dtype=float)
    for row in np.flatnonzero(np.isnan(positions)).tolist():
        if not is_blank(values[row]):
            positions[row] = known.get(str(values[row]), np.nan)
    return positions


def _parts(space: spaces.Tuple | spaces.Dict) -> Iterable[Space]:
    return space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces


def _columns(space: Space, x: Element) -> Ints:
    """Return the components of an element, [digits], or of a batch, [n, digits]."""
    if isinstance(space, spaces.Dict) and isinstance(x, Mapping):
        x = tuple(x[key] for key in space.spaces)
    if isinstance(space, spaces.Tuple | spaces.Dict) and isinstance(x, tuple):
        parts = zip(_parts(space), x, strict=True)
        return np.concatenate([_columns(part, value) for part, value in parts], axis=-1)
    array = np.asarray(x)
    shape = (len(list(digits(space))),) if space.shape is None else space.shape
    batch = array.shape[: array.ndim - len(shape)]
    if array.shape != batch + shape:
        raise ValueError("wrong shape")
    return array.reshape(*batch, math.prod(shape))


def _assemble(space: Space, columns: Iterator[Ints]) -> Element:
    if isinstance(space, spaces.Discrete):
        column = next(columns)
        return column if column.ndim else int(column)
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, columns) for part in space.spaces)
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, columns) for key, part in space.spaces.items()}
    flat = np.stack([next(columns) for _ in digits(space)], axis=-1)
    return flat.reshape(flat.shape[:-1] + (space.shape or ())).astype(space.dtype)
