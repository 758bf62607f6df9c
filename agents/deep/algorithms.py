"""The Stable-Baselines3 algorithms that DeepSSB can use, and its settings for each."""

from typing import Any, TypeAlias

from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Space
from ssbrl.spaces import Index, is_finite

# The name of an algorithm, or a class of Stable-Baselines3.
Algorithm: TypeAlias = str | type

# How many steps, over all lanes, are played between updates.
ROLLOUT_STEPS = 256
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
        f"but got {algorithm!r}. To train any other yourself, use SSBReward and SSBCallback."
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


def defaults(family: str, lanes: int, observed: Space, acted: Space) -> dict[str, Any]:
    """Return settings for small networks, rewards of about 1, and many short rounds."""
    per_lane = -(-ROLLOUT_STEPS // lanes)
    settings = {"gamma": 1.0, "learning_rate": 3e-3, "device": "cpu"}
    if family in ("PPO", "MaskablePPO", "A2C"):
        # Among continuous states, a larger bonus keeps a softmax from settling a long plan.
        bonus = 0.01 if is_finite(acted) and not is_finite(observed) else 0.05
        settings |= {"n_steps": per_lane, "gae_lambda": 0.8, "ent_coef": bonus}
        settings |= {"normalize_advantage": True}
        return settings if family == "A2C" else settings | {"batch_size": per_lane * lanes}
    settings |= {"train_freq": per_lane, "batch_size": 256}
    settings |= {"buffer_size": 100_000, "learning_starts": 0}
    if family == "DQN":
        settings |= {"exploration_initial_eps": 0.2, "exploration_final_eps": 0.2}
        return settings | {"gradient_steps": 4, "target_update_interval": 256}
    settings |= {"gradient_steps": 8, "tau": 0.05}
    return settings | {"ent_coef": 0.02} if family == "SAC" else settings
