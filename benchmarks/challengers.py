"""How far the rival of `challenge` falls short of the exact best response, without a model."""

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


def shortfall(seed, name, kind):
    is_game = name == SUMO
    env = (
        ssbrl.ModelEnv(ssbrl.from_openspiel(pyspiel.load_game(SUMO))) if is_game else gym.make(name)
    )
    model = ssbrl.model_of(env)
    policy = policy_of(kind, model, seed)
    rival = ssbrl.challenge(Hidden(env), policy, episodes=2, seed=seed).policy
    if is_game:
        return ssbrl.exploitability(ssbrl.AgainstOpponent(env, policy, player=1), rival)
    theirs, own = (ssbrl.outcome_distribution(model, each) for each in (rival, policy))
    return ssbrl.exploitability(model, policy) - theirs @ model.preference.matrix @ own


def run():
    for label, name in (DOMAINS | {"Oshi-Zumo": SUMO}).items():
        settings = {"name": name, "kind": list(KINDS)}
        gaps = ssbrl.sweep(shortfall, settings=settings, seeds=SEEDS, n_jobs=-1).to_frame()["value"]
        aim, detail = 0.1 if name == SUMO else 0.06, f"mean {gaps.mean():.3f}"
        yield Result(f"{label}: the rival's worst shortfall", gaps.max(), "", detail, at_most=aim)
