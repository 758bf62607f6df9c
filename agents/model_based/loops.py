"""Loops in a log, at a discount of 1.

A row that was logged a few times may only seem never to end. So a loop is believed only if it was
logged often, or if the log shows no randomness at all.
"""

import numpy as np
from scipy import sparse

from ssbrl.agents.model_based.edges import Edges
from ssbrl.agents.model_based.improvement import Improvement
from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.spaces import Index

EPISODES_TO_BELIEVE = 10  # A row is believed after as many tries as this many episodes have steps,
SHARE_TO_BELIEVE = 0.1  # or if it is this share of the log.
ENDLESS_STEPS = 1e4  # No loop that pays nothing earns this many of the largest reward.
SETTLING_STEPS = 10


def endings_of(log: Transitions, endings: Ints, discount: float) -> Ints:
    """Return the endings that Edges takes. A seldom logged dead end leads to the unknown."""
    if discount < 1:
        return endings
    states, following, size = log.state_numbers, log.next_state_numbers, log.tally.shape[0]
    visits = np.bincount(states, minlength=size)
    trapped = _trapped(
        states, np.where((endings < 0) & (visits[following] > 0), following, size), size
    )
    return np.where(trapped[states] & (visits[states] < _enough(log, endings >= 0)), -2, endings)


def refuse_unbounded(seat: Improvement, log: Transitions) -> None:
    """Raise if the log shows that the seat's policy gains for ever, or that every policy loses."""
    edges, strategy = seat.edges, seat.choice.strategy
    believed = edges.tries >= (_enough(log, log.terminated) if seat.is_random else 1)
    most = ENDLESS_STEPS + 10 * len(log) / log.terminated.sum()
    # In a game, values can also grow without bound as a mix makes the ending ever rarer.
    culprits = (np.abs(seat.values) > most) & (seat.steps >= SETTLING_STEPS)
    for sign, actions in ((1, strategy > 0), (-1, seat.allowed)):
        played = actions[:, :, None] & edges.opponent_mask[:, None]
        kept, is_doubted = played.ravel()[edges.rows], (played & ~believed).any(axis=(1, 2))
        following = np.where(is_doubted[edges.owners], edges.size, edges.successors)
        trapped = _trapped(edges.owners[kept], following[kept].clip(max=edges.size), edges.size)
        if trapped.any():
            weights = (trapped[:, None] * strategy)[:, :, None] * seat.plays[1].mix[:, None]
            culprits |= sign * seat.earned_by(weights) > most
    if culprits.any():
        state = Index(log.observation_space).element(int(edges.states[culprits.argmax()]))
        raise ValueError(
            f"With a discount of 1 the value is unbounded: the log shows that from state {state!r} "
            "play can go on for ever, and rewards with it. Use a discount below 1."
        )


def sure_to_end(edges: Edges, weights: Floats) -> Floats:
    """Return a policy's weights [S, A], with the logged ones where the log shows it never ends."""
    kept = (weights > 1e-9 * weights.max(axis=1, keepdims=True)).ravel()[edges.rows]
    trapped = _trapped(edges.owners[kept], edges.successors[kept].clip(max=edges.size), edges.size)
    return np.where(trapped[:, None], edges.tries[:, :, 0], weights)


def _enough(log: Transitions, ends: Bools) -> float:
    return len(log) * min(EPISODES_TO_BELIEVE / max(ends.sum(), 1), SHARE_TO_BELIEVE)


def _trapped(states: Ints, following: Ints, size: int) -> Bools:
    """Flag the states [size] from which no path of steps leads to the number `size`."""
    from scipy.sparse.csgraph import breadth_first_order

    backwards = sparse.csr_array((np.ones(len(states)), (following, states)), (size + 1, size + 1))
    flags = np.ones(size + 1, dtype=bool)
    flags[breadth_first_order(backwards, size, return_predecessors=False)] = False
    return flags[:-1]
