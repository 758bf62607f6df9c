"""Logs with a known best action, on which a learner of values can go wrong."""

import numpy as np
from scipy.special import expit

import ssbrl


def long_way(steps, discount=0.99):
    """Action 1 leads along a line to a reward of 100. Action 0 stops, and pays 2."""
    states, actions = np.divmod(np.arange(2 * steps), 2)
    is_last = states == steps - 1
    columns = (states, actions, np.where(actions, 100 * is_last, 2), states + ~is_last)
    return ssbrl.Transitions(*columns, terminated=is_last | (actions == 0), discount=discount)


def confounded(is_countable, rows=20_000, seed=0):
    """Action 1 adds 0.3, but went mostly to the ill, of whose illness the log shows little."""
    rng = np.random.default_rng(seed)
    illness = rng.normal(size=rows)
    chances = expit(2 * illness).clip(0.1, 0.9)
    treated = rng.random(rows) < chances
    shown = (illness > 0) + (0 if is_countable else rng.normal(scale=0.1, size=rows))
    return ssbrl.Transitions(
        *(shown, treated.astype(int), 0.3 * treated - 2 * illness + rng.normal(size=rows), shown),
        terminated=np.ones(rows),
        probabilities=np.where(treated, chances, 1 - chances),
    )
