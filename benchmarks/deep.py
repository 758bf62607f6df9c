"""DeepSSB's exact loss on the four domains, beside PPO with the plain reward and callback.

DeepSSB's steps include those that evaluate its members. The rival is MaskablePPO under SSBReward
and SSBCallback, scored by its last network and by the callback's frequencies.
"""

import gymnasium as gym
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env

import ssbrl
from benchmarks.harness import Result
from ssbrl.experiments.gilbert2016 import DOMAINS

SEEDS = (50_000, 50_001, 50_002)
STEPS = 10**6


def loss(seed, name, steps):
    env = gym.make(name)
    history = ssbrl.train(ssbrl.DeepSSB(env), env, steps=steps, seed=seed, progress=False)
    return {"DeepSSB": history["exploitability"][-1]}


def plain_losses(seed, name, steps):
    """Return the losses of the last network and of the outcomes of all training episodes."""
    envs = make_vec_env(name, n_envs=16, seed=seed, wrapper_class=ssbrl.SSBReward)
    model = MaskablePPO("MlpPolicy", envs, gamma=1, n_steps=32, batch_size=256, seed=seed)
    model.learn(steps, callback=(callback := ssbrl.SSBCallback()))
    learnt = {"network": model, "frequencies": callback.frequencies}
    return {key: ssbrl.exploitability(gym.make(name), each) for key, each in learnt.items()}


def runs(function, steps):
    settings = {"name": DOMAINS, "steps": steps}
    return (
        ssbrl.sweep(function, settings=settings, seeds=SEEDS, n_jobs=-1)
        .to_frame()
        .groupby("name", sort=False)
    )


def run():
    for label, losses in runs(loss, STEPS)["DeepSSB"]:
        uniform = ssbrl.exploitability(gym.make(DOMAINS[label]), None)
        detail = f"runs: {losses.round(3).tolist()}; uniform: {uniform:.3f}"
        yield Result(f"{label}: DeepSSB, 10^6 steps", losses.mean(), "", detail, at_most=0.03)

    plain = runs(plain_losses, STEPS // 20)[["network", "frequencies"]].mean()
    for label, losses in runs(loss, STEPS // 20)["DeepSSB"]:
        detail = "plain parts: last network {:.3f}, frequencies {:.3f}".format(*plain.loc[label])
        yield Result(f"{label}: DeepSSB, 50,000 steps", losses.mean(), "", detail)
