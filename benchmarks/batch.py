"""The batch learners at scale, and LSPI on CartPole."""

import gymnasium as gym
import numpy as np

import ssbrl
from benchmarks.harness import Result, in_fresh_process, timed

ITERATIONS = 5


def random_log(samples):
    """Return a random walk in the unit square, with 4 actions."""
    rng = np.random.default_rng(0)
    states, actions = rng.random((samples, 2)), rng.integers(4, size=samples)
    moves = 0.05 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])[actions]
    following = (states + moves + rng.normal(scale=0.02, size=states.shape)).clip(0, 1)
    rewards = -np.linalg.norm(following - 0.7, axis=1)
    return ssbrl.Transitions(states, actions, rewards, following, discount=0.9)


def fit_features(samples):
    """Return the seconds for some iterations with 100 features for each action."""

    def fit(log):
        agent = ssbrl.LSPI(log, features=ssbrl.FourierFeatures(order=9), ridge=0, hedge=False)
        assert len(ssbrl.train(agent, log, iterations=ITERATIONS)) == ITERATIONS
        assert len(agent.weights) == 400

    fit(random_log(1_000))
    log = random_log(samples)
    return timed(lambda: fit(log), repeats=2)[0]


def fit_table(states):
    """Return the seconds that ModelBasedMinimax takes, and its error and the uniform policy's."""
    env = gym.make("ssbrl/GarnetMG-v0", states=states)
    log = ssbrl.sample(env, 8 * states, seed=1)
    agent = ssbrl.ModelBasedMinimax(env, seed=0)
    seconds, _ = timed(lambda: ssbrl.train(agent, log), repeats=1)
    return seconds, ssbrl.policy_error(env, agent.policy), ssbrl.policy_error(env, None)


def balanced_steps(seed):
    env, bounds = gym.make("CartPole-v1"), np.array([2.4, 3, 0.21, 3.5])
    agent = ssbrl.LSPI(env, features=ssbrl.FourierFeatures(low=-bounds, high=bounds), discount=0.9)
    ssbrl.train(agent, env, steps=10_000, seed=seed)
    return ssbrl.evaluate(env, agent.policy, episodes=10, seed=seed).length.mean


def run():
    (small, _), (large, peak) = (in_fresh_process(fit_features, n) for n in (10**5, 10**6))
    detail = f"{large:.1f} s against {small:.2f} s, for {ITERATIONS} iterations"
    yield Result("LSPI, 400 features: time at 10^6 / 10^5", large / small, "x", detail, at_most=12)
    yield Result("LSPI, 400 features, 10^6 transitions: peak memory", peak, "MB", at_most=2_000)
    for power in (4, 5):
        (seconds, error, uniform), peak = in_fresh_process(fit_table, 10**power)
        detail = f"{peak:.0f} MB; error {error:.2f}, uniform policy {uniform:.2f}"
        yield Result(f"ModelBasedMinimax, 10^{power} states: time", seconds, "s", detail)
    lengths = [balanced_steps(seed) for seed in range(50_000, 50_010)]
    detail = f"worst of 10 logs: {min(lengths):.0f}"
    yield Result("LSPI on CartPole-v1: steps balanced", np.mean(lengths), "", detail, at_least=475)
