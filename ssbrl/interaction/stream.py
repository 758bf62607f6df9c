"""The one stream of steps, under training, collecting and the estimates.

It reads masks, copies what an env may overwrite, and checks rewards, outcomes and lengths. A lane
is one of several episodes in progress at once. In a game, actions and masks are pairs.
"""

import copy
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium.spaces import Dict
from gymnasium.wrappers import TimeLimit

from ssbrl.aliases import Element, Env, Info, VectorEnv
from ssbrl.interaction.copies import reseed_generators
from ssbrl.interaction.masks import MaskReader, Masks
from ssbrl.interaction.seats import joint_action
from ssbrl.interaction.signature import signature_of
from ssbrl.preferences import Outcome, Preference, PreferenceLike

MAX_EPISODE_STEPS = 100_000
_HORIZONS = 10  # of 1 / (1 - discount) steps, after which less than 5e-5 of the weight is left
_IMMUTABLE = frozenset({int, np.int64, np.int32, np.int8, bool, float, str})


class Step(NamedTuple):
    """It begins with the arguments of `observe`. `info` holds `next_masks` as its "action_mask"."""

    observation: Element
    action: Element
    reward: float
    next_observation: Element
    terminated: bool
    truncated: bool
    info: Info
    masks: Masks
    next_masks: Masks
    lane: int


@dataclass(slots=True)
class Lane:
    """How an episode stands. It stays so after the last step, until the next reset."""

    observation: Element = None
    masks: Masks = None
    length: int = 0
    earned: float = 0.0
    is_open: bool = False


class Chooser(Protocol):
    def __call__(self, observation: Element, *, action_masks: Masks, lane: int) -> Element: ...


class Stream:
    """Steps single envs, one to a lane.

    preference: if given, every episode must end with one of its outcomes. Where the env lists
        the same labels in another order, info["outcome"] is renumbered.
    must_end: whether to refuse an episode that goes on and on. A preference implies it.
    """

    def __init__(
        self,
        envs: Sequence[Env | VectorEnv],
        *,
        preference: PreferenceLike | None = None,
        must_end: bool = False,
    ) -> None:
        self.envs, self.signature = envs, signature_of(envs[0])
        self.lanes = [Lane() for _ in envs]
        self.preference, self.must_end = preference, must_end or preference is not None
        self._outcome_order = outcome_order(self.signature.preference, preference)
        self.is_game = self.signature.opponent_space is not None
        observed = self.signature.observation_space
        self._observes_mask = isinstance(observed, Dict) and "action_mask" in observed.spaces
        self._read_masks = [MaskReader(env).__call__ for env in envs]

    def steps(
        self, choose: Chooser, seed: int | None, start_seeds: Iterator[int] | None = None
    ) -> Iterator[Step]:
        """Play episode after episode in lane 0. Each begins only when its first step is due."""
        lane, rng = self.lanes[0], np.random.default_rng(seed)
        while True:
            if not lane.is_open and start_seeds is not None:
                self.reset(0, seed=int(rng.integers(2**63)), start_seed=next(start_seeds))
            elif not lane.is_open:
                self.reset(0, seed=seed)
                seed = None
            yield self.step(0, choose(lane.observation, action_masks=lane.masks, lane=0))

    def reset(self, number: int, *, seed: int | None = None, start_seed: int | None = None) -> None:
        """Begin an episode. Those with one start_seed begin alike, and then go on by their seed."""
        env = self.envs[number]
        self.begin(number, *env.reset(seed=seed if start_seed is None else start_seed))
        if start_seed is not None:
            reseed_generators(env, np.random.default_rng(seed))

    def step(self, number: int, action: Element) -> Step:
        env = self.envs[number]
        taken = joint_action(env.action_space, action) if self.is_game else action
        return self.record(number, action, env.step(taken))

    def begin(self, number: int, observation: Element, info: Info) -> None:
        """Take in what a reset returned."""
        lane = self.lanes[number]
        if self._observes_mask:
            info = {"action_mask": observation["action_mask"]} | info
        lane.observation, lane.masks = kept(observation), self._read_masks[number](info)
        lane.length, lane.earned, lane.is_open = 0, 0.0, True

    def record(self, number: int, action: Element, results: tuple[Element, ...]) -> Step:
        """Take in the five things that a step returned."""
        observation, reward, terminated, truncated, info = results
        if self._observes_mask:
            info = {"action_mask": observation["action_mask"]} | info
        try:
            lane, reward = self.lanes[number], float(reward)
        except TypeError:
            raise ValueError(
                f"A reward must be one number, but the env paid {reward!r}. For a vector of "
                "rewards, wrap the env in WithOutcomes, whose episodes have their sum."
            ) from None
        lane.length += 1
        lane.earned += reward
        if not math.isfinite(reward):
            raise ValueError(
                f"Rewards must be finite, with no NaN, but the env paid {reward} on step "
                f"{lane.length} of an episode, for action {action!r} at {lane.observation!r}."
            )
        if terminated or truncated:
            lane.is_open, masks = False, self._read_masks[number](info, True)
            if truncated:
                masks = tuple(map(_if_any, masks)) if self.is_game else _if_any(masks)
            if self.preference is not None:
                outcome, order = outcome_of(info, self.preference), self._outcome_order
                info = info | {"outcome": outcome if order is None else order[outcome]}
        else:
            masks = self._read_masks[number](info)
            if lane.length >= MAX_EPISODE_STEPS and self.must_end:
                check_length(lane.length)
        if masks is not info.get("action_mask"):
            info = info.copy()
            info["action_mask"] = masks
        previous, previous_masks, lane.masks = lane.observation, lane.masks, masks
        lane.observation = observation if type(observation) in _IMMUTABLE else kept(observation)
        action = action if type(action) in _IMMUTABLE else kept(action)
        results = (reward, lane.observation, bool(terminated), bool(truncated), info)
        # In half the time of Step(...).
        return tuple.__new__(Step, (previous, action, *results, previous_masks, masks, number))


def kept(value: Element) -> Element:
    """Return a copy of anything that its maker could overwrite with the next."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    if type(value) is tuple:
        return value if _IMMUTABLE.issuperset(map(type, value)) else tuple(map(kept, value))
    return value if type(value) in _IMMUTABLE else copy.deepcopy(value)


def labels_of(preference: PreferenceLike | None) -> Sequence[Hashable] | None:
    """Return a preference's outcomes, if it lists them."""
    return getattr(preference, "labels", None) if hasattr(preference, "margins") else None


def outcome_order(shown: PreferenceLike | None, own: PreferenceLike | None) -> list[int] | None:
    """Return where each of an env's outcomes stands in a learner's preference, unless in place."""
    if not isinstance(own, Preference) or (labels := labels_of(shown)) is None:
        return None
    order = own.positions(labels).tolist()
    return None if order == list(range(len(order))) else order


def outcome_of(info: Info, preference: PreferenceLike) -> Outcome:
    """Return the outcome that an episode's last step reports."""
    if "outcome" not in info:
        raise ValueError(
            'An episode ended without info["outcome"], perhaps cut by a time limit. Wrap the env '
            "in WithOutcomes, outside any TimeLimit, so that every ending has an outcome."
        )
    outcome = info["outcome"]
    if (labels := labels_of(preference)) is not None and not (
        isinstance(outcome, int | Integral) and 0 <= int(outcome) < len(labels)
    ):
        raise ValueError(
            f'info["outcome"] must be an index from 0 to {len(labels) - 1} into the '
            f"preference, but is {outcome!r}. For labels, use WithOutcomes."
        )
    return kept(outcome) if isinstance(outcome, np.ndarray | list | dict) else outcome


def check_single(env: object) -> None:
    if hasattr(env, "num_envs"):
        raise ValueError("This takes a single env, not a vector env. Build one with gym.make.")


def check_length(steps: float, *, most: int = MAX_EPISODE_STEPS) -> None:
    if steps >= most:
        raise ValueError(
            f"An episode has not ended after {int(steps):,} steps, and may never end. Give it a "
            "horizon: WithOutcomes(..., horizon=...), or a TimeLimit where there are no outcomes."
        )


def cut_when_negligible(env: Env, discount: float | None) -> Env:
    """Return an env whose episodes end where the discount leaves the rest next to no weight."""
    if discount is None or discount == 1:
        return env
    return TimeLimit(env, math.ceil(_HORIZONS / (1 - discount)))


def _if_any(mask: Masks) -> Masks:
    """Many envs offer nothing after a time-out, though the state itself still has its actions."""
    return mask if mask is None or mask.any() else None
