"""The progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_open_bar: ContextVar[Any] = ContextVar("open_bar", default=None)


@contextmanager
def progress_bar(shown: bool | None, unit: str, *, total: int, done: int = 0) -> Iterator[Any]:
    """Yield a tqdm bar, which unless told otherwise is shown only on a terminal."""
    from tqdm.auto import tqdm

    hidden = not (sys.stderr.isatty() if shown is None else shown)
    is_long = total >= 10_000
    with tqdm(
        total=total, initial=done, unit=f" {unit}", unit_scale=is_long, disable=hidden
    ) as bar:
        token = _open_bar.set(bar)
        try:
            yield bar
        finally:
            _open_bar.reset(token)


def show_stage(stage: str) -> None:
    """Say beside the innermost bar, if there is one, what a long step is busy with."""
    if (bar := _open_bar.get()) is not None:
        bar.set_description_str(stage)
