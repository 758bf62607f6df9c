"""The optimum of any MDP between two proven bounds, whatever loops it has.

Play that goes on for ever unpaid earns nothing more. So a set of states in which it can do that
acts as one state, with the option to stop (de Alfaro, 1997; Haddad and Monmege, 2018).
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.errors import ConvergenceError
from ssbrl.linalg import EPSILON
from ssbrl.solvers.howard import GainingLoopError, Howard, Mdp, negligible

PLATEAU, DAWDLING = 1e-12, 1e-8


class Bounds(NamedTuple):
    """lower <= what the policy earns <= the optimum <= upper, in every state."""

    policy: Ints  # [S], rows
    values: Floats  # [S], the best estimate of both; infinite where rewards add up without limit
    lower: Floats  # [S]
    upper: Floats  # [S]
    drift: float  # how far the values could move with the last digit of the probabilities


def bounded_optimum(mdp: Mdp, guess: Floats | None = None) -> Bounds:
    """Return an MDP's optimum, starting from a guess at its values [S] if there is one."""
    graph, usable, rewards = mdp.graph, mdp.usable, mdp.rewards
    if mdp.discount < 1:
        return _finite_optimum(mdp, guess)
    gaining, restless = graph.unbounded(usable, rewards, mdp.sizes == 0)
    if restless.any():
        # A loop with no way out, in which gains and losses mix, may be worth anything.
        mixed = graph.end_components(usable & restless[graph.owners]).inside & (rewards > 0)
        gaining |= graph.count(mixed) > 0
    while True:
        gaining = graph.leading_to(usable, gaining)
        infinite = gaining | restless
        aside = infinite[graph.owners]
        finite = mdp._replace(usable=usable & (graph.onward @ infinite == 0)).stopped(aside)
        try:
            bounds = _finite_optimum(finite, guess)
        except _UnboundedError as error:
            gaining |= error.args[0]
            continue
        for values in bounds[1:4]:
            values[restless], values[gaining] = -np.inf, np.inf
        return bounds


class _UnboundedError(Exception):
    """The flagged states lead to a loop whose gains outweigh its losses."""


def _finite_optimum(mdp: Mdp, guess: Floats | None) -> Bounds:
    graph, groups, inside = mdp.graph, np.arange(mdp.graph.states), np.zeros_like(mdp.usable)
    if mdp.discount == 1:
        groups, inside = graph.end_components(mdp.usable & (mdp.sizes == 0))
    collapsed = mdp.stopped(inside)
    policy, values, lower, upper, drift = _grouped_optimum(collapsed, groups, guess)
    if inside.any():
        # One state of each set leaves it, and the others make their way there.
        exits = np.zeros(graph.states, bool)
        exits[graph.owners[policy]] = True
        policy = np.where(exits, policy, graph.heading(inside, graph.distances(inside, exits)))
    return Bounds(policy, values, lower, upper, drift)


def _grouped_optimum(
    mdp: Mdp, groups: Ints, guess: Floats | None, *, merge_plateaus: bool = True
) -> Bounds:
    """Return the optimum if one could move within a group for free. Its states share one row."""
    howard = Howard(mdp, groups)
    rewards, sizes = howard.per_exit(mdp.rewards), howard.per_exit(mdp.sizes)
    values, policy = np.zeros(howard.graph.states), howard.quickest_policy()
    slack = np.full(len(rewards), negligible(sizes))
    if guess is not None:
        values[groups] = guess
        gains, error, resolution = howard.advantages(rewards, values)
        gains[policy] += 1e3 * (error + resolution + slack)[policy]  # Ties go to the quickest.
        policy = howard.ending_policy(gains)
    try:
        policy, values = howard.improve(rewards, policy, values, slack)
    except GainingLoopError as error:
        raise _UnboundedError(error.solution[groups]) from None

    policy, below = howard.correction(rewards, sizes, policy, values, -1)
    lower = _rounded(values + below, -1)[groups]

    def proven_upper(widest: float) -> Floats:
        above = howard.correction(rewards, sizes, policy, values, 1, widest=widest)[1]
        return _rounded(values + above, 1)[groups]

    # Where all actions tie, some policy may dawdle for so long that margins add up.
    widest = DAWDLING * np.abs(values).max() if merge_plateaus and mdp.discount == 1 else np.inf
    try:
        upper = proven_upper(widest)
    except ConvergenceError:
        if not merge_plateaus:
            raise
        merged = _merged_upper(mdp, groups, values[groups], lower)
        upper = proven_upper(np.inf) if merged is None else merged
        if merged is not None and (merged - lower).max() > widest:
            with suppress(ConvergenceError):
                upper = np.minimum(merged, proven_upper(np.inf))

    wobble = howard.per_exit((mdp.lengths > 1) * EPSILON) * np.abs(values)[howard.graph.owners]
    drift = howard.evaluate(wobble, policy, 0 * values, np.full(len(wobble), wobble.max() / 1e4))
    if np.isfinite(upper).all() and np.abs(below).max() > 1e-12 * np.abs(values).max():
        # Over very long episodes the residuals hide errors that the bounds have found.
        values[groups] = (lower + upper) / 2
        gains = howard.advantages(rewards, values).gains
        values += howard.evaluate(gains, policy, 0 * values, slack)
    values = values[groups].clip(lower, upper)
    return Bounds(howard.sources[policy][groups], values, lower, upper, float(drift.max()))


def _merged_upper(mdp: Mdp, groups: Ints, values: Floats, lower: Floats) -> Floats | None:
    """Return the upper bound that free moves within plateaus would give, if they give one."""
    plateaus = _plateaus(mdp, groups, values)
    if plateaus.max() == groups.max():
        return None
    try:
        upper = _grouped_optimum(mdp, plateaus, lower, merge_plateaus=False).upper
    except (_UnboundedError, ConvergenceError):
        return None
    upper[mdp.graph.leading_to(mdp.usable, _gaining_within(mdp, plateaus))] = np.inf
    return upper


def _plateaus(mdp: Mdp, groups: Ints, values: Floats) -> Ints:
    """Return coarser groups, of states that unpaid moves connect and that are worth the same."""
    from scipy.sparse import coo_array, csgraph

    graph = mdp.graph
    here, there = graph.owners[graph.entry_rows], graph.rows.targets
    level = np.abs(values[here] - values[there]) <= PLATEAU * np.abs(values).max()
    level &= (mdp.usable & (mdp.sizes == 0))[graph.entry_rows]
    links = (np.ones(level.sum()), (groups[here[level]], groups[there[level]]))
    links = coo_array(links, shape=(groups.max() + 1,) * 2)
    plateaus = csgraph.connected_components(links, directed=False)[1][groups]
    # Free moves within them may close new loops.
    merged = Howard(mdp, plateaus)
    return merged.graph.end_components(mdp.sizes[merged.sources] == 0).labels[plateaus]


def _gaining_within(mdp: Mdp, groups: Ints) -> Bools:
    """Flag the states with a row that gains without leaving its group, which merging would drop."""
    gaining = mdp.usable & (mdp.rewards > 0) & ~mdp.graph.leaves(groups) & (mdp.discount == 1)
    return mdp.graph.count(gaining) > 0


def _rounded(values: Floats, sign: int) -> Floats:
    return values + sign * EPSILON * np.abs(values)
