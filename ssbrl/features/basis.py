"""A feature map fitted to the spaces of one problem: Q(s, a, b) = phi(s, a, b) . w.

`features` below is what the map gives for n observations. A joint action is numbered a * B + b.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Element, Floats, Ints, Space
from ssbrl.features.maps import Encoder, FeatureMap, FunctionFeatures, check_feature_size
from ssbrl.spaces import Index, is_finite, table_shape

FeaturesLike: TypeAlias = FeatureMap | Callable[[Element], ArrayLike] | ArrayLike | None


class Basis:
    """Features [n, A, B, d], or [n, A, d], that differ from action to action.

    `table` holds the features of all observations if they are finite; `encode` serves otherwise.
    """

    table: Floats = np.empty(0)
    encoder: Encoder
    is_one_hot = False
    is_slow = False

    def __init__(self, shape: tuple[int, ...], actions: tuple[int, ...]) -> None:
        self.shape, self.size = shape, shape[-1]
        self.actions = (actions[0], math.prod(actions[1:]))

    def encode(self, observations: Floats) -> Floats:
        features = self.encoder(observations)
        if features.shape[1:] != self.shape:
            raise ValueError(
                f"The features of every observation must have shape {self.shape}, but some have "
                f"shape {features.shape[1:]}."
            )
        if not np.isfinite(features).all():
            at = checks.first_true(~np.isfinite(features))
            raise ValueError(
                f"The features must be finite, with no NaN, but those of the observation "
                f"{observations[at[0]]} include {features[at]}."
            )
        return features

    def q(self, features: Floats, weights: Floats) -> Floats:
        """Return [m, n, A, B] for m weight vectors, [m, size]."""
        values = weights @ features.reshape(-1, self.size).T
        return values.reshape(len(weights), -1, *self.actions)

    def groups(self, joint: Ints) -> list[tuple[slice, Ints]]:
        """Sort some joint actions by the weights that they use: (those columns, positions)."""
        return [(slice(None), np.arange(len(joint)))]

    def taken(self, features: Floats, rows: Ints, joint: Ints) -> Floats:
        """Return phi in one group's columns, for pairs of an observation and a joint action."""
        return features.reshape(len(features), -1, self.size)[rows, joint]

    def expected(self, features: Floats, chances: Floats) -> Floats:
        """Return the mean of phi, [n, size], when joint actions have chances [n, A * B]."""
        return (chances[:, None] @ features.reshape(len(features), -1, self.size))[:, 0]


class OneHotBasis(Basis):
    """Features that are never written out, since their weights are the table of Q itself."""

    is_one_hot = True

    def q(self, features: Floats, weights: Floats) -> Floats:
        return weights.reshape(len(weights), -1, *self.actions)


class RepeatedBasis(Basis):
    """Features [n, k] of the observation alone. Each joint action has its own k weights."""

    def __init__(self, shape: tuple[int, ...], actions: tuple[int, ...]) -> None:
        super().__init__(shape, actions)
        self.size *= math.prod(actions)

    def q(self, features: Floats, weights: Floats) -> Floats:
        values = features @ weights.reshape(-1, *self.shape).T
        by_weights = values.reshape(len(features), len(weights), *self.actions).swapaxes(0, 1)
        return np.ascontiguousarray(by_weights)

    def groups(self, joint: Ints) -> list[tuple[slice, Ints]]:
        width, ends = self.shape[0], np.bincount(joint).cumsum()
        parts = np.split(np.argsort(joint, kind="stable"), ends[:-1])
        return [(slice(j * width, (j + 1) * width), part) for j, part in enumerate(parts)]

    def taken(self, features: Floats, rows: Ints, joint: Ints) -> Floats:
        return features[rows]

    def expected(self, features: Floats, chances: Floats) -> Floats:
        return (chances[:, :, None] * features[:, None]).reshape(len(features), self.size)


def basis_for(features: FeaturesLike, observed: Space, *action_spaces: Space | None) -> Basis:
    """Return the basis that a user's `features` stand for, once they are checked."""
    seats = [Index(seat, role="action") for seat in action_spaces if seat is not None]
    actions = tuple(seat.size for seat in seats)
    if callable(features):
        features = FunctionFeatures(features)
    if not is_finite(observed):
        return _continuous(features, observed, actions)
    states = Index(observed)
    if features is None:
        return OneHotBasis((math.prod(table_shape(states, *seats)),), actions)
    if isinstance(features, FeatureMap):
        table = checks.finite_array("features", features.table(states, actions))
    else:
        check_feature_size(0, entries=getattr(features, "size", 0))
        table = checks.finite_array("features", features).copy()
        if table.shape[:-1] != (states.size, *actions):
            raise ValueError(
                f"features must have shape {_spelt(states.size, *actions)}, for each state and "
                f"action, but has shape {table.shape}."
            )
    basis = _dense(table.shape[1:], actions)
    basis.table = table
    return basis


def _continuous(features: FeaturesLike, space: Space, actions: tuple[int, ...]) -> Basis:
    if not isinstance(space, spaces.Box):
        raise ValueError(
            f"The observations must be finite or a Box, but the observation space is {space}. "
            "For a table with text or blanks use FittedQ; for an env, "
            "gymnasium.wrappers.FlattenObservation."
        )
    if not isinstance(features, FeatureMap):
        raise ValueError(
            f"One-hot features and arrays need observations that can be counted, but these are "
            f"continuous or seldom repeat: {space}. Use FittedQ, or pass "
            "features=FourierFeatures(...), RBFFeatures, PolynomialFeatures or a function."
        )
    encoder = features.encoder(space, actions)
    # Only the shape is wanted, so it does not matter if the features are undefined here.
    with np.errstate(all="ignore"):
        probe = encoder(np.clip(0.0, space.low, space.high).astype(space.dtype)[None])
    basis = _dense(probe.shape[1:], actions)
    basis.encoder, basis.is_slow = encoder, isinstance(features, FunctionFeatures)
    return basis


def _dense(shape: tuple[int, ...], actions: tuple[int, ...]) -> Basis:
    if not shape or shape[:-1] not in ((), actions) or shape[-1] == 0:
        raise ValueError(
            f"The features of an observation must have shape (k,) or {_spelt(*actions)}, and not "
            f"be empty, but have shape {shape}."
        )
    basis = (RepeatedBasis if len(shape) == 1 else Basis)(shape, actions)
    check_feature_size(basis.size)
    return basis


def _spelt(*sizes: int) -> str:
    return f"({', '.join(map(str, sizes))}, d)"
