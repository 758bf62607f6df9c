"""A judge's verdicts, and the file of comparisons that keeps them safe."""

import csv
import io
import json
import os
import re
import threading
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.io.archive import PathLike, Tree, writable
from ssbrl.io.tables import inert, last_row_start, parse_table, text_of, tidy
from ssbrl.readers.comparisons import SIDES, UNANSWERED, single_comparisons

# An outcome, as it is remembered: the position of its label, or its features.
Key: TypeAlias = int | tuple[float, ...]
Verdict: TypeAlias = tuple[Key, Key, int]  # left, right, and how the left fared: a key of _WORDS

_MARK = "\ufeff".encode()  # by which Excel knows UTF-8
_STORABLE = re.compile(r"[^\0\ud800-\udfff]+")
_WORDS = {1: "left", 0: "tie", -1: "right", UNANSWERED: "no answer"}
_SPELLINGS = (str.lower, str.upper, str.title)  # A label may itself be called left, right or tie.
# Verdicts arrive in a judge's worker threads. The lock is here so that Verdicts can be pickled.
_changing = threading.RLock()


class Verdicts:
    """Verdicts in the order of their arrival. They are only ever added to.

    labels: the outcomes, or None where they are known by their features.
    path: the file, or None.
    """

    def __init__(self, labels: Sequence[Hashable] | None, path: PathLike | None) -> None:
        self._names = None if labels is None else [_as_read(str(label)) for label in labels]
        self._all: list[Verdict] = []
        self._arrays = np.zeros(0), np.zeros(0), np.zeros(0, int)  # of those read so far
        self._path = None if path is None else writable(path).absolute()
        self._places, self._width, self._separator = [0, 1, 2], len(SIDES), ","
        self._size = -1  # of the file, when it last held exactly these verdicts
        names = self._names or []
        if path is not None and len(set(filter(_STORABLE.fullmatch, names))) < len(names):
            raise ValueError(
                "To be kept in a file, each label needs a text of its own, which is not blank and "
                f"holds no NUL or surrogate, but they are {checks.listing(names)}. Rename them."
            )
        self.reconcile()

    def __len__(self) -> int:
        return len(self._all)

    def arrays(self) -> tuple[Floats, Floats, Ints]:
        """Return the left and right keys, [verdicts] or [verdicts, features], and the signs."""
        known = self._arrays
        if fresh := self._all[len(known[2]) :]:
            parts = zip(known, map(np.array, zip(*fresh, strict=True)), strict=True)
            left, right, signs = (np.concatenate([x, y]) if len(x) else y for x, y in parts)
            self._arrays = left, right, signs
        return self._arrays

    def answered(self) -> tuple[Floats, Floats, Ints]:
        """Return the same, without the calls that got no answer."""
        left, right, signs = self.arrays()
        kept = signs != UNANSWERED
        return left[kept], right[kept], signs[kept]

    def append(self, left: Key, right: Key, sign: int) -> None:
        """Add a verdict, which is on disk by the time that this returns."""
        with _changing:
            size, self._size = self._size, -1
            self._all.append((left, right, sign))
            # Short of the true size if another program has written meanwhile, and so read again.
            self._size = size + self._write(self._all[-1:])

    def reconcile(self) -> None:
        """Give memory and the file each what only the other has, if the file has changed."""
        with _changing:
            if self._path and not (self._path.exists() and self._path.stat().st_size == self._size):
                filed = self._read(self._path)
                self._all += _lacking(self._all, filed)
                self._size = self._path.stat().st_size + self._write(_lacking(filed, self._all))

    def check_width(self, width: int) -> None:
        """Refuse features of another length than those of the verdicts so far."""
        if self._all and width != (known := np.size(self._all[0][0])):
            raise ValueError(
                f"features gives {width} numbers, but the verdicts so far have {known}. Use the "
                "function that they were made with, or start again with another path."
            )

    def without_file(self) -> Self:
        """Return a copy that never writes."""
        twin = copy(self)
        vars(twin).update(_all=list(self._all), _path=None)
        return twin

    def get_state(self) -> Tree:
        left, right, signs = self.arrays()
        return {"names": self._names, "left": left, "right": right, "signs": signs}

    def set_state(self, state: Tree) -> None:
        names = state["names"]
        if (names is None) != (self._names is None):
            raise ValueError("Of the saved Judge and this one, only one has labels.")
        if names is None:
            sides = [list(map(tuple, state[side].tolist())) for side in ("left", "right")]
        else:
            keys = range(len(names)) if names == self._names else self._keys(names, "The agent")
            sides = [[keys[at] for at in state[side].tolist()] for side in ("left", "right")]
        with _changing:
            self.reconcile()
            self._all += _lacking(self._all, zip(*sides, state["signs"].tolist(), strict=True))
            self._size = -1
            self.reconcile()

    def _read(self, path: Path) -> list[Verdict]:
        data = path.read_bytes() if path.exists() else b""
        if self._row(SIDES).startswith(data.removeprefix(_MARK)) or _MARK.startswith(data):
            self._places, self._width, self._separator = [0, 1, 2], len(SIDES), ","
            path.write_bytes(_MARK + self._row(SIDES))
            return []
        try:
            return self._parsed(data, path)
        except ValueError as error:
            whole = last_row_start(data)
            if not 0 < whole < len(data):
                raise
            try:
                filed = self._parsed(data[:whole], path)
            except ValueError:
                raise error from None
            if not self._is_half_a_row(torn := data[whole:].decode(errors="ignore")):
                raise
        warnings.warn(f"{path} ended in half a row, which is dropped: {torn!r}", stacklevel=2)
        os.truncate(path, whole)
        return filed

    def _is_half_a_row(self, text: str) -> bool:
        """Say whether text is the start of a row that this judge could have been writing."""
        *whole, last = next(csv.reader([text], delimiter=self._separator), None) or [""]
        names = [inert(name) for name in self._names or ()]
        words = [spelt(word) for word in _WORDS.values() for spelt in _SPELLINGS]
        options = dict(zip(self._places, (names, names, words), strict=True))

        def fits(place: int, cell: str) -> bool:
            if not (known := options.get(place, [""])):  # A vector of features stands here.
                return cell[:1] in "["
            return cell in known if place < len(whole) else any(x.startswith(cell) for x in known)

        return all(fits(place, cell) for place, cell in enumerate([*whole, last]))

    def _parsed(self, data: bytes, path: Path) -> list[Verdict]:
        table = parse_table(text_of(data, path), path, SIDES, may_be_empty=True)
        places = [table.find(name) for name in SIDES]
        if None in places or table.find("count") is not None:
            raise ValueError(
                f"{path} must have one verdict a row, in the columns left, right and winner, but "
                f"its header is {checks.listing(table.header)}. Choose another path."
            )
        self._places = [place for place in places if place is not None]
        self._width, self._separator = len(table.header), table.separator
        if not len(table):
            return []
        pairs, signs = single_comparisons(table, dict(zip(SIDES, self._places, strict=True)))
        left, right = (self._keys(side.tolist(), str(path)) for side in pairs.T)
        return list(zip(left, right, signs.tolist(), strict=True))

    def _keys(self, texts: list[str], source: str) -> list[Key]:
        known = {name: place for place, name in enumerate(self._names or ())}
        keys: list[Key] = []
        for text in texts:
            try:
                keys.append(known[_as_read(text)] if known else tuple(map(float, json.loads(text))))
            except (KeyError, TypeError, ValueError):
                wanted = "among the Judge's labels" if known else "a list of features"
                raise ValueError(
                    f"{source} has verdicts on {text[:80]!r}, which is not {wanted}. Give the "
                    "Judge the labels that they were made with, or start again with another path."
                ) from None
        return keys

    def _write(self, verdicts: Iterable[Verdict]) -> int:
        """Append to the file, and return by how many bytes it grew."""
        if self._path is None:
            return 0
        rows = b"".join(self._row(self._cells(*verdict)) for verdict in verdicts)
        with open(self._path, "a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            written = file.write(rows if file.read(1) in b"\r\n" else b"\n" + rows)
            file.flush()
            os.fsync(file.fileno())
        return written

    def _cells(self, left: Key, right: Key, sign: int) -> list[str]:
        names = self._names or []
        pair = [names[key] if isinstance(key, int) else json.dumps(key) for key in (left, right)]
        spellings = (spelt(_WORDS[sign]) for spelt in _SPELLINGS)
        return [*map(inert, pair), next(word for word in spellings if word not in pair)]

    def _row(self, cells: Sequence[str]) -> bytes:
        """Return a line of the file. The quotes let half a row be told from a whole one."""
        placed, line = dict(zip(self._places, cells, strict=True)), io.StringIO()
        writer = csv.writer(line, delimiter=self._separator, quoting=csv.QUOTE_ALL)
        writer.writerow(placed.get(place, "") for place in range(self._width))
        return line.getvalue().encode()


def _as_read(name: str) -> str:
    """Return a name as it comes back from a file."""
    return tidy(re.sub(r"\r\n?", "\n", name))


def _lacking(held: Iterable[Verdict], offered: Iterable[Verdict]) -> list[Verdict]:
    """Return the offered verdicts that are not held, in order. Equal verdicts count separately."""
    spare, lacking = Counter(held), []
    for verdict in offered:
        spare[verdict] -= 1
        if spare[verdict] < 0:
            lacking.append(verdict)
    return lacking
