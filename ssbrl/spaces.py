"""Numbering the elements of finite Gymnasium spaces, and a space of names."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Element, Floats, Ints, Space
from ssbrl.checks import listing

MAX_TABLE_ENTRIES = 50_000_000
_INTEGERS = (int, np.integer)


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


class Index:
    """Numbers a finite space from 0 to size - 1: x - start, in C order over its components."""

    def __init__(self, space: Space, *, role: str = "observation") -> None:
        if not is_finite(space):
            raise ValueError(
                f"The {role}s must be finite (Discrete, MultiDiscrete or a Tuple of them), but "
                f"the {role} space is {space}, which counts as continuous. Discretise it (whole "
                "numbers fit a MultiDiscrete), or use DeepSSB or, for rewards, LSPI with features."
            )
        self.space = space
        self.role = role
        self.digits = list(digits(space))
        self.size = math.prod(size for size, _ in self.digits)
        self._start = int(space.start) if isinstance(space, spaces.Discrete) else None
        self._is_array = isinstance(space, spaces.MultiDiscrete)

    def __call__(self, element: Element) -> int:
        """Return the number of one element."""
        # Every step of training comes through here, so the usual forms skip NumPy.
        number = -1
        if self._start is not None and type(element) is int:
            number = element - self._start
        elif self._start is not None and isinstance(element, _INTEGERS):
            number = int(element) - self._start
        elif self._is_array and isinstance(element, np.ndarray):
            if element.shape == self.space.shape:
                number = self._number_of(element.ravel().tolist())
        elif isinstance(self.space, spaces.Tuple) and isinstance(element, tuple):
            number = self._number_of(element)
        if 0 <= number < self.size:
            return number
        numbers = self.numbers(element)
        if numbers.size != 1:
            raise ValueError(f"Expected one {self.role}, but got a batch of {numbers.size}.")
        return int(numbers.item())

    def numbers(self, elements: Element) -> Ints:
        """Return the numbers of a batch, with shape [n], or of one element, with shape []."""
        if isinstance(self.space, Names):
            return self._look_up(self.space, elements)
        is_column = isinstance(elements, np.ndarray) and elements.ndim == 1
        if self._start is not None and is_column and elements.dtype.kind == "i":
            numbers = elements.astype(np.int64) - self._start
            # As unsigned, a negative number is a huge one.
            if numbers.view(np.uint64).max(initial=0) < self.size:
                return numbers
        sizes, starts = np.array(self.digits).T
        try:
            columns = _columns(self.space, elements) - starts
            valid = (columns >= 0) & (columns < sizes) & (np.floor(columns) == columns)
        except (TypeError, ValueError, KeyError, IndexError):
            raise self._outside(elements) from None
        if columns.ndim > 2:
            raise self._outside(elements)
        if not valid.all():
            culprit = np.atleast_2d(columns)[np.atleast_2d(valid).all(axis=1).argmin()] + starts
            raise self._outside(culprit.squeeze().tolist())
        return np.asarray(np.ravel_multi_index(tuple(columns.astype(np.int64).T), sizes))

    def element(self, number: int) -> Element:
        """Return the element that has a number, as the env itself would give it."""
        return self.elements(np.asarray(number)) if self._start is None else number + self._start

    def elements(self, numbers: Ints) -> Element:
        """Return a batch of elements, laid out as a vector env would."""
        if self._start is not None:
            return numbers + self._start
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
        if unknown := [name for name in batch if name not in space]:
            raise self._outside(unknown[0])
        return np.array([space.positions[name] for name in batch], dtype=np.int64).reshape(shape)

    def _outside(self, element: Element) -> ValueError:
        return ValueError(
            f"Unknown {self.role} {element!r}: it is outside the {self.role} space, {self.space}."
        )


def is_finite(space: Space) -> bool:
    """Return whether a space's elements can be numbered."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return all(is_finite(part) for part in _parts(space))
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | Names)


def digits(space: Space) -> Iterator[tuple[int, int]]:
    """Yield the size and the first value of each component of a finite space."""
    if isinstance(space, Names):
        yield len(space.names), 0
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
            "Use coarser observations, or a learner with features or networks."
        )
    return shape


def plain(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, which prints and saves as users expect."""
    return value.item() if isinstance(value, np.generic) else value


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
