"""Copies of an env, for playing beside the original."""

import copy
import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from ssbrl.interaction.signature import attribute
from ssbrl.models import Model
from ssbrl.preferences import Preference

_in_training: list[Any] = []


def copy_of(env: Any, rng: np.random.Generator, remedy: str) -> Any:
    """Return a copy whose generators are seeded from rng, so that it repeats no episodes."""
    # These never change and can be large, so the copies share them.
    parts = (attribute(env, "model"), attribute(env, "preference"))
    shared = {id(part): part for part in parts if isinstance(part, Model | Preference)}
    try:
        twin = copy.deepcopy(env, shared)
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        raise ValueError(
            f"This needs a copy of the env, which failed ({error}). {remedy}"
        ) from None
    reseed_generators(twin, rng)
    return twin


def reseed_generators(env: object, rng: np.random.Generator) -> None:
    """Seed from rng every generator that an env or its wrappers hold, without a reset."""
    for value in _attributes(env):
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


def _core(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def _attributes(env: Any) -> Iterator[Any]:
    yield from vars(env).values()
    if isinstance(env, gym.Wrapper):
        yield from _attributes(env.env)
