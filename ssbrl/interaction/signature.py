"""What an agent needs to know of a problem, whether that is an env, a model or a log."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias
from weakref import WeakKeyDictionary

import gymnasium as gym
from gymnasium import spaces

from ssbrl.interaction.seats import as_gymnasium, seats
from ssbrl.io.archive import Savable, Tree, digest
from ssbrl.models import Model, Problem
from ssbrl.preferences import Comparator, Preference
from ssbrl.spaces import as_finite, is_finite, is_finite_form

# A subprocess dies of sending a lambda, so what may hold one is read from a copy built here.
_READ_LOCALLY = ("preference", "outcome_rules")
_local_attributes: WeakKeyDictionary[object, dict[str, object]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Signature(Savable):
    """The spaces, preference and discount of a problem. `action_space` is the first player's."""

    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    opponent_space: spaces.Space[Any] | None = None
    preference: Preference | Comparator | None = None
    discount: float | None = None
    same_start: bool = False  # whether only episodes that began alike are compared

    def tabular(self) -> "Signature":
        """Return the problem as a table reads it, for which a Box of whole numbers is finite."""
        # A simulator of a small game can list the few elements of its Box that occur.
        listed = getattr(space := self.observation_space, "reachable", lambda: None)()
        return replace(self, observation_space=listed or as_finite(space))

    def check_spaces(self, other: "Signature") -> None:
        """Refuse a problem that is played in other spaces than this one."""
        for name in ("observation_space", "action_space", "opponent_space"):
            own, given = getattr(self, name), getattr(other, name)
            if is_finite_form(own, given):
                continue
            # Files of format version 1 lack a Discrete space's dtype, which a digest ignores.
            if own != given and not (is_finite(own) and digest(own) == _finite_digest(given)):
                raise ValueError(
                    f"The agent was built for the {name.replace('_', ' ')} {own}, "
                    f"but this source has {given}. Build an agent for this source."
                )
        have_outcomes = self.preference is not None and other.preference is not None
        if have_outcomes and self.same_start != other.same_start:
            raise ValueError(
                f"The agent was built for same_start={self.same_start}, but this source has "
                f"same_start={other.same_start}. Build an agent for this source."
            )

    def check_preference(self, other: "Signature") -> None:
        """Refuse a problem with another preference. Two functions cannot be told apart."""
        own, given = self.preference, other.preference
        if (
            isinstance(own, Preference)
            and isinstance(given, Preference)
            and set(own.labels) == set(given.labels)
        ):
            given = given.matched(own.labels)
        if any(isinstance(each, Preference) for each in (own, given)) and own != given:
            raise ValueError("This env has another preference than the agent was built for.")

    def get_settings(self) -> Tree:
        # Left out unless set, so that the digests in earlier checkpoints still match.
        return {key: value for key, value in vars(self).items() if value is not False}


class HasSignature(Protocol):
    @property
    def signature(self) -> Signature: ...


# What an agent is built for, or learns from. A log is the one that has a signature.
Source: TypeAlias = Problem | HasSignature | Signature


def signature_of(source: Any) -> Signature:
    if isinstance(source, Signature):
        return source
    if isinstance(getattr(source, "signature", None), Signature):
        return source.signature
    if isinstance(source, Model):
        view, discount = source.view, attribute(source, "discount")
        return Signature(
            view.observation_space,
            view.action_space,
            view.opponent_space,
            attribute(source, "preference"),
            None if discount is None or math.isnan(discount) else discount,  # Toy text has NaN.
            bool(attribute(source, "same_start")),
        )
    env = as_gymnasium(source)
    is_vector = isinstance(env, gym.vector.VectorEnv)
    observed = env.single_observation_space if is_vector else env.observation_space
    acted = env.single_action_space if is_vector else env.action_space
    if most := attribute(env, "most_positions"):
        observed = as_finite(observed, most)
    own, other = seats(acted) if attribute(env, "players") == 2 else (acted, None)
    preference = attribute(env, "preference")
    if not (preference is None or callable(preference)):
        raise ValueError(
            "An env's `preference` must be a Preference or a function compare(x, y), but is a "
            f"{type(preference).__name__}. Wrap a matrix as Preference(matrix)."
        )
    discount, same_start = attribute(env, "discount"), bool(attribute(env, "same_start"))
    return Signature(observed, own, other, preference, discount, same_start)


def attribute(env: Any, name: str) -> Any:
    """Return the outermost attribute of that name, through any wrappers, or None."""
    while not hasattr(env, name) and isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        env = env.env
    if isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        # Asking a subprocess for an attribute that it lacks would shut it down.
        if hasattr(env, name) or not env.call("has_wrapper_attr", name)[0]:
            return getattr(env, name, None)
        if name == "preference":
            return _shared_preference(env)
        if name in _READ_LOCALLY and isinstance(env, gym.vector.AsyncVectorEnv):
            return _local(env)[name]
        return env.call("get_wrapper_attr", name)[0]
    return getattr(env, name, None)


def _finite_digest(space: spaces.Space[Any]) -> str | None:
    return digest(finite) if is_finite(finite := as_finite(space)) else None


def _local(env: gym.vector.AsyncVectorEnv) -> dict[str, object]:
    if env not in _local_attributes:
        with env.env_fns[0]() as copy:
            _local_attributes[env] = {name: attribute(copy, name) for name in _READ_LOCALLY}
    return _local_attributes[env]


def _shared_preference(env: gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv) -> object:
    local = _local(env)["preference"] if isinstance(env, gym.vector.AsyncVectorEnv) else None
    if not isinstance(local, Preference | None):
        return local
    first, *others = env.call("get_wrapper_attr", "preference")
    if isinstance(first, Preference) and (odd := [each for each in others if each != first]):
        raise ValueError(
            f"The copies in a vector env must share one preference, labels in the same order, but "
            f"have {first} and {odd[0]}. Build them all from one Preference."
        )
    return first
