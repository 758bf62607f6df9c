"""Counts of the transitions seen, and the optimistic values that choose what to try next.

With n tries of an action, whose successors' values have mean m and variance v,

    Q = (n (m + sqrt(v / n)) + best) / (n + 1),

as if one more try had ended in the best outcome. Every step backs up two states: the current one,
and the next in a sweep over those seen, newest first. So news spreads at a fixed cost per step.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Floats, Ints, Records
from ssbrl.compiled import inline_kernel, kernel
from ssbrl.io.archive import Tree

# "picks" runs ahead of "visits" while steps are in flight, which spreads a vector env's copies out.
PAIR = np.dtype([("visits", "i8"), ("picks", "i8"), ("last_edge", "i8")])
EDGE = np.dtype([("pair", "i8"), ("successor", "i8"), ("count", "i8"), ("previous", "i8")])
SUMMARY = np.dtype(
    [
        ("edges", "i8"),  # in use, after edge 0, which ends every list
        ("known", "i8"),  # states that have been acted in
        ("cursor", "i8"),  # where the sweep stands among them
        ("best", "f8"),  # the highest and lowest payoffs of an outcome
        ("worst", "f8"),
        ("step_cost", "f8"),  # the share of Q - worst that a step costs, so that loops lose
    ]
)

# Optimism can give up on an action for good after a run of bad luck. This weighs a bonus that keeps
# each action's tries growing at least as the square root of its state's.
PERSISTENCE = 0.4


class Explorer(NamedTuple):
    """A successor is an observation, or S + row * F + outcome, with the row of its start."""

    pairs: Records  # [S, A] of PAIR
    edges: Records  # of EDGE: for each pair, a linked list of its successors
    starts: Ints  # [S], episodes begun
    known: Ints  # [S], of which the first summary.known are states, in the order of discovery
    values: Floats  # [S + rows * F]
    summary: Records  # [1] of SUMMARY
    mask: Bools  # [S, A]


def new_explorer(mask: Bools, outcomes: int) -> Explorer:
    counts = (np.zeros(mask.shape, PAIR), np.zeros(1, EDGE))
    starts, known = np.zeros((2, len(mask)), np.int64)
    return Explorer(
        *counts, starts, known, np.zeros(len(mask) + outcomes), np.zeros(1, SUMMARY), mask
    )


def explorer_state(explorer: Explorer) -> Tree:
    """Return the tables as plain arrays, less the mask and the spare edges."""
    summary = explorer.summary[0]
    return {
        "pairs": _as_integers(explorer.pairs),
        "edges": _as_integers(explorer.edges[: 1 + summary["edges"]]),
        "starts": explorer.starts,
        "known": explorer.known,
        "values": explorer.values,
        "book": list(summary.item()),
    }


def restored_explorer(state: Tree, mask: Bools, outcomes: int) -> Explorer:
    explorer = new_explorer(mask, outcomes)
    _as_integers(explorer.pairs)[:] = state["pairs"]
    explorer.starts[:], explorer.known[:] = state["starts"], state["known"]
    explorer.values[:], explorer.summary[0] = state["values"], tuple(state["book"])
    edges, summary = np.array(state["edges"], np.int64).view(EDGE).ravel(), explorer.summary[0]
    tried = np.flatnonzero(explorer.pairs["visits"].any(axis=1))
    ranges: list[tuple[str, ArrayLike, ArrayLike]] = [
        ("a successor", edges["successor"], len(explorer.values)),
        ("an edge's pair", edges["pair"], mask.size),
        ("an edge's link", edges["previous"], np.arange(len(edges)).clip(min=1)),
        ("a pair's edge", explorer.pairs["last_edge"], len(edges)),
        ("a count", [explorer.pairs["visits"], explorer.pairs["picks"]], 2**62),
        ("the number of edges", summary["edges"] - len(edges) + 1, 1),
        ("the number of known states", summary["known"] - len(tried), 1),
        ("a known state", explorer.known, len(mask)),
        ("the cursor", summary["cursor"], len(tried) + 1),
    ]
    for name, values, size in ranges:
        checks.indices(name, values, size)
    return explorer._replace(edges=edges)


def _as_integers(records: Records) -> Ints:
    """Return a view of records whose fields are all integers, with the fields as a last axis."""
    return records.view(np.int64).reshape(*records.shape, -1)


def with_spare_edges(explorer: Explorer) -> Explorer:
    """Return an explorer with space for at least 1,000 more edges."""
    if spare_edges(explorer) >= 1_000:
        return explorer
    spare = np.zeros(len(explorer.edges) + 1_000, EDGE)
    return explorer._replace(edges=np.concatenate([explorer.edges, spare]))


def spare_edges(explorer: Explorer) -> int:
    return len(explorer.edges) - 1 - explorer.summary.item(0)[0]


def with_more_outcomes(explorer: Explorer, rows: int, outcomes: int) -> Explorer:
    """Return an explorer with so many outcomes in each row. The new ones pay the best."""
    states, successors = len(explorer.mask), explorer.edges["successor"]
    payoffs = explorer.values[states:].reshape(rows, -1)
    added = outcomes - payoffs.shape[1]
    successors += (successors - states).clip(min=0) // payoffs.shape[1] * added
    payoffs = np.pad(payoffs, ((0, 0), (0, added)), constant_values=explorer.summary["best"][0])
    return explorer._replace(values=np.append(explorer.values[:states], payoffs))


def set_payoffs(
    explorer: Explorer, rows: Ints, payoffs: Floats, step_cost: float, hope: float = -np.inf
) -> None:
    """Pursue new payoffs [K, F] from now on, in the episodes of these rows [K].

    hope: what an outcome may pay that is not among them.
    """
    summary, states, best = explorer.summary, len(explorer.mask), max(payoffs.max(), hope)
    summary["best"], summary["worst"] = best, payoffs.min()
    summary["step_cost"] = step_cost
    explorer.values[states:].reshape(-1, payoffs.shape[1])[rows] = payoffs
    explorer.values[:states][~explorer.pairs["visits"].any(axis=1)] = best
    _back_up(explorer, summary["known"][0])


@inline_kernel
def _optimistic_q(explorer: Explorer, state: int, action: int) -> float:
    pair, summary = explorer.pairs[state, action], explorer.summary[0]
    if pair.visits == 0:
        return summary.best
    total, squares, at = 0.0, 0.0, pair.last_edge
    while at:
        edge = explorer.edges[at]
        value = explorer.values[edge.successor]
        total, squares = total + edge.count * value, squares + edge.count * value * value
        at = edge.previous
    spread = math.sqrt(max(squares - total * total / pair.visits, 0.0))
    q = (total + spread + summary.best) / (pair.visits + 1)
    return q - summary.step_cost * (q - summary.worst)


@kernel
def _back_up(explorer: Explorer, backups: int) -> None:
    summary = explorer.summary[0]
    for _ in range(backups):
        summary.cursor = (summary.cursor or summary.known) - 1
        state, value = explorer.known[summary.cursor], -np.inf
        for action in range(explorer.mask.shape[1]):
            if explorer.mask[state, action]:
                value = max(value, _optimistic_q(explorer, state, action))
        explorer.values[state] = min(value, summary.best)


@kernel
def optimistic_action(explorer: Explorer, state: int, tie_breaker: float) -> int:
    """Back up a state and return the action to try there. `tie_breaker` is in [0, 1)."""
    width, picks, available = explorer.mask.shape[1], 0, 0
    for action in range(width):
        picks += explorer.pairs[state, action].picks
        available += explorer.mask[state, action]
    bonus = PERSISTENCE * math.sqrt(picks) / available

    value, top, choice = -np.inf, -np.inf, 0
    for turn in range(width):
        action = (int(tie_breaker * width) + turn) % width
        if explorer.mask[state, action]:
            q, tries = _optimistic_q(explorer, state, action), explorer.pairs[state, action].picks
            value, score = max(value, q), q + bonus / tries if tries else np.inf
            if score > top:
                top, choice = score, action
    explorer.values[state] = min(value, explorer.summary[0].best)
    explorer.pairs[state, choice].picks += 1
    return choice


@kernel
def count_step(explorer: Explorer, state: int, action: int, successor: int, is_start: bool) -> None:
    """Count a transition. There must be room for one more edge."""
    pair, summary = explorer.pairs[state, action], explorer.summary[0]
    width = explorer.mask.shape[1]
    if pair.visits == 0:
        is_new = True
        for other in range(width):
            is_new &= explorer.pairs[state, other].visits == 0
        if is_new:
            explorer.known[summary.known] = state
            summary.known += 1

    at = pair.last_edge
    while at and explorer.edges[at].successor != successor:
        at = explorer.edges[at].previous
    if at == 0:
        summary.edges = at = summary.edges + 1
        edge = explorer.edges[at]
        edge.pair, edge.successor, edge.previous = state * width + action, successor, pair.last_edge
        pair.last_edge = at
    explorer.edges[at].count += 1
    explorer.starts[state] += is_start
    pair.visits += 1
    pair.picks = max(pair.picks, pair.visits)
    _back_up(explorer, 1)
