"""What a log leaves plausible of each state's matrix game, and the best mix against that.

Each player's actions are measured against the other's logged mix, and shrunk as in an MDP. The
cells are shrunk too, and then moved until their means agree with those. So where the log shows no
advantages, the logged play is the equilibrium.
"""

import numpy as np

from ssbrl.agents.offline.least_regret import least_regret
from ssbrl.agents.offline.shrinkage import Logger, shrink
from ssbrl.agents.offline.targets import Measurements, ratio
from ssbrl.aliases import Bools, Floats, Ints

DRAWS, ENTRIES_AT_ONCE = 32, 1_000_000
LEAST_SLACK = 0.01  # so that a cell which is hardly played is not moved far to mend a mean


class PlausibleGames:
    """means, variances, trust, pooling: [S, A, B], as in Advantages.

    own, other: the advantages of each player's actions, for that player.
    """

    def __init__(self, measured: Measurements, logger: Logger, opponent: Logger) -> None:
        cells = shrink(measured.flat(), None)
        tables = (each.reshape(measured.scores.shape) for each in cells[:4])
        self.means, self.variances, self.trust, self.pooling = tables
        self.mix, self.slack = logger.mix, 1 - self.trust

        self.own = shrink(_row_means(measured, self.trust, cells.size, opponent.mix), logger)
        scores, errors, known, trust = (each.swapaxes(1, 2) for each in (*measured, self.trust))
        mirrored = Measurements(-scores, errors, -known)
        self.other = shrink(_row_means(mirrored, trust, cells.size, logger.mix), opponent)

        # Both players' means must average to one level.
        rows, columns = self.own.means, -self.other.means
        excess = ((logger.mix * rows).sum(axis=1) - (opponent.mix * columns).sum(axis=1)) / 2
        for _ in range(2):
            shifts = rows - excess[:, None] - np.einsum("sab,sb->sa", self.means, opponent.mix)
            self.means += _spread(shifts, self.slack, opponent.mix)
            shifts = columns + excess[:, None] - np.einsum("sab,sa->sb", self.means, logger.mix)
            self.means += _spread(shifts, self.slack.swapaxes(1, 2), logger.mix).swapaxes(1, 2)

    def best_mixes(self, payoffs: Floats, masks: list[Bools], states: Ints, seed: int) -> Floats:
        """Return for some states the mix whose worst case is best on average, [states, A].

        payoffs: [S, A, B], the games around which plausible ones are drawn.
        """
        shocks = np.random.default_rng(seed).normal(size=(DRAWS // 2, *payoffs.shape[1:]))
        shocks, mixes = np.concatenate([shocks, -shocks]), []
        for some in np.array_split(states, 1 + len(states) * shocks.size // ENTRIES_AT_ONCE):
            mix, noise = self.mix[some], np.sqrt(self.variances[some, None]) * shocks
            # What a reply earns against the logged mix is known better than its cells suggest.
            by_cells = np.einsum("sab,sa->sb", self.variances[some], mix**2)
            kept = np.sqrt(ratio(self.other.variances[some], by_cells))
            shares = _spread(kept - 1, self.slack[some].swapaxes(1, 2), mix).swapaxes(1, 2)
            noise += shares[:, None] * np.einsum("skab,sa->skb", noise, mix)[:, :, None]
            mixes.append(least_regret(payoffs[some, None] + noise, *(x[some] for x in masks)))
        return np.concatenate(mixes)


def _row_means(cells: Measurements, trust: Floats, size: float, mix: Floats) -> Measurements:
    """Measure each row of [S, A, B] against a mix of the columns, if cells differ by `size`."""
    scores, errors, known = cells
    mix, total = mix[:, None], trust.sum(axis=2, keepdims=True)
    # What a cell's own tries are not trusted for is taken from the row's other cells.
    weights = mix * trust
    weights += (1 - weights.sum(axis=2, keepdims=True)) * ratio(trust, total)
    variances = weights**2 * np.where(trust > 0, errors, 0) + ((weights - mix) * size) ** 2
    row_errors = np.where(total[:, :, 0] > 0, variances.sum(axis=2), np.inf)
    row_known = (mix * known).sum(axis=2)
    return Measurements((weights * (scores - known)).sum(axis=2) + row_known, row_errors, row_known)


def _spread(shifts: Floats, slack: Floats, mix: Floats) -> Floats:
    """Return changes [S, A, B], in proportion to `slack`, that shift each row's mean [S, A]."""
    return slack * (shifts / (np.einsum("sab,sb->sa", slack, mix) + LEAST_SLACK))[:, :, None]
