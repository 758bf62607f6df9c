"""Backups of an MDP that look again only at the states whose best action may have changed.

If the values move by amounts that span d, no action gains more than discount * d on another
(Hastings and van Nunen, 1977). A state that led by more than that needs only its chosen row.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.compiled import in_threads, kernel
from ssbrl.linalg import EPSILON, Rows, row_product
from ssbrl.models import MarkovGame
from ssbrl.solvers.chains import Chain, span


class Choices(NamedTuple):
    actions: Ints  # [S]
    leads: Floats  # [S], at least how far each is ahead of the next best
    rewards: Floats  # [S]
    rows: Rows  # each one's discounted chances, padded to the same length


class Greedy:
    def __init__(self, mdp: MarkovGame) -> None:
        states, width = mdp.n_states, mdp.longest_row
        first = np.arange(states + 1) * width
        rows = Rows(first, np.empty(first[-1], np.int32), np.empty(first[-1]))
        self.mdp, self.row, self._values = mdp, np.empty(0), np.zeros(states)
        self._choices = Choices(np.full(states, -1), np.zeros(states), np.empty(states), rows)

    @staticmethod
    def suits(game: MarkovGame) -> bool:
        """Say whether it is an MDP whose rows need little padding."""
        is_mdp = game.n_opponent_actions == 1 and game.to_move is None
        padded = game.mask.size * game.longest_row
        return is_mdp and padded <= 3 * len(game.onward.targets)

    def back_up(self, values: Floats) -> Floats:
        """Return T v, and set `row` to the greedy policy [S, A]."""
        mdp, moved = self.mdp, values - self._values
        low, high = moved.min(), moved.max()
        size = np.abs(values).max() + max(high, -low)
        lost = mdp.discount * span(low, high, mdp.can_terminate)
        lost += 4 * (mdp.longest_row + 4) * EPSILON * size
        self.row, self._values, best = np.zeros(mdp.mask.shape), values, np.empty(len(values))
        tables = (mdp.onward, mdp.mean_rewards.ravel(), mdp.mask, mdp.discount, bool(values.any()))

        def work(part: slice) -> None:
            _choose(*tables, part.start, part.stop, values, lost, self._choices, self.row, best)

        in_threads(work, len(values), least=mdp.onward.share(len(values)))
        return best

    def chain(self) -> Chain:
        """Return the chain of `row`. The next backup overwrites it."""
        return Chain.split(self._choices.rows)


@kernel
def _choose(
    rows: Rows,
    rewards: Floats,
    mask: Bools,
    discount: float,
    has_values: bool,
    begin: int,
    end: int,
    values: Floats,
    lost: float,
    choices: Choices,
    policy: Floats,
    best: Floats,
) -> None:
    kept, actions = choices.rows, np.uint64(mask.shape[1])
    for state in range(np.uint64(begin), np.uint64(end)):
        choices.leads[state] -= lost
        if choices.leads[state] > 0:
            best[state] = choices.rewards[state] + row_product(kept, state, values)
        else:
            top, second, choice = -np.inf, -np.inf, np.uint64(0)
            for action in range(actions):
                if not mask[state, action]:
                    continue
                row = state * actions + action
                ahead = row_product(rows, row, values) if has_values else 0.0
                value = rewards[row] + discount * ahead
                choice = np.uint64(action) if value > top else choice
                top, second = max(top, value), max(second, min(top, value))
            best[state], choices.leads[state] = top, top - second
            if np.int64(choice) != choices.actions[state]:
                row = state * actions + choice
                choices.actions[state], choices.rewards[state] = choice, rewards[row]
                entry, last = rows.first[row], rows.first[row + np.uint64(1)]
                for slot in range(kept.first[state], kept.first[state + np.uint64(1)]):
                    kept.targets[slot] = rows.targets[entry] if entry < last else np.int32(state)
                    kept.chances[slot] = discount * rows.chances[entry] if entry < last else 0.0
                    entry += 1
        policy[state, np.uint64(choices.actions[state])] = 1.0
