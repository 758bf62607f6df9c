"""Maximal lotteries of large tournaments, against one linear program in HiGHS."""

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


def against_highs(name, phi, aim):
    (seconds, lottery), size = ours(phi), len(phi)
    program = (np.zeros(size), phi, np.zeros(size), np.ones((1, size)), [1])
    theirs, found = timed(lambda: linprog(*program, method="highs-ipm"), repeats=1)
    assert abs(found.x @ phi @ lottery) < 1e-6, "optima must tie"
    detail = f"{seconds:.2f} s against {theirs:.1f} s; {np.count_nonzero(lottery)} labels used"
    return Result(f"{name} / HiGHS", theirs / seconds, detail=detail, at_least=aim)


def run():
    yield against_highs("1,200 Blotto entries", blotto(1_200), 10)
    for labels in (800, 2_000):
        yield against_highs(f"Random tournament of {labels:,}", tournament(labels), 1)
    (seconds, _), peak = in_fresh_process(ours, tournament(5_000))
    yield Result("Random tournament of 5,000: time", seconds, "s", f"{peak:,.0f} MB")
