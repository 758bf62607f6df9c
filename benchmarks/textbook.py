"""SSB Q-learning as one would first write it, to measure against: in NumPy, and in plain numba."""

import numba
import numpy as np

EPSILON, EXPONENT = 0.1, 0.55


def numpy_loop(env, steps, seed):
    """Return p_n after Algorithm 3 over env.step."""
    rng, phi = np.random.default_rng(seed), env.unwrapped.preference.matrix
    q = np.zeros((env.observation_space.n, env.action_space.n))
    visits, p, episodes = np.zeros_like(q), np.zeros(len(phi)), 0
    indicators = np.eye(len(phi))
    state, info = env.reset(seed=seed)
    exploring = rng.random() < EPSILON
    for _ in range(steps):
        available = np.flatnonzero(info["action_mask"])
        action = rng.choice(available) if exploring else available[np.argmax(q[state, available])]
        following, _, terminated, _, info = env.step(action)
        if terminated:
            target = (phi @ p)[info["outcome"]]
        else:
            target = np.max(q[following, np.flatnonzero(info["action_mask"])])
        visits[state, action] += 1
        q[state, action] += (target - q[state, action]) / visits[state, action] ** EXPONENT
        state = following
        if terminated:
            if not exploring:
                episodes += 1
                p += (indicators[info["outcome"]] - p) / episodes
            state, info = env.reset()
            exploring = rng.random() < EPSILON
    return p


def numba_loop(env, steps, seed):
    """Return p_n after the same loop, compiled over the model's sparse table."""
    model = env.unwrapped.model
    table, phi = model.transitions, model.preference.matrix.copy()
    rng = np.random.default_rng(seed)
    return _numba_loop(table.indptr, table.indices, table.data, model.mask, phi, steps, rng)


@numba.njit
def _numba_loop(first, successors, probabilities, mask, phi, steps, rng):
    states, actions = mask.shape
    q, visits, p = np.zeros(mask.shape), np.zeros(mask.shape), np.zeros(len(phi))
    state, episodes, exploring = 0, 0, rng.random() < EPSILON
    for _ in range(steps):
        if exploring:
            action = int(rng.random() * actions)
            while not mask[state, action]:
                action = int(rng.random() * actions)
        else:
            action = _best(q, mask, state)
        entry, u = first[state * actions + action], rng.random()
        while entry + 1 < first[state * actions + action + 1] and u >= probabilities[entry]:
            u -= probabilities[entry]
            entry += 1
        following = successors[entry]
        if following < states:
            target = q[following, _best(q, mask, following)]
        else:
            target = 0.0
            for other in range(len(p)):
                target += phi[following - states, other] * p[other]
        visits[state, action] += 1
        q[state, action] += (target - q[state, action]) / visits[state, action] ** EXPONENT
        state = following
        if following >= states:
            if not exploring:
                episodes += 1
                for other in range(len(p)):
                    p[other] += ((other == following - states) - p[other]) / episodes
            state, exploring = 0, rng.random() < EPSILON
    return p


@numba.njit
def _best(q, mask, state):
    best = -1
    for action in range(q.shape[1]):
        if mask[state, action] and (best < 0 or q[state, action] > q[state, best]):
            best = action
    return best
