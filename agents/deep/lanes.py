"""Copies of an env that are stepped side by side, within a budget."""

import math
from collections.abc import Generator, Iterator, Sequence
from itertools import chain, count, cycle, islice, repeat
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from gymnasium.wrappers import TimeLimit

from ssbrl.agents.deep.payoffs import Ending, Member
from ssbrl.agents.deep.running_stats import RunningStats
from ssbrl.aliases import Bools, Env, Floats, VectorEnv
from ssbrl.interaction.copies import copy_of
from ssbrl.interaction.signature import attribute
from ssbrl.interaction.stream import Stream
from ssbrl.policies.network import Network, features_of, stretched
from ssbrl.spaces import Index, is_finite

_FEWEST_EPISODES = 4
_START_TRIES = 200


class Lanes:
    """A stream's lanes as networks see them. Each can rest, so no step is spent on waiting.

    A choice is an action's number, or for a Box a vector in [-1, 1]. `left` counts `budget` down.
    """

    def __init__(
        self, stream: Stream, stats: RunningStats, budget: int, left: int, rng: np.random.Generator
    ) -> None:
        self._stream, self.stats, self.left, self.rng = stream, stats, left, rng
        self.budget, self.same_start = budget, stream.signature.same_start
        self.observation_space = stream.signature.observation_space
        self.action_space = stream.signature.action_space
        self.actions = Index(self.action_space) if is_finite(self.action_space) else None
        for lane in range(len(self)):
            stream.reset(lane, seed=int(rng.integers(2**31)))
        self.has_masks = stream.lanes[0].masks is not None
        self._starts: list[int | None] = [None] * len(self)
        self._start_numbers: Iterator[int] = repeat(0)
        if self.same_start:
            self._check_starts_repeat()

    def __len__(self) -> int:
        return len(self._stream.lanes)

    def longest_episode(self) -> int:
        """Return the length of the longest episode in progress."""
        return max(lane.length for lane in self._stream.lanes)

    def begin(self, start_numbers: Iterator[int]) -> None:
        """Abandon the episodes in progress. Under same_start, the numbers name the next starts."""
        self._start_numbers = start_numbers
        for number, lane in enumerate(self._stream.lanes):
            if lane.length or self.same_start:
                self._restart(number)

    def look(self, numbers: Sequence[int]) -> tuple[Floats, Bools | None]:
        """Return the features [n, d] and the masks [n, A] of some lanes."""
        space = self.observation_space
        lanes = [self._stream.lanes[number] for number in numbers]
        batch: Any = create_empty_array(space, len(lanes))
        observations = concatenate(space, [lane.observation for lane in lanes], batch)
        features = features_of(space, observations)
        self.stats.note_features(features)
        if not self.has_masks:
            return features, None
        masks = np.array([lane.masks for lane in lanes], dtype=bool)
        self.stats.note_masks(observations, masks)
        return features, masks

    def step(self, numbers: Sequence[int], choices: Floats) -> dict[int, Ending]:
        """Act in some lanes. Return the endings of those that end, and restart them."""
        if self.actions is None:
            actions: Any = stretched(choices, self.action_space)
        else:
            actions = map(self.actions.element, choices.tolist())
        endings = {}
        for number, action in zip(numbers, actions, strict=True):
            self.left -= 1
            self.stats.steps += 1
            step = self._stream.step(number, action)
            if step.terminated or step.truncated:
                endings[number] = Ending(step.info["outcome"], self._starts[number])
                self.stats.note_length(self._stream.lanes[number].length)
                self._restart(number)
        return endings

    def evaluate(
        self, member: Member, played: int, steps: float
    ) -> Generator[int, None, list[Ending]]:
        """Start episodes for about `steps` steps, play them out, and return their endings.

        It yields how many steps it is about to take. The episodes that happen to end first are
        the short ones, so when the budget runs out only those before the first gap count.

        played: how many the member has. Under same_start, everyone's k-th episode has start k.
        """
        stats, last_start, network = self.stats, self.left - steps, Network(**member.network)
        expected = steps / stats.typical_length if stats.episodes else 0
        started = min(max(int(expected / 2), _FEWEST_EPISODES), len(self))
        # The lanes that stay idle take numbers too, which are then given out again.
        self.begin(chain(range(played, played + len(self)), count(played + started)))
        episode_in = {lane: lane for lane in range(started)}
        # A greedy network can walk in circles where the learner's noise got it out.
        patience = 10 * stats.longest + 100 if stats.episodes else math.inf
        endings = {}
        while episode_in and self.left:
            if self.longest_episode() > patience:
                return []
            lanes = list(episode_in)[: self.left]
            yield len(lanes)
            choices = self._choose(network, member.is_greedy, lanes)
            for lane, ending in self.step(lanes, choices).items():
                endings[episode_in.pop(lane)] = ending
                if self.left > last_start or started < _FEWEST_EPISODES:
                    episode_in[lane] = started
                    started += 1
        return [endings[number] for number in range(min(episode_in.values(), default=started))]

    def _restart(self, number: int) -> None:
        if not self.same_start:
            self._stream.reset(number)
            return
        seeds, at = self.stats.start_seeds, next(self._start_numbers)
        while len(seeds) <= at:
            seeds.append(int(self.rng.integers(2**31)))
        self._stream.reset(number, seed=int(self.rng.integers(2**63)), start_seed=seeds[at])
        start = features_of(self.observation_space, self._stream.lanes[number].observation)
        self._starts[number] = hash(start.tobytes())

    def _check_starts_repeat(self) -> None:
        seen = set()
        for number in islice(cycle(range(len(self))), _START_TRIES):
            self._restart(number)
            if self._starts[number] in seen:
                return
            seen.add(self._starts[number])
        raise ValueError(
            f"same_start needs episodes that begin alike, but {_START_TRIES} resets with one seed "
            "all began differently. Draw the start from the env's np_random, after "
            "super().reset(seed=seed)."
        )

    def _choose(self, network: Network, is_greedy: bool, lanes: Sequence[int]) -> Floats:
        features, masks = self.look(lanes)
        scores = network(features)
        if self.actions is None:
            return scores
        if not is_greedy:
            scores += self.rng.gumbel(size=scores.shape)  # The argmax then follows the softmax.
        return (scores if masks is None else np.where(masks, scores, -np.inf)).argmax(axis=1)


def envs_for(
    env: Env | VectorEnv, n_envs: int, rng: np.random.Generator
) -> tuple[list[Env], list[Env]]:
    """Return the envs to play in: those that the user owns, and those that were made here."""
    if isinstance(env, gym.vector.SyncVectorEnv):
        return list(env.envs), []
    if isinstance(env, gym.vector.AsyncVectorEnv):
        return [], [make() for make in env.env_fns]
    if not isinstance(env, gym.vector.VectorEnv):
        given = [single := env]
    else:
        if not hasattr(env, "single_env"):  # Ours knows the env that it stands for.
            raise ValueError(
                f"DeepSSB steps its copies one at a time, which {type(env).__name__} cannot do. "
                "Pass a single env, or a SyncVectorEnv with the wrappers around each copy."
            )
        limit = attribute(env, "max_episode_steps")
        given, single = [], TimeLimit(env.single_env, limit) if limit else env.single_env
    remedy = "Train on a SyncVectorEnv of envs that you build, or pass n_envs=1."
    return given, [copy_of(single, rng, remedy) for _ in range(n_envs - len(given))]
