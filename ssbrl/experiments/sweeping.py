"""`sweep`: handing runs to joblib, and keeping each result as it comes back."""

import inspect
import sys
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from functools import partial
from typing import Any

from ssbrl.experiments.folder import Folder
from ssbrl.experiments.jobs import (
    Experiment,
    Job,
    Report,
    Settings,
    attempt,
    jobs_for,
    label_of,
)
from ssbrl.experiments.results import Failure, SweepResult
from ssbrl.io.archive import PathLike
from ssbrl.training.progress import progress_bar


def sweep(
    function: Experiment,
    *,
    settings: Settings | None = None,
    seeds: int | Iterable[int] = 5,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> SweepResult:
    """Return the results of function(seed=seed, **setting), for every seed and setting.

    function: returns a history, a number, a dict or a list of dicts.
    settings: each name with its values, or with a dict from labels to values. A list of such
        grids is run one after another. A value that is itself a dict or a list goes inside a list.
    seeds: how many, counted from 0, or which. Every combination meets the same seeds.
    n_jobs: joblib's: 1 unless its `parallel_config` says otherwise, and -1 for every core.
    checkpoint: a folder that keeps each finished run, so that the same call skips it.
    progress: whether to show a bar; by default, only on a terminal.

    A run that fails is listed in `.failures`, with a warning. Ctrl-C returns the finished runs.

    Each run has one BLAS thread, and its own copy of any agent, policy or env among the settings. A
    result that shares a setting's name gains the prefix "run_". If a worker dies, joblib's
    multiprocessing backend waits for ever, so prefer the default one.

    A kept run is reused if its seed, settings and function are the same. A function is known by its
    code, its defaults and the variables that it reads, and likewise for what it uses from its own
    module. Models, logs, agents, envs and arrays are known by their contents. Any other setting
    needs a label. A value that differs in each process, such as an unseeded agent, makes every run
    new, so build it inside the function. After failures, you may repair a list or a dict in place.

    >>> result = ssbrl.sweep(lambda seed, x: x + seed, settings={"x": [0, 10]}, seeds=3)
    >>> result.summary()["mean"].tolist()
    [1.0, 11.0]
    """
    jobs = jobs_for(settings, seeds)
    _check_arguments(function, jobs)
    folder = None if checkpoint is None else Folder(checkpoint, function, jobs)
    reports = folder.read() if folder else {}
    waiting = {number: job for number, job in enumerate(jobs) if number not in reports}
    try:
        with progress_bar(progress, "runs", total=len(jobs), done=len(reports)) as bar:
            for report in _reports(function, waiting, n_jobs):
                if folder and report.error is None:
                    folder.write(report)
                reports[report.number] = report
                bar.update()
    except KeyboardInterrupt:
        print(f"Interrupted after {len(reports):,} of {len(jobs):,} runs.", file=sys.stderr)
    if folder and waiting:
        folder.close(had_failures=any(report.error for report in reports.values()))
    return _result(function, jobs, reports)


def _reports(function: Experiment, jobs: dict[int, Job], n_jobs: int | None) -> Iterator[Report]:
    """Yield each job's report as it finishes, even if some job kills its worker."""
    left = dict(jobs)
    calls = [partial(attempt, function, job, number) for number, job in jobs.items()]
    try:
        for report in _as_finished(calls, n_jobs):
            del left[report.number]
            yield report
    except BrokenExecutor as error:
        if len(jobs) == 1:
            yield Report(next(iter(jobs)), [], f"Its worker died. {error}")
            return
        # The pool does not say whose worker it was, so halve the suspects.
        suspects = list(left.items())
        for half in (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]):
            yield from _reports(function, dict(half), n_jobs)


def _as_finished(calls: list[partial[Report]], n_jobs: int | None) -> Iterator[Report]:
    import joblib

    # By default, joblib hands large arrays to its workers as read-only maps.
    pool = partial(joblib.Parallel, n_jobs, max_nbytes=None)
    backend = joblib.parallel.get_active_backend()[0]
    if hasattr(backend, "client"):
        yield from _on_dask(calls, backend)
        return
    if backend.supports_return_generator:
        yield from pool(return_as="generator_unordered")(joblib.delayed(call)() for call in calls)
        return
    # A backend such as multiprocessing answers only in whole batches, and cannot send a lambda.
    size = 4 * joblib.effective_n_jobs(n_jobs)
    with pool() as workers:
        for at in range(0, len(calls), size):
            batch = map(joblib.wrap_non_picklable_objects, calls[at : at + size])
            yield from workers((call, (), {}) for call in batch)


def _on_dask(calls: list[partial[Report]], backend: Any) -> Iterator[Report]:
    """Go round joblib's Dask backend, which waits for ever for a task that kills its worker."""
    from distributed import KilledWorker, as_completed

    options = {"pure": False} | backend.submit_kwargs
    futures = [backend.client.submit(call, **options) for call in calls]
    killed = None
    try:
        for future in as_completed(futures):
            try:
                yield future.result()
            except KilledWorker as error:
                killed = error
    finally:
        backend.client.cancel(futures)
    if killed:
        raise BrokenExecutor(str(killed))


def _result(function: Experiment, jobs: list[Job], reports: dict[int, Report]) -> SweepResult:
    ended = [(jobs[number], report) for number, report in sorted(reports.items())]
    failures = [
        Failure(job.labels, job.seed, it.error) for job, it in ended if it.error is not None
    ]
    if failures and len(failures) == len(jobs):
        raise RuntimeError(f"Every run of the sweep failed. The first:\n{failures[0].error}")
    if failures:
        warnings.warn(
            f"{len(failures)} of {len(jobs)} runs failed, and are listed in .failures. The first, "
            f"{failures[0].settings} with seed {failures[0].seed}:\n{failures[0].error}",
            RuntimeWarning,
            stacklevel=3,
        )
    runs = [(job.labels, job.seed, report.rows) for job, report in ended if report.error is None]
    status = "finished" if len(ended) == len(jobs) else "interrupted"
    name = getattr(function, "__name__", "<lambda>").replace("<lambda>", "the function")
    return SweepResult(runs, failures, status, name)


def _check_arguments(function: Experiment, jobs: list[Job]) -> None:
    if not callable(function):
        raise ValueError(
            f"sweep takes a function of seed and the settings first, not {function!r}."
        )
    for names in {tuple(job.settings) for job in jobs}:
        try:
            inspect.signature(function).bind(**dict.fromkeys(["seed", *names]))
        except TypeError as error:
            raise ValueError(
                f"{label_of(function)} must take {', '.join(['seed', *names])} by name: {error}."
            ) from None
