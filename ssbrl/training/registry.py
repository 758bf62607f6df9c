"""The classes that a file can ask for. Their names are part of the format."""

from collections.abc import Callable
from typing import TypeVar

from ssbrl import features, policies
from ssbrl.data import Transitions
from ssbrl.interaction.signature import Signature
from ssbrl.io.archive import Savable
from ssbrl.policies.actors import BoxNetworkPolicy, SoftmaxNetworkPolicy
from ssbrl.policies.minimax import MinimaxPolicy
from ssbrl.policies.q_functions import LinearQ, NetworkQ
from ssbrl.policies.tabular import HiddenStatePolicy
from ssbrl.preferences import Preference, Priorities
from ssbrl.training.agent import Agent

Kind = TypeVar("Kind", bound=type[Agent])

AGENTS: dict[str, type[Agent]] = {}
KINDS: dict[str, type[Savable]] = {
    kind.__name__: kind
    for kind in (
        BoxNetworkPolicy,
        HiddenStatePolicy,
        LinearQ,
        MinimaxPolicy,
        NetworkQ,
        Preference,
        Priorities,
        Signature,
        SoftmaxNetworkPolicy,
        Transitions,
        features.FourierFeatures,
        features.FunctionFeatures,
        features.GaussianFeatures,
        features.PolynomialFeatures,
        features.RBFFeatures,
        policies.MixturePolicy,
        policies.TabularPolicy,
    )
}
KINDS["LinearPolicy"] = KINDS["MinimaxNetworkPolicy"] = MinimaxPolicy  # before format version 3


def built_in(*, steps: int) -> Callable[[Kind], Kind]:
    """List a learner for the exports, saved files, the command line and the contract's tests.

    steps: what `ssbrl train` gives it by default.
    """

    def register(kind: Kind) -> Kind:
        kind.default_steps = steps
        AGENTS[kind.__name__] = KINDS[kind.__name__] = kind
        return kind

    return register
