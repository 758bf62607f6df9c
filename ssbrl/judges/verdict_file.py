"""A judge's file: one verdict a row, in the columns left, right and winner.

People may add rows, and a spreadsheet may change its layout, which later rows then follow. An
outcome is written as its label, or as its features in JSON. A last row that was only half written
is dropped, but only if this judge could have been writing it.
"""

import csv
import io
import json
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ssbrl import checks
from ssbrl.io.archive import PathLike, writable
from ssbrl.io.tables import inert, parse_table, text_of, tidy
from ssbrl.readers.comparisons import SIDES, UNANSWERED, single_comparisons

# An outcome, as it is remembered: the position of its label, or its features.
Key: TypeAlias = int | tuple[float, ...]
Verdict: TypeAlias = tuple[Key, Key, int]  # left, right, and how the left fared: a key of _WORDS

_MARK = "\ufeff".encode()  # by which Excel knows UTF-8
_STORABLE = re.compile(r"[^\0\ud800-\udfff]+")
_QUOTED_CELLS = re.compile(rb'(?:"(?:[^"]|"")*+(?:"[,;\t]?|\Z))+')
_WORDS = {1: "left", 0: "tie", -1: "right", UNANSWERED: "no answer"}
_SPELLINGS = (str.lower, str.upper, str.title)  # A label may itself be called left, right or tie.


class VerdictFile:
    """names: the labels' texts, or none where outcomes are known by their features."""

    def __init__(self, path: PathLike, names: Sequence[str]) -> None:
        self.path, self._names = writable(path).absolute(), names
        self._places, self._width, self._separator = [0, 1, 2], len(SIDES), ","
        if len(set(filter(_STORABLE.fullmatch, names))) < len(names):
            raise ValueError(
                "To be kept in a file, each label needs a text of its own, which is not blank and "
                f"holds no NUL or surrogate, but they are {checks.listing(names)}. Rename them."
            )

    def read(self) -> list[Verdict]:
        """Return the verdicts. A file that has no whole header yet is given one."""
        path = self.path
        data = path.read_bytes() if path.exists() else b""
        if self._row(SIDES).startswith(data.removeprefix(_MARK)) or _MARK.startswith(data):
            self._places, self._width, self._separator = [0, 1, 2], len(SIDES), ","
            path.write_bytes(_MARK + self._row(SIDES))
            return []
        try:
            return self._parsed(data)
        except ValueError as error:
            whole = _last_row_start(data)
            if not 0 < whole < len(data):
                raise
            try:
                filed = self._parsed(data[:whole])
            except ValueError:
                raise error from None
            if not self._is_half_a_row(torn := data[whole:].decode(errors="ignore")):
                raise
        warnings.warn(f"{path} ended in half a row, which is dropped: {torn!r}", stacklevel=2)
        os.truncate(path, whole)
        return filed

    def append(self, verdicts: Iterable[Verdict]) -> int:
        """Write verdicts to the disk, and return by how many bytes the file grew."""
        rows = b"".join(self._row(self._cells(*verdict)) for verdict in verdicts)
        with open(self.path, "a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            written = file.write(rows if file.read(1) in b"\r\n" else b"\n" + rows)
            file.flush()
            os.fsync(file.fileno())
        return written

    def _is_half_a_row(self, text: str) -> bool:
        """Say whether text is the start of a row that this judge could have been writing."""
        *whole, last = next(csv.reader([text], delimiter=self._separator), None) or [""]
        names = [inert(name) for name in self._names]
        words = [spelt(word) for word in _WORDS.values() for spelt in _SPELLINGS]
        options = dict(zip(self._places, (names, names, words), strict=True))

        def fits(place: int, cell: str) -> bool:
            if not (known := options.get(place, [""])):  # A vector of features stands here.
                return cell[:1] in "["
            return cell in known if place < len(whole) else any(x.startswith(cell) for x in known)

        return all(fits(place, cell) for place, cell in enumerate([*whole, last]))

    def _parsed(self, data: bytes) -> list[Verdict]:
        path = self.path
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
        left, right = (keys_named(side.tolist(), self._names, str(path)) for side in pairs.T)
        return list(zip(left, right, signs.tolist(), strict=True))

    def _cells(self, left: Key, right: Key, sign: int) -> list[str]:
        names = self._names
        pair = [names[key] if isinstance(key, int) else json.dumps(key) for key in (left, right)]
        spellings = (spelt(_WORDS[sign]) for spelt in _SPELLINGS)
        return [*map(inert, pair), next(word for word in spellings if word not in pair)]

    def _row(self, cells: Sequence[str]) -> bytes:
        """Return a line of the file. The quotes let half a row be told from a whole one."""
        placed, line = dict(zip(self._places, cells, strict=True)), io.StringIO()
        writer = csv.writer(line, delimiter=self._separator, quoting=csv.QUOTE_ALL)
        writer.writerow(placed.get(place, "") for place in range(self._width))
        return line.getvalue().encode()


def keys_named(texts: list[str], names: Sequence[str], source: str) -> list[Key]:
    """Return the outcomes that some texts stand for, in the source that an error names."""
    known = {name: place for place, name in enumerate(names)}
    keys: list[Key] = []
    for text in texts:
        try:
            keys.append(known[as_read(text)] if known else tuple(map(float, json.loads(text))))
        except (KeyError, TypeError, ValueError):
            wanted = "among the Judge's labels" if known else "a list of features"
            raise ValueError(
                f"{source} has verdicts on {text[:80]!r}, which is not {wanted}. Give the "
                "Judge the labels that they were made with, or start again with another path."
            ) from None
    return keys


def as_read(name: str) -> str:
    """Return a name as it comes back from a file."""
    return tidy(re.sub(r"\r\n?", "\n", name))


def _last_row_start(data: bytes) -> int:
    """Return where a last row that lacks its line ending starts, or else the length."""
    start = end = quotes = 0
    for line in data.splitlines(keepends=True):
        end, quotes = end + len(line), quotes + line.count(b'"')
        if quotes % 2 == 0 and line.endswith((b"\r", b"\n")):
            start = end
    # Several lines are one row only if every cell is in quotes. Otherwise a quote was left open.
    is_one_row = b"\n" not in data[start:] or _QUOTED_CELLS.fullmatch(data, start)
    return start if is_one_row else len(data)
