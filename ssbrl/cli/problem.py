"""The arguments that name an env or an agent."""

import argparse
import ast
import importlib
import inspect
import os
import sys
from typing import Any

import gymnasium as gym

from ssbrl.interaction.signature import Source
from ssbrl.training import Agent
from ssbrl.training.registry import AGENTS


def built_in_names() -> list[str]:
    return [spec.name for spec in gym.registry.values() if spec.namespace == "ssbrl"]


def add_env_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "env",
        help=f"{', '.join(built_in_names())}, or any Gymnasium id (module:Id imports module first)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument for the env, such as states=200; may be repeated",
    )
    parser.add_argument(
        "--discount", type=float, help="maximise the discounted reward (default: the env's own)"
    )


def make_env(arguments: argparse.Namespace) -> gym.Env[Any, Any]:
    short = arguments.env.lower().removeprefix("ssbrl/").removesuffix("-v0")
    names = {name.lower(): f"ssbrl/{name}-v0" for name in built_in_names()}
    settings = assignments("--set", arguments.set)
    if ":" in arguments.env:
        sys.path.append(os.getcwd())  # Unlike `python -m`, an installed command does not look here.
    try:
        return gym.make(names.get(short, arguments.env), **settings)
    except gym.error.UnregisteredEnv as error:
        raise ValueError(
            f"Unknown env {arguments.env!r}. {str(error).strip()} Choose "
            f"{', '.join(built_in_names())}, or a registered Gymnasium id."
        ) from None
    except (AssertionError, LookupError, TypeError) as error:
        if not settings:
            raise
        raise ValueError(f"{arguments.env} does not take those --set arguments: {error}") from None


def agent_names(base: type[Agent]) -> str:
    names = [name for name, kind in AGENTS.items() if issubclass(kind, base)]
    return f"{', '.join(names)}, or module:Class for your own"


def agent_class(text: str) -> type[Agent]:
    """Return the built-in learner of that name, in any letter case, or import module:Class."""
    module, colon, name = text.rpartition(":")
    if colon:
        sys.path.append(os.getcwd())
        try:
            kind = getattr(importlib.import_module(module), name, None)
        except (ImportError, TypeError, ValueError) as error:
            raise argparse.ArgumentTypeError(f"cannot import {module!r}: {error}") from None
        if isinstance(kind, type) and issubclass(kind, Agent):
            return kind
        raise argparse.ArgumentTypeError(f"{module} has no subclass of ssbrl.Agent called {name!r}")
    kinds = {name.lower(): kind for name, kind in AGENTS.items()}
    kinds["modelbased"] = AGENTS["ModelBasedMinimax"]
    if (key := name.lower().replace("-", "").replace("_", "")) not in kinds:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {agent_names(Agent)}")
    return kinds[key]


def build_agent(kind: type[Agent], source: Source, options: dict[str, Any]) -> Agent:
    signature = inspect.signature(kind)
    try:
        signature.bind(source, **options)
    except TypeError as error:
        _, *known = signature.parameters
        unknown = [f"has no {option}" for option in options if option not in known]
        raise ValueError(
            f"{kind.__name__} {unknown[0] if unknown else f'is {error}'}. Its options are "
            f"{', '.join(known) or 'none'}."
        ) from None
    return kind(source, **options)


def assignments(flag: str, texts: list[str]) -> dict[str, Any]:
    """Return NAME=VALUE pairs as arguments. A value is a Python literal, or else text."""
    arguments = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"{flag} takes NAME=VALUE, but got {text!r}.")
        try:
            arguments[name] = ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
        except (SyntaxError, ValueError):
            arguments[name] = value
    return arguments
