"""DeepSSB under "the higher return wins" on standard control tasks, beside PPO on their rewards.

A figure is the mean return of 50 episodes. PPO has its defaults and half of the steps, and plays
greedily or samples, whichever earns more. DeepSSB's defaults were chosen on the first four tasks.
"""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

import ssbrl
from benchmarks.harness import Result

SEEDS = (50_000, 50_001, 50_002)
STEPS, EPISODES = 200_000, 50
# The least mean return. Without one, it is within a tenth of PPO's from half the steps.
FLOORS = {"CartPole-v1": 475, "Acrobot-v1": -100, "LunarLander-v3": None, "Hopper-v5": None}
FLOORS |= {"FrozenLake8x8-v1": None, "Walker2d-v5": None}  # Nothing was tuned on these.


class Gamble(gym.Env):
    """The first of 110 steps takes a sure 1, or a 30% chance of 10. It shows what was won."""

    observation_space, action_space = gym.spaces.Discrete(12), gym.spaces.Discrete(2)
    UNDECIDED = 11

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.won = 0, self.UNDECIDED
        return self.won, {}

    def step(self, action):
        self.time += 1
        if self.time == 1:
            self.won = 10 * int(self.np_random.random() < 0.3) if action else 1
        return self.won, float(self.won * (self.time == 1)), self.time == 110, False, {}


def higher(first, second):
    return np.sign(first - second)


def mean_return(name, policy, seed):
    return ssbrl.evaluate(gym.make(name), policy, episodes=EPISODES, seed=seed).reward.mean


def deep_ssb(seed, name):
    env = ssbrl.WithOutcomes(gym.make(name), lambda episode: episode.total_reward, higher)
    ssbrl.train(agent := ssbrl.DeepSSB(env), env, steps=STEPS, seed=seed, progress=False)
    return mean_return(name, agent.policy, seed)


def ppo(seed, name):
    model = PPO("MlpPolicy", name, seed=seed).learn(STEPS // 2)
    return {
        "greedy": mean_return(name, lambda x: model.predict(x, deterministic=True)[0], seed),
        "sampled": mean_return(name, model, seed),
    }


def gambles(seed):
    env = ssbrl.WithOutcomes(Gamble(), lambda episode: episode.total_reward, higher)
    ssbrl.train(agent := ssbrl.DeepSSB(env), env, steps=STEPS, seed=seed, progress=False)
    return agent.policy.predict(np.full(1_000, Gamble.UNDECIDED))[0].mean()


def run():
    shares = ssbrl.sweep(gambles, seeds=SEEDS, n_jobs=-1).to_frame()["value"]
    name = "Where the reward misleads: share of gambles"
    yield Result(name, shares.mean(), "", f"runs: {shares.round(2).tolist()}", at_most=0.1)
    for name, floor in FLOORS.items():
        ours, theirs = (
            ssbrl.sweep(each, settings={"name": name}, seeds=SEEDS, n_jobs=-1).to_frame()
            for each in (deep_ssb, ppo)
        )
        best = max(theirs["greedy"], theirs["sampled"], key=np.mean)
        detail = (
            f"runs: {ours['value'].round(2).tolist()}; PPO, {best.name}: {best.round(2).tolist()}"
        )
        aim = floor or best.mean() - abs(best.mean()) / 10
        yield Result(f"{name}: mean return", ours["value"].mean(), "", detail, at_least=aim)
