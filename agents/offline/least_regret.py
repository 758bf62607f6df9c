"""The strategy that does best on average over several versions of a matrix game."""

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.compiled import kernel
from ssbrl.matrix_games import equilibria

TOLERANCE, MAX_ROUNDS = 1e-7, 100


def least_regret(q: Floats, mask: Bools, opponent_mask: Bools) -> Floats:
    """Return for each state the x [A] that maximises the mean over k of min_b x' q[k, :, b].

    q: [S, K, A, B]. The opponent knows which version k is real, and the player does not. That is
    one matrix game with B^K columns, of which only the best replies to earlier answers are built.
    """
    states, _, actions, _ = q.shape
    strategies, guarantees = np.zeros((states, actions)), np.full(states, -np.inf)
    slack = TOLERANCE * np.ptp(q.reshape(states, -1), axis=1)

    open_states, columns = np.arange(states), np.empty((states, actions, 0))
    trial, ceilings = mask / mask.sum(axis=1, keepdims=True), np.full(states, np.inf)
    for _ in range(MAX_ROUNDS):
        column = replies_to(trial, q, opponent_mask, open_states)[:, :, None]
        floors = (trial * column[:, :, 0]).sum(axis=1)
        better = floors > guarantees[open_states]
        strategies[open_states[better]] = trial[better]
        guarantees[open_states[better]] = floors[better]

        is_repeat = (columns == column).all(axis=1).any(axis=1)
        still = (ceilings - guarantees[open_states] > slack[open_states]) & ~is_repeat
        if not still.any():
            break
        open_states = open_states[still]
        columns = np.concatenate([columns, column], axis=2)[still]
        answers = equilibria(np.ascontiguousarray(columns), mask=mask[open_states])
        trial, ceilings = answers.row, answers.upper
    return strategies


def replies_to(strategies: Floats, q: Floats, opponent_mask: Bools, states: Ints) -> Floats:
    """Return what each action earns [states, A] against the best replies to some strategies."""
    earned = np.zeros(strategies.shape)
    arrays = map(np.ascontiguousarray, (strategies, q, opponent_mask, states))
    _add_replies(*arrays, earned)
    return earned / q.shape[1]


@kernel
def _add_replies(x: Floats, q: Floats, available: Bools, states: Ints, earned: Floats) -> None:
    _, versions, rows, columns = q.shape
    for i, state in enumerate(states):
        for k in range(versions):
            worst, reply = np.inf, 0
            for b in range(columns):
                payoff = 0.0
                for a in range(rows):
                    payoff += x[i, a] * q[state, k, a, b]
                if payoff < worst and available[state, b]:
                    worst, reply = payoff, b
            for a in range(rows):
                earned[i, a] += q[state, k, a, reply]
