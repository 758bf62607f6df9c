"""Checks on arguments, each of which names the rule, the culprit and the value received."""

import importlib
import math
from collections.abc import Collection
from numbers import Real
from types import ModuleType
from typing import TypeGuard, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ssbrl.aliases import Bools, Floats

T = TypeVar("T")

# Wide enough for probabilities that were stored as float32.
SUM_TOLERANCE = 1e-6


def whole_number(name: str, value: object, *, least: int = 1) -> int:
    """Return value as an int. Floats such as 1e7 are welcome."""
    if not _is_real(value) or value != int(value) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, but got {value!r}.")
    return int(value)


def number(
    name: str, value: object, *, low: float = -math.inf, high: float = math.inf, above: bool = False
) -> float:
    """Return value as a finite float in [low, high], or in (low, high] with `above`."""
    if not _is_real(value) or not low <= value <= high or (above and value == low):
        interval = f"{'(' if above else '['}{low:g}, {high:g}]"
        raise ValueError(f"{name} must be a finite number in {interval}, but got {value!r}.")
    return float(value)


def confidence(level: object) -> float:
    """Return the level of an interval."""
    if not (_is_real(level) and 0 < level < 1):
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does, but got {level!r}.")
    return float(level)


def optional_seed(seed: object) -> int | None:
    """Return seed as the plain int that Gymnasium insists on."""
    return None if seed is None else whole_number("seed", seed, least=0)


def one_of(name: str, value: T, options: Collection[object]) -> T:
    """Return value, if it is among the options."""
    if value not in list(options):
        raise ValueError(f"{name} must be one of {listing(options)}, but got {value!r}.")
    return value


def float_array(name: str, values: ArrayLike) -> Floats:
    """Return values as a C-ordered float array. It may share memory."""
    try:
        return np.asarray(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def finite_array(name: str, values: ArrayLike, *, ndim: int | None = None) -> Floats:
    """Return values as a C-ordered float array without NaN or infinity. It may share memory."""
    array = float_array(name, values)
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} dimension(s), but has shape {array.shape}.")
    finite = np.isfinite(array)
    if not finite.all():
        at = first_true(~finite)
        raise ValueError(
            f"{name} must be finite, with no NaN, but {name}{list(at)} = {array[at]}. "
            "Replace or drop that entry."
        )
    return array


def distributions(name: str, values: ArrayLike) -> Floats:
    """Return a copy of values whose last axis sums to exactly 1, if it nearly did."""
    array = np.atleast_1d(finite_array(name, values))
    if (negative := array < -1e-12).any():
        at = first_true(negative)
        raise ValueError(f"{name} cannot be negative, but {name}{list(at)} = {array[at]:g}.")
    array = np.maximum(array, 0)
    totals = array.sum(axis=-1, keepdims=True)
    wrong = np.abs(totals - 1) > SUM_TOLERANCE
    if wrong.any():
        at = first_true(wrong)
        culprit = f"row {list(at[:-1])}" if array.ndim > 1 else "it"
        raise ValueError(
            f"{name} must sum to 1, but {culprit} sums to {totals[at]:.9g}. Divide it by its sum."
        )
    return array / totals


def indices(name: str, values: ArrayLike, size: ArrayLike) -> None:
    """Refuse values outside range(size), since compiled code indexes without looking."""
    if np.any(np.less(values, 0) | np.greater_equal(values, size)):
        raise ValueError(f"{name} is out of range.")


def first_true(flags: Bools) -> tuple[int, ...]:
    """Return the position of the first true entry."""
    return tuple(int(i) for i in np.unravel_index(flags.argmax(), flags.shape))


def listing(items: Collection[object], *, most: int = 12) -> str:
    """Return items for a message, cut short if they are many."""
    shown = ", ".join(repr(item) for item, _ in zip(items, range(most), strict=False))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def optional_library(module: str, extra: str) -> ModuleType:
    """Import a library that one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}. Install ssbrl's {extra!r} extra: "
            f'pip install ".[{extra}]" in its checkout.'
        ) from error


def _is_real(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
