"""DeepSSB against reward-maximising PPO, head to head, on a continuous env with real risk.

Each learner has 200,000 steps, and each run is judged on 4,000 pairs of episodes.
"""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import ssbrl
from benchmarks.harness import Result

NAME = "ssbrl/Investment-v0"
SEEDS = (50_000, 50_001, 50_002)
STEPS = 200_000
PAIRS = 4_000


def quarter(observation):
    """Stake about what maximises the expected logarithm of wealth."""
    return np.array([-0.5])


def reward_maximiser(seed):
    """Return PPO without its exploration noise, which earns it more."""
    envs = make_vec_env(NAME, n_envs=16, seed=seed)
    model = PPO("MlpPolicy", envs, gamma=1, n_steps=128, batch_size=256, seed=seed).learn(STEPS)
    return lambda observation: model.predict(observation, deterministic=True)[0]


def head_to_head(title, env, policy, rival, seed, at_least=None):
    match = ssbrl.compare(env, policy, rival, episodes=PAIRS, seed=seed)
    gains = [ssbrl.evaluate(env, each, episodes=PAIRS, seed=seed) for each in (policy, rival)]
    detail = f"wins {match.win}; mean gain {gains[0].reward} against {gains[1].reward}"
    return Result(f"{title}: lower 95% bound on wins", match.win.low, "", detail, at_least=at_least)


def run(seeds=SEEDS):
    env = gym.make(NAME)
    for seed in seeds:
        agent = ssbrl.DeepSSB(env)
        ssbrl.train(agent, env, steps=STEPS, seed=seed, progress=False)
        ppo = reward_maximiser(seed)
        yield head_to_head(f"seed {seed}, against PPO", env, agent.policy, ppo, seed, at_least=0.5)
        yield head_to_head(f"seed {seed}, against a quarter", env, agent.policy, quarter, seed)
