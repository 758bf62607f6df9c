"""What a judge's `ask` may return."""

from typing import Any

import numpy as np

from ssbrl.preferences.relation import Outcome
from ssbrl.readers.comparisons import UNANSWERED

# `ask` is refused if, after so many calls, one side has so many wins and the other has none.
ONE_SIDED_CALLS, ONE_SIDED_WINS = 50, 12


def sign_of(answer: Any, x: Outcome, y: Outcome) -> int:
    """Return 1, 0 or -1 as x fared against y, or UNANSWERED."""
    if answer is None:
        return UNANSWERED
    if isinstance(answer, bool | np.bool_):
        return 1 if answer else -1
    try:
        # Text is refused even where it holds a number: "2" would mean the second outcome.
        return int(np.sign(np.nan if isinstance(answer, str | bytes) else float(answer)))
    except (TypeError, ValueError):
        raise ValueError(
            f"ask must return a number, not NaN, but gave {answer!r} for {x!r} and {y!r}. Return "
            "1 if the first wins, -1 if the second does, 0 for a tie and None for no answer."
        ) from None


def check_both_sides_win(signs: list[int], *, is_last: bool) -> None:
    """Refuse answers that cannot be verdicts on pairs in random order.

    is_last: whether the budget is gone, so that no more will come.
    """
    calls = len(signs)
    is_time = is_last or calls >= ONE_SIDED_CALLS
    if is_time and -1 not in signs and signs.count(1) >= ONE_SIDED_WINS:
        raise ValueError(
            f"In {calls} calls ask never returned a negative number, though each pair came in "
            "random order. It must be positive if the first wins and negative if the second "
            "does: for a chance p return p - 0.5, and for the winner's place, 0 or 1, return "
            "place == 0. Then build a new Judge, and if it has a path, delete these verdicts."
        )
