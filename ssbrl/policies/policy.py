"""What every policy offers, and the part shared by those that choose among finite actions."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.random import Generator
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Ints, Space
from ssbrl.interaction.mask_forms import joint_mask
from ssbrl.interaction.openspiel_env import is_state, view_of
from ssbrl.io.archive import Savable, Tree
from ssbrl.models import Model
from ssbrl.spaces import Columns, Index, Names, digits, has_names, is_finite, is_one_row, is_table

# What a policy remembers within an episode. Only the policy itself reads it.
Memory: TypeAlias = Any
Prediction: TypeAlias = tuple[Element, Memory]
# Tables [S, A] over a model's states, each with its weight. Only a mixture has several.
Strategies: TypeAlias = list[tuple[float, Floats]]

_BATCH = 8_192
_PROVENANCE = ("learnt_from", "reads_own_view")


class Policy(Savable):
    """A way of choosing actions, with Stable-Baselines3's `predict`.

    observation_space: what it sees.
    action_space: what it chooses from. In a game, that is one player's actions.
    """

    learnt_from: tuple[str, ...] = ()  # the fingerprints of logs, which cannot also judge it
    reads_own_view = False  # in a game's second seat, as opposed to the first player's view

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space = observation_space
        self.action_space = action_space

    @cached_property
    def rng(self) -> Generator:
        """The generator that `predict` draws from."""
        return np.random.default_rng()

    def predict(
        self,
        observation: Element,
        state: Memory = None,
        episode_start: Bools = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> Prediction:
        """Return (action, state) for one observation, or (actions, state) for a batch.

        observation: one, or a batch of n laid out as a vector env would. Over a table, a DataFrame
            or a dict for one row, whose columns are found by name. In an OpenSpiel game, its State.
        state: what the last call returned, or None. Only a mixture has any.
        episode_start: a flag, or [n], that is true where an episode begins.
        deterministic: ignored, because the likeliest action of a mixed policy can be exploited.
            `greedy()` gives that policy on request.
        action_masks: [A] or [n, A], true for the available actions.

        >>> ssbrl.TabularPolicy([[1, 0], [0, 1]]).predict([1, 0])
        (array([1, 0]), None)
        """
        if is_state(observation):
            observation, legal = view_of(observation, self.observation_space)
            action_masks = legal if action_masks is None else action_masks
        masks = joint_mask(self.action_space, action_masks)
        return self.sample(observation, state, episode_start, masks, self.rng)

    def seed(self, seed: int | None) -> Self:
        """Return the policy, with the draws of `predict` restarted.

        seed: a whole number, or None for fresh randomness.
        """
        self.rng = np.random.default_rng(checks.optional_seed(seed))
        return self

    def greedy(self) -> "Policy":
        """Return the policy that always takes this one's likeliest action."""
        raise NotImplementedError

    def sample(
        self, observation: Element, state: Memory, is_first: Bools, masks: Bools, rng: Generator
    ) -> Prediction:
        """Return what `predict` does for an observation and a state, drawing from rng.

        is_first: as `episode_start`.
        masks: None, or a flag for each action, even for MultiDiscrete ones.
        """
        raise NotImplementedError

    def adapted(
        self, observation_space: Space, action_space: Space, model: Model | None
    ) -> "Policy":
        """Return the policy as it plays in a problem, or refuse one that it was not made for.

        observation_space, action_space: those of the seat that it takes.
        model: the problem's, if it has one to hand.
        """
        if is_finite(action_space) and self.action_space != action_space:
            raise ValueError(
                f"The policy acts in {self.action_space}, but this problem in {action_space}."
            )
        known = self.observation_space
        if is_finite(known) and is_finite(observation_space) and not self._reads(observation_space):
            raise ValueError(
                f"The policy observes {known}, but this problem shows {observation_space}. "
                "Use the env, with the wrappers, that the policy was made for."
            )
        return self

    def strategies(self, model: Model, mask: Bools) -> Strategies:
        """Return (weight, chances [S, A]) pairs: what it does in each state of a model.

        mask: [S, A], the actions that its seat has there.
        """
        raise ValueError(
            "Exact measures need a policy's probabilities: pass an ssbrl policy, an array or an "
            "SB3 model over Discrete actions, or estimate with evaluate and compare."
        )

    def get_settings(self) -> Tree:
        return {"observation_space": self.observation_space, "action_space": self.action_space}

    def get_state(self) -> Tree:
        return {name: getattr(self, name) for name in _PROVENANCE if getattr(self, name)}

    def set_state(self, state: Tree) -> None:
        vars(self).update({name: state[name] for name in _PROVENANCE if name in state})

    def _derived(self, policy: "Policy") -> "Policy":
        """Return a policy that was made from this one, marked as coming from where this did."""
        Policy.set_state(twin := copy.copy(policy), Policy.get_state(self))
        return twin

    def _reads(self, shown: Space) -> bool:
        """Say whether finite observations fit. Each one is looked up, so the ranges may differ."""
        known = self.observation_space
        return isinstance(known, Names) or len(list(digits(known))) == len(list(digits(shown)))


class CategoricalPolicy(Policy):
    """A policy that gives each observation a distribution over finite actions."""

    _reads_masks = True  # Otherwise it is taken at its word, even where it picks a masked action.

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        super().__init__(observation_space, action_space)
        self._actions = Index(action_space, role="action")
        self._is_greedy = False

    def distribution(
        self, observation: Element, *, action_masks: ArrayLike | None = None
    ) -> Floats:
        """Return the chance of each action: [A] for one observation, [n, A] for a batch.

        observation: one, or a batch of n, as in `predict`.
        action_masks: [A] or [n, A], true for the available actions, even MultiDiscrete ones.

        >>> ssbrl.TabularPolicy([[0.2, 0.2, 0.6]]).distribution(0, action_masks=[1, 1, 0])
        array([0.5, 0.5, 0. ])
        """
        if action_masks is None or not self._reads_masks:
            chances = self._chances(observation, None)
        else:
            masks = np.asarray(action_masks, dtype=bool)
            if masks.shape[-1:] != (self._actions.size,) or not masks.any(axis=-1).all():
                raise ValueError(
                    f"action_masks must have a flag for each of {self._actions.size} actions and "
                    f"leave at least one available, but is {masks}, of shape {masks.shape}."
                )
            chances = self._chances(observation, masks)
            if masks.size not in (chances.size, self._actions.size):
                raise ValueError(
                    f"action_masks must have a row for each observation, {chances.shape}, or one "
                    f"for all, but has shape {masks.shape}."
                )
            masks = masks.reshape(chances.shape) if masks.size == chances.size else masks
            chances = normalised(chances * masks, masks)
        if is_one_row(self.observation_space, observation):
            chances = chances.reshape(-1)
        return one_hot(chances.argmax(axis=-1), chances.shape[-1]) if self._is_greedy else chances

    def greedy(self) -> "Policy":
        """Return the policy that always takes this one's likeliest action."""
        twin = copy.copy(self)
        twin.set_state({"greedy": True})
        return twin

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        """Return [A] or [n, A]. The caller removes masked actions, so `masks` may be ignored."""
        raise NotImplementedError

    def strategies(self, model: Model, mask: Bools) -> Strategies:
        shown = Index(model.observation_space).elements
        chances = [
            self.distribution(shown(model.observations[part]), action_masks=mask[part])
            for part in (slice(at, at + _BATCH) for at in range(0, len(mask), _BATCH))
        ]
        return [(1.0, np.concatenate(chances))]

    def sample(
        self, observation: Element, state: Memory, is_first: Bools, masks: Bools, rng: Generator
    ) -> Prediction:
        chosen = draw(self.distribution(observation, action_masks=masks), rng)
        if chosen.ndim:
            return self._actions.elements(chosen), None
        action = self._actions.element(int(chosen))
        # SB3's callers expect .item() of an action, and toy-text envs that it can be hashed.
        return np.int64(action) if isinstance(self.action_space, spaces.Discrete) else action, None

    def get_state(self) -> Tree:
        return super().get_state() | {"greedy": self._is_greedy}

    def set_state(self, state: Tree) -> None:
        super().set_state(state)
        self._is_greedy = bool(state["greedy"])


def batch_shape(space: Space, observation: Element) -> tuple[int, ...]:
    """Return () for one observation, or (n,) for a batch."""
    if is_table(space) and has_names(observation):
        count, _ = Columns.of(space).cells(observation)
        return () if is_one_row(space, observation) else (count,)
    if isinstance(space, Columns):  # Plain rows, which have no shape but their number of cells.
        is_one = np.ndim(np.array(observation, dtype=object)) == (len(space.names) > 1)
        return () if is_one else (len(observation),)
    if isinstance(space, spaces.Dict) and isinstance(observation, Mapping):
        key = next(iter(space.spaces))
        return batch_shape(space[key], observation[key])
    if isinstance(space, spaces.Tuple):
        if isinstance(observation, tuple):
            return batch_shape(space[0], observation[0])
        return np.shape(observation)[:-1]
    if space.shape is None:
        return (len(observation),) if isinstance(observation, list | np.ndarray) else ()
    if space.shape == (1,) and np.size(observation) != 1:  # A log of bare numbers has this space.
        return (len(observation),)
    return np.shape(observation)[: np.ndim(observation) - len(space.shape)]


def draw(chances: Floats, rng: Generator) -> Ints:
    """Draw an index from each distribution on the last axis, never one whose chance is zero."""
    cumulative = chances.cumsum(axis=-1)
    marks = rng.random((*chances.shape[:-1], 1)) * cumulative[..., -1:]
    return (cumulative > marks).argmax(axis=-1)


def normalised(weights: Floats, mask: Bools) -> Floats:
    """Scale the last axis to sum to 1. A row without any weight becomes uniform over its mask."""
    totals = weights.sum(axis=-1, keepdims=True)
    if not totals.all():
        weights = np.where(totals > 0, weights, mask)
        totals = weights.sum(axis=-1, keepdims=True)
    return weights / totals


def softmax(scores: Floats, masks: Bools) -> Floats:
    """Return chances in proportion to exp(scores) on the last axis, among the actions in masks."""
    if masks is not None:
        scores = np.where(masks, scores, -np.inf).reshape(scores.shape)
    chances = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return chances / chances.sum(axis=-1, keepdims=True)


def one_hot(choices: Ints, size: int) -> Floats:
    """Return [..., size]: all the weight on each of the choices."""
    return (np.asarray(choices)[..., None] == np.arange(size)).astype(float)
