"""Recognising the log that a policy was learnt from, so that it does not also judge the policy.

A log is known by its fingerprint. If its steps hardly ever repeat, a few of them mark it too: those
with the least hashes (Broder, 1997). So it is known in another order, in part, or within another.
"""

from collections.abc import Sequence

import numpy as np

from ssbrl.aliases import Ints
from ssbrl.data import Transitions
from ssbrl.data.observations import keys_of
from ssbrl.policies import PolicyLike

MARKED_STEPS, FEWEST_SHARED = 32, 3
# With more repeats, or too few steps to show them, an unrelated log could hold the same steps.
MOST_REPEATED, FEWEST_STEPS = 0.001, 100


def marks_of(log: Transitions) -> list[str]:
    """Return what a learner of this log adds to its `learnt_from`."""
    hashes = np.unique(_hashes(log))
    is_distinctive = len(hashes) >= max((1 - MOST_REPEATED) * len(log), FEWEST_STEPS)
    return [log.fingerprint(), *map(_mark, hashes[: MARKED_STEPS * is_distinctive].tolist())]


def check_unseen(log: Transitions, policies: Sequence[PolicyLike]) -> None:
    marks = {mark for each in policies for mark in getattr(each, "learnt_from", ())}
    if not marks:
        return
    shared = marks.intersection(map(_mark, np.unique(_hashes(log)).tolist()))
    if len(shared) >= FEWEST_SHARED or log.fingerprint() in marks:
        raise ValueError(
            "This policy was learnt from steps of this log, whose luck would count as its skill. "
            "Use cross_validate(agent, log); or train on one part of log.split, and score the "
            "other."
        )


def _mark(number: int) -> str:
    return f"step {number:x}"


def _hashes(log: Transitions) -> Ints:
    """Return [n]: a number for each step's observation, action and reward."""
    observed = log.states if log.is_countable else log.points
    return keys_of(np.column_stack([observed, log.action_numbers, log.rewards]))
