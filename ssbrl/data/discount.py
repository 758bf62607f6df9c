"""The discount of a log that was given none.

Every reward counts in full wherever the total is plainly bounded, since any other discount is a
preference for haste that nobody stated.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats
from ssbrl.data.counts import Counts
from ssbrl.data.transitions import Transitions

FOR_ENDLESS_PLAY = 0.95
# A choice that never ended is believed not to, once its tries add up to this many episodes (the
# rule of three), or to this share of the log.
EPISODES_TO_BELIEVE, SHARE_TO_BELIEVE = 3, 0.1
MOST_SWEEPS = 1_000


class Discount(NamedTuple):
    """value: 1; FOR_ENDLESS_PLAY; or None, where it is the user's to give.

    reason: a clause that can follow "since".
    """

    value: float | None
    reason: str


def default_discount(log: Transitions) -> Discount:
    """Return the discount that a log calls for, whatever its own is."""
    if not log.terminated.any():
        return Discount(FOR_ENDLESS_PLAY, "nothing in the log ends")
    if not log.rewards[~log.terminated].any():
        return Discount(1.0, "episodes pay only at their end")
    if has_one_length(log):
        return Discount(1.0, "episodes have one length")
    if not log.is_countable:
        return Discount(None, "episodes pay as they go, and a policy might make them last for ever")
    if _has_paying_loop(log):
        return Discount(FOR_ENDLESS_PLAY, "the log shows a loop that pays for ever")
    return Discount(1.0, "episodes end, and the log shows no loop that pays for ever")


def has_one_length(log: Transitions) -> bool:
    """Say whether several episodes end, all after as many steps, and none is cut off later."""
    if log.episodes is None:
        return False
    lengths = log.by_episode.lengths
    whole = lengths[log.terminated[log.by_episode.last]]
    return len(whole) > 1 and bool(whole.min() == lengths.max())


def _has_paying_loop(log: Transitions) -> bool:
    """Say whether either player could gain without end, by choices that were tried enough.

    Each reward counts for two standard errors less than its mean.
    """
    counts = log.counts
    is_random = len(counts.successors) > len(counts.choices)
    enough = min(EPISODES_TO_BELIEVE / log.terminated.mean(), SHARE_TO_BELIEVE * len(log))
    inside = counts.graph.end_components(counts.tries >= (enough if is_random else 0)).inside
    errors = np.sqrt(counts.scatter) / counts.tries
    signs = (1,) if log.opponent_space is None else (1, -1)
    return any(_gains(counts, inside, sign * counts.rewards - 2 * errors) for sign in signs)


def _gains(counts: Counts, inside: Bools, rewards: Floats) -> bool:
    """Say whether some loop of the choices `inside` [m] has a mean reward above 0.

    No loop gains more a step than the most by which a sweep raises a value (Odoni, 1969).
    """
    if not inside.any():
        return False
    onward, rewards = counts.onward[inside], rewards[inside]
    states, firsts = np.unique(counts.owners[inside], return_index=True)
    values = np.zeros(len(counts.states))
    for _ in range(MOST_SWEEPS):
        rises = np.maximum.reduceat(rewards + onward @ values, firsts) - values[states]
        if rises.max() <= 1e-6 * np.abs(rewards).max():
            return False
        if rises.min() > 0:
            break
        values[states] += rises / 2  # Half steps settle on a periodic loop too.
    return True
