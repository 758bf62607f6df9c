"""A log as the estimators read it: episode after episode, from one player's seat."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.spaces import Index, is_finite

MOST_LISTED = 256  # Each outcome's chance takes a pass over the log.


@dataclass(frozen=True, eq=False)
class Steps:
    """The n steps of E episodes.

    actions: [n], the player's, or with `is_joint` a * B + b for both players'.
    ends: [n], whether nothing follows the step.
    limit: the time limit at which undiscounted sums stop, if the log shows one.
    groups: [E]. Episodes of different groups tell nothing about each other.
    memory: [2, n], what has to be known beside the observation, before and after the step.
    """

    log: Transitions
    player: int
    is_joint: bool
    discount: float
    ends: Bools
    limit: int | None
    groups: Ints
    memory: Ints

    @classmethod
    def of(cls, log: Transitions, player: int, discount: float, *, is_joint: bool = False) -> Self:
        """Return the steps of a log, which must have episodes."""
        checks.one_of("player", player, (0,) if log.opponent_space is None else (0, 1))
        count = len(log.by_episode)
        log = log.of_episodes(np.arange(count))
        episodes = log.by_episode
        cut_late = ~episodes.whole & (episodes.lengths == episodes.lengths.max())
        limit = int(episodes.lengths.max()) if discount == 1 and cut_late.sum() > 1 else None
        ends = log.terminated | (log.outcome_numbers >= 0)
        blank = (np.zeros(count, dtype=np.int64), np.zeros((2, len(log)), dtype=np.int64))
        return cls(log, player, is_joint, discount, ends, limit, *blank)

    @property
    def is_tabular(self) -> bool:
        return is_finite(self.log.observation_space)

    @property
    def rewards(self) -> Floats:
        return -self.log.rewards if self.player else self.log.rewards

    @cached_property
    def actions(self) -> Ints:
        log = self.log
        if self.is_joint:
            return log.action_numbers * self._seats[1].size + log.reply_numbers
        return log.reply_numbers if self.player else log.action_numbers

    @property
    def episode(self) -> Ints:
        """[n], each step's episode."""
        return self.log.by_episode.numbers

    @cached_property
    def time(self) -> Ints:
        """[n], how many steps of its episode went before."""
        return np.arange(len(self.log)) - self.log.by_episode.first[self.episode]

    def so_far(self, amounts: Floats) -> Floats:
        """Return [n]: sums of amounts [n] from the start of each episode, up to and with a step."""
        totals, lengths = np.array(amounts, dtype=float), self.log.by_episode.lengths
        # Adding across episodes, and subtracting again, would lose the last digits.
        for shift in 2 ** np.arange(int(lengths.max() - 1).bit_length()):
            totals[shift:] += np.where(self.time[shift:] >= shift, totals[:-shift], 0)
        return totals

    def to_come(self, rewards: Floats) -> Floats:
        """Return [n]: the discounted sum of each step's reward and those that follow it."""
        totals = np.array(rewards, dtype=float)
        left = self.log.by_episode.lengths[self.episode] - self.time
        for shift in 2 ** np.arange(int(left.max() - 1).bit_length()):
            later = np.where(left[:-shift] > shift, totals[shift:], 0)
            totals[:-shift] += self.discount**shift * later
        return totals

    def frequencies(self) -> Floats:
        """Return [n]: how often each step's action was taken at its finite observation."""
        observed = ranks(0, self.log.state_numbers)
        choices = ranks(observed, self.actions)
        return np.bincount(choices)[choices] / np.bincount(observed)[observed]

    def outcome_flags(self) -> dict[Hashable, Bools]:
        """Return [n] for each outcome, true on the steps that end in it; none if too many."""
        labels = self.log.outcome_labels
        if len(labels) > MOST_LISTED or not all(isinstance(each, Hashable) for each in labels):
            return {}
        return {label: self.log.outcome_numbers == at for at, label in enumerate(labels)}

    def possible_returns(self) -> tuple[float, float]:
        """Return bounds on a return, which are finite if only an episode's last step pays."""
        if self.rewards[~self.ends].any():
            return -np.inf, np.inf
        return min(self.rewards.min(), 0.0), max(self.rewards.max(), 0.0)

    def split_by(self, groups: Ints) -> Self:
        """Return the steps with their groups divided further, by a number [E] for each episode."""
        return replace(self, groups=ranks(self.groups, groups))

    def remembering(self, after: Ints) -> Self:
        """Return the steps with a number [n] added to the state that each leads to."""
        both = np.stack([np.where(self.time > 0, np.roll(after, 1), 0), after])
        return replace(self, memory=ranks(self.memory, both))

    @cached_property
    def states(self) -> tuple[Ints, Ints]:
        """Where each step begins and ends, [n] and [n], as states numbered from 0.

        A state is a group, an observation and a memory. One that is never acted in is -1.
        Continuous observations give each step a state of its own.
        """
        log, rows = self.log, np.arange(len(self.log))
        if not self.is_tabular:
            return rows, np.where(log.by_episode.is_last, -1, rows + 1)
        memory = self.remembering(self.time + 1).memory if self._hides_clock() else self.memory
        observed = np.stack([log.state_numbers, log.next_state_numbers])
        before, after = ranks(ranks(self.groups[self.episode], memory), observed)
        is_acted_in = np.bincount(before, minlength=after.max() + 1) > 0
        numbers = np.where(is_acted_in, is_acted_in.cumsum() - 1, -1)
        return numbers[before], numbers[after]

    @cached_property
    def examples(self) -> Ints:
        """[S], one step from each state."""
        rows = np.empty(self.states[0].max() + 1, dtype=np.int64)
        rows[self.states[0]] = np.arange(len(self.log))
        return rows

    def choice(self, state: int, action: int) -> tuple[Element, Element]:
        """Return a numbered state and action in the log's own words."""
        seats = self._seats if self.is_joint else self._seats[self.player : self.player + 1]
        numbers = np.unravel_index(action, [seat.size for seat in seats])
        taken = tuple(seat.element(int(each)) for seat, each in zip(seats, numbers, strict=True))
        observed = self.log.observations[self.examples[state : state + 1]].tolist()[0]
        return observed, taken if self.is_joint else taken[0]

    @cached_property
    def _seats(self) -> Sequence[Index]:
        both = (self.log.action_space, self.log.opponent_space)
        return [Index(space, role="action") for space in both if space is not None]

    def _hides_clock(self) -> bool:
        """Say whether far more episodes end on the last step than their observations explain."""
        choices = ranks(self.log.state_numbers, self.actions)
        end_rates = np.bincount(choices, self.ends) / np.bincount(choices)
        last = (self.time == self.time.max()) & self.ends
        is_limit = 5 <= last.sum() >= np.sum(self.time == self.time.max()) - 1
        return bool(is_limit and np.log(end_rates[choices[last]]).sum() < np.log(1e-4))


def ranks(major: Ints | int, minor: Ints) -> Ints:
    """Number the distinct pairs of two arrays of whole numbers from 0, in order."""
    keys = major * (minor.max() + 1) + minor
    if keys.max() > 4 * keys.size:
        return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    return (np.bincount(keys.ravel()) > 0).cumsum()[keys] - 1
