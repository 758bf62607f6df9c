"""A pytest plugin that skips the tests which need an extra, or an env of a newer Gymnasium."""

import dataclasses
import re

import gymnasium as gym
import pytest

EXTRAS = (
    "dask|distributed|minari|pettingzoo|polars|pyarrow|pyspiel|sb3_contrib|stable_baselines3|torch"
)
LACKS = [
    f"(No module named '|optional dependency '|This needs )({EXTRAS})",
    "`(CliffWalkingSlippery|Taxi)` doesn't exist",
    "TaxiEnv.* unexpected keyword argument",
]

# Older releases of Gymnasium have the same tables under earlier names.
for new, old in {"Taxi-v4": "Taxi-v3", "CliffWalking-v1": "CliffWalking-v0"}.items():
    if new not in gym.registry:
        gym.registry[new] = dataclasses.replace(gym.spec(old), id=new)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    said = report.longreprtext + report.capstdout + report.capstderr
    if report.failed and (lack := re.search("|".join(LACKS), said)):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, lack[0])
    return report


pytest_make_collect_report = pytest_runtest_makereport
