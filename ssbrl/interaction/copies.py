"""Copies of an env, for playing beside the original."""

import copy
import inspect
import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from ssbrl.interaction.signature import attribute
from ssbrl.models import Model
from ssbrl.preferences import Preference

_UNCOPYABLE = (TypeError, ValueError, RuntimeError, pickle.PicklingError)
_in_training: list[object] = []


def copy_of(env: Any, rng: np.random.Generator, remedy: str) -> Any:
    """Return a copy whose generators are seeded from rng, so that it repeats no episodes."""
    # These never change and can be large, so the copies share them.
    parts = (attribute(env, "model"), attribute(env, "preference"))
    shared: dict[int, Any] = {
        id(part): part for part in parts if isinstance(part, Model | Preference)
    }
    try:
        twin = copy.deepcopy(env, shared)
    except _UNCOPYABLE as error:
        raise ValueError(
            f"This needs a copy of the env, which failed ({error}). {remedy}"
        ) from None
    for original, rebuilt in zip(_layers(env), _layers(twin), strict=False):
        if isinstance(original, gym.utils.EzPickle):
            _catch_up(rebuilt, original, shared)
    reseed_generators(twin, rng)
    return twin


def reseed_generators(env: object, rng: np.random.Generator) -> None:
    """Seed from rng every generator that an env or its wrappers hold, without a reset."""
    for value in (value for layer in _layers(env) for value in vars(layer).values()):
        if isinstance(value, np.random.Generator):
            value.bit_generator.state = type(value.bit_generator)(rng.integers(2**63)).state
        elif isinstance(value, np.random.RandomState | random.Random):
            value.seed(int(rng.integers(2**32)))


@contextmanager
def reserved(env: Any) -> Iterator[None]:
    """Mark an env whose episode and generator belong to a run of `train`."""
    _in_training.append(core := _core(env))
    try:
        yield
    finally:
        _in_training.remove(core)


def is_reserved(env: Any) -> bool:
    return any(core is _core(env) for core in _in_training)


def unreserved(env: Any, seed: int | None) -> Any:
    """Return an env to play in: itself, or a copy if a callback has the one being trained on."""
    if not is_reserved(env):
        return env
    return copy_of(env, np.random.default_rng(seed), "In a callback, play in a second env.")


def _core(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def _catch_up(rebuilt: object, original: object, copied: dict[int, Any]) -> None:
    """Copy the attributes that EzPickle drops, since it only calls the constructor again.

    A simulator that cannot be copied stays as it was rebuilt, with any views of its memory.
    """
    for name, value in vars(original).items():
        if not _is_tied(vars(rebuilt).get(name), value):
            with suppress(*_UNCOPYABLE):
                # A trial that builds nothing: half a copy of a Box2D object complains as it dies.
                pickle.dumps(CloudpickleWrapper(value))
                vars(rebuilt)[name] = copy.deepcopy(value, copied)


def _is_tied(own: object, value: object) -> bool:
    """Return whether `own` looks into the rebuilt env, as a copy of `value` would not."""
    if inspect.isfunction(own) and inspect.isfunction(value):
        return own.__code__ is value.__code__ and "self" in own.__code__.co_freevars
    owner = own
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(own, np.ndarray) and owner is not None


def _layers(env: object) -> Iterator[object]:
    """Yield an env and those inside it, through Gymnasium's wrappers and PettingZoo's."""
    while env is not None:
        yield env
        inner = (vars(env).get(name) for name in ("env", "_env", "aec_env"))
        env = next((each for each in inner if hasattr(each, "__dict__")), None)
