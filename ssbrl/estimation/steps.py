"""A log as the estimators read it: episode after episode, from one player's seat."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats, Ints
from ssbrl.data import Transitions
from ssbrl.data.counts import GOES_ON, Counts
from ssbrl.spaces import Index

MOST_LISTED = 256  # Each outcome's chance takes a pass over the log.
RETURN_DIGITS = 11


@dataclass(frozen=True, eq=False)
class Steps:
    """The n steps of E episodes.

    seats: the players whose actions a policy chooses. Any other plays as logged.
    ends: [n], whether nothing follows the step.
    limit: the time limit at which sums stop, if the log shows one.
    groups: [E]. Episodes of different groups are counted apart.
    memory: [2, n], what has to be known beside the observation, before and after the step.
    """

    log: Transitions
    player: int
    seats: tuple[int, ...]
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
        limit = _time_limit(log) if discount == 1 else None
        ends = log.terminated | (log.outcome_numbers >= 0)
        blank = (np.zeros(count, dtype=np.int64), np.zeros((2, len(log)), dtype=np.int64))
        return cls(log, player, (0, 1) if is_joint else (player,), discount, ends, limit, *blank)

    # What was done.

    @cached_property
    def rewards(self) -> Floats:
        return -self.log.rewards if self.player else self.log.rewards

    @cached_property
    def indices(self) -> list[Index]:
        """The actions of each of the seats."""
        spaces = (self.log.action_space, self.log.opponent_space)
        return [Index(spaces[seat], role="action") for seat in self.seats]  # type: ignore[arg-type]

    @cached_property
    def sizes(self) -> list[int]:
        return [index.size for index in self.indices]

    @cached_property
    def actions(self) -> Ints:
        """[n]. The actions of two seats are one, a * B + b."""
        taken = (self.log.action_numbers, self.log.reply_numbers)
        return np.ravel_multi_index([taken[seat] for seat in self.seats], self.sizes)

    def action_name(self, action: int) -> Element:
        numbers = zip(self.indices, np.unravel_index(action, self.sizes), strict=True)
        names = tuple(index.element(int(number)) for index, number in numbers)
        return names if len(names) > 1 else names[0]

    # Along each episode.

    @property
    def episode(self) -> Ints:
        """[n], each step's episode."""
        return self.log.by_episode.numbers

    @cached_property
    def time(self) -> Ints:
        """[n], how many steps of its episode went before."""
        return np.arange(len(self.log)) - self.log.by_episode.first[self.episode]

    @cached_property
    def is_over(self) -> Bools:
        """[n], whether the step ends its episode or meets the time limit."""
        return self.ends | (self.time + 1 == self.limit)

    @cached_property
    def is_cut(self) -> Bools:
        """[n], whether the episode went on, unseen, after the step."""
        return self.log.by_episode.is_last & ~self.is_over

    def before(self, amounts: Floats, first: float = 0) -> Floats:
        """Return [n]: the amounts [n] of the step before, or `first` where there is none."""
        return np.where(self.time > 0, np.roll(amounts, 1), first)

    def so_far(self, amounts: Floats) -> Floats:
        """Return [n]: sums of amounts [n] from the start of each episode, up to and with a step."""
        totals, lengths = np.array(amounts, dtype=float), self.log.by_episode.lengths
        # Adding across episodes, and subtracting again, would lose the last digits.
        for shift in 2 ** np.arange(int(lengths.max() - 1).bit_length()):
            totals[shift:] += np.where(self.time[shift:] >= shift, totals[:-shift], 0)
        return totals

    def to_come(self, rewards: Floats, carried: Floats | float = 1.0) -> Floats:
        """Return [n]: each step's reward, plus the discounted share `carried` of the next sum."""
        totals, episodes = np.array(rewards, dtype=float), self.log.by_episode
        factors = np.where(episodes.is_last, 0, self.discount * carried)
        for shift in 2 ** np.arange(int(episodes.lengths.max() - 1).bit_length()):
            totals[:-shift] += factors[:-shift] * totals[shift:]
            factors[:-shift] *= factors[shift:]
        return totals

    @cached_property
    def earned(self) -> Floats:
        """[n], the return so far, rescaled so that the same rewards in another order are equal."""
        totals = self.so_far(self.rewards)
        return np.round(totals / (np.abs(totals).max() or 1), RETURN_DIGITS)

    # How episodes ended.

    def outcome_flags(self) -> dict[Hashable, Bools]:
        """Return [n] for each outcome, true on the steps that end in it; none if they are rows."""
        labels = self.log.outcome_labels
        is_row = (isinstance(each, Mapping) or not isinstance(each, Hashable) for each in labels)
        if len(labels) > MOST_LISTED or any(is_row):
            return {}
        return {label: self.log.outcome_numbers == at for at, label in enumerate(labels)}

    def possible_returns(self) -> tuple[float, float]:
        """Return bounds on a return, which are finite if only an episode's last step pays."""
        if self.rewards[~self.ends].any():
            return -np.inf, np.inf
        paid = self.rewards[self.ends]
        if not (self.is_sure_to_end and np.ptp(paid)):
            paid = np.append(paid, 0)
        return paid.min(), paid.max()

    @cached_property
    def is_sure_to_end(self) -> bool:
        """Whether every return holds one ending's reward, in full."""
        is_timed_out = self.is_over & ~self.ends
        return self.discount == 1 and self.ends.any() and not is_timed_out.any()

    # Over states that can be counted.

    def split_by(self, groups: Ints) -> Self:
        """Return the steps with their groups divided further, by a number [E] for each episode."""
        return replace(self, groups=ranks(self.groups, groups))

    def remembering(self, after: Floats) -> Self:
        """Return the steps with a number [n] added to the state that each leads to."""
        levels = np.unique(np.stack([self.before(after), after]), return_inverse=True)[1]
        return replace(self, memory=ranks(self.memory, levels))

    def counted(self, actions: Ints, size: int) -> Counts:
        """Count the steps, with some actions [n]. A state is a group, memory and observation."""
        observed = np.stack([self.log.states, self.log.next_states])
        before, after = ranks(ranks(self.groups[self.episode], self.memory), observed)
        endings, replies = np.where(self.ends, 0, GOES_ON), np.zeros_like(actions)
        return Counts.of(
            before, after, actions, replies, self.rewards, sizes=(size, 1), endings=endings
        )


def ranks(major: Ints | int, minor: Ints) -> Ints:
    """Number the distinct pairs of two arrays of whole numbers from 0, in order."""
    keys = major * (minor.max() + 1) + minor
    if keys.max() > 4 * keys.size:
        return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    return (np.bincount(keys.ravel()) > 0).cumsum()[keys] - 1


def _time_limit(log: Transitions) -> int | None:
    """Return the longest length, if episodes are cut off there, and seldom shortly before."""
    lengths = log.by_episode.lengths
    longest, cut = int(lengths.max()), lengths[log.truncated[log.by_episode.last]]
    earlier = int(np.count_nonzero((cut >= longest / 2) & (cut < longest)))
    return longest if np.count_nonzero(cut == longest) > max(2 * earlier, 1) else None
