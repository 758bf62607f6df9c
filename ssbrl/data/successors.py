"""What followed each row of a log that has no next observations.

Each row leads to the next of its episode. The last row of an episode that was cut off has none, yet
is known not to have ended. To drop it, and keep the rows that did end, would make endings seem too
common. So it borrows the successor of a similar row that went on (hot-deck imputation).
"""

import numpy as np

from ssbrl.aliases import Bools, Column, Floats, Ints
from ssbrl.data.episodes import Episodes

MOST_DONORS = 2_000  # for each action, among which the nearest is sought


def successor_rows(episodes: Episodes, truncated: Bools, states: Column, choices: Ints) -> Ints:
    """Return [n], the row whose observation followed each row; for an ending, its own.

    states: [n] numbers, or points [n, ...].
    choices: [n], a number for both players' actions.
    """
    if truncated.all():
        raise ValueError("No row terminates or has a later one, so none is a transition.")
    following = episodes.following
    cut, went_on = np.flatnonzero(truncated), np.flatnonzero(~episodes.is_last)
    if len(cut) and len(went_on):
        donors_of = _matching if states.ndim == 1 else _nearest
        following[cut] = following[donors_of(cut, went_on, states, choices)]
    return following


def _matching(cut: Ints, went_on: Ints, states: Ints, choices: Ints) -> Ints:
    """Return a random donor with the same state and choice, or else the same state, or any."""
    rng = np.random.default_rng(0)
    donors = rng.choice(went_on, len(cut))
    for keys in (states, states * (choices.max() + 1) + choices):
        pool = went_on[np.argsort(keys[went_on], kind="stable")]
        low, high = (np.searchsorted(keys[pool], keys[cut], x) for x in ("left", "right"))
        donors[low < high] = pool[rng.integers(low[low < high], high[low < high])]
    return donors


def _nearest(cut: Ints, went_on: Ints, points: Floats, choices: Ints) -> Ints:
    """Return the nearest donor with the same choice, in standard deviations, or else any."""
    from scipy.spatial import KDTree

    rng = np.random.default_rng(0)
    donors = rng.choice(went_on, len(cut))
    known = np.ma.masked_invalid(points.reshape(len(points), -1))
    scaled = ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0)
    for choice in np.intersect1d(choices[cut], choices[went_on]):
        pool = rng.permutation(went_on[choices[went_on] == choice])[:MOST_DONORS]
        own = choices[cut] == choice
        donors[own] = pool[KDTree(scaled[pool]).query(scaled[cut[own]])[1]]
    return donors
