"""Where a command writes, so that nothing of the user's is lost.

A file is replaced only if the command was told its name, and it holds only what a command wrote.
Otherwise the new file gets a number: ward-policy-2.csv.

A picture and a saved policy say what they are. A table cannot, and people edit tables. So the
SHA-256 of each one that a command writes is noted in the user's cache, and any other is the user's.
"""

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from numba.misc.appdirs import user_cache_dir

from ssbrl import plots
from ssbrl.io import archive
from ssbrl.io.archive import PathLike, replacing, writable
from ssbrl.io.tables import write_table

if TYPE_CHECKING:
    import pandas as pd


def output_paths(
    told: Mapping[str, PathLike | None],
    defaults: Mapping[str, PathLike],
    inputs: Mapping[str, PathLike | None],
) -> dict[str, Path]:
    """Return where to write for each option that is told a name or has a default.

    told, defaults: by option, which is --save, --plot or --table.
    inputs: the files that the command reads, each under the words that an error calls it by.
    """
    taken = {what: Path(path) for what, path in inputs.items() if path}
    paths = {}
    for option, name in told.items():
        if not name:
            continue
        path = plots.picture_path(name) if option == "--plot" else writable(name)
        for what, other in taken.items():
            if _is_same(path, other):
                raise ValueError(f"Cannot write {path}: it is {what}. Give {option} another name.")
        taken[f"the file for {option}"] = paths[option] = path
    for option, path in paths.items():
        if path.exists() and not _holds_only_results(option, path):
            [paths[option]] = unused([path], taken.values())
            print(f"{path} is kept, as it may hold your own work. Writing {paths[option]} instead.")
    rest = {option: Path(path) for option, path in defaults.items() if option not in paths}
    free = unused(rest.values(), [*taken.values(), *paths.values()])
    return paths | dict(zip(rest, map(writable, free), strict=True))


def unused(paths: Collection[Path], reserved: Collection[Path] = ()) -> list[Path]:
    """Return the paths if all are free, and otherwise with the first number that makes them so."""
    numbered, numbers = list(paths), count(2)
    while any(x.exists() or any(_is_same(x, other) for other in reserved) for x in numbered):
        number = next(numbers)
        numbered = [path.with_stem(f"{path.stem}-{number}") for path in paths]
    return numbered


def save_table(
    path: Path, header: Sequence[str], rows: "Sequence[Sequence[object]] | pd.DataFrame"
) -> None:
    """Write a table, so that a later command can tell whether anyone has edited it."""
    with replacing(path) as file:
        write_table(file, header, rows)
    with suppress(OSError):  # Without a cache, every table counts as the user's.
        receipt = _receipt(path)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def _receipt(table: Path) -> Path:
    """Return the empty file that shows a command to have written a table with these contents."""
    return Path(user_cache_dir("ssbrl"), "tables", hashlib.sha256(table.read_bytes()).hexdigest())


def _is_same(path: Path, other: Path) -> bool:
    is_linked = path.exists() and other.exists() and path.samefile(other)
    return is_linked or path.resolve() == other.resolve()


def _holds_only_results(option: str, path: Path) -> bool:
    if not path.stat().st_size:
        return True
    if option == "--plot":
        return plots.CREDIT.encode() in path.read_bytes()
    if option == "--table":
        return os.path.exists(_receipt(path))
    with suppress(ValueError, KeyError):  # No command wrote it.
        return _is_trained(path)
    return False


def _is_trained(path: Path) -> bool:
    """Say whether a file holds an agent or a policy, and not data or a run to resume."""
    tree = archive.read(path)
    data = ("Transitions", "Preference", "Priorities")
    return "run" not in tree and tree["object"]["$object"] not in data
