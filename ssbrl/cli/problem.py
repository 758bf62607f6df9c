"""The arguments that name an env."""

import argparse
import ast
import os
import sys
from typing import Any

import gymnasium as gym


def built_in_names() -> list[str]:
    return [spec.name for spec in gym.registry.values() if spec.namespace == "ssbrl"]


def add_env_arguments(parser: argparse.ArgumentParser) -> None:
    add, names = parser.add_argument, ", ".join(built_in_names())
    add("env", help=f"{names}, or any Gymnasium id (module:Id imports module first)")
    add_assignments(parser, "--set", "an argument for the env, such as states=200")
    add("--discount", type=float, help="maximise the discounted reward (default: the env's own)")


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


def add_assignments(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    text = f"{meaning}; may be repeated"
    parser.add_argument(flag, action="append", default=[], metavar="NAME=VALUE", help=text)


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
