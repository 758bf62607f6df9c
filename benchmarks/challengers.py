"""How far the rival of `challenge` falls short of the exact best response, without a model.

Each problem has one run of 200,000 steps against each of five policies: uniform, a random table,
the optimum, its likeliest actions, and the optimum with 10% noise. The rival is a network when the
same states are shown as one-hot vectors.
"""

import gymnasium as gym
import numpy as np
import pyspiel

import ssbrl
from benchmarks.harness import Result
from ssbrl.experiments.gilbert2016 import DOMAINS

SEEDS = range(50_000, 50_001)
SUMO = "oshi_zumo(coins=12,size=2,min_bid=1)"
KINDS = ("uniform", "random", "optimal", "greedy", "noisy")


class Hidden(gym.Wrapper):
    """No model is trusted under a wrapper of the user's."""


class OnVectors:
    """A table that is shown its states as one-hot vectors."""

    def __init__(self, table):
        self.table = table

    def predict(self, observation, action_masks=None):
        return self.table.predict(observation.argmax(), action_masks=action_masks)


def network_rival(env, policy, seed):
    """Return the rival that sees vectors, as a mixture of tables."""
    shown, vectors = gym.wrappers.FlattenObservation(env), np.eye(env.observation_space.n)
    rival = ssbrl.challenge(shown, OnVectors(policy.seed(seed)), episodes=2, seed=seed).policy
    mask = ssbrl.model_of(env).mask
    masks = np.pad(mask, [(0, len(vectors) - len(mask)), (0, 0)], constant_values=True)
    tables = (member.distribution(vectors, action_masks=masks) for member in rival.members)
    return ssbrl.MixturePolicy(map(ssbrl.TabularPolicy, tables), rival.weights)


def policy_of(kind, model, seed):
    optimal = ssbrl.solve(model).policy
    states, actions = optimal.probabilities.shape
    tables = {
        "uniform": np.full((states, actions), 1 / actions),
        "random": np.random.default_rng(seed).dirichlet(np.full(actions, 0.3), states),
        "optimal": optimal.probabilities,
        "greedy": optimal.greedy().probabilities,
        "noisy": 0.9 * optimal.probabilities + 0.1 / actions,
    }
    return ssbrl.TabularPolicy(tables[kind])


def shortfall(seed, name, kind, is_network):
    is_game = name == SUMO
    env = (
        ssbrl.ModelEnv(ssbrl.from_openspiel(pyspiel.load_game(SUMO))) if is_game else gym.make(name)
    )
    model = ssbrl.model_of(env)
    policy = policy_of(kind, model, seed)
    if is_network:
        rival = network_rival(env, policy, seed)
    else:
        rival = ssbrl.challenge(Hidden(env), policy, episodes=2, seed=seed).policy
    if is_game:
        return ssbrl.exploitability(ssbrl.AgainstOpponent(env, policy, player=1), rival)
    theirs, own = (ssbrl.outcome_distribution(model, each) for each in (rival, policy))
    return ssbrl.exploitability(model, policy) - theirs @ model.preference.matrix @ own


def worst(label, name, *, is_network, aim):
    settings = {"name": name, "kind": list(KINDS), "is_network": is_network}
    gaps = ssbrl.sweep(shortfall, settings=settings, seeds=SEEDS, n_jobs=-1).to_frame()["value"]
    title = f"{label}: a {'network' if is_network else 'table'}'s worst shortfall"
    return Result(title, gaps.max(), "", f"mean {gaps.mean():.3f}", at_most=aim)


def run():
    for is_network in (False, True):
        for label, name in DOMAINS.items():
            yield worst(label, name, is_network=is_network, aim=0.06)
    yield worst("Oshi-Zumo", SUMO, is_network=False, aim=0.1)
