"""Finding the model behind an env.

One of our own wrappers takes part by defining `transform_model(tables, max_states, compares)`.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np

from ssbrl import checks
from ssbrl.aliases import Env, VectorEnv
from ssbrl.errors import NoModelError
from ssbrl.models.declaration import MAX_STATES, check_size
from ssbrl.models.markov_game import MarkovGame
from ssbrl.models.outcome_mdp import OutcomeMDP
from ssbrl.models.toy_text import toy_text_mdp

# Matched by exact class: a subclass may change anything.
BOOKKEEPING = {
    ("gymnasium", "HumanRendering"),
    ("gymnasium", "OrderEnforcing"),
    ("gymnasium", "PassiveEnvChecker"),
    ("gymnasium", "RecordEpisodeStatistics"),
    ("gymnasium", "RecordVideo"),
    ("gymnasium", "RenderCollection"),
    ("stable_baselines3", "Monitor"),
}


# A ParallelEnv, or anything else with a `model` attribute, also serves.
Problem: TypeAlias = OutcomeMDP | MarkovGame | Env | VectorEnv


class Tables(NamedTuple):
    """A model, perhaps still without a discount, and the time limit that cuts its episodes."""

    model: OutcomeMDP | MarkovGame
    limit: int | None = None

    def matches(self, other: "Tables") -> bool:
        return self.limit == other.limit and (
            self.model is other.model
            or self.model.fingerprint(complete=True) == other.model.fingerprint(complete=True)
        )

    def limited(self, limit: int | None) -> "Tables":
        limits = [each for each in (self.limit, limit) if each is not None]
        return Tables(self.model, min(limits, default=None))


def model_of(
    env: Problem, *, discount: float | None = None, max_states: int = MAX_STATES
) -> OutcomeMDP | MarkovGame:
    """Return the exact model of an env, or raise NoModelError and say why there is none.

    env: an env, through any wrappers that leave its dynamics alone; or a model.
    discount: asks for the discounted-reward problem, in which a time limit plays no part. Without
        it, an env with outcomes gives an OutcomeMDP, and any other keeps its own discount.
    max_states: the most states to enumerate before giving up.

    >>> ssbrl.model_of(gym.make("FrozenLake-v1"), discount=0.99)
    MarkovGame(16 states, 4 actions, discount 0.99)
    """
    tables = tables_of(env, max_states=max_states, compares=discount is None)
    return finished(tables if discount is None else Tables(tables.model), discount)


def finished(tables: Tables, discount: float | None) -> OutcomeMDP | MarkovGame:
    """Return the problem that some tables pose, given the discount that was asked for, if any."""
    model = tables.model
    if isinstance(model, OutcomeMDP):
        if tables.limit is not None and can_outlast(model, tables.limit):
            raise NoModelError(
                f"A time limit of {tables.limit} steps can cut an episode before it has an "
                "outcome. Drop the limit, or put WithOutcomes outside it to make a time-out one."
            )
        return model if discount is None else model.as_mdp(discount=discount)
    if discount is not None:
        return model if discount == model.discount else model.discounted(discount)
    if not math.isnan(model.discount):
        return model
    if model.endless_states().any():
        raise NoModelError(
            "This env has neither outcomes nor a discount of its own, and a policy can run for "
            "ever. Pass model_of(env, discount=0.99), or wrap it in WithOutcomes."
        )
    return model.discounted(1.0)


def tables_of(env: Any, *, max_states: int = MAX_STATES, compares: bool = False) -> Tables:
    """Return the tables behind a Problem. Anything else gets a NoModelError that says why.

    compares: whether a comparing function may be asked about every pair of outcomes.
    """
    max_states = checks.whole_number("max_states", max_states)
    if isinstance(env, OutcomeMDP | MarkovGame):
        return Tables(env)
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        return _through(env, max_states, compares)
    if isinstance(env, gym.vector.SyncVectorEnv):
        copies = (tables_of(each, max_states=max_states, compares=compares) for each in env.envs)
        if not all(map((first := next(copies)).matches, copies)):
            raise NoModelError("The copies in this vector env differ, so they share no model.")
        return first
    if isinstance(getattr(env, "model", None), OutcomeMDP | MarkovGame):
        if getattr(env, "unwrapped", env) is not env:  # PettingZoo's wrappers forward `model`.
            raise _untrusted(env)
        _check_dynamics(type(env))
        return Tables(env.model, getattr(env, "max_episode_steps", None))
    if hasattr(env, "P") and hasattr(env, "initial_state_distrib"):
        _check_dynamics(type(env))
        check_size(len(env.P), max_states)
        return Tables(toy_text_mdp(env))
    if isinstance(env, str):
        raise NoModelError(f"Expected an env or a model, but got a name. Pass gym.make({env!r}).")
    if hasattr(env, "new_initial_state"):
        raise NoModelError(
            f"{env} is played, and not enumerated. Estimate with evaluate and challenge, or learn "
            "and measure on ModelEnv(from_openspiel(game))."
        )
    if hasattr(env, "num_envs"):
        raise NoModelError(
            f"The model inside a {type(env).__name__} cannot be read. Pass a single env."
        )
    raise NoModelError(
        f"{type(env).__name__} has no model: neither a `model` attribute nor a toy-text table. "
        "Declare one with OutcomeMDP.from_step, or estimate with evaluate and compare."
    )


def describe(env: object) -> str:
    """Return an env's wrappers, name and plain arguments: enough to tell most envs apart."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        if _is_bookkeeping(env):
            return describe(env.env)
        arguments = _plain_arguments(vars(env).get("_saved_kwargs") or {})
        return f"{type(env).__name__}({describe(env.env)}){arguments}"
    spec = getattr(env, "spec", None)
    return type(env).__name__ if spec is None else f"{spec.id}{_plain_arguments(spec.kwargs)}"


def _plain_arguments(arguments: dict[str, Any]) -> str:
    texts = (f"{name}={value!r}" for name, value in sorted(arguments.items()))
    kept = [text for text in texts if " at 0x" not in text and not text.startswith("render_mode=")]
    return f"[{', '.join(kept)}]" if kept else ""


def time_limit(env: object) -> int | None:
    """Return the tightest of the TimeLimits around an env and the limit of its model."""
    limits: list[int | None] = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(_limit_of(env))
        env = env.env
    if isinstance(getattr(env, "model", None), OutcomeMDP | MarkovGame):
        limits.append(getattr(env, "max_episode_steps", None))
    return min(filter(None, limits), default=None)


def _limit_of(wrapper: gym.wrappers.TimeLimit[Any, Any]) -> int:
    return wrapper._max_episode_steps  # noqa: SLF001 (Gymnasium has no public name for it)


def _through(wrapper: Any, max_states: int, compares: bool) -> Tables:
    is_limit = type(wrapper) is gym.wrappers.TimeLimit
    is_ours = "transform_model" in vars(type(wrapper))
    if not (is_limit or is_ours or _is_bookkeeping(wrapper)):
        raise _untrusted(wrapper)
    inner = tables_of(wrapper.env, max_states=max_states, compares=compares)
    if is_ours:
        return Tables(*wrapper.transform_model(inner, max_states, compares))
    return inner.limited(_limit_of(wrapper)) if is_limit else inner


def _check_dynamics(env_class: Any) -> None:
    """Refuse a subclass of a stock env that may no longer follow the tables that it inherits."""
    for base in env_class.__mro__:
        is_stock = base.__module__.startswith(("gymnasium.envs.", "ssbrl.envs."))
        if is_stock and (env_class.step is not base.step or env_class.reset is not base.reset):
            raise NoModelError(
                f"{env_class.__name__} overrides step or reset, so the tables that it inherits may "
                "not be its model. Declare its own, or estimate with evaluate and compare."
            )


def _untrusted(wrapper: object) -> NoModelError:
    return NoModelError(
        f"The wrapper {type(wrapper).__name__} may change what the env does, so the model "
        "under it cannot be trusted. Remove it, or estimate with evaluate and compare."
    )


def _is_bookkeeping(wrapper: object) -> bool:
    return (type(wrapper).__module__.partition(".")[0], type(wrapper).__name__) in BOOKKEEPING


def can_outlast(model: OutcomeMDP | MarkovGame, limit: int) -> bool:
    """Say whether an episode can still be running after `limit` steps."""
    moves = model.moves
    graph = moves.keep(~moves.ends).matrix(model.n_states).T
    running = model.start > 0
    # Whatever outlasts as many steps as there are states has a cycle, and outlasts any limit.
    for _ in range(min(limit, model.n_states)):
        running = graph @ np.ravel(running[:, None, None] & model.playable) > 0
        if not running.any():
            return False
    return True
