"""What a row is fitted to: its reward, and the best that can be had from where it led.

    target = reward + discount x (V' + trace x (target' - Q'))

A prime marks the episode's next row. This is Q(lambda) with off-policy corrections (Harutyunyan et
al. 2016). A trace of 0 gives plain fitted Q-iteration. A trace of 1 gives the logged return, with
the regret V' - Q' of each later action given back (Murphy 2003). That is noisier, but needs no
Markov state, so it is used where the log shows that the state hides what an action did. Where an
episode was cut off there is no next row, and V' stands in for the rest.

Where states cannot be counted, the regressions' errors add up along an episode, and a maximum seeks
them out. So V' counts a gain over the logger only beyond a margin of caution x noise. Caution, from
0 to 1, grows as the horizon over the root of the rows, like the penalty of Jin et al. (2021). It
also shortens the first targets: without it they are the logged returns, and with it in full they
fade as the trace does.
"""

import math

import numpy as np
from scipy import sparse

from ssbrl.agents.fitted.advantages import offered
from ssbrl.agents.fitted.regressions import Fit, Regressions
from ssbrl.aliases import Floats, Ints
from ssbrl.data import Transitions
from ssbrl.estimation.markov import EARNED, LAST_ACTION, telling_past
from ssbrl.policies.minimax import minimax
from ssbrl.solvers.linear import solve_chain

MOST_PAYOFFS = 10**6  # that are held at once
TRACE = 0.5
CAUTION = 3.0  # times the horizon, over the root of the number of rows


class Targets:
    """The targets [n] of a log's rows, for any rewards."""

    def __init__(self, log: Transitions, discount: float, regressions: Regressions) -> None:
        self._log, self._discount, self._regressions = log, discount, regressions
        self._onward = np.flatnonzero(~log.terminated)
        self._trace = 1.0 if telling_past(log) in (LAST_ACTION, EARNED) else TRACE
        rows = np.arange(len(log))
        self._following = rows if log.episodes is None else log.by_episode.following
        self._has_next = self._following != rows
        horizon = len(log) / np.sum(~self._has_next)
        horizon = min(horizon, 1 / (1 - discount)) if discount < 1 else horizon
        self.caution = 0 if log.is_countable else min(CAUTION * horizon / np.sqrt(len(log)), 1)

    def first(self, rewards: Floats) -> Floats:
        """Return the logged returns, which need no fit."""
        return self._summed(rewards, (1 - self.caution * (1 - TRACE)) * self._has_next)

    def after(self, rewards: Floats, fit: Fit) -> Floats:
        """Return the targets under a fit of the last ones."""
        best, logged = np.zeros((2, len(rewards)))
        batch = MOST_PAYOFFS // math.prod(fit.advantages.sizes) + 1
        for at in range(0, len(self._onward), batch):
            rows = self._onward[at : at + batch]
            best[rows], logged[rows] = self._next_values(rows, fit)
        weights = self._regressions.weights[self._following]
        traces = self._has_next * np.minimum(self._trace * weights, 1)
        return self._summed(rewards + self._discount * (best - traces * logged), traces)

    def _next_values(self, rows: Ints, fit: Fit) -> tuple[Floats, Floats]:
        """Return V' and Q' for some rows that do not end."""
        log, points, following = self._log, self._log.next_points[rows], self._following[rows]
        masks = [None if x is None else x[rows] for x in (log.next_masks, log.next_opponent_masks)]
        q, supported = fit.advantages.payoffs(points)
        # The mean is the logger's, so the payoffs are measured from the logger's too.
        usual = (q * self._regressions.logged_chances(points, masks)).sum(axis=(1, 2))
        level = fit.means.of_rows(rows).held_out(points) - usual
        values = minimax(q[None], *map(offered, supported, masks))[0][0]
        margin = self.caution * fit.noise
        values -= (values - usual).clip(-margin, margin)
        actions, replies = log.action_numbers[following], log.reply_numbers[following]
        return level + values, level + q[np.arange(len(rows)), actions, replies]

    def _summed(self, terms: Floats, traces: Floats) -> Floats:
        """Return x = terms + discount x traces x x'."""
        if not traces.any():
            return terms
        entries = (self._discount * traces, self._following, np.arange(len(terms) + 1))
        return solve_chain(sparse.csr_array(entries, shape=(len(terms),) * 2), terms)
