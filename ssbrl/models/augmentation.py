"""Appending the time, the return and the start to observations.

The first two make the augmented MDP of Gilbert et al. (2015).
"""

from functools import cached_property
from typing import TypeVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Element, Floats, Ints, Space
from ssbrl.io.archive import Tree
from ssbrl.linalg import distinct_rows
from ssbrl.spaces import Index, as_finite, digits, is_finite

Total = TypeVar("Total", float, Floats)

OBSERVABLE = ("time", "return", "start")
_NEEDS_RETURNS = (
    'observe="return" in a finite space needs returns=, any range or list that holds every running '
    "total, such as range(-100, 100)."
)


def rounded(total: Total) -> Total:
    """Round running totals, so that 0.1 + 0.2 is 0.3 in the env and in its model alike.

    Sums are kept unrounded, or three thirds would never make 1.
    """
    if isinstance(total, float):
        return round(total * 1e9) / 1e9 if abs(total) < 1e6 else total
    return np.where(np.abs(total) < 1e6, np.rint(total * 1e9) / 1e9, total)


class Augmentation:
    """Extends the observations of a space with what WithOutcomes is asked to `observe`.

    objectives: the entries in each reward.
    """

    def __init__(
        self,
        inner: Space,
        observe: tuple[str, ...],
        horizon: int | None,
        returns: ArrayLike | None,
        objectives: int,
    ) -> None:
        for name in observe:
            checks.one_of("Each entry of observe", name, OBSERVABLE)
        self.shown: list[str] = [name for name in OBSERVABLE if name in observe]
        if "time" in observe and horizon is None:
            raise ValueError('observe="time" needs a horizon, and this env has no time limit.')
        inner = inner if isinstance(inner, spaces.Box | spaces.Dict) else as_finite(inner)
        self._inner, self._horizon, self._objectives = inner, horizon or 0, objectives
        self._positions: dict[tuple[float, ...], int] = {}
        if returns is not None:
            totals = rounded(checks.finite_array("returns", returns))
            if not totals.size:
                raise ValueError("returns must list the running totals, 0 included, but is empty.")
            for total in totals.reshape(len(totals), -1).tolist():
                self._positions.setdefault(tuple(total), len(self._positions))
            self._objectives = totals[0].size
        self._is_discrete, self._is_dict = (
            isinstance(inner, x) for x in (spaces.Discrete, spaces.Dict)
        )
        self._index = Index(inner) if is_finite(inner) and not self._is_dict else None
        self.space = self._extended() if observe else inner
        self._is_whole = isinstance(self.space, spaces.Box) and self.space.dtype.kind == "i"

    def __call__(
        self, observation: Element, time: int, total: Total, start: Element, is_over: bool
    ) -> Element:
        shown: list[str] = self.shown
        if not shown:
            return observation
        extras: list[Element] = [time] if "time" in shown else []
        if "return" in shown:
            extras.append(self._return(rounded(total), is_over))
        if self._is_discrete:  # It is the usual case, and every step comes through here.
            return np.array([int(observation), *extras, *[start] * ("start" in shown)])
        if self._is_dict:
            firsts = {f"start_{key}": start[key] for key in start} if "start" in shown else {}
            return {**observation, **dict(zip(shown, extras, strict=False)), **firsts}
        parts = [observation, *extras, *[start] * ("start" in shown)]
        if self._index is not None and self._inner.shape is None:  # a Tuple, or names
            for at in (0, -1)[: 1 + ("start" in shown)]:
                parts[at] = self._index.columns(np.asarray(self._index(parts[at])))
        return np.concatenate(parts, axis=None, dtype=self.space.dtype, casting="unsafe")

    def check_countable(self) -> None:
        """Refuse, for a tabular learner, a Box of whole numbers that a return has made endless."""
        if "return" in self.shown and not self._positions and is_finite(as_finite(self._inner)):
            raise ValueError(_NEEDS_RETURNS)

    def inner_element(self, number: int) -> Element:
        """Return the inner env's observation that has a number."""
        element = self._inner_index.element(number)
        return (
            np.asarray(element, self._inner.dtype)
            if isinstance(self._inner, spaces.Box)
            else element
        )

    def inner_numbers(self) -> Ints:
        """Return the number of the inner observation within each element of the finite `space`."""
        outer = Index(as_finite(self.space))
        numbers = np.arange(outer.size)
        if isinstance(self.space, spaces.Dict):
            return self._inner_index.numbers(outer.elements(numbers))
        return numbers // (outer.size // self._inner_index.size)

    def numbers(
        self, inner: Ints, times: Ints, totals: Floats, starts: Ints, are_over: bool = False
    ) -> Ints:
        """Return the numbers, in the finite `space`, of the observations of some states.

        totals: [n], or [n, objectives].
        """
        if not self.shown:
            return inner
        index, outer = self._inner_index, Index(as_finite(self.space))
        extras: dict[str, Ints] = {"time": times} if "time" in self.shown else {}
        if "return" in self.shown:
            totals = rounded(totals.reshape(len(inner), -1))
            kinds, which = distinct_rows(totals)
            extras["return"] = np.array([self._return(x, are_over) for x in totals[kinds]])[which]
        if isinstance(self.space, spaces.Dict):
            if "start" in self.shown:
                extras |= {f"start_{key}": part for key, part in index.elements(starts).items()}
            return outer.numbers(index.elements(inner) | extras)
        firsts = [index.columns(starts)] if "start" in self.shown else []
        return outer.numbers(np.column_stack([index.columns(inner), *extras.values(), *firsts]))

    def get_settings(self) -> Tree:
        returns = np.array(list(self._positions)) if self._positions else None
        options = {"observe": tuple(self.shown), "horizon": self._horizon, "returns": returns}
        return {"inner": self._inner, **options, "objectives": self._objectives}

    @cached_property
    def _inner_index(self) -> Index:
        return Index(as_finite(self._inner))

    def _return(self, total: Total, is_over: bool) -> Element:
        """Return a running total as it is shown: itself, or its position in `returns`."""
        key: tuple[float, ...] = (total,) if isinstance(total, float) else tuple(total.tolist())
        if self._index is not None and key in self._positions:
            return self._positions[key]
        if not any(key):  # Before the first reward, the total is a plain 0.
            key = (0.0,) * max(self._objectives, len(key))
        if len(key) != self._objectives:
            raise ValueError(
                f'observe="return" expects rewards of size {self._objectives}, but got one of size '
                f"{len(key)}. Give the env a `reward_space`, or list vectors in returns=."
            )
        if self._is_whole:
            return (
                key
                if key in self._positions
                else list(self._positions)[self._nearest(key, is_over)]
            )
        if isinstance(self._inner, spaces.Box):
            return key
        if not self._positions:
            return np.array(key, np.float32)
        return self._positions[key] if key in self._positions else self._nearest(key, is_over)

    def _nearest(self, key: tuple[float, ...], is_over: bool) -> int:
        listed = np.array(list(self._positions))
        distances = np.abs(listed - key).max(axis=1)
        # Rewards may be float32. And nothing is chosen from a last observation, so any will do.
        if is_over or distances.min() <= 1e-6 * np.abs(listed).max():
            return int(distances.argmin())
        totals = listed if self._objectives > 1 else listed.ravel()
        raise ValueError(
            f"The return reached {key if len(key) > 1 else key[0]}, which is not among returns = "
            f"{checks.listing(totals.tolist())}. List every running total that can occur."
        )

    def _extended(self) -> Space:
        inner, unbounded = self._inner, spaces.Box(-np.inf, np.inf, (self._objectives,))
        every: dict[str, Space] = {
            "time": spaces.Discrete(self._horizon + 1),
            "return": spaces.Discrete(len(self._positions)) if self._positions else unbounded,
            "start": inner,
        }
        added = {name: every[name] for name in self.shown}
        if self._index is not None:
            if added.get("return") is unbounded:
                raise ValueError(_NEEDS_RETURNS)
            sizes, starts = zip(*digits(spaces.Tuple([inner, *added.values()])), strict=True)
            return spaces.MultiDiscrete(list(sizes), start=list(starts))
        if isinstance(inner, spaces.Dict):
            if added.pop("start", None) is not None:
                added |= {f"start_{key}": part for key, part in inner.spaces.items()}
            if added.keys().isdisjoint(inner.spaces):
                return spaces.Dict({**inner.spaces, **added})
        if isinstance(inner, spaces.Box):
            totals = np.array(
                list(self._positions) or [tuple(unbounded.low), tuple(unbounded.high)]
            )
            bounds = {
                "time": (0, self._horizon),
                "return": (totals.min(axis=0), totals.max(axis=0)),
                "start": (inner.low, inner.high),
            }
            dtype = np.promote_types(inner.dtype, np.float32)
            ends = zip(*(bounds[name] for name in ("start", *self.shown)), strict=True)
            low, high = (np.concatenate(end, axis=None).astype(dtype) for end in ends)
            shows_whole_returns = "return" not in added or (
                np.isfinite(totals).all() and not (totals % 1).any()
            )
            if is_finite(as_finite(inner)) and shows_whole_returns:
                whole = spaces.Box(low.astype(np.int64), high.astype(np.int64), dtype=np.int64)
                if is_finite(as_finite(whole)):
                    return whole
            return spaces.Box(low, high, dtype=dtype.type)
        raise ValueError(
            f"observe cannot extend {inner}. It takes a finite space, a Box, or a Dict without the "
            "keys that it would add. Wrap the env in FlattenObservation first."
        )
