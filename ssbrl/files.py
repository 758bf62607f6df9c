"""Saving and loading agents and policies."""

from collections.abc import Iterable
from typing import Any

from ssbrl.io import archive
from ssbrl.io.archive import PathLike, Savable
from ssbrl.training import Agent
from ssbrl.training.registry import KINDS


def save(agent_or_policy: Savable, path: PathLike) -> None:
    """Write one file. A failed write leaves the old one.

    agent_or_policy: any agent, yours included, or one of ssbrl's policies, preferences or logs.
    path: where to write, by convention ending in .ssbrl.
    """
    kind = type(agent_or_policy)
    if KINDS.get(kind.__name__) is not kind and not isinstance(agent_or_policy, Agent):
        raise ValueError(
            f"save takes an agent, or one of ssbrl's own policies, preferences or logs first, but "
            f"got a {kind.__name__}."
        )
    archive.write(path, {"object": agent_or_policy})


def load(path: PathLike, *, classes: Iterable[type] = (), **functions: Any) -> Any:
    """Return what `save` wrote, or the agent in a checkpoint. Nothing in the file is ever run.

    path: the file.
    classes: any classes of your own that it holds: an agent, or a part of a network.
    functions: any function of yours that the object used, under its argument's name, as in
        load(path, features=my_features). Code is never stored.

    >>> ssbrl.save(ssbrl.TabularPolicy([[0.25, 0.75]]), "policy.ssbrl")
    >>> ssbrl.load("policy.ssbrl").probabilities
    array([[0.25, 0.75]])
    """
    own = list(classes) if isinstance(classes, Iterable) else [classes]
    if not all(isinstance(kind, type) for kind in own):
        raise ValueError(f"classes takes a list of your own classes, but got {classes!r}.")
    named = {kind.__name__: kind for kind in own}
    kinds = KINDS | {name: kind for name, kind in named.items() if issubclass(kind, Agent)}
    loaded = archive.revive(path, archive.read(path).get("object"), kinds, named | functions)
    if not isinstance(loaded, Savable):
        raise archive.damaged(path, "it holds no agent or policy")
    return loaded
