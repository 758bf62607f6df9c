"""When fitted Q-iteration should stop.

Its targets have converged when they change by little beside the noise, or only jitter as they are
refitted. Where caution is called for, each backup also adds the regressions' errors to those of the
last, until the policy gets worse. So the more caution, the larger the change at which it stops.
"""

import numpy as np

from ssbrl.aliases import Floats

LITTLE_CHANGE = 0.05  # as a share of the noise
EARLY_CHANGE = 3.0  # times the caution, likewise
JITTER = 1.2  # Two changes add up to twice one in a drift, and to about one in jitter.


def change_in(targets: list[Floats], steps: int = 1) -> float:
    """Return how far the last targets have moved. A shift of them all would change no policy."""
    return float(np.std(targets[-1] - targets[-1 - steps]))


def have_converged(targets: list[Floats], noise: float, caution: float) -> bool:
    """Say whether to stop, given the targets of the last two or three iterations."""
    change = change_in(targets)
    if change <= LITTLE_CHANGE * noise:
        return True
    if len(targets) < 3:
        return False
    is_jitter = change_in(targets, 2) <= JITTER * change
    return is_jitter or change <= min(EARLY_CHANGE * caution, 1) * noise
