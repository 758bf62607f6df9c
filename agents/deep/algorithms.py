"""The Stable-Baselines3 algorithms that DeepSSB can use, and its settings for each."""

import inspect
import os
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from gymnasium import spaces

from ssbrl import checks
from ssbrl.agents.deep.lanes import Lanes
from ssbrl.aliases import Space
from ssbrl.io.archive import Tree
from ssbrl.spaces import Index, is_finite

# The name of an algorithm, or a class of Stable-Baselines3.
Algorithm: TypeAlias = str | type

# A round learns from the outcomes of short or long episodes, or from a guide's reward.
Regime: TypeAlias = Literal["short", "long", "guided"]

# How many steps, over all lanes, are played between updates. Long episodes need more.
ROLLOUT_STEPS, LONG_ROLLOUT_STEPS = 256, 1_024
GUIDED_DISCOUNT = 0.99
MOST_ACTIONS = 10_000

_FOR_FINITE_ACTIONS = ("PPO", "MaskablePPO", "A2C", "DQN")
_FOR_BOX_ACTIONS = ("PPO", "A2C", "SAC", "TD3", "DDPG")
_NAMES = tuple(dict.fromkeys(_FOR_FINITE_ACTIONS + _FOR_BOX_ACTIONS))


def class_of(algorithm: Algorithm) -> type:
    """Return an algorithm's class, which imports its library."""
    if not isinstance(algorithm, str):
        return algorithm
    library = "sb3_contrib" if algorithm == "MaskablePPO" else "stable_baselines3"
    return getattr(checks.optional_library(library, "sb3"), algorithm)


def family_of(algorithm: Algorithm) -> str:
    """Return the name of an algorithm, or of the known one that it derives from."""
    lineage = [base.__name__ for base in getattr(algorithm, "__mro__", ())] or [algorithm]
    for name in lineage:
        if name in _NAMES:
            return str(name)
    raise ValueError(
        f"algorithm must be one of {checks.listing(_NAMES)}, as a name, a class or a subclass, "
        f"but got {algorithm!r}."
    )


def checked(algorithm: Algorithm | None, action_space: Space) -> Algorithm | None:
    """Return an algorithm that can act in a space, by name if it is the library's own."""
    if isinstance(action_space, spaces.Box) and action_space.is_bounded():
        able: tuple[str, ...] = _FOR_BOX_ACTIONS
    elif is_finite(action_space) and Index(action_space).size <= MOST_ACTIONS:
        able = _FOR_FINITE_ACTIONS
    else:
        raise ValueError(
            f"DeepSSB acts in a bounded Box or among at most {MOST_ACTIONS:,} actions, but the "
            f"action space is {action_space}. Change it with a gymnasium.ActionWrapper."
        )
    family = "PPO" if algorithm is None else family_of(algorithm)
    if family not in able:
        raise ValueError(f"{family} cannot act in {action_space}. Use {checks.listing(able)}.")
    return family if class_of(family) is algorithm else algorithm


def checked_kwargs(algorithm: Algorithm | None, kwargs: Mapping[str, object] | None) -> Tree:
    """Return arguments that an algorithm takes, in a form that can be saved."""
    given: Tree = dict(kwargs or {})
    if fixed := {"seed", "env"} & given.keys():
        raise ValueError(
            f"algorithm_kwargs cannot hold {checks.listing(sorted(fixed))}. Give the env and the "
            "seed to DeepSSB or to train."
        )
    taken = inspect.signature(class_of(algorithm or "PPO")).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    if not takes_any and (unknown := given.keys() - taken.keys()):
        raise ValueError(
            f"{family_of(algorithm or 'PPO')} takes no {checks.listing(sorted(unknown))}, which "
            "algorithm_kwargs holds. What shapes the network goes under policy_kwargs."
        )
    if given.get("tensorboard_log") is not None:
        given["tensorboard_log"] = os.fspath(given["tensorboard_log"])
    return given | {"device": str(given["device"])} if "device" in given else given


def defaults(family: str, regime: Regime, lanes: Lanes) -> dict[str, Any]:
    """Return settings for small networks and rewards of about 1."""
    per_lane = -(-ROLLOUT_STEPS // len(lanes))
    discount = GUIDED_DISCOUNT if regime == "guided" else 1.0
    rate = 3e-3 if lanes.notes_features else 5e-4  # The user's network is larger than ours.
    settings: dict[str, Any] = {"gamma": discount, "learning_rate": rate, "device": "cpu"}
    if family in ("PPO", "MaskablePPO", "A2C"):
        # Among continuous states, a larger bonus keeps a softmax from settling a long plan.
        bonus = 0.01 if lanes.actions and not is_finite(lanes.observation_space) else 0.05
        settings |= {"n_steps": per_lane, "gae_lambda": 0.8, "ent_coef": bonus}
        settings |= {"normalize_advantage": True}
        if regime != "short":
            settings |= {"gae_lambda": 0.95, "ent_coef": 0.0}
        if regime == "long":
            # Few episodes end in a rollout, so its advantages are mostly noise, not to be enlarged.
            settings["normalize_advantage"] = False
            settings["learning_rate"] /= 3
            settings["ent_coef"] = 0.01  # Or that noise would settle the few decisions that matter.
        if family == "A2C":
            return settings
        if regime != "short":
            # A small budget still gets a few dozen updates.
            batches = min(LONG_ROLLOUT_STEPS, lanes.budget // 32) // ROLLOUT_STEPS
            settings["n_steps"] = per_lane * max(batches, 1)
        return settings | {"batch_size": per_lane * len(lanes)}
    settings |= {"train_freq": per_lane, "batch_size": 256}
    settings |= {"buffer_size": 100_000, "learning_starts": 0}
    if family == "DQN":
        settings |= {"exploration_initial_eps": 0.2, "exploration_final_eps": 0.2}
        return settings | {"gradient_steps": 4, "target_update_interval": 256}
    settings |= {"gradient_steps": 8, "tau": 0.05}
    return settings | {"ent_coef": 0.02} if family == "SAC" else settings
