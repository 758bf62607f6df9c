"""Expected visits and values in a Markov chain, with or without a time limit."""

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints, Sparse
from ssbrl.solvers.linear import solve_chain

PERIODS = 16  # Under a time limit, a step's worth is worked out for so many parts of an episode.
NEGLIGIBLE = 1e-6


class MarkovChain:
    """onward: [S, S], discounted chances of going on. start: [S].

    closing: [S, S], the states that stand in for each on the last step before a time limit.
    occupancy: [S], each state's expected visits.
    arrivals: [S], the chance of reaching the last step in each state, before `closing`.
    """

    def __init__(self, onward: Sparse, start: Floats, limit: int | None, closing: Sparse) -> None:
        self.onward, self.backward = onward, sparse.csr_array(onward.T)
        self.start, self.limit, self.closing = start, limit, closing
        if limit is None:
            self.occupancy, self.arrivals = solve_chain(self.backward, start).clip(0), 0 * start
            return
        count = min(PERIODS, limit - 1)
        self.periods = np.arange(limit - 1) * count // max(limit - 1, 1)
        visits, chances = np.zeros((count + 1, len(start))), start
        for period in self.periods:
            visits[period] += chances
            chances = self.backward @ chances
        self.arrivals, visits[-1] = chances, chances @ closing
        self.occupancy = visits.sum(axis=0)
        self.timing = visits[:-1] / self.occupancy.clip(1e-300)

    def after(self, steps: int) -> Floats:
        """Return [S]: the chance of being in each state after so many steps."""
        chances = self.start
        for _ in range(steps):
            if (chances := self.backward @ chances).sum() < NEGLIGIBLE:
                break
        return chances

    def values(
        self, paid: Floats, sources: Ints, targets: Ints, paid_on_arrival: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the expected sums of what states pay, [S], from three points on.

        They are from the start, [S]; from a usual visit to each state, [S]; and from the end of
        each of some moves, [e], which a time limit makes depend on when its source is visited.
        """
        if self.limit is None:
            totals = solve_chain(self.onward, paid)
            return totals, totals, totals[targets]
        totals, later = self.closing @ paid + paid_on_arrival, np.zeros(self.timing.shape)
        for period in self.periods[::-1]:
            later[period] += totals
            totals = paid + self.onward @ totals
        later /= np.bincount(self.periods)[:, None]
        by_period = list(zip(self.timing, later, strict=True))
        usual = paid + sum(share * (self.onward @ each) for share, each in by_period)
        moves = (share[sources] * each[targets] for share, each in by_period)
        return totals, usual, sum(moves, np.zeros(len(sources)))
