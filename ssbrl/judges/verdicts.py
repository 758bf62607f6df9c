"""A judge's verdicts in memory, which agree with its file if it has one."""

import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from typing import Self

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.io.archive import PathLike, Tree
from ssbrl.judges.verdict_file import Key, Verdict, VerdictFile, as_read, keys_named
from ssbrl.readers.comparisons import UNANSWERED

# Verdicts arrive in a judge's worker threads. The lock is here so that Verdicts can be pickled.
_changing = threading.RLock()


class Verdicts:
    """Verdicts in the order of their arrival. They are only ever added to.

    labels: the outcomes, or None where they are known by their features.
    path: the file, or None.
    """

    def __init__(self, labels: Sequence[Hashable] | None, path: PathLike | None) -> None:
        self._names = None if labels is None else [as_read(str(label)) for label in labels]
        self._all: list[Verdict] = []
        self._arrays = np.zeros(0), np.zeros(0), np.zeros(0, int)  # of those read so far
        self._file = None if path is None else VerdictFile(path, self._names or ())
        self._size = -1  # of the file, when it last held exactly these verdicts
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
            if self._file:  # If another program has written too, this falls short of the true size.
                self._size = size + self._file.append(self._all[-1:])

    def reconcile(self) -> None:
        """Give memory and the file each what only the other has, if the file has changed."""
        with _changing:
            file = self._file
            if file and not (file.path.exists() and file.path.stat().st_size == self._size):
                filed = file.read()
                self._all += _lacking(self._all, filed)
                self._size = file.path.stat().st_size + file.append(_lacking(filed, self._all))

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
        vars(twin).update(_all=list(self._all), _file=None)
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
            own = self._names or []
            keys = range(len(own)) if names == own else keys_named(names, own, "The agent")
            sides = [[keys[at] for at in state[side].tolist()] for side in ("left", "right")]
        with _changing:
            self.reconcile()
            self._all += _lacking(self._all, zip(*sides, state["signs"].tolist(), strict=True))
            self._size = -1
            self.reconcile()


def _lacking(held: Iterable[Verdict], offered: Iterable[Verdict]) -> list[Verdict]:
    """Return the offered verdicts that are not held, in order. Equal verdicts count separately."""
    spare, lacking = Counter(held), []
    for verdict in offered:
        spare[verdict] -= 1
        if spare[verdict] < 0:
            lacking.append(verdict)
    return lacking
