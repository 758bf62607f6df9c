"""Showing what came from a user's file: names, and the warnings that reading it raised."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


def shown(name: object) -> str:
    """Return a name for one line of a terminal, with any control characters spelt out."""
    return "".join(
        c if c >= " " and not "\x7f" <= c <= "\x9f" else repr(c)[1:-1] for c in str(name)
    )


def escape_what_cannot_be_printed() -> None:
    """Keep a name from ending the command where the output's encoding lacks its letters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.simplefilter("default", RuntimeWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
        yield
