"""Maximal lotteries of large tournaments, against one linear program in HiGHS."""

from functools import partial

import numpy as np
from scipy.optimize import linprog

import ssbrl
from benchmarks.harness import Result, in_fresh_process, timed


def tournament(labels):
    upper = np.triu(np.random.default_rng(labels).choice([-1.0, 1.0], (labels, labels)), 1)
    return upper - upper.T


def blotto(entries):
    """Each entry shares 100 troops among castles worth 1 to 10, and most points win."""
    rng, worth = np.random.default_rng(0), np.arange(1, 11)
    troops = rng.multinomial(100, rng.dirichlet(worth / 5, entries))
    return np.sign(np.sign(troops[:, None] - troops) @ worth).astype(float)


def ours(phi):
    ssbrl.Preference(tournament(5)).maximal_lottery()
    seconds, lottery = timed(lambda: ssbrl.Preference(phi).maximal_lottery(), repeats=1)
    assert (phi @ lottery).max() < 1e-10
    return seconds, lottery


def against_highs(name, phi, aim, methods=("highs-ipm", "highs")):
    """Race the quicker of HiGHS's methods. The second is stopped once it is behind the first."""
    (seconds, lottery), size, theirs = ours(phi), len(phi), np.inf
    program = (np.zeros(size), phi, np.zeros(size), np.ones((1, size)), [1])
    for method in methods:
        solve = partial(linprog, *program, method=method, options={"time_limit": theirs})
        taken, found = timed(solve, repeats=1)
        if found.success and taken < theirs:
            assert abs(found.x @ phi @ lottery) < 1e-6, "optima must tie"
            theirs, best = taken, method
    used = np.count_nonzero(lottery)
    detail = f"{seconds:.2f} s against {theirs:.1f} s by {best}; {used} labels used"
    return Result(f"{name} / HiGHS", theirs / seconds, detail=detail, at_least=aim)


def run():
    yield against_highs("1,200 Blotto entries", blotto(1_200), 10, ("highs", "highs-ipm"))
    for labels in (800, 2_000):
        yield against_highs(f"Random tournament of {labels:,}", tournament(labels), 1)
    (seconds, _), peak = in_fresh_process(ours, tournament(5_000))
    yield Result("Random tournament of 5,000: time", seconds, "s", f"{peak:,.0f} MB")
