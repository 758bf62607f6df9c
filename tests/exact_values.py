"""Values in exact fractions, by trying every pure policy, with no help from ssbrl."""

from fractions import Fraction
from itertools import product

import numpy as np

exact = np.vectorize(lambda x: Fraction(float(x)), otypes=[object])


def distributions(table):
    table = exact(table)
    return table / table.sum(axis=-1, keepdims=True)


def solved(matrix, vector):
    table = np.column_stack([matrix, vector])
    for k in range(len(table)):
        pivot = k + next(i for i, entry in enumerate(table[k:, k]) if entry)
        table[[k, pivot]] = table[[pivot, k]]
        line = table[k] / table[k, k]
        table -= np.outer(table[:, k], line)
        table[k] = line
    return table[:, -1]


def chain_values(chain, rewards):
    """Return the total rewards of a chain whose rows sum to 1 or less, and whose loops are free."""
    pays = rewards != 0
    for _ in rewards:
        pays = pays | (chain[:, pays] != 0).any(axis=1)
    values, identity = exact(np.zeros(len(rewards))), exact(np.eye(len(rewards)))
    if pays.any():
        values[pays] = solved((identity - chain)[np.ix_(pays, pays)], rewards[pays])
    return values


def best_values(onward, rewards, mask):
    """Return the optimal values of an MDP, given onward [S, A, S], rewards and mask [S, A]."""
    states = np.arange(len(mask))
    policies = map(list, product(*map(np.flatnonzero, mask)))
    return np.max([chain_values(onward[states, p], rewards[states, p]) for p in policies], axis=0)


def secured(onward, rewards, strategy, opponent_mask):
    """Return what the first player's strategy earns against a best response, in a game."""
    weights = distributions(strategy)[:, :, None]
    reply = ((weights[..., None] * onward).sum(axis=1), -(weights * rewards).sum(axis=1))
    return -best_values(*reply, opponent_mask)
