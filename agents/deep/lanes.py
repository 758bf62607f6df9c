"""Copies of an env that are stepped side by side, within a budget."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import count, cycle, islice, repeat
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from ssbrl.agents.deep.payoffs import EpisodeResult, Member
from ssbrl.agents.deep.running_stats import RunningStats
from ssbrl.aliases import Bools, Element, Floats
from ssbrl.interaction.stream import Step, Stream
from ssbrl.interaction.vector_stream import VectorStream
from ssbrl.policies.actors import stretched
from ssbrl.policies.network import features_of
from ssbrl.spaces import Index, is_finite

_FEWEST_EPISODES = 4
_START_TRIES = 200
_RECENT_EPISODES = 32


class Lanes:
    """A stream's lanes as networks see them. Each can rest, so no step is spent on waiting.

    A choice is an action's number, or for a Box a vector in [-1, 1]. `left` counts `budget` down.
    """

    normaliser: Any = None  # the user's VecNormalize
    notes_features = True  # whether a network needs their scales

    def __init__(
        self, stream: Stream, stats: RunningStats, budget: int, left: int, rng: np.random.Generator
    ) -> None:
        self._stream, self.stats, self.left, self.rng = stream, stats, left, rng
        self.budget, self.same_start = budget, stream.signature.same_start
        self.observation_space = stream.signature.observation_space
        self.action_space = stream.signature.action_space
        self.actions = Index(self.action_space) if is_finite(self.action_space) else None
        self.recent: deque[EpisodeResult] = deque(maxlen=_RECENT_EPISODES)
        self.earned = 0.0  # by the episodes that have ended
        self._seed()
        self.has_masks = stream.lanes[0].masks is not None
        self._starts: list[int | None] = [None] * len(self)
        self._start_numbers: Iterator[int] = repeat(0)
        if self.same_start:
            self._check_starts_repeat()

    def __len__(self) -> int:
        return len(self._stream.lanes)

    def longest_episode(self, numbers: Iterable[int]) -> int:
        """Return the length of the longest episode in progress in some lanes."""
        return max(self._stream.lanes[number].length for number in numbers)

    def begin(self, start_numbers: Iterator[int], numbers: Sequence[int]) -> None:
        """Abandon some lanes' episodes. Under same_start, start_numbers name the next starts."""
        self._start_numbers = start_numbers
        for number in numbers:
            if self._stream.lanes[number].length or self.same_start:
                self._restart(number)

    def look(self, numbers: Sequence[int]) -> tuple[Element, Bools | None]:
        """Return the observations of some lanes as a batch, and their masks [n, A]."""
        space = self.observation_space
        lanes = [self._stream.lanes[number] for number in numbers]
        batch: Any = create_empty_array(space, len(lanes))
        observations = concatenate(space, [lane.observation for lane in lanes], batch)
        if self.notes_features:
            self.stats.note_observations(observations)
        if not self.has_masks:
            return observations, None
        masks = np.array([lane.masks for lane in lanes], dtype=bool)
        self.stats.note_masks(observations, masks)
        return observations, masks

    def step(
        self, numbers: Sequence[int], choices: Floats
    ) -> tuple[list[Step], dict[int, EpisodeResult]]:
        """Act in some lanes. Return their steps, and the endings of those that end and restart."""
        if self.actions is None:
            actions: Any = stretched(choices, self.action_space)
        else:
            actions = map(self.actions.element, choices.tolist())
        steps, endings = [], {}
        for step in self._play(numbers, actions):
            self.left -= 1
            self.stats.steps += 1
            steps.append(step)
            if step.terminated or step.truncated:
                lane, start = self._stream.lanes[step.lane], self._starts[step.lane]
                ending = EpisodeResult(
                    step.info["outcome"], start, earned=lane.earned, length=lane.length
                )
                endings[step.lane] = ending
                self.recent.append(ending)
                self.earned += lane.earned
                self.stats.note_length(lane.length)
        return steps, endings

    def evaluate(
        self, member: Member, played: int, steps: float
    ) -> Generator[int, None, list[EpisodeResult]]:
        """Start episodes for about `steps` steps, play them out, and return their endings.

        It yields how many steps it is about to take. The episodes that happen to end first are
        the short ones, so when the budget runs out only those before the first gap count.

        played: how many the member has. Under same_start, everyone's k-th episode has start k.
        """
        stats, last_start = self.stats, self.left - steps
        expected = steps / stats.typical_length if stats.episodes else 0
        started = len(self._needed(range(min(max(int(expected / 2), _FEWEST_EPISODES), len(self)))))
        self.begin(count(played), range(started))
        episode_in = {lane: lane for lane in range(started)}
        # A greedy network can walk in circles where the learner's noise got it out.
        patience = 10 * stats.longest + 100 if stats.episodes else math.inf
        endings = {}
        while episode_in and self.left:
            if self.longest_episode(episode_in) > patience:
                return []
            if not (lanes := self._affordable(self._needed(list(episode_in)))):
                break
            yield len(lanes)
            endings_now = self.step(lanes, self._choose(member, lanes))[1]
            for lane in filter(episode_in.__contains__, endings_now):
                endings[episode_in.pop(lane)] = endings_now[lane]
                if self.left > last_start or started < _FEWEST_EPISODES:
                    episode_in[lane] = started
                    started += 1
        return [endings[number] for number in range(min(episode_in.values(), default=started))]

    def _needed(self, numbers: Sequence[int]) -> Sequence[int]:
        """Return the lanes that must be stepped for some to be."""
        return numbers

    def _affordable(self, numbers: Sequence[int]) -> Sequence[int]:
        return numbers[: self.left]

    def _seed(self) -> None:
        for lane in range(len(self)):
            self._stream.reset(lane, seed=int(self.rng.integers(2**31)))

    def _play(self, numbers: Sequence[int], actions: Iterable[Element]) -> Iterator[Step]:
        for number, action in zip(numbers, actions, strict=True):
            yield self._stream.step(number, action)
            if not self._stream.lanes[number].is_open:
                self._restart(number)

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

    def _choose(self, member: Member, lanes: Sequence[int]) -> Floats:
        observations, masks = self.look(lanes)
        scores = member.network.scores(self.observation_space, observations)
        if self.actions is None:
            return scores
        if not member.is_greedy:
            scores += self.rng.gumbel(size=scores.shape)  # The argmax then follows the softmax.
        return (scores if masks is None else np.where(masks, scores, -np.inf)).argmax(axis=1)


class LockstepLanes(Lanes):
    """The lanes of a Stable-Baselines3 VecEnv, which can only be stepped and reset all at once."""

    _stream: VectorStream

    def begin(self, start_numbers: Iterator[int], numbers: Sequence[int]) -> None:
        if numbers and self.longest_episode(range(len(self))):
            self._stream.restart(None)

    def _needed(self, numbers: Sequence[int]) -> Sequence[int]:
        return range(len(self))

    def _affordable(self, numbers: Sequence[int]) -> Sequence[int]:
        if self.left < len(self):
            self.left = 0
        return numbers[: self.left]

    def _seed(self) -> None:
        if self.same_start:
            raise ValueError(
                "same_start needs a seed for each episode, which a VecEnv cannot take. Train on "
                "a single env."
            )
        self.normaliser = getattr(self._stream.env, "normaliser", None)
        self._stream.restart(int(self.rng.integers(2**31)))

    def _play(self, numbers: Sequence[int], actions: Iterable[Element]) -> Iterator[Step]:
        return self._stream.advance(list(actions))
