"""The way in: arrays, functions, SB3 models and anything with `predict` become policies.

Stable-Baselines3 (SB3) is recognised by what it can do, so that nothing here imports it.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, Protocol, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from numpy.random import Generator
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Space
from ssbrl.interaction.mask_forms import component_masks
from ssbrl.interaction.signature import attribute, signature_of
from ssbrl.interaction.stream import kept
from ssbrl.models import Model
from ssbrl.policies.bots import BotPolicy, is_bot
from ssbrl.policies.policy import (
    CategoricalPolicy,
    Memory,
    Policy,
    Prediction,
    Strategies,
    batch_shape,
    one_hot,
    softmax,
)
from ssbrl.policies.sb3_network import logits_of
from ssbrl.policies.tabular import TabularPolicy
from ssbrl.spaces import Columns, Index, digits, is_blank, is_finite, is_table

_RULE_TRIALS = 100  # further answers, in all, by which a function that draws at random shows it


class Predictor(Protocol):
    """Anything with SB3's `predict`. It need take only the observation."""

    def predict(self, observation: Element, /) -> Prediction: ...


class HasPolicy(Protocol):
    """An agent, or a solution."""

    @property
    def policy(self) -> "PolicyLike": ...


Rule: TypeAlias = Callable[[Element], Element]  # from one observation to an action
PolicyLike: TypeAlias = Policy | ArrayLike | Predictor | HasPolicy | Rule | None


def as_policy(thing: PolicyLike, problem: object, player: int) -> Policy:
    """Return whatever a user passed as a Policy for one seat of a problem. None is uniform.

    problem: an env, a model, a log or a Signature.
    """
    signature = signature_of(problem)
    checks.one_of("player", player, (0,) if signature.opponent_space is None else (0, 1))
    observed = signature.observation_space
    acted = signature.opponent_space if player else signature.action_space
    assert acted is not None
    if is_bot(thing):
        return BotPolicy(thing, problem, player)
    model = problem if isinstance(problem, Model) else attribute(problem, "model")
    policy = _wrapped(second_seat_of(thing) if player else thing, observed, acted)
    return policy.adapted(observed, acted, model if isinstance(model, Model) else None)


def strategies(model: Model, thing: PolicyLike, player: int) -> Strategies:
    """Return a player's policy as weighted tables [S, A] over a model's states."""
    policy = as_policy(thing, model, player)
    return policy.strategies(model, model.opponent_mask if player else model.mask)


def second_seat_of(thing: Any) -> PolicyLike:
    """Return what an agent or a solution has for a game's second player, if it saw such a game."""
    if getattr(thing, "opponent_space", True) is None or not hasattr(thing, "opponent_policy"):
        return thing
    is_alone = getattr(thing.opponent_policy, "action_space", None) == spaces.Discrete(1)
    return thing if is_alone and not hasattr(thing, "opponent_space") else thing.opponent_policy


def _wrapped(thing: Any, observed: Space, acted: Space) -> Policy:
    if isinstance(thing, Policy):
        return thing
    if thing is None:
        return (UniformPolicy if is_finite(acted) else RandomPolicy)(observed, acted)
    if hasattr(thing, "predict"):
        network = getattr(thing, "policy", thing)
        is_sb3 = hasattr(network, "obs_to_tensor") and not hasattr(network, "lstm_actor")
        if is_sb3 and isinstance(network.action_space, spaces.Discrete):
            return ActorPolicy(network, _normaliser_of(thing))
        return PredictingPolicy(thing, observed, acted)
    if hasattr(thing, "policy"):
        return _wrapped(thing.policy, observed, acted)
    if callable(thing):
        if is_finite(acted):
            return FunctionPolicy(thing, observed, acted)
        return PredictingPolicy(
            SimpleNamespace(predict=lambda x: (thing(x), None)), observed, acted
        )
    return ArrayPolicy(checks.finite_array("policy", thing, ndim=2))


class ArrayPolicy(TabularPolicy):
    """A user's bare array."""

    _reads_masks = False


class UniformPolicy(CategoricalPolicy):
    """Every available action is as likely. It is asked about one observation at a time."""

    def strategies(self, model: Model, mask: Bools) -> Strategies:
        return [(1.0, mask / mask.sum(axis=1, keepdims=True))]

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        return np.full(self._actions.size, 1 / self._actions.size)


class RandomPolicy(Policy):
    """Samples a continuous action space."""

    def sample(
        self, observation: Element, state: Memory, is_first: Bools, masks: Bools, rng: Generator
    ) -> Prediction:
        self.action_space.seed(int(rng.integers(2**63)))
        return self.action_space.sample(), None


class FunctionPolicy(CategoricalPolicy):
    """A user's rule among finite actions, which is asked about each observation in turn."""

    reads_own_view, _reads_masks = True, False

    def __init__(self, rule: Rule, observation_space: Space, action_space: Space) -> None:
        super().__init__(observation_space, action_space)
        self._rule = rule

    def strategies(self, model: Model, mask: Bools) -> Strategies:
        ask = super().strategies
        first, *repeats = (ask(model, mask) for _ in range(2 + _RULE_TRIALS // len(mask)))
        if any((again[0][1] != first[0][1]).any() for again in repeats):
            raise ValueError(
                "Exact measures need a policy's probabilities, but this function gives different "
                "actions for one observation. Pass an array [S, A] of its chances."
            )
        return first

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        batch = batch_shape(self.observation_space, observation)
        shown = _one_by_one(self.observation_space, kept(observation), batch)
        chosen = np.array([self._number_of(self._rule(each), each) for each in shown], dtype=int)
        return one_hot(chosen.reshape(batch), self._actions.size)

    def _number_of(self, action: Element, observation: Element) -> int:
        try:
            return self._actions(action)
        except ValueError:
            raise ValueError(
                f"A policy's function must return one action in {self.action_space}, but "
                f"returned {action!r} for {observation!r}."
            ) from None


class ActorPolicy(CategoricalPolicy):
    """An SB3 network over Discrete actions: an actor's distribution, or else its greedy action."""

    reads_own_view = True

    def __init__(self, network: Any, normalise: Callable[[Element], Element]) -> None:
        super().__init__(network.observation_space, network.action_space)
        self._network, self._normalise = network, normalise
        self._reads_masks = "action_masks" in inspect.signature(network.predict).parameters

    def _reads(self, shown: Space) -> bool:
        return list(digits(self.observation_space)) == list(digits(shown))

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        network, observation = self._network, self._normalise(observation)
        if not hasattr(network, "get_distribution"):
            return one_hot(network.predict(observation, deterministic=True)[0], self._actions.size)
        return softmax(logits_of(network, observation), masks)


class PredictingPolicy(Policy):
    """Any other Predictor, asked about one observation at a time. It has its own generator."""

    reads_own_view = True

    def __init__(self, model: Predictor, observation_space: Space, action_space: Space) -> None:
        super().__init__(observation_space, action_space)
        self._model, self._normalise = model, _normaliser_of(model)
        self._accepts = inspect.signature(model.predict).parameters

    def sample(
        self, observation: Element, state: Memory, is_first: Bools, masks: Bools, rng: Generator
    ) -> Prediction:
        offered = {
            "state": None if is_first else state,
            "episode_start": np.atleast_1d(is_first),
            "action_masks": component_masks(self.action_space, masks),
        }
        arguments = {name: value for name, value in offered.items() if name in self._accepts}
        action, state = self._model.predict(self._normalise(observation), **arguments)
        return kept(action[()] if isinstance(action, np.ndarray) else action), state


def _one_by_one(space: Space, observations: Element, batch: tuple[int, ...]) -> Iterable[Element]:
    """Return each observation of a batch as an env would give it, or a table's as a dict."""
    if is_table(space):
        return _as_dicts(Columns.of(space), observations)
    if not batch:
        return [observations]
    if is_finite(space):
        index = Index(space)
        return map(index.element, index.numbers(observations).tolist())
    return iterate(batch_space(space), observations)


def _as_dicts(columns: Columns, rows: Element) -> Iterator[dict[str, Element]]:
    """Yield rows by name. A blank is NaN among numbers, so that it compares, and otherwise None."""
    count, cells = columns.cells(rows)
    values = [
        [(np.nan if levels is None else None) if is_blank(x) else x for x in column.tolist()]
        for levels, column in zip(columns.levels, cells, strict=True)
    ]
    for row in zip(*values, strict=True) if values else [()] * count:
        yield dict(zip(columns.names, row, strict=True))


def _normaliser_of(model: Any) -> Callable[[Element], Element]:
    """Return what shows a model a copy of an observation, through any VecNormalize."""
    wrapper = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    return kept if wrapper is None else wrapper.normalize_obs
