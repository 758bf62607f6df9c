"""A log with its repeats merged, so that a network sees each distinct state once in a pass."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ssbrl.aliases import Bools, Floats, Ints, Sparse
from ssbrl.data import Transitions
from ssbrl.data.tally import Tally
from ssbrl.models.turns import are_turns


class MergedLog(NamedTuple):
    """m distinct states, and a row for each distinct (state, action, reply), in order of state."""

    states: Ints | Floats  # [m] numbers in a finite space, or [m, *shape] points of a Box
    masks: tuple[Bools, Bools]  # [m, A] and [m, B]
    owners: Ints  # [rows], into states
    pairs: Ints  # [rows], a * B + b
    counts: Floats  # [rows]
    rewards: Floats  # [rows], means
    onward: Sparse  # [rows, m], the share that went on to each state; the rest terminated

    @classmethod
    def of_tally(cls, tally: Tally) -> Self:
        acted, pairs = np.divmod(tally.rows, math.prod(tally.shape[1:]))
        states = np.union1d(acted, tally.continuation.indices)
        masks = (tally.mask[states], tally.opponent_mask[states])
        rows = (np.searchsorted(states, acted), pairs, tally.counts, tally.rewards)
        return cls(states, masks, *rows, tally.continuation[:, states])

    @classmethod
    def of_log(cls, log: Transitions, sizes: tuple[int, int]) -> Self:
        """Unlike a Tally, it needs no table over the space, which may be huge or continuous."""
        live = ~log.terminated
        seen = np.concatenate([log.state_numbers, log.next_state_numbers[live]])
        flat = np.ascontiguousarray(seen.reshape(len(seen), -1))
        as_bytes = flat.view(f"V{flat[0].nbytes}").ravel()  # Far faster than unique(axis=0).
        _, firsts, numbers = np.unique(as_bytes, return_index=True, return_inverse=True)
        here, following = np.split(numbers, [len(log)])

        def merged(size: int, before: Bools | None, after: Bools | None) -> Bools:
            mask = np.ones((len(firsts), size), dtype=bool)
            if after is not None:
                mask[following] = after[live]
            if before is not None:
                mask[here] = before
            return mask | ~mask.any(axis=1, keepdims=True)

        masks = (
            merged(sizes[0], log.masks, log.next_masks),
            merged(sizes[1], log.opponent_masks, log.next_opponent_masks),
        )
        choices = (here * sizes[0] + log.action_numbers) * sizes[1] + log.reply_numbers
        rows, row_of, counts = np.unique(choices, return_inverse=True, return_counts=True)
        shares = (1 / counts[row_of[live]], (row_of[live], following))
        onward = sparse.csr_array(shares, shape=(len(rows), len(firsts)))
        rewards = np.bincount(row_of, weights=log.rewards) / counts
        owners, pairs = np.divmod(rows, math.prod(sizes))
        return cls(seen[firsts], masks, owners, pairs, counts, rewards, onward)

    def is_in_turns(self) -> bool:
        """Say whether in every state one of the players has action 0 alone."""
        return are_turns(self.masks[0][self.owners], self.masks[1][self.owners])

    def value_range(self, discount: float) -> tuple[float, float]:
        """Return bounds on any value: those of repeating the worst row, and the best, for ever."""
        repeated = self.rewards / np.maximum(1 - discount * self.onward.sum(axis=1), 1e-9)
        return repeated.min(), repeated.max()
