"""The runs of a sweep: which there are, what each is called, and how a worker carries one out."""

import copy
import signal
import threading
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import product
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ssbrl import checks
from ssbrl.interaction.copies import copy_of
from ssbrl.io import archive
from ssbrl.policies import Policy
from ssbrl.spaces import plain
from ssbrl.training import Agent, History
from ssbrl.training.run import Row

MAX_RUNS = 100_000

Settings: TypeAlias = Mapping[str, object] | Iterable[Mapping[str, object]]
Experiment: TypeAlias = Callable[..., object]


class Job(NamedTuple):
    """`labels` is what the table shows for `settings`. The user chose those of `named`."""

    settings: Row
    labels: Row
    seed: int
    named: list[str]


class Report(NamedTuple):
    """What a worker sends back: rows, or the traceback of what went wrong."""

    number: int
    rows: list[Row]
    error: str | None = None


def jobs_for(settings: Settings | None, seeds: int | Iterable[int]) -> list[Job]:
    """Return a job for each seed of each combination of settings."""
    if not isinstance(seeds, Iterable):
        seeds = range(checks.whole_number("seeds", seeds))
    grids = [settings or {}] if isinstance(settings, Mapping | None) else list(settings)
    jobs: dict[Hashable, Job] = {}
    seeds = list(_limited(checks.whole_number("A seed", seed, least=0) for seed in seeds))
    for grid in grids:
        if not isinstance(grid, Mapping) or "seed" in grid:
            raise ValueError(
                "settings must map each name to its values, as in {'epsilon': [0.05, 0.1]}, or be "
                f"a list of such grids, with seeds given apart as seeds=. Got {grid!r}."
            )
        named = [name for name, values in grid.items() if isinstance(values, Mapping)]
        for *chosen, seed in _limited(product(*map(_choices, grid.values()), seeds)):
            labels = {name: label for name, (label, _) in zip(grid, chosen, strict=True)}
            values = {name: value for name, (_, value) in zip(grid, chosen, strict=True)}
            if (key := (frozenset(labels.items()), seed)) in jobs:
                raise ValueError(
                    f"Two runs would both be called {labels}, seed {seed}. Drop the repeat, or "
                    "name the values: {'setting': {'first': value, 'second': value}}."
                )
            jobs[key] = Job(values, labels, seed, named)
    if not jobs:
        raise ValueError(
            "The sweep has no runs: give at least one seed, and a value for each setting."
        )
    return list(jobs.values())


def attempt(function: Experiment, job: Job, number: int) -> Report:
    """Carry out a job. A failure is returned, not raised, so that the other jobs go on."""
    # The number of BLAS threads changes the last digits, and would follow the number of workers.
    # Only a library that is loaded can be limited.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    try:
        with threadpool_limits(1), _cancellable():
            own = {name: _own_copy(value, job.seed) for name, value in job.settings.items()}
            return Report(number, _as_rows(function(seed=job.seed, **own)))
    except Exception:
        return Report(number, [], traceback.format_exc())


def label_of(value: object) -> Hashable:
    """Return a setting as one plain cell of a table."""
    value = plain(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, partial):
        keywords = [f"{name}={label_of(each)}" for name, each in value.keywords.items()]
        given = [*(str(label_of(each)) for each in value.args), *keywords]
        return f"{label_of(value.func)}({', '.join(given)})"
    text = getattr(value, "__name__", None) or repr(value)
    return type(value).__name__ if " at 0x" in text else text


def _own_copy(setting: Any, seed: int) -> object:
    """Return a copy of a setting that a run changes, which other runs in its process would see."""
    if isinstance(setting, Agent | Policy):
        return copy.deepcopy(setting)
    if isinstance(setting, type) or not (hasattr(setting, "reset") and hasattr(setting, "step")):
        return setting
    return copy_of(setting, np.random.default_rng(seed), "Build it inside the sweep's function.")


def _choices(values: Any) -> list[tuple[Hashable, object]]:
    """Return (label, value) for each value of a setting. A lone value is held fixed."""
    if isinstance(values, Mapping):
        return [(label_of(label), value) for label, value in values.items()]
    is_lone = isinstance(values, str) or not isinstance(values, Iterable)
    return [(label_of(value), value) for value in _limited([values] if is_lone else values)]


def _limited(items: Iterable[Any]) -> Iterator[Any]:
    for count, item in enumerate(items, start=1):
        if count > MAX_RUNS:
            raise ValueError(f"A sweep may have {MAX_RUNS:,} runs, but this has more. Split it.")
        yield item


def _as_rows(answer: object) -> list[Row]:
    if isinstance(answer, Real):
        answer = {"value": answer}
    rows: Any = [answer] if isinstance(answer, Mapping) else answer
    if not isinstance(rows, History | list) or not all(isinstance(row, Mapping) for row in rows):
        raise ValueError(
            "A sweep's function must return a history, a number, a dict or a list of dicts, but "
            f"returned a {type(answer).__name__}."
        )
    rows = [{name: plain(value) for name, value in row.items()} for row in rows]
    archive.digest(rows)  # Refuses here, as this run's failure, what a checkpoint could not hold.
    return rows


class _CancelledError(BaseException):
    """Ctrl-C in a form that `train` lets through. It would pass off half a run as a whole one."""


@contextmanager
def _cancellable() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def cancel(*_: object) -> None:
        raise _CancelledError

    before = signal.signal(signal.SIGINT, cancel)
    try:
        yield
    except _CancelledError:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, before)
