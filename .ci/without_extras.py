"""A pytest plugin for the oldest base install: it skips the tests that need an extra."""

import dataclasses
import re

import gymnasium as gym
import pytest

EXTRAS = "distributed|minari|pettingzoo|pyarrow|pyspiel|sb3_contrib|stable_baselines3|torch"

# Older releases of Gymnasium have the same tables under earlier names.
for new, old in {"Taxi-v4": "Taxi-v3", "CliffWalking-v1": "CliffWalking-v0"}.items():
    if new not in gym.registry:
        gym.registry[new] = dataclasses.replace(gym.spec(old), id=new)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed and (lack := re.search(f"No module named '({EXTRAS})'", report.longreprtext)):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, lack[0])
    return report


pytest_make_collect_report = pytest_runtest_makereport
