"""What the benchmarks share. Each is a module whose `run()` yields Results.

A ratio's two sides are timed in one run, on one thread, as the best of several repeats except on
the largest problems. Memory is a fresh process's peak, read from Linux's /proc.
"""

import math
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    """A measured figure, and the floor (`at_least`) or ceiling (`at_most`) that it should meet."""

    name: str
    value: float
    unit: str = "x"
    detail: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_short(self) -> bool:
        too_low = self.at_least is not None and not self.value >= self.at_least
        return too_low or (self.at_most is not None and not self.value <= self.at_most)

    def __str__(self) -> str:
        aim = f">= {self.at_least:.4g}" if self.at_least is not None else ""
        aim += f"<= {self.at_most:.4g}" if self.at_most is not None else ""
        figure = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        verdict = "SHORT" if self.is_short else ""
        return f"{self.name:<64} {figure:>7} {self.unit:<4} {aim:<9} {verdict:<5} {self.detail}"


def timed(work: Callable[[], Any], *, repeats: int = 3) -> tuple[float, Any]:
    """Return the shortest of several runs in seconds, and the last run's answer."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - began)
    return min(seconds), answer


def raced(*works: Callable[[], Any], repeats: int = 7) -> list[tuple[float, Any]]:
    """Time several in turn, over and over, so that a slow spell of the machine meets them all."""
    best = [(math.inf, None)] * len(works)
    for _ in range(repeats):
        laps = [timed(work, repeats=1) for work in works]
        best = [min(pair, key=lambda run: run[0]) for pair in zip(best, laps, strict=True)]
    return best


def in_fresh_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return a module-level function's answer, and the peak memory of its process in MB."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    answer = work(*arguments)
    # Unlike getrusage's figure, this one is not inherited from the parent process.
    with open("/proc/self/status") as status:
        peak = next(line for line in status if line.startswith("VmHWM"))
    return answer, int(peak.split()[1]) / 1024
