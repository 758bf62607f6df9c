"""Printing for people."""

import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns: the first to the left, the rest to the right, floats to 4 places."""
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(len(cell) for cell in column) for column in zip(*cells, strict=True)]
    for first, *others in cells:
        rest = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))
        print("  ".join([first.ljust(widths[0]), *rest]).rstrip())


def shown(name: object) -> str:
    """Return a name for one line of a terminal, with any control characters spelt out."""
    return "".join(
        c if c >= " " and not "\x7f" <= c <= "\x9f" else repr(c)[1:-1] for c in str(name)
    )


def shortened(name: str, most: int) -> str:
    """Return a name without its middle, if it is long: versions often differ only at the end."""
    name, half = shown(name), most // 2
    return name if len(name) <= most else f"{name[:half]}…{name[1 - half :]}"


@contextmanager
def for_people() -> Iterator[None]:
    """Print warnings as plain notes, and escape the letters that the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.simplefilter("default", RuntimeWarning)
        # Matplotlib warns once for each letter that its font lacks, and draws a box for it.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
        yield


def _cell(value: object) -> str:
    return f"{round(value, 4) + 0.0:.4f}" if isinstance(value, float) else str(value)
