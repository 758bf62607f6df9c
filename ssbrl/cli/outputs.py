"""Where a command writes, so that nothing of the user's is lost.

A file is replaced only if the command was told its name, and it holds only what a command wrote.
Otherwise the new file gets a number: ward-policy-2.csv.
"""

import csv
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from ssbrl import plots
from ssbrl.io import archive
from ssbrl.io.archive import PathLike, writable
from ssbrl.io.tables import as_written, key


def output_paths(
    told: Mapping[str, PathLike | None],
    defaults: Mapping[str, PathLike],
    inputs: Mapping[str, PathLike | None],
    *,
    filled: Collection[str] = (),
) -> dict[str, Path]:
    """Return where to write for each option that is told a name or has a default.

    told, defaults: by option, which is --save, --plot or --table.
    inputs: the files that the command reads, each under the words that an error calls it by.
    filled: the columns of the table that the command fills in. Any other is the user's.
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
        if path.exists() and not _holds_only_results(option, path, filled):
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


def _is_same(path: Path, other: Path) -> bool:
    is_linked = path.exists() and other.exists() and path.samefile(other)
    return is_linked or path.resolve() == other.resolve()


def _holds_only_results(option: str, path: Path, filled: Collection[str]) -> bool:
    if not path.stat().st_size:
        return True
    if option == "--plot":
        return plots.CREDIT.encode() in path.read_bytes()
    with suppress(ValueError, KeyError, csv.Error):  # No command wrote it.
        return _is_trained(path) if option == "--save" else _is_untouched(path, filled)
    return False


def _is_trained(path: Path) -> bool:
    """Say whether a file holds an agent or a policy, and not data or a run to resume."""
    tree = archive.read(path)
    return "run" not in tree and tree["object"]["$object"] not in ("Transitions", "Preference")


def _is_untouched(path: Path, filled: Collection[str]) -> bool:
    """Say whether a table is as `write_table` left it, with nothing in the user's columns."""
    with open(path, encoding="utf-8", newline="") as file:
        # A spreadsheet drops the mark or the quotes. Text outside quotes raises a ValueError.
        if file.read(1) != "\N{BYTE ORDER MARK}":
            return False
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    is_own = [key(as_written(str(title))) in map(key, filled) for title in header]
    return all(own or cell == "" for row in rows for own, cell in zip(is_own, row, strict=True))
