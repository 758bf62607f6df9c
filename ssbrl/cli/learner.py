"""The arguments that name an agent and its features."""

import argparse
import importlib
import inspect
import os
import sys
from collections.abc import Iterable
from typing import Any

from ssbrl import checks
from ssbrl.features import FourierFeatures, PolynomialFeatures, RBFFeatures
from ssbrl.interaction.signature import Source
from ssbrl.training import Agent
from ssbrl.training.registry import AGENTS

FEATURES = {"polynomial": PolynomialFeatures, "rbf": RBFFeatures, "fourier": FourierFeatures}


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
            f"{', '.join(known) or 'none'}." + _who_takes(set(options) - set(known))
        ) from None
    return kind(source, **options)


def takes(kind: type[Agent], options: Iterable[str]) -> bool:
    return set(options) <= inspect.signature(kind).parameters.keys()


def _who_takes(options: set[str]) -> str:
    takers = [name.lower() for name, kind in AGENTS.items() if options and takes(kind, options)]
    return f" Or let --agent be one of {checks.listing(takers)}." if takers else ""
