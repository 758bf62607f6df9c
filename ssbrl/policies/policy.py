"""What every policy offers, and the part shared by those that choose among finite actions."""

import copy
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.interaction.masks import joint_mask
from ssbrl.io.archive import Savable
from ssbrl.spaces import Index


class Policy(Savable):
    """A way of choosing actions, with Stable-Baselines3's `predict`."""

    def __init__(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self._rng: np.random.Generator | None = None

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Return (action, state) for one observation, or (actions, state) for a batch.

        It samples whatever `deterministic` says, because the likeliest action of a mixed policy
        can be exploited. `greedy()` gives that policy on request.
        """
        if self._rng is None:
            self._rng = np.random.default_rng()
        masks = joint_mask(self.action_space, action_masks)
        return self._sample(observation, state, episode_start, masks, self._rng)

    def seed(self, seed: int | None) -> Self:
        """Make the draws of `predict` repeatable, and return the policy."""
        self._rng = np.random.default_rng(checks.optional_seed(seed))
        return self

    def greedy(self) -> "Policy":
        """Return the policy that always takes this one's likeliest action."""
        raise NotImplementedError

    def _sample(
        self, observation: Any, state: Any, episode_start: Any, masks: Any, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        """Do the work of `predict`, drawing from rng."""
        raise NotImplementedError


class CategoricalPolicy(Policy):
    """A policy that gives each observation a distribution over finite actions."""

    def __init__(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> None:
        super().__init__(observation_space, action_space)
        self._actions = Index(action_space, role="action")
        self._is_greedy = False

    def distribution(self, observation: Any, *, action_masks: Any = None) -> Floats:
        """Return the chance of each action: [A] for one observation, [n, A] for a batch.

        action_masks has the same shape, even for MultiDiscrete actions.
        """
        masks = None if action_masks is None else np.asarray(action_masks, dtype=bool)
        if masks is not None and masks.shape[-1:] != (self._actions.size,):
            raise ValueError(
                f"action_masks must have a flag for each of {self._actions.size} actions, but has "
                f"shape {masks.shape}."
            )
        if masks is not None and not masks.any(axis=-1).all():
            raise ValueError("action_masks must leave at least one action available.")
        chances = self._chances(observation, masks)
        if masks is not None:
            if masks.size == chances.size:
                masks = masks.reshape(chances.shape)
            elif masks.size != self._actions.size:
                raise ValueError(
                    f"action_masks must have a row for each observation, {chances.shape}, or one "
                    f"for all, but has shape {masks.shape}."
                )
            chances = normalised(chances * masks, masks)
        return one_hot(chances.argmax(axis=-1), chances.shape[-1]) if self._is_greedy else chances

    def greedy(self) -> "Policy":
        twin = copy.copy(self)
        twin._is_greedy = True
        return twin

    def _chances(self, observation: Any, masks: Any) -> Floats:
        """Return [A] or [n, A]. The caller removes masked actions, so `masks` may be ignored."""
        raise NotImplementedError

    def _sample(
        self, observation: Any, state: Any, episode_start: Any, masks: Any, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        chosen = draw(self.distribution(observation, action_masks=masks), rng)
        if chosen.ndim:
            return self._actions.elements(chosen), None
        action = self._actions.element(int(chosen))
        # SB3's callers expect .item() of an action, and toy-text envs that it can be hashed.
        return np.int64(action) if isinstance(self.action_space, spaces.Discrete) else action, None

    def get_state(self) -> dict[str, Any]:
        return {"greedy": self._is_greedy}

    def set_state(self, state: dict[str, Any]) -> None:
        self._is_greedy = bool(state["greedy"])


def draw(chances: Floats, rng: np.random.Generator) -> Ints:
    """Draw an index from each distribution on the last axis, never one whose chance is zero."""
    cumulative = chances.cumsum(axis=-1)
    marks = rng.random((*chances.shape[:-1], 1)) * cumulative[..., -1:]
    return (cumulative > marks).argmax(axis=-1)


def normalised(weights: Floats, mask: Any) -> Floats:
    """Scale the last axis to sum to 1. A row without any weight becomes uniform over its mask."""
    totals = weights.sum(axis=-1, keepdims=True)
    if not totals.all():
        weights = np.where(totals > 0, weights, mask)
        totals = weights.sum(axis=-1, keepdims=True)
    return weights / totals


def one_hot(choices: Ints, size: int) -> Floats:
    return (np.asarray(choices)[..., None] == np.arange(size)).astype(float)
