"""Draw a frame of each built-in env: python docs/pictures/environments.py"""

from itertools import count
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.image import imsave

import ssbrl  # noqa: F401

# The actions that lead to each frame.
PLAY = {
    "GardnerDice": [1],
    "Millionaire": [0, 0, 0, 0, 0, 2],
    "IntransitiveGrid": [0, 1],
    "RaceAgainstTheClock": [2, 1],
    "GarnetMDP": [],
    "GarnetMG": [],
    "Investment": [np.zeros(1, np.float32)] * 7,
    "Pursuit": [(4, 1), (4, 0)],
}


def frame(name, actions):
    """Return the picture of the first episode that outlasts the actions."""
    env = gym.make(f"ssbrl/{name}-v0", render_mode="rgb_array")
    for seed in count():
        env.reset(seed=seed)
        if not any(env.step(action)[2] for action in actions):
            break
    return env.render()


frames = [frame(name, actions) for name, actions in PLAY.items()]
rows = [np.hstack(frames[:4]), np.hstack(frames[4:])]
imsave(Path(__file__).with_suffix(".png"), np.vstack(rows))
