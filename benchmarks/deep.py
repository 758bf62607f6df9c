"""DeepSSB's exact loss on the four domains, beside PPO with the plain reward and callback."""

import gymnasium as gym
import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env

import ssbrl
from benchmarks.harness import DOMAINS, Result

SEEDS = (101, 102, 103)
STEPS = 10**6


def loss(env, seed, steps):
    history = ssbrl.train(ssbrl.DeepSSB(env), env, steps=steps, seed=seed, progress=False)
    return history["exploitability"][-1]


def plain_losses(name, seed, steps):
    """Return the losses of the last network and of the outcomes of all training episodes."""
    envs = make_vec_env(name, n_envs=16, seed=seed, wrapper_class=ssbrl.SSBReward)
    model = MaskablePPO("MlpPolicy", envs, gamma=1, n_steps=32, batch_size=256, seed=seed)
    model.learn(steps, callback=(callback := ssbrl.SSBCallback()))
    return [ssbrl.exploitability(gym.make(name), each) for each in (model, callback.frequencies)]


def run():
    for label, name in DOMAINS.items():
        env = gym.make(name)
        losses = [loss(env, seed, STEPS) for seed in SEEDS]
        detail = f"runs: {np.round(losses, 3)}; uniform: {ssbrl.exploitability(env, None):.3f}"
        title = f"{label}: mean loss, 3 runs of 10^6 steps"
        yield Result(title, np.mean(losses), "", detail, at_most=0.03)

    for label, name in DOMAINS.items():
        ours = np.mean([loss(gym.make(name), seed, STEPS // 20) for seed in SEEDS])
        last, average = np.mean([plain_losses(name, seed, STEPS // 20) for seed in SEEDS], axis=0)
        detail = f"plain parts: last network {last:.3f}, frequencies {average:.3f}"
        yield Result(f"{label}: mean loss, 3 runs of 50,000 steps", ours, "", detail)
