"""The exceptions that callers may want to catch by name. Other bad input is a ValueError."""

from typing import Any


class ConvergenceError(RuntimeError):
    """A solver stopped short of its tolerance.

    message: says why.
    solution: the best that it found.
    """

    def __init__(self, message: str, *, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class NoModelError(ValueError):
    """An exact answer was asked of an env whose model cannot be had."""
