"""SSB Q-learning against textbook loops, and the native vector env against Gymnasium's.

ssbrl's times are of the whole `train` call, with its 50 exact evaluations. The baselines are in
textbook.py. Both vector envs have 1,024 copies.
"""

from functools import partial

import gymnasium as gym
import numpy as np

import ssbrl
from benchmarks.harness import Result, in_fresh_process, raced, timed
from benchmarks.textbook import numba_loop, numpy_loop
from ssbrl.experiments.gilbert2016 import DOMAINS

COPIES = 1_024


def train(env, steps, seed, *, compiled=True):
    agent = ssbrl.SSBQLearning(env)
    ssbrl.train(agent, env, steps=steps, seed=seed, compiled=compiled, progress=False)
    return agent.frequencies


def stepped(env, steps, seed):
    return train(env, steps, seed, compiled=False)


def train_on_millionaire(steps):
    train(gym.make("ssbrl/Millionaire-v0"), steps, 0)


def rates(learners, env, steps):
    """Return the steps a second of each learner, and the worst loss of what they learnt."""
    runs = raced(*(partial(learn, env, steps, 0) for learn in learners))
    losses = [ssbrl.exploitability(env, frequencies) for _, frequencies in runs]
    return *(steps / seconds for seconds, _ in runs), max(losses)


def vector_rate(name, mode, steps):
    """Return steps a second, and how often an episode ended."""
    env = gym.make_vec(name, COPIES, vectorization_mode=mode)
    actions = np.random.default_rng(0).integers(env.single_action_space.n, size=(steps, COPIES))

    def play():
        env.reset(seed=0)
        return np.array([env.step(batch)[2].mean() for batch in actions])

    seconds, endings = timed(play)
    return steps * COPIES / seconds, endings[:40].mean()


def run():
    for label, name in DOMAINS.items():
        env = gym.make(name)
        fast, untuned, loss = rates((train, numba_loop), env, 10_000_000)
        python, textbook, _ = rates((stepped, numpy_loop), env, 50_000)
        assert loss < 0.06, "both loops must learn"
        assert (train(env, 5_000, 0) == stepped(env, 5_000, 0)).all(), "both paths must agree"
        detail = f"{fast / 1e6:.0f} M against {textbook / 1e6:.3f} M steps/s"
        yield Result(
            f"{label}: compiled path / NumPy loop", fast / textbook, detail=detail, at_least=400
        )
        detail = f"against {untuned / 1e6:.0f} M steps/s"
        yield Result(
            f"{label}: compiled path / plain numba", fast / untuned, detail=detail, at_least=2
        )
        yield Result(f"{label}: Python path / NumPy loop", python / textbook, at_least=1)

        native, ended = vector_rate(name, "vector_entry_point", 1_000)
        synced, also_ended = vector_rate(name, "sync", 40)
        assert abs(ended - also_ended) < 0.01, "both vector envs must end episodes as often"
        detail = f"{native / 1e6:.0f} M steps/s"
        yield Result(
            f"{label}: vector env / SyncVectorEnv", native / synced, detail=detail, at_least=30
        )

    short, long = (in_fresh_process(train_on_millionaire, steps)[1] for steps in (10**6, 10**9))
    detail = f"{long:.0f} MB"
    yield Result("peak memory at 10^9 steps / at 10^6", long / short, detail=detail, at_most=1.02)
