"""The double oracle against HiGHS on the single LP, and against bare sparse products.

The models are random and layered, and are solved to 1e-8. HiGHS uses its interior point.
"""

import copy

import numpy as np
from scipy import sparse

import ssbrl
from benchmarks.harness import Result, in_fresh_process, raced, timed

ACTIONS, SUCCESSORS = 4, 3


def layered_model(states, layers, outcomes, seed, *, tournament=False):
    """A start state, then equal layers. Each action leads to 3 states of the next, or outcomes."""
    rng, width = np.random.default_rng(seed), states // layers
    following = np.repeat(
        np.concatenate([[0], 1 + np.arange(states) // width]), ACTIONS * SUCCESSORS
    )
    columns = 1 + following * width + rng.integers(np.where(following < layers, width, outcomes))
    rows = np.arange(len(columns)) // SUCCESSORS
    chances = rng.dirichlet(np.ones(SUCCESSORS), size=rows[-1] + 1).ravel()
    table = sparse.csr_array((chances, (rows, columns)), (rows[-1] + 1, 1 + states + outcomes))
    upper = np.triu(rng.uniform(-1, 1, (outcomes, outcomes)), 1)
    upper = np.sign(upper) if tournament else upper
    return ssbrl.OutcomeMDP(table, ssbrl.Preference(upper - upper.T))


def solve_large(states, seed=0, tournament=False):
    """Return the seconds to solve, and the seconds of one product with the transition matrix."""
    ssbrl.solve(layered_model(100, 10, 5, 0))
    model = layered_model(states, 20, 30, seed, tournament=tournament)
    seconds, solution = timed(lambda: ssbrl.solve(model), repeats=1)
    assert ssbrl.exploitability(model, solution.policy) <= 1e-8
    table, vector = model.transitions, np.ones(model.transitions.shape[1])
    return seconds, timed(lambda: table @ vector, repeats=30)[0]


def against_highs(seed):
    model = layered_model(1_000, 10, 20, seed)
    ours, solution = timed(lambda: ssbrl.solve(model), repeats=7)
    theirs, other = timed(lambda: ssbrl.solve(model, method="lp", tol=1e-6), repeats=1)
    assert abs(model.preference(solution.outcomes, other.outcomes)) < 1e-6, "optima must tie"
    return ours, theirs


def many_starts(starts):
    """Each start has four actions, which are lotteries over three of 30 outcomes."""
    rng = np.random.default_rng(0)
    ends, upper = rng.integers(30, size=(starts, 4, 3)), np.triu(rng.uniform(-1, 1, (30, 30)), 1)
    model = ssbrl.OutcomeMDP.from_step(
        dict.fromkeys(range(starts), 1 / starts),
        lambda start, action: [(1 / 3, ssbrl.End(end)) for end in ends[start, action].tolist()],
        4,
        ssbrl.Preference(upper - upper.T),
        same_start=True,
    )
    # A new copy each time, so that splitting it by start is timed too.
    return lambda: ssbrl.solve(copy.copy(model))


def run():
    (few, _), (many, _) = raced(many_starts(100), many_starts(1_000), repeats=3)
    name = "same_start: time for 1,000 starts / for 100"
    yield Result(name, many / few, detail=f"{many:.2f} s", at_most=15)

    ours, theirs = np.transpose([against_highs(seed) for seed in range(5)])
    detail = f"{ours.mean() * 1e3:.1f} ms against {theirs.mean():.2f} s"
    detail += f"; worst of 5: {min(theirs / ours):.0f}x"
    ratio = theirs.sum() / ours.sum()
    yield Result(
        "1,000 states: double oracle / HiGHS interior point", ratio, detail=detail, at_least=50
    )

    (seconds, product), peak = in_fresh_process(solve_large, 10**5)
    name = "10^5 states: time, in products with the transition matrix"
    yield Result(name, seconds / product, "", f"{seconds:.2f} s", at_most=1_500)
    yield Result("10^5 states: peak memory", peak, "MB", at_most=1_000)
    products = [np.divide(*solve_large(10**5, seed, True)) for seed in range(10)]
    name = "10^5 states, the worst of ten tournaments: time, in products"
    yield Result(name, max(products), "", f"the best: {min(products):.0f}", at_most=1_500)
    (seconds, product), peak = in_fresh_process(solve_large, 10**6)
    yield Result(
        "10^6 states: time", seconds, "s", f"{seconds / product:.0f} products, {peak:.0f} MB"
    )
