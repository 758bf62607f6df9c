"""The arguments that name an env."""

import argparse
import ast
import importlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium as gym

from ssbrl.agents.deep_minimax import DeepMinimax
from ssbrl.agents.fitted_q import FittedQ
from ssbrl.cli.options import add_pairs, pairs_in
from ssbrl.envs.model_env import ModelEnv
from ssbrl.errors import NoModelError
from ssbrl.integrations.openspiel import from_openspiel
from ssbrl.interaction.openspiel_env import Observer, loaded
from ssbrl.interaction.seats import as_gymnasium
from ssbrl.models import MarkovGame, OutcomeMDP

GAMES = (
    "openspiel:GAME, pettingzoo:GAME for one of its classic games, or module:function for one "
    "that returns a model or an env"
)


def built_in_names() -> list[str]:
    return [spec.name for spec in gym.registry.values() if spec.namespace == "ssbrl"]


def add_env_arguments(parser: argparse.ArgumentParser) -> None:
    add, names = parser.add_argument, ", ".join(built_in_names())
    add("env", help=f"{names}, any Gymnasium id (module:Id imports module first), {GAMES}")
    add_pairs(parser, "--set", "NAME=VALUE", "an argument for the env, such as states=200")
    add("--discount", type=float, help="maximise the discounted reward (default: the env's own)")


def make_env(arguments: argparse.Namespace) -> gym.Env[Any, Any]:
    short = arguments.env.lower().removeprefix("ssbrl/").removesuffix("-v0")
    names = {name.lower(): f"ssbrl/{name}-v0" for name in built_in_names()}
    settings = assignments("--set", arguments.set)
    if ":" in arguments.env:
        sys.path.append(os.getcwd())  # Unlike `python -m`, an installed command does not look here.
    try:
        if (make := _maker(arguments)) is not None:
            return _named(make(**settings), arguments.env, settings)
        return gym.make(names.get(short, arguments.env), **settings)
    except gym.error.UnregisteredEnv as error:
        raise ValueError(
            f"Unknown env {arguments.env!r}. {str(error).strip()} Choose "
            f"{', '.join(built_in_names())}, a registered Gymnasium id, {GAMES}."
        ) from None
    except (AssertionError, LookupError, TypeError) as error:
        if not settings:
            raise
        raise ValueError(f"{arguments.env} does not take those --set arguments: {error}") from None


def _maker(arguments: argparse.Namespace) -> Callable[..., object] | None:
    """Return the function that an env's name stands for, unless it is one for Gymnasium."""
    module, _, name = arguments.env.rpartition(":")
    if module == "openspiel":
        return partial(_openspiel, name, arguments)
    if module == "pettingzoo":
        module, name = f"pettingzoo.classic.{name}", "env"
    make = getattr(importlib.import_module(module), name, None) if module else None
    is_registered = any(spec.name == name for spec in gym.registry.values())
    return make if callable(make) and not is_registered else None


def _openspiel(name: str, arguments: argparse.Namespace, **settings: Any) -> object:
    """Return a game's model or, to train a network or on a large game, the game itself."""
    game, discount = loaded(name), 1.0 if arguments.discount is None else arguments.discount
    model = partial(from_openspiel, game, discount=discount, **settings)
    if settings or "agent" not in arguments or not game.get_type().provides_observation_tensor:
        return model()
    if arguments.agent not in (DeepMinimax, FittedQ) and Observer(game).reachable():
        with suppress(NoModelError):
            return model()
    return game


def _named(made: object, title: str, settings: dict[str, Any]) -> gym.Env[Any, Any]:
    env = ModelEnv(made) if isinstance(made, MarkovGame | OutcomeMDP) else as_gymnasium(made)
    if env.spec is None:
        name = re.sub(r"\W+", "_", title.rpartition(":")[2]).strip("_")
        env.unwrapped.spec = gym.envs.registration.EnvSpec(name, kwargs=settings)
    return env


def assignments(flag: str, texts: list[str]) -> dict[str, Any]:
    """Return NAME=VALUE pairs as arguments. A value is a Python literal, or else text."""
    arguments = {}
    for name, value in pairs_in(texts, f"{flag} takes NAME=VALUE").items():
        try:
            arguments[name] = ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
        except (SyntaxError, ValueError):
            arguments[name] = value
    return arguments
