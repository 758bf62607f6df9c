"""`collect` on envs with a model, beside stepping the same env in Python.

It is uniform play for 10^6 steps, after compilation. The same env is stepped for 20,000 steps,
which must give the same log, and that time is scaled up.
"""

import gymnasium as gym

import ssbrl
from benchmarks.harness import Result, raced

STEPS, STEPPED = 10**6, 20_000


def timed_lake():
    goal = ssbrl.Preference.dominance([0, 1])
    env = gym.make("FrozenLake-v1")
    return ssbrl.WithOutcomes(env, lambda end: int(end.total_reward), goal, observe="time")


ENVS = {
    "Millionaire": lambda: gym.make("ssbrl/Millionaire-v0"),
    "GarnetMG": lambda: gym.make("ssbrl/GarnetMG-v0"),
    "FrozenLake under WithOutcomes": timed_lake,
}


def race(name, env):
    # A wrapper that records episodes has to see them, so `collect` steps it.
    stepped = gym.wrappers.RecordEpisodeStatistics(env)
    short = ssbrl.collect(env, steps=STEPPED, seed=0)
    (quick, _), (slow, log) = raced(
        lambda: ssbrl.collect(env, steps=STEPS, seed=0),
        lambda: ssbrl.collect(stepped, steps=STEPPED, seed=0),
        repeats=3,
    )
    assert short.fingerprint() == log.fingerprint()
    slow *= STEPS / STEPPED
    detail = f"{quick:.2f} s for 10^6 steps, against {slow:.0f} s"
    return Result(f"collect on {name}: over stepping", slow / quick, "x", detail, at_least=30)


def run():
    for name, make in ENVS.items():
        yield race(name, make())
