"""All pairs of outcomes under Priorities, against NumPy in blocks.

The outcomes are distinct, and have three endpoints, of which the first is censored.
"""

import tracemalloc
from unittest.mock import patch

import numba
import numpy as np
import pandas as pd

import ssbrl
from benchmarks.harness import Result, raced
from ssbrl.preferences import AllPairs

OUTCOMES, BLOCK = 20_000, 16
PRIORITIES = ssbrl.Priorities(
    ["time", "admissions", "score"], lower=["admissions"], by={"score": 5}, events={"time": "died"}
)


def patients(count, seed=0):
    rng = np.random.default_rng(seed)
    death, last_seen = rng.exponential(1_500, count).round(), rng.integers(300, 900, count)
    return pd.DataFrame(
        {
            "time": np.minimum(death, last_seen),
            "died": death <= last_seen,
            "admissions": rng.poisson(0.7, count),
            "score": rng.normal(50, 12, count),
        }
    )


def in_blocks(frame, weights):
    """Return [2, endpoints, n]: the weight that each patient beats and loses to, by endpoint."""
    time, died, admissions, score = (frame[name].to_numpy() for name in frame)
    # A censored patient outlived a death on the same day.
    time = time + 0.5 * ~died
    totals = np.zeros((2, 3, len(frame)))
    for start in range(0, len(frame), BLOCK):
        part = np.s_[start : start + BLOCK, None]
        sides = [
            ((time[part] > time) & died, (time[part] < time) & died[part]),
            (admissions[part] < admissions, admissions[part] > admissions),
            (score[part] >= score + 5, score[part] <= score - 5),
        ]
        undecided = np.ones_like(sides[0][0])
        for endpoint, (won, lost) in enumerate(sides):
            totals[0, endpoint, part[0]] = (won & undecided) @ weights
            totals[1, endpoint, part[0]] = (lost & undecided) @ weights
            undecided &= ~(won | lost)
    return totals


def ours(frame, weights):
    record = AllPairs(PRIORITIES, frame, np.arange(len(frame))).against(weights)
    return np.array([record.win_by, record.loss_by])


def on_one_core(frame, weights):
    with patch.object(numba.config, "NUMBA_NUM_THREADS", 1):
        return ours(frame, weights)


def run():
    frame, weights = patients(OUTCOMES), np.random.default_rng(0).random(OUTCOMES)
    ours(frame[:9], weights[:9])
    works = (lambda work=work: work(frame, weights) for work in (on_one_core, ours, in_blocks))
    (one, found), (every, _), (theirs, expected) = raced(*works, repeats=3)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    name, detail = f"All pairs of {OUTCOMES:,} outcomes", f"{one:.2f} s against {theirs:.1f} s"
    yield Result(f"{name}, one core / NumPy in blocks", theirs / one, detail=detail, at_least=5)
    yield Result(f"{name}, every core / one", one / every, detail=f"{every:.2f} s")
    tracemalloc.start()
    ours(frame, weights)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    yield Result(f"{name}: memory", peak, "MB", at_most=50)
