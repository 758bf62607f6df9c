"""A log with its repeats merged, so that a network sees each distinct state once in a pass."""

import math
from typing import NamedTuple, Self

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints, Sparse
from ssbrl.data import Transitions
from ssbrl.data.tally import exact_tally, tally_over
from ssbrl.models.turns import are_turns
from ssbrl.training.batch import Batch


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
    def of(cls, batch: Batch, sizes: tuple[int, int]) -> Self:
        """Return a log or a model, merged. A log's space may be huge or continuous."""
        if isinstance(batch, Transitions):
            live = ~batch.terminated
            seen = np.concatenate([batch.state_numbers, batch.next_state_numbers[live]])
            flat = np.ascontiguousarray(seen.reshape(len(seen), -1))
            as_bytes = flat.view(f"V{flat[0].nbytes}").ravel()  # Far faster than unique(axis=0).
            _, firsts, numbers = np.unique(as_bytes, return_index=True, return_inverse=True)
            here, following = np.split(numbers, [len(batch)])
            states, tally = seen[firsts], tally_over(batch, here, following, (len(firsts), *sizes))
        else:
            tally = exact_tally(batch)
            states = np.arange(tally.shape[0])
        acted, pairs = np.divmod(tally.rows, math.prod(sizes))
        used = np.union1d(acted, tally.continuation.indices)
        masks = (tally.mask[used], tally.opponent_mask[used])
        rows = (np.searchsorted(used, acted), pairs, tally.counts, tally.rewards)
        return cls(states[used], masks, *rows, tally.continuation[:, used])

    def is_in_turns(self) -> bool:
        """Say whether in every state one of the players has action 0 alone."""
        return are_turns(self.masks[0][self.owners], self.masks[1][self.owners])

    def value_range(self, discount: float) -> tuple[float, float]:
        """Return bounds on any value: those of repeating the worst row, and the best, for ever."""
        repeated = self.rewards / np.maximum(1 - discount * self.onward.sum(axis=1), 1e-9)
        return repeated.min(), repeated.max()
