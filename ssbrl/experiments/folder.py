"""A sweep's checkpoint: a folder with a file for each finished run."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ssbrl.experiments.contents import Contents, Known
from ssbrl.experiments.jobs import Experiment, Job, Report
from ssbrl.io import archive
from ssbrl.io.archive import PathLike
from ssbrl.training.registry import KINDS

# Runs may change what they hold, as by counting their calls. This leads from the digest that
# follows a sweep back to the one that its files have.
_digests_before: dict[str, str] = {}
# By the id of the function of a sweep that had failures: how its lists and dicts were known.
_containers_before: dict[int, tuple[Experiment, Known]] = {}


class Folder:
    """A file is named by a digest of its run's names and seed, and one of what those stand for."""

    def __init__(self, path: PathLike, function: Experiment, jobs: list[Job]) -> None:
        self._path, self._function, self._jobs = Path(path), function, jobs
        self._names = list(_names(function, jobs))
        _, containers = _containers_before.pop(id(function), (function, {}))
        digests, self._known = self._contents(containers)
        self._digests = [_digests_before.get(digest, digest) for digest in digests]
        self._path.mkdir(parents=True, exist_ok=True)

    def read(self) -> dict[int, Report]:
        """Return the kept runs. Files of format version 1 were named by the first digest alone."""
        reports = {}
        for number, name in enumerate(self._names):
            for path in filter(Path.exists, (self._path / f"{name}.ssbrl", self._file(number))):
                rows = archive.read(path)["rows"]
                with suppress(ValueError):  # Rows that hold a user's code have to be made again.
                    reports[number] = Report(number, archive.revive(path, rows, KINDS, {}))
        return reports

    def write(self, report: Report) -> None:
        job = self._jobs[report.number]
        record = {"settings": job.labels, "seed": job.seed, "rows": report.rows}
        archive.write(self._file(report.number), record)

    def close(self, *, had_failures: bool) -> None:
        """Let the next call of this process find these files. It may repair a list or a dict."""
        _digests_before.update(zip(self._contents({})[0], self._digests, strict=True))
        if had_failures:
            _containers_before[id(self._function)] = (
                self._function,
                {key: pair for key, pair in self._known.items() if type(pair[0]) in (list, dict)},
            )

    def _file(self, number: int) -> Path:
        return self._path / f"{self._names[number]}-{self._digests[number]}.ssbrl"

    def _contents(self, known: Known) -> tuple[list[str], Known]:
        function = self._function
        while isinstance(function, partial):
            function = function.func
        home = getattr(function, "__module__", None)
        # A label stands for an object, such as an SB3 model, whose pickle is never the same twice.
        whole, labelled = Contents(home, pickles=True), Contents(home, pickles=False)
        whole.known |= known
        own, digests = whole(self._function), []
        for job in self._jobs:
            settings = job.settings.items()
            parts = {k: (labelled if k in job.named else whole)(value) for k, value in settings}
            digests.append(archive.digest([own, parts]))
        return digests, whole.known


def _names(function: Experiment, jobs: list[Job]) -> Iterator[str]:
    """Yield for each job a digest of its function's name, its settings and its seed."""
    # Jobs share their values, and a large log is slow to digest.
    unnamed = [{k: v for k, v in job.settings.items() if k not in job.named} for job in jobs]
    values = {id(value): value for settings in unnamed for value in settings.values()}
    identities = {key: _identity(value) for key, value in values.items()}
    own = _identity(function)
    for job, settings in zip(jobs, unnamed, strict=True):
        known = {name: identities[id(value)] for name, value in settings.items()}
        yield archive.digest([own, job.labels, known, job.seed])


def _identity(value: Any) -> Any:
    """Return what tells a value from others in a later process, as its label may not."""
    if isinstance(value, partial):
        return _identity([value.func, value.args, value.keywords])
    if isinstance(value, list | tuple | Mapping):
        pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
        return [[str(key), _identity(item)] for key, item in pairs]
    if name := getattr(value, "__qualname__", None):
        if value.__name__ != "<lambda>":
            return name
        constants = [repr(x) for x in value.__code__.co_consts if not inspect.iscode(x)]
        return [value.__code__.co_code.hex(), value.__code__.co_names, constants]
    if hasattr(value, "fingerprint"):
        return value.fingerprint()
    if isinstance(value, archive.Savable) or not callable(value):
        with suppress(ValueError):
            return archive.digest(value)
    raise ValueError(
        f"A checkpoint cannot tell this {type(value).__name__} from another. Pass it as a setting "
        "with a name: settings={'setting': {'name': value}}."
    )
