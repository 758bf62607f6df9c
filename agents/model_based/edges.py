"""A log as its distinct transitions, from one player's side.

Its S states are those that the log acts in. A row is a state with an action for each player, and
an edge is a row with a successor. Successor S is any state that was never acted in, and those
above S are endings.
"""

import numpy as np
from scipy import sparse

from ssbrl.aliases import Floats, Ints
from ssbrl.data import Transitions


class Edges:
    """endings: [n], which ending each step of the log reaches, -1 where play goes on, and -2
    where it goes on in a state of which nothing is known.
    """

    def __init__(self, log: Transitions, endings: Ints, player: int) -> None:
        self.states, owners = np.unique(log.state_numbers, return_inverse=True)
        self.size = len(self.states)
        seats = slice(None, None, -1 if player else 1)
        masks = [mask[self.states] for mask in log.tally.choices("allow")]
        self.mask, self.opponent_mask = masks[seats]
        self.shape = (self.size, self.mask.shape[1], self.opponent_mask.shape[1])
        choices = [log.action_numbers, log.reply_numbers][seats]
        rows = np.ravel_multi_index((owners, *choices), self.shape)

        numbers = np.full(log.tally.shape[0], self.size)
        numbers[self.states] = np.arange(self.size)
        successors = np.where(
            endings == -1, numbers[log.next_state_numbers], self.size + 1 + endings.clip(min=-1)
        )
        columns = successors.max() + 1
        keys, self._of_step, self.counts = np.unique(
            rows * columns + successors, return_inverse=True, return_counts=True
        )
        self.rows, self.successors = np.divmod(keys, columns)
        self.owners, self.ends = self.rows // np.prod(self.shape[1:]), self.successors > self.size
        self.tries = self.table(self.counts)  # [S, A, B]
        self.visits = self.tries.sum(axis=(1, 2))
        self.chances = self.counts / self.tries.flat[self.rows]
        self.unit = float(np.abs(log.rewards).max()) or 1.0  # of rewards, whose squares must fit
        self.pay(log.rewards / (-self.unit if player else self.unit))

    def pay(self, rewards: Floats) -> None:
        """Set each edge's mean reward and sum of squared deviations, given the steps' [n]."""
        self.rewards = np.bincount(self._of_step, rewards) / self.counts
        self.scatter = np.bincount(self._of_step, (rewards - self.rewards[self._of_step]) ** 2)

    def table(self, per_edge: Floats) -> Floats:
        """Return the sum over each row's edges, [S, A, B]."""
        return np.bincount(self.rows, per_edge, np.prod(self.shape)).reshape(self.shape)

    def following(self, per_state: Floats, unvisited: float) -> Floats:
        """Return for each edge what its successor has of `per_state`, and 0 if it ends."""
        return np.append(per_state, [unvisited, 0.0])[self.successors.clip(max=self.size + 1)]

    def chain(self, weights: Floats) -> sparse.csr_array:
        """Return where each state leads, [S, S + 1], if its rows have `weights` [S, A, B]."""
        chances = weights.ravel()[self.rows] * self.chances
        kept = ~self.ends & (chances > 0)
        entries = (chances[kept], (self.owners[kept], self.successors[kept]))
        return sparse.csr_array(entries, shape=(self.size, self.size + 1))


def ratio(above: Floats, below: Floats) -> Floats:
    """Return above / below, or 0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)
