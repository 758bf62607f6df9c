"""Policies that are a table, with a row for each observation."""

import copy
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Space
from ssbrl.interaction.signature import signature_of
from ssbrl.io.archive import Tree
from ssbrl.models import Model, OutcomeMDP
from ssbrl.policies.policy import CategoricalPolicy, Policy, Strategies, normalised, one_hot
from ssbrl.spaces import Index

if TYPE_CHECKING:
    import pandas as pd

_BY_NUMBER = "For a state that from_step named, pass its number: model.states.index(name)."


class TabularPolicy(CategoricalPolicy):
    """A table of the chance of each action at each observation.

    probabilities: [observations, actions], each row a distribution.
    observation_space, action_space: any finite spaces. They default to Discrete ones of that size.

    >>> ssbrl.TabularPolicy([[0.25, 0.75], [1, 0]]).distribution(0)
    array([0.25, 0.75])
    """

    names: list[Hashable] | None = None  # for the rows of `to_frame`

    def __init__(
        self,
        probabilities: ArrayLike,
        *,
        observation_space: Space | None = None,
        action_space: Space | None = None,
    ) -> None:
        table = checks.finite_array("probabilities", probabilities, ndim=2)
        if table.size == 0:
            raise ValueError(f"probabilities cannot be empty, but has shape {table.shape}.")
        exact = checks.distributions("probabilities", table)
        # Rows that already sum to 1 keep their last digits, so that a saved policy loads unchanged.
        is_exact = table.min() >= 0 and np.abs(table - exact).max() < 1e-14
        self.probabilities = table.copy() if is_exact else exact
        super().__init__(
            spaces.Discrete(table.shape[0]) if observation_space is None else observation_space,
            spaces.Discrete(table.shape[1]) if action_space is None else action_space,
        )
        self._observations = Index(self.observation_space)
        if table.shape != (shape := (self._observations.size, self._actions.size)):
            raise ValueError(
                f"A policy for {self.observation_space} and {self.action_space} must have shape "
                f"{shape}, but has shape {table.shape}."
            )

    def index(self, observation: Element) -> int:
        """Return the row of `probabilities` that belongs to an observation.

        observation: one element of `observation_space`.
        """
        return self._observations(observation)

    def greedy(self) -> "TabularPolicy":
        """Return the table that always takes this one's likeliest action."""
        likeliest = one_hot(self.probabilities.argmax(axis=1), self._actions.size)
        twin = copy.copy(self)
        twin.probabilities = likeliest
        return twin

    def to_frame(self) -> "pd.DataFrame":
        """Return `probabilities` with the observations and actions as its labels.

        For a model from `from_step`, the rows bear the names of its states and then its outcomes.
        """
        import pandas as pd

        rows, columns = (
            pd.Index(names or _labels(index), name=index.role, tupleize_cols=False)
            for names, index in ((self.names, self._observations), (None, self._actions))
        )
        return pd.DataFrame(self.probabilities, index=rows, columns=columns)

    def adapted(self, observation_space: Space, action_space: Space, model: Model | None) -> Policy:
        table, own = self.probabilities, (self.observation_space, self.action_space)
        if (
            model is not None
            and observation_space == model.observation_space
            and isinstance(observation_space, spaces.Discrete)
            and len(table) == model.n_states < observation_space.n
        ):
            # Nothing is chosen in a final state, so a table may leave those rows out.
            table = model.by_observation(table, 1 / table.shape[1])
        elif own == (observation_space, action_space) or not all(map(_is_numbered, own)):
            return super().adapted(observation_space, action_space, model)
        wanted = {"observation_space": observation_space, "action_space": action_space}
        return self._derived(type(self)(table, **wanted))

    def strategies(self, model: Model, mask: Bools) -> Strategies:
        if self.observation_space != model.observation_space:
            return super().strategies(model, mask)
        table = self.probabilities[model.observations]
        return [(1.0, normalised(table * mask, mask) if self._reads_masks else table)]

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        if isinstance(observation, int | np.integer):
            return self.probabilities[self._observations(observation)].copy()
        if isinstance(observation, tuple) and observation in (self.names or ()):
            raise ValueError(f"{observation!r} would be taken for a batch. {_BY_NUMBER}")
        try:
            return self.probabilities.take(self._observations.numbers(observation), axis=0)
        except ValueError as error:
            if not _is_numbered(self.observation_space):
                raise
            raise ValueError(f"{error} {_BY_NUMBER}") from None

    def get_settings(self) -> Tree:
        return {"probabilities": self.probabilities} | super().get_settings()

    def __repr__(self) -> str:
        observations, actions = self.probabilities.shape
        return f"TabularPolicy({observations} observations, {actions} actions)"


class HiddenStatePolicy(TabularPolicy):
    """A table over a model's states where the observations do not tell them apart."""

    def adapted(self, observation_space: Space, action_space: Space, model: Model | None) -> Policy:
        return self

    def strategies(self, model: Model, mask: Bools) -> Strategies:
        if self.probabilities.shape != mask.shape:
            raise ValueError("This policy is over the hidden states of another model.")
        return [(1.0, self.probabilities)]

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        raise ValueError(
            "This policy depends on states that the env does not show, so it can be measured but "
            'not played. Pass observe=("time",) or ("time", "return") to WithOutcomes.'
        )


def policy_over(model: Model, weights: Floats, *, player: int = 0) -> TabularPolicy:
    """Return the policy that plays in proportion to weights [S, A] over a model's states."""
    chances = normalised(weights, model.opponent_mask if player else model.mask)
    acted = (model.view.opponent_space or spaces.Discrete(1)) if player else model.action_space
    if model.shared_observation is not None:
        return HiddenStatePolicy(chances, action_space=acted)
    table = model.by_observation(chances, 1 / chances.shape[1])
    policy = TabularPolicy(table, observation_space=model.observation_space, action_space=acted)
    policy.names = observation_names(model)
    return policy


def observation_names(problem: object) -> list[Hashable] | None:
    """Return the name of each observation, if a problem shows the states that `from_step` named."""
    model = getattr(getattr(problem, "unwrapped", problem), "model", problem)
    if not isinstance(model, Model) or model.view.states is None:
        return None
    names = [*model.states, *(model.preference.labels if isinstance(model, OutcomeMDP) else ())]
    is_shown = signature_of(problem).observation_space == spaces.Discrete(len(names))
    return names if is_shown and (model.view.observations == np.arange(len(names))).all() else None


def _is_numbered(space: Space) -> bool:
    """Say whether a space is the default one, which says no more than a table's shape does."""
    return isinstance(space, spaces.Discrete) and space.start == 0


def _labels(index: Index) -> list[Element]:
    numbers = np.arange(index.size)
    if len(index.digits) == 1:
        return [index.element(number) for number in numbers.tolist()]
    return [tuple(row) for row in index.columns(numbers).tolist()]
