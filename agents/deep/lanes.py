"""Copies of an env that are stepped side by side, within a budget."""

import math
from collections.abc import Callable, Generator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from ssbrl.agents.deep.survey import Survey
from ssbrl.aliases import Bools, Floats
from ssbrl.interaction.copies import copy_of
from ssbrl.interaction.masks import MaskReader
from ssbrl.interaction.signature import Signature, attribute
from ssbrl.interaction.stream import check_length, outcome_of
from ssbrl.policies.network import features_of, stretched
from ssbrl.spaces import Index, is_finite

_FEWEST_EPISODES = 4


class Lanes:
    """Unlike a vector env's, each of these lanes can rest, so no step is spent on waiting.

    A choice is an action's number, or for a Box a vector in [-1, 1].
    """

    def __init__(self, envs: list[Any], signature: Signature, survey: Survey, budget: int) -> None:
        self._envs, self.signature, self._survey = envs, signature, survey
        self._read_masks = [MaskReader(env) for env in envs]
        self._observations: list[Any] = [None] * len(envs)
        self._masks: list[Any] = [None] * len(envs)
        self.lengths = [0] * len(envs)
        self.actions = Index(signature.action_space) if is_finite(signature.action_space) else None
        self.has_masks = False
        self.left = budget

    def __len__(self) -> int:
        return len(self._envs)

    def seed(self, rng: np.random.Generator) -> None:
        for lane in range(len(self)):
            self._restart(lane, seed=int(rng.integers(2**31)))
        self.has_masks = self.actions is not None and self._masks[0] is not None

    def abandon_episodes(self) -> None:
        for lane in np.flatnonzero(self.lengths).tolist():
            self._restart(lane)

    def look(self, lanes: Sequence[int]) -> tuple[Floats, Bools | None]:
        """Return the features [n, d] and the masks [n, A] of some lanes."""
        space = self.signature.observation_space
        shown = [self._observations[lane] for lane in lanes]
        batch: Any = create_empty_array(space, len(lanes))
        observations = concatenate(space, shown, batch)
        features = features_of(space, observations)
        self._survey.note_features(features)
        if self.actions is None or not self.has_masks:
            return features, None
        masks = _stacked([self._masks[lane] for lane in lanes], self.actions.size)
        self._survey.note_masks(observations, masks)
        return features, masks

    def step(self, lanes: Sequence[int], choices: Any) -> dict[int, Any]:
        """Act in some lanes. Return the outcomes of those that end, and restart them."""
        if self.actions is None:
            actions: Any = stretched(choices, self.signature.action_space)
        else:
            actions = map(self.actions.element, choices.tolist())
        preference: Any = self.signature.preference
        outcomes = {}
        for lane, action in zip(lanes, actions, strict=True):
            self.left -= 1
            self._survey.steps += 1
            self.lengths[lane] += 1
            self._observations[lane], _, terminated, truncated, info = self._envs[lane].step(action)
            if terminated or truncated:
                outcomes[lane] = outcome_of(info, preference)
                self._survey.note_length(self.lengths[lane])
                self._restart(lane)
            elif self.has_masks:
                self._masks[lane] = self._read_masks[lane](info)
        check_length(max(self.lengths))
        return outcomes

    def trial(
        self, choose: Callable[[Floats, Bools | None], Any], steps: float
    ) -> Generator[int, None, list[Any]]:
        """Start episodes for about `steps` steps, play them out, and return their outcomes.

        It yields how many steps it is about to take. The episodes that happen to end first are
        the short ones, so when the budget runs out only those before the first gap count.
        """
        self.abandon_episodes()
        survey, last_start = self._survey, self.left - steps
        expected = steps / survey.typical_length if survey.episodes else 0
        started = min(max(int(expected / 2), _FEWEST_EPISODES), len(self))
        episode_in = {lane: lane for lane in range(started)}
        # A greedy network can walk in circles where the learner's noise got it out.
        patience = 10 * survey.longest + 100 if survey.episodes else math.inf
        outcomes = {}
        while episode_in and self.left:
            if max(self.lengths) > patience:
                return []
            lanes = list(episode_in)[: self.left]
            yield len(lanes)
            for lane, outcome in self.step(lanes, choose(*self.look(lanes))).items():
                outcomes[episode_in.pop(lane)] = outcome
                if self.left > last_start or started < _FEWEST_EPISODES:
                    episode_in[lane] = started
                    started += 1
        return [outcomes[number] for number in range(min(episode_in.values(), default=started))]

    def _restart(self, lane: int, *, seed: int | None = None) -> None:
        self._observations[lane], info = self._envs[lane].reset(seed=seed)
        self._masks[lane], self.lengths[lane] = self._read_masks[lane](info), 0


def envs_for(env: Any, n_envs: int, rng: np.random.Generator) -> tuple[list[Any], list[Any]]:
    """Return the envs to play in: those that the user owns, and those that were made here."""
    if isinstance(env, gym.vector.SyncVectorEnv):
        return list(env.envs), []
    if isinstance(env, gym.vector.AsyncVectorEnv):
        return [], [make() for make in env.env_fns]
    given = [env]
    if isinstance(env, gym.vector.VectorEnv):
        if not hasattr(env, "_env"):  # Ours knows the single env that it stands for.
            raise ValueError(
                f"DeepSSB steps its copies one at a time, which {type(env).__name__} cannot do. "
                "Pass a single env, or a SyncVectorEnv with the wrappers around each copy."
            )
        limit = attribute(env, "max_episode_steps")
        given, env = [], gym.wrappers.TimeLimit(env._env, limit) if limit else env._env
    remedy = "Train on a SyncVectorEnv of envs that you build, or pass n_envs=1."
    return given, [copy_of(env, rng, remedy) for _ in range(n_envs - len(given))]


def _stacked(masks: list[Any], actions: int) -> Bools:
    wrong = [mask for mask in masks if np.shape(mask) != (actions,)]
    if not wrong:
        flags = np.array(masks, dtype=bool)
        wrong = flags[~flags.any(axis=1)].tolist()
    if wrong:
        raise ValueError(
            f"An action mask must have a flag for each of {actions} actions and allow one, but "
            f"the env gave {wrong[0]}."
        )
    return flags
