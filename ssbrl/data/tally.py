"""A log over finite states, merged into one row for each distinct (state, action, reply)."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from gymnasium import spaces
from scipy import sparse

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.policies import normalised
from ssbrl.spaces import Index, table_shape

if TYPE_CHECKING:
    from ssbrl.data.transitions import Transitions


class Tally(NamedTuple):
    """S counts observations. Without an opponent, B is 1."""

    shape: tuple[int, ...]  # (S, A, B)
    rows: Ints  # [m], ascending flat indices into shape
    counts: Floats  # [m]
    rewards: Floats  # [m], means
    continuation: sparse.csr_array  # [m, S], the share that went on to each state; the rest ended
    mask: Bools  # [S, A], as far as the log tells; all true where it does not
    opponent_mask: Bools  # [S, B]

    def table(self) -> Floats:
        """Return the counts as [S, A, B]."""
        table = np.zeros(self.shape)
        table.flat[self.rows] = self.counts
        return table

    def behaviour(self, player: int) -> Floats:
        """Return how often a player took each action, [S, A]; uniform in a state never logged."""
        mask = self.opponent_mask if player else self.mask
        return normalised(self.table().sum(axis=1 if player else 2), mask)

    def choices(self, unseen: str) -> tuple[Bools, Bools]:
        """Return both masks; for "avoid", less what a logged state never saw played."""
        masks = (self.mask, self.opponent_mask)
        if unseen == "allow":
            return masks
        logged = self.table() > 0
        tried = (logged.any(axis=2) & masks[0], logged.any(axis=1) & masks[1])
        own, other = (
            np.where(seen.any(axis=1, keepdims=True), seen, mask)
            for seen, mask in zip(tried, masks, strict=True)
        )
        return own, other


def tally_of(log: "Transitions") -> Tally:
    """Return the log with its repeated choices merged."""
    replies = spaces.Discrete(1) if log.opponent_space is None else log.opponent_space
    shape = table_shape(Index(log.observation_space), Index(log.action_space), Index(replies))
    return tally_over(log, log.state_numbers, log.next_state_numbers[~log.terminated], shape)


def tally_over(log: "Transitions", states: Ints, following: Ints, shape: tuple[int, ...]) -> Tally:
    """Return the same, given numbers for each step's state and for the next, where it has one."""
    flat = np.ravel_multi_index((states, log.action_numbers, log.reply_numbers), shape)
    rows, row_of, counts = np.unique(flat, return_inverse=True, return_counts=True)
    live = ~log.terminated
    entries = (np.ones(np.count_nonzero(live)), (row_of[live], following))
    continuation = sparse.csr_array(entries, shape=(len(rows), shape[0]))
    continuation.data /= np.repeat(counts, np.diff(continuation.indptr))

    def merged(size: int, before: Bools | None, after: Bools | None) -> Bools:
        mask = np.ones((shape[0], size), dtype=bool)
        if after is not None:
            mask[following] = after[live]
        if before is not None:
            mask[states] = before
        return mask | ~mask.any(axis=1, keepdims=True)

    means = np.bincount(row_of, weights=log.rewards) / counts
    own = merged(shape[1], log.masks, log.next_masks)
    other = merged(shape[2], log.opponent_masks, log.next_opponent_masks)
    return Tally(shape, rows, counts.astype(float), means, continuation, own, other)
