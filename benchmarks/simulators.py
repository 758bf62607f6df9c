"""ModelBasedSSB on simulators whose model it cannot see, beside a script that a user could write.

A loss is the exact exploitability, as a mean over seeds, and times are CPU seconds. The higher
total wins in a shop that orders stock and a queue that hires servers. The lake and the taxi must
reach their goal by a deadline. Deep-sea treasure needs mo-gymnasium.
"""

import time
from functools import partial

import gymnasium as gym
import mo_gymnasium
import numpy as np
from scipy.stats import poisson

import ssbrl
from benchmarks.counting_script import script
from benchmarks.harness import Result

SEEDS = range(1_000, 1_005)
DEMAND = np.diff(np.r_[0, poisson.cdf(range(6), 2.5), 1])
BEST_DIVE = [124, -19]


def shop_day(stock, order, asked):
    held = min(6, stock + order)
    sold = min(held, asked)
    return held - sold, 3 * sold - (held - stock) - 3 * (held > stock) - (held > sold)


def queue_hour(waiting, servers, arrivals):
    left = max(waiting + arrivals - 2 * servers, 0)
    return min(left, 9), -3 * servers - min(left, 9) - 5 * max(left - 9, 0)


class Simulator(gym.Env):
    """Follows a rule under Poisson demand. P is the table that Gymnasium's toy-text envs have."""

    def __init__(self, rule, states, actions):
        self.rule, self.initial_state_distrib = rule, np.eye(states)[0]
        self.observation_space, self.action_space = map(gym.spaces.Discrete, (states, actions))
        self.P = {s: {a: self._entries(s, a) for a in range(actions)} for s in range(states)}

    def _entries(self, state, action):
        return [(chance, *self.rule(state, action, k), False) for k, chance in enumerate(DEMAND)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state, reward = self.rule(self.state, int(action), self.np_random.choice(7, p=DEMAND))
        return self.state, reward, False, False, {}


def higher(x, y):
    return (x > y) - (x < y)


def total(episode):
    return episode.total_reward


def learnt(env, steps, seed):
    ssbrl.train(agent := ssbrl.ModelBasedSSB(env), env, steps=steps, seed=seed, progress=False)
    return agent.policy


def over_seeds(learn):
    """Return what is learnt from each seed, and the mean time."""
    began = time.process_time()
    return [learn(seed) for seed in SEEDS], (time.process_time() - began) / len(SEEDS)


def losses(name, make, horizon, steps, outcome, score, returns=None):
    """outcome, score: the same aim, as a function of an episode and as the script's, of a reward.

    returns: the running totals, if they are observed.
    """
    options = {"observe": ("time", "return") if returns else "time", "returns": returns}
    wrap = partial(ssbrl.WithOutcomes, outcome=outcome, preference=higher, horizon=horizon)
    model = ssbrl.model_of(wrap(make(), **options))
    env = wrap(gym.Wrapper(make()), **options)  # A wrapper hides the model.

    def as_table(chances):
        totals = returns or [0]
        table = np.ones((make().observation_space.n, horizon + 1, len(totals), model.n_actions))
        for (state, elapsed, earned), row in chances.items():
            table[state, elapsed, totals.index(earned)] = row
        return (table / table.sum(axis=-1, keepdims=True)).reshape(-1, model.n_actions)

    learnt(env, 100, 0)  # It compiles.
    policies, ours = over_seeds(partial(learnt, env, steps))
    scripted, theirs = over_seeds(partial(script, make(), steps, horizon, score))
    loss = np.mean([ssbrl.exploitability(model, each) for each in policies])
    rival = np.mean([ssbrl.exploitability(model, as_table(each)) for each in scripted])
    detail = f"the script: {rival:.4f}; {ours:.1f} s against {theirs:.1f} s"
    return Result(f"{name}: loss after {steps:,} steps", loss, "", detail, at_most=rival)


def dives(observe, steps):
    make = partial(mo_gymnasium.make, "deep-sea-treasure-concave-v0")
    env = ssbrl.WithOutcomes(make(), total, ssbrl.Priorities([0, 1]), observe=observe)
    policies, ours = over_seeds(partial(learnt, env, steps))
    scripted, theirs = over_seeds(partial(script, make(), steps, 100, lambda x: 1e3 * x[0] + x[1]))
    ends = [ssbrl.evaluate(env, each, episodes=2).outcomes[0].tolist() for each in policies]
    above_the_treasure = ((9, 9), 18, -18)
    rival = np.mean([above_the_treasure in each for each in scripted])
    detail = f"the script: {rival:.0%}; {ours:.1f} s against {theirs:.1f} s"
    name = f"deep-sea treasure, observe={observe!r}: best dives in {steps:,} steps"
    return Result(name, 100 * ends.count(BEST_DIVE) / len(ends), "%", detail, at_least=100)


def run():
    shop, queue = partial(Simulator, shop_day, 7, 7), partial(Simulator, queue_hour, 10, 4)
    lake, taxi = partial(gym.make, "FrozenLake8x8-v1"), partial(gym.make, "Taxi-v4", is_rainy=True)
    yield losses("shop", shop, 6, 20_000, total, float, range(-30, 70))
    yield losses("queue", queue, 8, 20_000, total, float, range(-400, 1))
    yield losses("FrozenLake8x8", lake, 100, 50_000, total, float)
    yield losses("rainy Taxi", taxi, 18, 50_000, lambda end: end.terminated, lambda paid: paid > 0)
    for observe in ((), "time"):
        yield dives(observe, 50_000)
