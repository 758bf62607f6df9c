"""The progress bar."""

import sys
from typing import Any


def progress_bar(shown: bool | None, unit: str, *, total: int, done: int = 0) -> Any:
    """Return a tqdm bar, which unless told otherwise is shown only on a terminal."""
    from tqdm.auto import tqdm

    hidden = not (sys.stderr.isatty() if shown is None else shown)
    return tqdm(
        total=total, initial=done, unit=f" {unit}", unit_scale=total >= 10_000, disable=hidden
    )
