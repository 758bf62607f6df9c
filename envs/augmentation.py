"""Appending the time and the return to observations: the augmented MDP of Gilbert et al. (2015)."""

from typing import TypeVar

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Element, Floats, Ints, Space
from ssbrl.spaces import Index, is_finite

Total = TypeVar("Total", float, Floats)


def rounded(total: Total) -> Total:
    """Round running totals, so that 0.1 + 0.2 is 0.3 in the env and in its model alike.

    Sums are kept unrounded, or three thirds would never make 1.
    """
    if isinstance(total, float):
        return round(total * 1e9) / 1e9 if abs(total) < 1e6 else total
    return np.where(np.abs(total) < 1e6, np.rint(total * 1e9) / 1e9, total)


class Augmentation:
    """Extends the observations of a space with what WithOutcomes is asked to `observe`."""

    def __init__(
        self,
        inner: Space,
        observe: tuple[str, ...],
        horizon: int | None,
        returns: list[float] | None,
    ) -> None:
        for name in observe:
            checks.one_of("Each entry of observe", name, ("time", "return"))
        self.shows_time, self.shows_return = "time" in observe, "return" in observe
        if self.shows_time and horizon is None:
            raise ValueError('observe="time" needs a horizon, and this env has no time limit.')
        self._inner, self._horizon = inner, horizon or 0
        self._positions: dict[float, int] | None = None
        if returns is not None:
            totals = rounded(checks.finite_array("returns", returns, ndim=1)).tolist()
            if not totals:
                raise ValueError("returns must list the running totals, 0 included, but is empty.")
            self._positions = {total: at for at, total in enumerate(dict.fromkeys(totals))}
        self._is_flat = is_finite(inner) and not isinstance(inner, spaces.Dict)
        self._index = Index(inner) if self._is_flat else None
        self.space = self._extended() if observe else inner

    def __call__(self, observation: Element, time: int, total: float, is_over: bool) -> Element:
        if self.space is self._inner:
            return observation
        extras: dict[str, float] = {"time": time} if self.shows_time else {}
        if self.shows_return:
            is_raw = isinstance(self._inner, spaces.Box) or self._positions is None
            total = rounded(total)
            extras["return"] = total if is_raw else self._position(total, is_over)
        if isinstance(self.space, spaces.Dict):
            boxed = [key for key in extras if isinstance(self.space[key], spaces.Box)]
            return {
                **observation,
                **extras,
                **{k: np.array([extras[k]], np.float32) for k in boxed},
            }
        if isinstance(self._inner, spaces.Discrete):
            return np.array([int(observation), *extras.values()])
        if self._index is not None:
            observation = self._index.columns(np.asarray(self._index(observation)))
        return np.concatenate([np.ravel(observation), [*extras.values()]]).astype(self.space.dtype)

    def numbers(self, inner: Ints, times: Ints, totals: Floats, are_over: bool = False) -> Ints:
        """Return the numbers, in the finite `space`, of live states' observations."""
        if self.space is self._inner:
            return inner
        if not self._is_flat:
            shown = zip(inner.tolist(), times.tolist(), totals.tolist(), strict=True)
            before, after = Index(self._inner), Index(self.space)
            return np.array([after(self(before.element(x), t, g, are_over)) for x, t, g in shown])
        if self.shows_time:
            inner = inner * (self._horizon + 1) + times
        if self.shows_return and self._positions is not None:
            distinct, which = np.unique(rounded(totals), return_inverse=True)
            positions = np.array([self._position(total, are_over) for total in distinct.tolist()])
            inner = inner * len(self._positions) + positions[which]
        return inner

    def _position(self, total: float, is_over: bool) -> int:
        assert self._positions is not None
        if total in self._positions:
            return self._positions[total]
        nearest = min(self._positions, key=lambda listed: abs(listed - total))
        # Rewards may be float32. And nothing is chosen from a last observation, so any will do.
        if is_over or abs(nearest - total) <= 1e-6 * max(map(abs, self._positions)):
            return self._positions[nearest]
        raise ValueError(
            f"The return reached {total:g}, which is not among returns = "
            f"{checks.listing(self._positions)}. List every running total that can occur."
        )

    def _extended(self) -> Space:
        inner, names = self._inner, ["time"] * self.shows_time + ["return"] * self.shows_return
        sizes = {"time": self._horizon + 1, "return": len(self._positions or ())}
        if self._index is not None:
            if self.shows_return and not self._positions:
                raise ValueError(
                    'observe="return" in a finite space needs returns=, the list of the running '
                    "totals that can occur."
                )
            digits = [*self._index.digits, *((sizes[name], 0) for name in names)]
            return spaces.MultiDiscrete(
                [size for size, _ in digits], start=[at for _, at in digits]
            )
        if isinstance(inner, spaces.Dict) and not set(names) & set(inner.spaces):
            unbounded = spaces.Box(-np.inf, np.inf, (1,), np.float32)
            added = {
                name: spaces.Discrete(sizes[name]) if sizes[name] else unbounded for name in names
            }
            return spaces.Dict({**inner.spaces, **added})
        if isinstance(inner, spaces.Box):
            totals = self._positions or (-np.inf, np.inf)
            lows, highs = (
                {"time": 0, "return": min(totals)},
                {"time": self._horizon, "return": max(totals)},
            )
            dtype = np.promote_types(inner.dtype, np.float32)
            low = np.append(inner.low, [lows[name] for name in names]).astype(dtype)
            high = np.append(inner.high, [highs[name] for name in names]).astype(dtype)
            return spaces.Box(low, high, dtype=dtype.type)
        raise ValueError(
            f"observe cannot extend {inner}. It takes a finite space, a Box, or a Dict without the "
            'keys "time" and "return". Wrap the env in FlattenObservation first.'
        )
