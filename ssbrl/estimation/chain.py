"""Expected visits and values in a Markov chain, with or without a time limit."""

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints
from ssbrl.solvers.linear import solve_chain

PERIODS = 16  # Under a time limit, a step's worth is worked out for so many parts of an episode.
NEGLIGIBLE = 1e-6


class MarkovChain:
    """onward: [S, S], discounted chances of going on. firsts: the state that each episode began in.

    start, occupancy: [S], the chance of beginning in each state, and its expected visits.
    """

    def __init__(self, onward: sparse.csr_array, firsts: Ints, limit: int | None) -> None:
        size = onward.shape[0]
        self.onward, self.backward, self.limit = onward, sparse.csr_array(onward.T), limit
        self.start = np.bincount(firsts, minlength=size) / len(firsts)
        if limit is None:
            self.occupancy = solve_chain(self.backward, self.start).clip(0)
            return
        self.periods = np.arange(limit) * min(PERIODS, limit) // limit
        visits, chances = np.zeros((self.periods[-1] + 1, size)), self.start
        for period in self.periods:
            visits[period] += chances
            chances = self.backward @ chances
        self.occupancy = visits.sum(axis=0)
        self.timing = visits / self.occupancy.clip(1e-300)

    def after(self, steps: int) -> Floats:
        """Return [S]: the chance of being in each state after so many steps."""
        chances = self.start
        for _ in range(steps):
            if (chances := self.backward @ chances).sum() < NEGLIGIBLE:
                break
        return chances

    def values(self, paid: Floats, sources: Ints, targets: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the expected sums of what states pay, [S], from three points on.

        They are from the start, [S]; from a usual visit to each state, [S]; and from the end of
        each of some moves, [n], which a time limit makes depend on when its source is visited.
        """
        if self.limit is None:
            totals = solve_chain(self.onward, paid)
            return totals, totals, totals[targets]
        totals, later = np.zeros(len(paid)), np.zeros(self.timing.shape)
        for period in self.periods[::-1]:
            later[period] += totals
            totals = paid + self.onward @ totals
        later /= np.bincount(self.periods)[:, None]
        by_period = list(zip(self.timing, later, strict=True))
        usual = paid + sum(share * (self.onward @ each) for share, each in by_period)
        moves = (share[sources] * each[targets] for share, each in by_period)
        return totals, usual, sum(moves, np.zeros(len(sources)))
