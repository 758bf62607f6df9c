"""The strategy that does best on average over several versions of a matrix game."""

import numpy as np

from ssbrl.aliases import Bools, Floats
from ssbrl.matrix_games import equilibria

TOLERANCE, MAX_ROUNDS = 1e-7, 100


def least_regret(q: Floats, mask: Bools, opponent_mask: Bools) -> Floats:
    """Return for each state the x [A] that maximises the mean over k of min_b x' q[k, :, b].

    q: [S, K, A, B]. The opponent knows which version k is real, and the player does not. That is
    one matrix game with B^K columns, of which only the best replies to earlier answers are built.
    """
    states, _, actions, _ = q.shape
    strategies, guarantees = np.zeros((states, actions)), np.full(states, -np.inf)
    slack = TOLERANCE * np.ptp(q, axis=(2, 3)).mean(axis=1)
    barred = np.where(opponent_mask, 0.0, np.inf)[:, None, :]

    open_states, columns = np.arange(states), np.empty((states, actions, 0))
    trial, ceilings = mask / mask.sum(axis=1, keepdims=True), np.full(states, np.inf)
    for _ in range(MAX_ROUNDS):
        earned = np.einsum("sa,skab->skb", trial, q)
        replies = (earned + barred[open_states]).argmin(axis=2)
        column = np.take_along_axis(q, replies[:, :, None, None], axis=3).mean(axis=1)
        floors = (trial * column[:, :, 0]).sum(axis=1)
        better = floors > guarantees[open_states]
        strategies[open_states[better]] = trial[better]
        guarantees[open_states[better]] = floors[better]

        is_repeat = (columns == column).all(axis=1).any(axis=1)
        still = (ceilings - guarantees[open_states] > slack[open_states]) & ~is_repeat
        if not still.any():
            break
        open_states, q = open_states[still], q if still.all() else q[still]
        columns = np.concatenate([columns, column], axis=2)[still]
        answers = equilibria(np.ascontiguousarray(columns), mask=mask[open_states])
        trial, ceilings = answers.row, answers.upper
    return strategies
