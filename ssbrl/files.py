"""Saving and loading agents and policies."""

from typing import Any

from ssbrl import agents, features, policies
from ssbrl.interaction.signature import Signature
from ssbrl.io import archive
from ssbrl.io.archive import PathLike, Savable, Tree
from ssbrl.policies.linear import LinearPolicy
from ssbrl.policies.network import BoxNetworkPolicy, SoftmaxNetworkPolicy
from ssbrl.policies.tabular import HiddenStatePolicy
from ssbrl.preferences import Preference

# The only classes that a file can ask for. Their names are part of the format.
KINDS: dict[str, type[Savable]] = {
    kind.__name__: kind
    for kind in (
        BoxNetworkPolicy,
        HiddenStatePolicy,
        LinearPolicy,
        Preference,
        Signature,
        SoftmaxNetworkPolicy,
        agents.BRMPI,
        agents.DeepSSB,
        agents.LSPI,
        agents.ModelBasedMinimax,
        agents.ModelBasedSSB,
        agents.QLearning,
        agents.SSBQLearning,
        features.FourierFeatures,
        features.FunctionFeatures,
        features.GaussianFeatures,
        features.PolynomialFeatures,
        features.RBFFeatures,
        policies.MixturePolicy,
        policies.TabularPolicy,
    )
}


class _NotDamageError(ValueError):
    """A sound file that cannot be loaded as things stand."""


def save(agent_or_policy: Any, path: PathLike) -> None:
    """Write an agent, a policy or a preference to one file. A failed write leaves the old one."""
    if KINDS.get(type(agent_or_policy).__name__) is not type(agent_or_policy):
        raise ValueError(
            f"save takes one of ssbrl's own agents, policies or preferences first, but got a "
            f"{type(agent_or_policy).__name__}."
        )
    archive.write(path, {"object": agent_or_policy})


def load(path: PathLike, **functions: Any) -> Any:
    """Return what `save` wrote, or the agent in a checkpoint. No code in the file is ever run.

    A user's function is never stored, so pass it again under its argument's name, as in
    load(path, features=my_features).
    """
    tree = archive.read(path)

    supplied = []

    def supply(name: str) -> Any:
        if name not in functions:
            raise _NotDamageError(
                f"was saved with your own `{name}`, and code is never stored. Pass it again: "
                f"load(path, {name}=...)."
            )
        supplied.append(name)
        return functions[name]

    try:
        loaded = archive.revive(tree["object"], _build, supply)
        if not isinstance(loaded, Savable):
            raise TypeError("it holds no agent or policy")
    except _NotDamageError as error:
        raise ValueError(f"{path} {error}") from None
    except (AssertionError, AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        if supplied:
            raise ValueError(f"{path} does not fit the `{supplied[-1]}` given: {error}") from error
        raise archive.damaged(path, error) from error
    return loaded


def _build(entry: Tree) -> Savable:
    if entry["$object"] not in KINDS:
        raise _NotDamageError(
            f"holds a {entry['$object']!r}, which a newer ssbrl may know. If that is a subclass of "
            "yours, resume it with train(agent, ..., checkpoint=path)."
        )
    built = KINDS[entry["$object"]].from_settings(entry["settings"])
    built.set_state(entry["state"])
    return built
