"""Digests that tell a sweep's functions and settings from others, even in a later process."""

import dataclasses
import dis
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from ssbrl.data import Transitions
from ssbrl.io import archive
from ssbrl.judges import Judge
from ssbrl.models import Model
from ssbrl.spaces import plain

# Digests by id. Each value is held too, so that its id is not given to another.
Known: TypeAlias = dict[int, tuple[object, str]]


class Contents:
    """Digests a value by all that it holds. A function holds its code and the values that it reads.

    home: the module whose functions and classes are looked into. Others' are known by name.
    pickles: whether an object of unknown kind is known by its pickle, or else by its class alone.
    """

    def __init__(self, home: str | None, *, pickles: bool) -> None:
        self._home, self._pickles = home, pickles
        self.known: Known = {}

    def __call__(self, value: object) -> str:
        if isinstance(value := plain(value), int | float | str | bytes | None):
            return repr(value)
        if id(value) not in self.known:
            self.known[id(value)] = value, "itself"
            self.known[id(value)] = (
                value,
                archive.digest([type(value).__name__, self._parts(value)]),
            )
        return self.known[id(value)][1]

    def _parts(self, value: Any) -> object:
        if isinstance(value, np.ndarray):
            return self(value.tolist()) if value.dtype.hasobject else np.asarray(value)
        if isinstance(value, Mapping):
            return [[self(key), self(item)] for key, item in value.items()]
        if isinstance(value, list | tuple):
            return list(map(self, value))
        if isinstance(value, set | frozenset):
            return sorted(map(self, value))
        if (members := self._members(value)) is not None:
            return self(members)
        if self._pickles:
            import joblib

            with suppress(Exception):  # Pickling fails in as many ways as there are libraries.
                return joblib.hash(value)
        return None

    def _members(self, value: Any) -> object:
        """Return what a value of a known kind consists of, or None."""
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return value.fget
        if isinstance(value, FunctionType | type):
            return value.__qualname__, self._definition(value)
        if isinstance(value, gym.Wrapper) and "_saved_kwargs" in vars(value):
            return type(value), vars(value)["_saved_kwargs"], value.env
        if isinstance(value, gym.Env | gym.vector.VectorEnv | gym.Space):
            return type(value), {k: v for k, v in vars(value).items() if "np_random" not in k}
        if isinstance(value, Judge):  # by its functions, since verdicts come in all the time
            return value.labels, value.budget, list(filter(callable, vars(value).values()))
        if isinstance(value, Model | Transitions):
            return value.fingerprint(complete=True)
        if isinstance(value, archive.Savable):
            with suppress(ValueError, NotImplementedError):
                return type(value), value.get_settings(), value.get_state()
        if hasattr(value, "__wrapped__"):  # such as a cached or compiled function
            return value.__wrapped__
        if dataclasses.is_dataclass(value):
            return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        if type(value).__module__ == self._home and hasattr(value, "__dict__"):
            return type(value), vars(value)
        return None

    def _definition(self, value: FunctionType | type) -> object:
        is_ours = value.__module__ == self._home
        if isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if k[0] != "_" or inspect.isfunction(v)}
            return (members, value.__bases__) if is_ours else value.__module__
        if not is_ours and "<" not in value.__code__.co_qualname:  # neither local nor a lambda
            return value.__module__
        cells = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # a variable that is not yet set
                cells.append(cell.cell_contents)
        names = sorted(set(_global_names(value.__code__))) if is_ours else []
        read = {name: value.__globals__.get(name) for name in names}
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, read


def _global_names(code: CodeType) -> Iterator[str]:
    steps = dis.get_instructions(code)
    yield from (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _global_names(inner)
