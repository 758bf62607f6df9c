"""Policies that are a table, with a row for each observation."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.policies.policy import CategoricalPolicy, one_hot
from ssbrl.spaces import Index

if TYPE_CHECKING:
    import pandas as pd


class TabularPolicy(CategoricalPolicy):
    """probabilities: [observations, actions]. The spaces default to Discrete ones of that size."""

    def __init__(
        self,
        probabilities: Any,
        *,
        observation_space: spaces.Space[Any] | None = None,
        action_space: spaces.Space[Any] | None = None,
    ) -> None:
        table = checks.finite_array("probabilities", probabilities, ndim=2)
        if table.size == 0:
            raise ValueError(f"probabilities cannot be empty, but has shape {table.shape}.")
        exact = checks.distributions("probabilities", table)
        # Rows that already sum to 1 keep their last digits, so that a saved policy loads unchanged.
        self.probabilities = table.copy() if table.min() >= 0 and _agree(table, exact) else exact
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

    def index(self, observation: Any) -> int:
        """Return the row of `probabilities` that belongs to an observation."""
        return self._observations(observation)

    def greedy(self) -> "TabularPolicy":
        likeliest = one_hot(self.probabilities.argmax(axis=1), self._actions.size)
        return type(self)(**{**self.get_settings(), "probabilities": likeliest})

    def to_frame(self) -> "pd.DataFrame":
        """Return `probabilities` with the observations and actions as its labels."""
        import pandas as pd

        rows, columns = (
            pd.Index(_labels(index), name=index.role, tupleize_cols=False)
            for index in (self._observations, self._actions)
        )
        return pd.DataFrame(self.probabilities, index=rows, columns=columns)

    def _chances(self, observation: Any, masks: Any) -> Floats:
        if isinstance(observation, int | np.integer):
            return self.probabilities[self._observations(observation)].copy()
        return self.probabilities.take(self._observations.numbers(observation), axis=0)

    def get_settings(self) -> Tree:
        return {
            "probabilities": self.probabilities,
            "observation_space": self.observation_space,
            "action_space": self.action_space,
        }

    def __repr__(self) -> str:
        observations, actions = self.probabilities.shape
        return f"TabularPolicy({observations} observations, {actions} actions)"


class HiddenStatePolicy(TabularPolicy):
    """A table over a model's states where the observations do not tell them apart."""

    def _chances(self, observation: Any, masks: Any) -> Floats:
        raise ValueError(
            "This policy depends on states that the env does not show, so it can be measured but "
            'not played. Pass observe=("time",) or ("time", "return") to WithOutcomes.'
        )


def _agree(table: Floats, exact: Floats) -> bool:
    return bool(np.abs(table - exact).max() < 1e-14)


def _labels(index: Index) -> list[Any]:
    numbers = np.arange(index.size)
    if len(index.digits) == 1:
        return [index.element(number) for number in numbers.tolist()]
    return [tuple(row) for row in index.columns(numbers).tolist()]
