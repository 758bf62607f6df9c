"""Classes in a saved file, which holds their names and never their code."""

import sys

from ssbrl import checks

# The only modules that a file can name.
_LIBRARIES = (
    "torch.nn",
    "torch.optim",
    "stable_baselines3.common.torch_layers",
    "stable_baselines3.common.policies",
    "stable_baselines3.dqn.policies",
    "stable_baselines3.sac.policies",
    "stable_baselines3.td3.policies",
    "sb3_contrib.common.maskable.policies",
)


def library_of(kind: type) -> str | None:
    """Return the module in which `library_class` finds a class, or None if it is the user's."""
    for library in _LIBRARIES:
        is_there = getattr(sys.modules.get(library), kind.__name__, None) is kind
        if is_there and kind.__module__.startswith(library):
            return library
    return None


def library_class(library: str, name: str) -> type:
    if library in _LIBRARIES:
        kind = getattr(checks.optional_library(library, "sb3"), name)
        if isinstance(kind, type) and library_of(kind) == library:
            return kind
    raise ValueError(f"{library}.{name} is no class that a file may name")
