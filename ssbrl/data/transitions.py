"""Logged transitions, from which the batch agents learn."""

import copy
import inspect
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Ints, Space
from ssbrl.data import columns as checked
from ssbrl.data import episodes as episodic
from ssbrl.data import minari, rearranging, tabulated
from ssbrl.data.columns import SPACES, Arguments, Column, column, flags, in_space
from ssbrl.data.episodes import EpisodeRows, Episodes
from ssbrl.data.roles import Columns
from ssbrl.data.tally import Coverage, Tally, coverage_of, tally_of
from ssbrl.interaction.signature import Signature
from ssbrl.io import archive
from ssbrl.io.tables import Table
from ssbrl.policies import TabularPolicy
from ssbrl.spaces import Index, is_finite

if TYPE_CHECKING:
    import pandas as pd
    from minari import MinariDataset


class Transitions(archive.Savable):
    """n steps of an MDP or, with `opponent_actions`, of a zero-sum game.

    observations: [n] whole numbers or names, or [n, k] vectors.
    actions, opponent_actions: [n] whole numbers or names.
    rewards: [n], the first player's. With `outcomes` it may be None, for zeros.
    next_observations: like `observations`. With `episodes` it may be None: each row then leads to
        its episode's next, and a last row that is no ending serves only as that, and is dropped.
    terminated: [n]. Leave a step that was only truncated False, so that it still bootstraps. By
        default, the rows on which an outcome falls; else, without next_observations, last rows.
    masks, next_masks: [n, A], the actions available before and after each step.
    opponent_masks, next_opponent_masks: [n, B], the same for the opponent.
    observation_space, action_space, opponent_space: inferred from the columns unless given.
    discount: what agents use unless told otherwise.
    episodes: [n], each row's episode, as a number or a name. Episodes may be interleaved. By
        default they are found from the order of the rows; False says that rows are unrelated.
    outcomes: [n], an episode's label on its last row or on all its rows, and None elsewhere.
    probabilities: [n], the logger's chance of the action that it took; the first player's.
    same_start: whether an episode is compared only with those that began in the same state.

    A log keeps read-only copies of its columns, as attributes of the same names.

    >>> ssbrl.Transitions(["new", "worn"], ["run", "fix"], [5, -1], ["worn", "new"])
    Transitions(2 steps of an MDP)
    >>> ends = [None, "died", "cured"]
    >>> log = ssbrl.Transitions([0, 0, 1], [1, 0, 1], None, None, episodes=[7, 8, 7], outcomes=ends)
    >>> log.terminated
    array([False,  True,  True])
    """

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike | None,
        next_observations: ArrayLike | None,
        *,
        terminated: ArrayLike | None = None,
        opponent_actions: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        next_masks: ArrayLike | None = None,
        opponent_masks: ArrayLike | None = None,
        next_opponent_masks: ArrayLike | None = None,
        observation_space: Space | None = None,
        action_space: Space | None = None,
        opponent_space: Space | None = None,
        discount: float | None = None,
        episodes: ArrayLike | Literal[False] | None = None,
        outcomes: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        same_start: bool = False,
    ) -> None:
        self.rewards = checked.reward_column(rewards, actions)
        n = len(self.rewards)
        self.outcome_labels, self.outcome_numbers = episodic.numbered_outcomes(outcomes, n)
        if rewards is None and not self.outcome_labels:
            raise ValueError("A log needs rewards or outcomes, but has neither.")
        self.discount = (
            None if discount is None else checks.number("discount", discount, low=0, high=1)
        )
        self.same_start = bool(checks.one_of("same_start", same_start, (False, True)))
        self.probabilities = (
            None if probabilities is None else checked.probability_column(probabilities, n)
        )
        given = (observation_space, action_space, opponent_space)
        self._inferred = [name for name, space in zip(SPACES, given, strict=True) if space is None]

        self._are_unrelated = episodes is False
        self._ids = (
            None if episodes is None or episodes is False else column("episodes", episodes, n)
        )
        rows = None if self._ids is None else EpisodeRows.of(self._ids)
        self.observations = column("observations", observations, n)
        if next_observations is not None:
            self.next_observations = column("next_observations", next_observations, n)
        elif rows is None:
            raise ValueError("A log needs next_observations, or episodes to find them by.")
        else:
            self.next_observations = self.observations[rows.following]
        if observation_space is None:
            observation_space = checked.infer_space(self.observations, self.next_observations)
        self.observation_space = observation_space
        self.state_numbers = in_space("observations", self.observations, observation_space)
        self.next_state_numbers = in_space(
            "next_observations", self.next_observations, observation_space
        )
        self.terminated: Bools = flags(
            "terminated", np.zeros(n) if terminated is None else terminated, (n,)
        )
        self._settle_endings(rows, terminated is not None, next_observations is not None)

        self.actions = column("actions", actions, n)
        self.action_space = checked.space_of_actions(action_space, self.actions, masks, next_masks)
        self.action_numbers = checked.action_numbers("actions", self.actions, self.action_space)
        self.masks, self.next_masks = self._masks("masks", self.action_space, masks, next_masks)
        self.opponent_actions = self.opponent_space = None
        self.opponent_masks = self.next_opponent_masks = None
        self.reply_numbers = np.zeros(n, dtype=np.int64)
        replies = (opponent_masks, next_opponent_masks)
        if opponent_actions is not None:
            self.opponent_actions = taken = column("opponent_actions", opponent_actions, n)
            self.opponent_space = space = checked.space_of_actions(opponent_space, taken, *replies)
            self.reply_numbers = checked.action_numbers("opponent_actions", taken, space)
            self.opponent_masks, self.next_opponent_masks = self._masks(
                "opponent_masks", space, *replies
            )
        elif any(each is not None for each in (opponent_space, *replies)):
            raise ValueError("A log with an opponent's space or masks needs opponent_actions too.")

        kept: Bools | slice = slice(None)
        if next_observations is None and rows is not None:
            for before, after in checked.MASKS:
                if vars(self)[after] is None and vars(self)[before] is not None:
                    vars(self)[after] = vars(self)[before][rows.following]
            if not (kept := self.terminated | ~rows.is_last).any():
                raise ValueError("No row terminates or has a later one, so none is a transition.")
        self._keep(kept)
        if self.same_start:
            episodic.check_starts_repeat(self.by_episode, is_finite(observation_space))

    @classmethod
    def read(
        cls, path: archive.PathLike, *, columns: Columns = None, same_start: bool = False
    ) -> Self:
        """Return the log in a CSV file or, if its name ends in .parquet, a Parquet file.

        path: has one transition a row. Its columns are observation, action, reward and
            next_observation, and optionally opponent_action, terminated, episode, outcome and
            probability. With episode it needs no next_observation, and with outcome no reward.
        columns: maps any of those roles to another name. A list of names makes a vector
            observation, and None leaves an optional column unread.
        same_start: as in the constructor.
        """
        table = tabulated.table_in(path, columns)
        return tabulated.log_in(table, columns, partial(cls, same_start=same_start))

    @classmethod
    def from_frame(
        cls, df: "pd.DataFrame", *, columns: Columns = None, same_start: bool = False
    ) -> Self:
        """Return the log in a pandas DataFrame, whose values keep their types.

        df: has the columns of `read`. A cell may hold an array.
        columns, same_start: as in `read`.

        >>> import pandas as pd
        >>> df = pd.DataFrame({"state": [0], "action": ["go"], "reward": [1], "next_state": [1]})
        >>> ssbrl.Transitions.from_frame(df, columns={"observation": "state"}).next_observations
        array([1])
        """
        return tabulated.log_in(Table.of_frame(df), columns, partial(cls, same_start=same_start))

    @classmethod
    def from_minari(cls, dataset: "MinariDataset | str", *, players: int | None = None) -> Self:
        """Return the log in a Minari dataset, with any "action_mask" and "outcome" in its infos.

        dataset: the dataset, or the id of a local one. Nothing is downloaded.
        players: 2 if each action is a pair in a zero-sum game. By default the dataset's env says,
            if it is registered, and otherwise it is 1.

        DataCollector(record_infos=True) needs the same keys in every info. For an env with
        outcomes, pass it this as `step_data_callback`; a negative outcome is read as none:

            class Padded(minari.StepDataCallback):
                def __call__(self, env, obs, info, **step):
                    return super().__call__(env, obs, {"outcome": -1} | info, **step)
        """
        return cls(**minari.dataset_arguments(dataset, players))

    def coverage(self) -> Coverage:
        """Return how much of a finite problem the log has tried, and what it never did.

        >>> log = ssbrl.Transitions(["new", "worn"], ["run", "fix"], [5, -1], ["worn", "new"])
        >>> log.coverage().unseen
        [('new', 'fix'), ('worn', 'run')]
        """
        return coverage_of(self)

    def behaviour(self, *, player: int = 0) -> TabularPolicy:
        """Return the policy that the log shows: how often each action was taken in each state.

        player: 0, or 1 for the opponent in a game.

        In a state that was never acted in, it is uniform over the available actions.

        >>> ssbrl.Transitions([0] * 4, [0, 1, 1, 1], [0] * 4, [0] * 4).behaviour().probabilities
        array([[0.25, 0.75]])
        """
        checks.one_of("player", player, (0,) if self.opponent_space is None else (0, 1))
        if not is_finite(self.observation_space):
            raise ValueError(
                "behaviour counts the actions taken in each state, but this log's observations are "
                "continuous. Bin them, or give the logger's chances as `probabilities`."
            )
        return TabularPolicy(
            self.tally.behaviour(player),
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
        return self._part(chosen[owners]), self._part(~chosen[owners])

    def to_frame(self) -> "pd.DataFrame":
        """Return a DataFrame with the columns of `read`. Masks, spaces and discount are left out.

        A vector observation takes the columns observation_0, observation_1 and so on.

        >>> list(ssbrl.Transitions(["new"], ["run"], [5], ["worn"]).to_frame())
        ['episode', 'observation', 'action', 'reward', 'next_observation', 'terminated']
        """
        return rearranging.frame_of(self._arguments())

    def __add__(self, other: "Transitions") -> Self:
        """Return one log after another. Their episodes stay apart, even if they share ids."""
        if not isinstance(other, Transitions):
            return NotImplemented
        if self.same_start != other.same_start:
            raise ValueError("Logs that are joined must agree on same_start, but only one has it.")
        return self._rebuilt(rearranging.joined(self._as_given(), Transitions._as_given(other)))

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        kind = "an MDP" if self.opponent_space is None else "a game"
        return f"Transitions({len(self):,} steps of {kind})"

    @property
    def signature(self) -> Signature:
        """The spaces and the discount."""
        played_in = (self.observation_space, self.action_space, self.opponent_space)
        return Signature(*played_in, discount=self.discount)

    @cached_property
    def episodes(self) -> Column | None:
        """[n], each row's episode, as given or as found from their order; None if it has none."""
        if self._ids is not None or self._are_unrelated:
            return self._ids
        return episodic.ids_from_order(self.state_numbers, self.next_state_numbers, self.terminated)

    @property
    def outcomes(self) -> Column | None:
        """[n], each episode's label on its last row and None elsewhere; None if it has none."""
        labels = checked.objects([*self.outcome_labels, None])
        return labels[self.outcome_numbers] if self.outcome_labels else None

    @cached_property
    def by_episode(self) -> Episodes:
        """Where each episode's rows are, and how it began and ended."""
        if self.episodes is None:
            raise ValueError(
                "This log has no episodes: its rows do not lead from one to the next, as when they "
                "are shuffled or come from `sample`. Give it `episodes` (in a file, the column "
                "episode), keep its rows in order of time, or make it with `collect`."
            )
        facts = (self.state_numbers, self.terminated, self.outcome_numbers)
        return episodic.episodes_of(EpisodeRows.of(self.episodes), *facts)

    @cached_property
    def tally(self) -> Tally:
        """Counts and means for each distinct choice, over finite observations."""
        return tally_of(self)

    def outcome_positions(self, labels: Sequence[Hashable]) -> Ints:
        """Return where each of `outcome_labels` stands among a preference's labels.

        labels: matched by value or else by text, since a file's 1 may be a preference's "1".
        """
        return episodic.outcome_positions(self.outcome_labels, labels)

    def of_episodes(self, chosen: Ints) -> Self:
        """Return a log of some episodes, with the same spaces and `outcome_labels`.

        chosen: their numbers in `by_episode`, which become 0, 1 and so on. They may repeat.
        """
        if not len(chosen):
            raise ValueError("Choose at least one episode.")
        ids = np.repeat(np.arange(len(chosen)), self.by_episode.lengths[chosen])
        return self._part(self.by_episode.rows_of(chosen), ids)

    def within(self, signature: Signature) -> Self:
        """Return the log in an agent's spaces, where its own were inferred or order keys otherwise.

        signature: the agent's.
        """
        own, theirs = ({name: getattr(x, name) for name in SPACES} for x in (self, signature))
        wanted = {name: theirs[name] for name in self._inferred if own[name] is not None}
        is_reordered = any(map(rearranging.differ_in_order, own.values(), theirs.values()))
        if own | wanted == own and not is_reordered:
            return self
        return self._rebuilt(rearranging.rekeyed(self._arguments(), theirs) | wanted)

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
        choices = [self.state_numbers, self.action_numbers, self.reply_numbers]
        masks = [self.masks, self.next_masks, self.opponent_masks, self.next_opponent_masks]
        return archive.digest(
            [*choices, self.rewards, self.next_state_numbers, self.terminated, *masks]
        )

    def get_settings(self) -> archive.Tree:
        """Return the arguments that rebuild the log, for `save`."""
        return rearranging.packed(self._arguments())

    def get_state(self) -> archive.Tree:
        """Return what the constructor would judge afresh, for `save`."""
        return {"inferred": self._inferred, "same_start": self.same_start}

    def set_state(self, state: archive.Tree) -> None:
        """Take back what `get_state` returned, for `load`."""
        self._inferred = [name for name in SPACES if name in state["inferred"]]
        self.same_start = bool(state["same_start"])

    @classmethod
    def from_settings(cls, settings: archive.Tree) -> Self:
        """Return the log that `get_settings` described, for `load`."""
        return cls(**rearranging.unpacked(settings))

    def _arguments(self) -> Arguments:
        names = set(inspect.signature(Transitions).parameters) - {"same_start"}
        arguments = {name: getattr(self, name) for name in sorted(names)}
        return arguments | {"episodes": False if self.episodes is None else self.episodes}

    def _as_given(self) -> Arguments:
        return self._arguments() | dict.fromkeys(self._inferred)

    def _rebuilt(self, arguments: Arguments) -> Self:
        # A part of a log keeps same_start, though its own few starts may not repeat.
        log = type(self)(**arguments)
        log.same_start = self.same_start
        return log

    def _part(self, rows: Ints | Bools, ids: Ints | None = None) -> Self:
        part = copy.copy(self)
        if ids is None and self.episodes is not None:
            ids = self.episodes[rows]
        Transitions._keep(part, rows)
        vars(part).update(_ids=ids, _are_unrelated=ids is None)
        return part

    def _keep(self, rows: Ints | Bools | slice) -> None:
        """Keep some rows of every column, read-only so that nothing cached can go stale."""
        for name, value in list(vars(self).items()):
            if isinstance(getattr(Transitions, name, None), cached_property):
                del vars(self)[name]
            elif isinstance(value, np.ndarray):
                vars(self)[name] = value[rows]
                vars(self)[name].flags.writeable = False

    def _settle_endings(self, rows: EpisodeRows | None, are_flagged: bool, has_next: bool) -> None:
        """Make terminated, the outcomes and the episodes agree, or say where they cannot."""
        states = (self.state_numbers, self.next_state_numbers)
        if rows is not None:
            episodic.check_continuity(rows, *states, self.terminated)
        if self.outcome_labels:
            if rows is None and not are_flagged:
                self.terminated = episodic.endings_from_outcomes(*states, self.outcome_numbers)
            if self.episodes is None:
                rule = "Outcomes need episodes. Give them ids, or put the rows in order of time"
                raise checked.UnfitColumnError("outcomes", None, rule)
            self.outcome_numbers = episodic.final_outcomes(
                rows or EpisodeRows.of(self.episodes), self.terminated, self.outcome_numbers
            )
            if not (are_flagged and has_next):
                self.terminated |= self.outcome_numbers >= 0
        elif rows is not None and not (are_flagged or has_next):
            self.terminated = rows.is_last

    def _masks(
        self, name: str, space: Space, before: ArrayLike | None, after: ArrayLike | None
    ) -> tuple[Bools | None, Bools | None]:
        shape = (len(self), Index(space, role="action").size)
        before = None if before is None else flags(name, before, shape)
        if after is None:
            return before, None
        available = flags(f"next_{name}", after, shape)
        stuck = ~available.any(axis=1) & ~self.terminated
        if stuck.any() and self._ids is not None:
            # Many envs offer nothing after a time-out, though the state still has its actions.
            is_cut = stuck & EpisodeRows.of(self._ids).is_last
            available[is_cut], stuck[is_cut] = True, False
        if stuck.any():
            raise ValueError(
                f"next_{name} leaves no action after transition {stuck.argmax()}, which is not "
                "terminated. Mark it terminated, or correct its mask. If it was only cut off, "
                "show that by `episodes`."
            )
        return before, available
