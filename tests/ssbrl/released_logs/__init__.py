"""Logs that are now read otherwise than by the release which wrote the checkpoints beside this."""

import numpy as np

import ssbrl

ROWS = np.arange(120)
STATES, ACTIONS, REWARDS = ROWS * ROWS % 7 % 3, ROWS // 2 % 2, np.cos(ROWS).round(2)


def cut_off(rewards=REWARDS):
    """It has no next observations, and a third of its episodes do not end."""
    ends = (ROWS % 4 == 3) & (ROWS // 4 % 3 > 0)
    return ssbrl.Transitions(STATES, ACTIONS, rewards, None, episodes=ROWS // 4, terminated=ends)


def unmarked(rewards=REWARDS):
    """It has no next masks, and nothing says that state 3 is an ending."""
    following = np.where(ROWS % 4 == 3, 3, np.roll(STATES, -1))
    masks = np.column_stack([ROWS >= 0, STATES != 2])
    return ssbrl.Transitions(STATES, ACTIONS * masks[:, 1], rewards, following, masks=masks)


def seldom_repeating(rewards=REWARDS):
    points = np.column_stack([ROWS % 11, ROWS // 11])
    return ssbrl.Transitions(points, ACTIONS, rewards, points[::-1], terminated=ROWS % 2)


def learner(log):
    features = ssbrl.PolynomialFeatures(degree=1)
    return ssbrl.LSPI(log, features=features, discount=0.9, ridge=0.1, hedge=False)
