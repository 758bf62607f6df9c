"""Logged transitions, from which the batch agents learn."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Arguments, Floats, Ints
from ssbrl.data import corrections, joining, minari
from ssbrl.data.checked_log import CheckedLog
from ssbrl.data.columns import MASKS, SPACES, numbered
from ssbrl.data.counts import GOES_ON, Counts
from ssbrl.data.coverage import Coverage, coverage_of
from ssbrl.data.endings import ids_from_order
from ssbrl.data.frames import frame_of
from ssbrl.data.observations import keys_of
from ssbrl.interaction.signature import Signature
from ssbrl.io import archive
from ssbrl.io.tables import frame_table
from ssbrl.policies import TabularPolicy, normalised
from ssbrl.preferences.preference import positions_among
from ssbrl.readers import logs
from ssbrl.readers.roles import Titles
from ssbrl.spaces import Columns, Index, is_finite_form, is_table, objects

if TYPE_CHECKING:
    import pandas as pd
    from minari import MinariDataset


class Transitions(CheckedLog, archive.Savable):
    """n steps of an MDP or, with `opponent_actions`, of a zero-sum game.

    observations: [n] whole numbers or names, [n, k] vectors, or a DataFrame, whose columns may hold
        numbers, text and flags, with blanks.
    actions, opponent_actions: [n] whole numbers or names.
    rewards: [n], the first player's. With `outcomes` it may be None, for zeros.
    next_observations: like `observations`; a table's columns are matched by name, or else by order.
        With None, each row leads to its episode's next. The last of one that was cut off leads
        where a like row that went on did.
    terminated: [n]. Leave a step that was only cut off False, so that it still bootstraps. By
        default, the rows on which an outcome falls; else the last rows that are not truncated;
        else, with next_observations, those that plainly lead where nobody ever acts.
    truncated: [n], the last rows of episodes that were cut off.
    masks, next_masks: [n, A], the actions available before and after each step.
    opponent_masks, next_opponent_masks: [n, B], the same for the opponent.
    observation_space, action_space, opponent_space: inferred from the columns unless given.
    discount: what agents use unless told otherwise.
    episodes: [n], each row's episode, as a number or a name. Episodes may be interleaved. By
        default they are found from the order of the rows; False says that rows are unrelated.
        With no next_observations and no flags either, each row is one decision.
    outcomes: [n], an episode's label on its last row or on all its rows, and None elsewhere.
        With a DataFrame or dicts, an outcome is a dict of those columns, with None for a blank.
    probabilities: [n], the logger's chance of the action that it took; the first player's.
    same_start: whether an episode is compared only with those that began in the same state.

    A log keeps read-only copies of its columns, as attributes of the same names. A table that mixes
    numbers with text, or has blanks, is kept as a structured array.

    >>> ssbrl.Transitions(["new", "worn"], ["run", "fix"], [5, -1], ["worn", "new"])
    Transitions(2 steps of an MDP)
    >>> ends = [None, "died", "cured"]
    >>> log = ssbrl.Transitions([0, 0, 1], [1, 0, 1], None, None, episodes=[7, 8, 7], outcomes=ends)
    >>> log.terminated
    array([False,  True,  True])
    """

    split_from: tuple[str, ...] = ()  # the fingerprints of the logs that hold this one

    @classmethod
    def read(
        cls, path: archive.PathLike, *, columns: Titles = None, same_start: bool = False
    ) -> Self:
        """Return the log in a CSV file, which may be compressed, or in Parquet.

        path: has one step a row, in the columns observation, action and reward or outcome. It
            may have episode, next_observation, terminated and truncated; with none of those, each
            row is one decision. It may also have step, which orders an episode's rows; probability;
            available, which lists the legal actions; opponent_action and opponent_available.
        columns: maps any of those roles to another name, or to None to leave it unread. With a list
            of names, an observation is those columns: numbers, text or flags, with blanks.
        same_start: as in the constructor.
        """
        table = logs.table_in(path, columns)
        return logs.log_in(table, columns, partial(cls, same_start=same_start))

    @classmethod
    def from_frame(
        cls, df: "pd.DataFrame", *, columns: Titles = None, same_start: bool = False
    ) -> Self:
        """Return the log in a pandas or polars DataFrame, whose values keep their types.

        df: has the columns of `read`. A cell may hold an array.
        columns, same_start: as in `read`.

        >>> import pandas as pd
        >>> df = pd.DataFrame({"state": [0], "action": ["go"], "reward": [1], "next_state": [1]})
        >>> ssbrl.Transitions.from_frame(df, columns={"observation": "state"}).next_observations
        array([1])
        """
        return logs.log_in(frame_table(df), columns, partial(cls, same_start=same_start))

    @classmethod
    def from_minari(cls, dataset: "MinariDataset | str", *, players: int | None = None) -> Self:
        """Return the log in a Minari dataset, with any "action_mask" and "outcome" in its infos.

        dataset: the dataset, or the id of a local one. Nothing is downloaded.
        players: 2 if each action is a pair in a zero-sum game. By default the dataset's env says,
            if it is registered, and otherwise it is 1.
        """
        return cls(**minari.dataset_arguments(dataset, players))

    def coverage(self) -> Coverage:
        """Return how much of a finite problem the log has tried, and what it never did.

        >>> log = ssbrl.Transitions(["new", "worn"], ["run", "fix"], [5, -1], ["worn", "new"])
        >>> log.coverage().unseen
        [('new', 'fix'), ('worn', 'run')]
        """
        check_countable(self, "coverage")
        return coverage_of(self.counts, self.signature)

    def behaviour(self, *, player: int = 0) -> TabularPolicy:
        """Return the policy that the log shows: how often each action was taken in each state.

        player: 0, or 1 for the opponent in a game.

        In a state that was never acted in, it is uniform over the available actions.

        >>> ssbrl.Transitions([0] * 4, [0, 1, 1, 1], [0] * 4, [0] * 4).behaviour().probabilities
        array([[0.25, 0.75]])
        """
        checks.one_of("player", player, (0,) if self.signature.opponent_space is None else (0, 1))
        if not self.is_countable:
            raise ValueError(
                "behaviour counts the actions taken in each state, but this log's observations are "
                "continuous or seldom repeat. For what the logged play earned, see `.logged` in "
                "the result of cross_validate."
            )
        size = Index(self.observation_space).size
        return TabularPolicy(
            normalised(self.counts.spread(self.counts.behaviour(player), size, 1), True),
            observation_space=self.observation_space,
            action_space=self.opponent_space if player else self.action_space,
        )

    def split(self, fraction: float, *, seed: int | None = None) -> tuple[Self, Self]:
        """Return two logs in the same spaces, which share the episodes out at random.

        fraction: the first log's share of the episodes; of the rows, in a log with no episodes.
        seed: makes the split repeatable.

        >>> log = ssbrl.Transitions([0, 1] * 4, [0] * 8, [1] * 8, None, episodes=np.arange(8) // 2)
        >>> log.split(0.75, seed=0)
        (Transitions(6 steps of an MDP), Transitions(2 steps of an MDP))
        """
        owners = np.arange(len(self)) if self.episodes is None else self.by_episode.numbers
        count = int(owners.max()) + 1
        size = round(checks.number("fraction", fraction, low=0, high=1) * count)
        if not 0 < size < count:
            unit = "row" if self.episodes is None else "episode"
            raise ValueError(
                f"A fraction of {fraction:g} of {count:,} {unit}(s) leaves one part empty. Choose "
                f"a fraction nearer to 0.5, or log more {unit}s."
            )
        chosen = np.random.default_rng(checks.optional_seed(seed)).permutation(count) < size
        part = partial(self._part, split_from=(*self.split_from, self.fingerprint()))
        return part(chosen[owners]), part(~chosen[owners])

    def to_frame(self) -> "pd.DataFrame":
        """Return a DataFrame with the columns of `read`. Spaces and discount are left out.

        A table's columns keep their names. A vector takes observation_0, observation_1 and so on.

        >>> list(ssbrl.Transitions(["new"], ["run"], [5], ["worn"], terminated=[True]).to_frame())
        ['episode', 'observation', 'action', 'reward', 'next_observation', 'terminated']
        """
        return frame_of(self._as_tables())

    def __add__(self, other: "Transitions") -> Self:
        """Return one log after another. Their episodes stay apart, even if they share ids.

        Probabilities are kept if both have them, and a missing mask allows everything.
        """
        if not isinstance(other, Transitions):
            return NotImplemented
        if self.same_start != other.same_start:
            raise ValueError("Logs that are joined must agree on same_start, but only one has it.")
        first, second = self._as_given(), Transitions._as_given(other)
        left_out = self._left_out & other._left_out
        return self._rebuilt(joining.joined(first, second), _left_out=left_out)

    def __repr__(self) -> str:
        kind = "an MDP" if self.opponent_space is None else "a game"
        return f"Transitions({len(self):,} steps of {kind})"

    # From here on, for the package's own use.

    @property
    def signature(self) -> Signature:
        """The spaces, the discount and same_start."""
        played_in = (self.observation_space, self.action_space, self.opponent_space)
        return Signature(*played_in, discount=self.discount, same_start=self.same_start)

    @cached_property
    def counts(self) -> Counts:
        """The log with its repeats merged. Its one ending is to terminate."""
        return self._counted(np.where(self.terminated, 0, GOES_ON))

    @cached_property
    def counts_by_outcome(self) -> Counts:
        """The same, with an ending for each of `outcome_labels`."""
        return self._counted(np.where(self.outcome_numbers < 0, GOES_ON, self.outcome_numbers))

    def with_discount(self, discount: float) -> Self:
        """Return the log with another discount.

        discount: from 0 to 1.
        """
        return self._part(slice(None), discount=checks.number("discount", discount, low=0, high=1))

    def outcome_positions(self, labels: Sequence[Hashable]) -> Ints:
        """Return where each of `outcome_labels` stands among a preference's labels.

        labels: matched by value or else by text, since a file's 1 may be a preference's "1".
        """
        if -1 in (found := positions_among(labels, self.outcome_labels)):
            raise ValueError(
                f"The log has the outcome {self.outcome_labels[found.index(-1)]!r}, but the "
                f"preference's labels are {checks.listing(labels)}. Give it labels= that include "
                f"the log's outcomes: {checks.listing(self.outcome_labels)}."
            )
        return np.array(found, dtype=np.int64)

    def of_episodes(self, chosen: Ints) -> Self:
        """Return a log of some episodes, with the same spaces and `outcome_labels`.

        chosen: their numbers in `by_episode`, which become 0, 1 and so on. They may repeat.
        """
        if not len(chosen):
            raise ValueError("Choose at least one episode.")
        ids = np.repeat(np.arange(len(chosen)), self.by_episode.lengths[chosen])
        return self._part(self.by_episode.rows_of(chosen), episodes=ids)

    def within(self, signature: Signature) -> Self:
        """Return the log in an agent's spaces, where its own were inferred or order keys otherwise.

        signature: the agent's.
        """
        own, theirs = (
            {x: getattr(each, x) for x in SPACES} for each in (self.signature, signature)
        )
        wanted = {name: theirs[name] for name in self._inferred if own[name] is not None}
        if is_finite_form(signature.observation_space, self.observation_space):
            wanted["observation_space"] = signature.observation_space
        is_reordered = any(map(joining.differ_in_order, own.values(), theirs.values()))
        are_tables = is_table(self.observation_space) and is_table(signature.observation_space)
        if are_tables and self.columns != Columns.of(signature.observation_space):
            arguments = self._as_tables()
        elif own | wanted != own or is_reordered:
            arguments = joining.rekeyed(self._arguments(), theirs)
        else:
            return self
        try:
            return self._rebuilt(arguments | wanted, _inferred=self._inferred)
        except ValueError as error:
            raise ValueError(
                f"{str(error).split('. ')[0].rstrip('.')}. Build an agent for this log, or for the "
                "sum of all the logs that it is to learn from."
            ) from None

    def fingerprint(self, *, complete: bool = False) -> str:
        """Return a digest by which a checkpoint knows its log again.

        complete: whether names, spaces, discount, episodes, outcomes and probabilities count, as
            well as the numbered steps and their masks.
        """
        if complete:
            episodes = None if self.episodes is None else self.by_episode.numbers
            names = [
                getattr(space, "names", space)
                for space in (self.observation_space, self.action_space, self.opponent_space)
            ]
            columns = [episodes, self.outcome_numbers, self.probabilities]
            facts = repr([names, self.outcome_labels, self.discount, self.same_start])
            return archive.digest([self.fingerprint(), *columns, facts])
        choices = [self._here, self.action_numbers, self.reply_numbers]
        masks = [self.masks, self.next_masks, self.opponent_masks, self.next_opponent_masks]
        return archive.digest([*choices, self.rewards, self._next, self.terminated, *masks])

    def earlier_fingerprint(self, *, complete: bool = False) -> str:
        """Return the digest by which files of format version 2 know the log.

        complete: as in `fingerprint`.

        It covers less of what a log works out for itself, when a column is left out.
        """
        if "next_observations" in self._left_out:
            return self._part(~self.truncated).fingerprint(complete=complete)
        bare: Arguments = {"terminated": self.terminated}
        if "terminated" in self._left_out and not self.outcome_labels:
            bare["terminated"] = np.zeros(len(self), dtype=bool)
        if "episodes" in self._left_out:
            states = (keys_of(self._here), keys_of(self._next))
            bare["episodes"] = ids_from_order(*states, bare["terminated"])
        for _, name in MASKS:
            if name in self._left_out or np.all(vars(self)[name]):
                bare[name] = None
        return self._part(slice(None), **bare).fingerprint(complete=complete)

    def get_settings(self) -> archive.Tree:
        """Return the arguments that rebuild the log, with numbers for objects, for `save`."""
        tree = self._arguments()
        for name, values in tree.items():
            if isinstance(values, np.ndarray) and values.dtype.names:
                tree[name] = {"points": self.columns.encode(values)}
            elif isinstance(values, np.ndarray) and values.dtype == object:
                tree[name] = dict(zip(("names", "numbers"), numbered(values.tolist()), strict=True))
        return tree

    def get_state(self) -> archive.Tree:
        """Return what the constructor would judge afresh, for `save`."""
        return {"inferred": self._inferred, "same_start": self.same_start}

    def set_state(self, state: archive.Tree) -> None:
        """Take back what `get_state` returned, for `load`."""
        inferred = [name for name in SPACES if name in state["inferred"]]
        vars(self).update(_inferred=inferred, same_start=bool(state["same_start"]))

    @classmethod
    def from_settings(cls, settings: archive.Tree) -> Self:
        """Return the log that `get_settings` described, for `load`."""

        def unpacked(parts: archive.Tree) -> Any:
            if "points" in parts:
                return Columns.of(settings["observation_space"]).records(parts["points"])
            return objects(parts["names"])[parts["numbers"]]

        return cls(
            **{name: unpacked(x) if isinstance(x, dict) else x for name, x in settings.items()}
        )

    def _counted(self, endings: Ints) -> Counts:
        replies = 1 if self.opponent_space is None else Index(self.opponent_space).size
        counts = Counts.of(
            self.states,
            self.next_states,
            self.action_numbers,
            self.reply_numbers,
            self.rewards,
            sizes=(Index(self.action_space).size, replies),
            endings=endings,
            masks=((self.masks, self.next_masks), (self.opponent_masks, self.next_opponent_masks)),
        )
        if self.probabilities is not None:
            counts = corrections.weighted_if_confounded(counts, self.probabilities)
        if self.opponent_space is not None:
            for player, (space, masks) in enumerate(zip(SPACES[1:], MASKS, strict=True)):
                if space in self._inferred and vars(self)[masks[1]] is None:
                    counts = corrections.without_unplayed(counts, player)
        return counts

    def _as_given(self) -> Arguments:
        return self._as_tables() | dict.fromkeys(self._inferred)

    def _as_tables(self) -> Arguments:
        """Return the arguments, with a table's observations in DataFrames."""
        if not is_table(self.observation_space):
            return self._arguments()
        sides = {"observations": self.points, "next_observations": self.next_points}
        frames = {name: self.columns.decode(points) for name, points in sides.items()}
        if self.observations.dtype.kind == "f":
            frames = {name: frame.astype(float) for name, frame in frames.items()}
        return self._arguments() | frames


def check_countable(log: Transitions, user: str) -> None:
    """Refuse a log whose states cannot be counted, in the name of what wants to count them."""
    if not log.is_countable:
        raise ValueError(
            f"{user} counts what happened in each state, but this log's observations are "
            "continuous or seldom repeat. FittedQ learns from such a log."
        )


def step_weights(log: Transitions) -> Floats:
    """Return [n] inverse propensity weights with mean 1, as if each action had been imposed.

    Where states cannot be counted, the largest are capped (Ionides, 2008).
    """
    if log.probabilities is None:
        return np.ones(len(log))
    if log.is_countable:
        return log.counts.weights
    weights = 1 / log.probabilities
    weights = weights.clip(max=np.sqrt(len(log)) * weights.mean())
    return weights / weights.mean()
