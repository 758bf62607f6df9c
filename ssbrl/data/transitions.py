"""Logged transitions, from which the batch agents learn."""

import inspect
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Floats, Ints, Space
from ssbrl.data import minari, tabulated
from ssbrl.data.columns import Column, column, flags, in_space, infer_space
from ssbrl.data.tally import Coverage, Tally, coverage_of, tally_of
from ssbrl.interaction.signature import Signature
from ssbrl.io import archive
from ssbrl.io.tables import Table
from ssbrl.spaces import Index, is_finite

if TYPE_CHECKING:
    import pandas as pd
    from minari import MinariDataset

SPACES = ("observation_space", "action_space", "opponent_space")


class Transitions:
    """n steps of an MDP or, with `opponent_actions`, of a zero-sum game.

    observations, next_observations: [n] whole numbers or names, or [n, k] vectors.
    actions, opponent_actions: [n] whole numbers or names.
    rewards: [n], the first player's.
    terminated: [n]. Leave a step that was only truncated False, so that it still bootstraps.
    masks, next_masks: [n, A], the actions available before and after each step.
    opponent_masks, next_opponent_masks: [n, B], the same for the opponent.
    observation_space, action_space, opponent_space: inferred from the columns unless given.
    discount: what agents use unless told otherwise.

    >>> ssbrl.Transitions(["new", "worn"], ["run", "fix"], [5, -1], ["worn", "new"])
    Transitions(2 steps of an MDP)
    """

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_observations: ArrayLike,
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
    ) -> None:
        self.rewards: Floats = checks.finite_array("rewards", rewards, ndim=1)
        if (n := len(self.rewards)) == 0:
            raise ValueError("The batch is empty: it needs at least one transition.")
        self.observations = column("observations", observations, n)
        self.next_observations = column("next_observations", next_observations, n)
        self.actions = column("actions", actions, n)
        self.terminated: Bools = flags(
            "terminated", np.zeros(n) if terminated is None else terminated, (n,)
        )
        self.discount = (
            None if discount is None else checks.number("discount", discount, low=0, high=1)
        )

        given = (observation_space, action_space, opponent_space)
        self._inferred = [name for name, space in zip(SPACES, given, strict=True) if space is None]
        if observation_space is None:
            observation_space = infer_space(self.observations, self.next_observations)
        self.observation_space = observation_space
        self.action_space = _action_space(action_space, self.actions, masks, next_masks)
        self.state_numbers = in_space("observations", self.observations, observation_space)
        self.next_state_numbers = in_space(
            "next_observations", self.next_observations, observation_space
        )
        self.action_numbers = _numbered("actions", self.actions, self.action_space)
        self.reply_numbers = np.zeros(n, dtype=np.int64)
        self.masks, self.next_masks = self._masks("masks", self.action_space, masks, next_masks)
        self.opponent_actions = self.opponent_space = None
        self.opponent_masks = self.next_opponent_masks = None
        replies = (opponent_masks, next_opponent_masks)
        if opponent_actions is not None:
            self.opponent_actions = taken = column("opponent_actions", opponent_actions, n)
            self.opponent_space = space = _action_space(opponent_space, taken, *replies)
            self.reply_numbers = _numbered("opponent_actions", taken, space)
            self.opponent_masks, self.next_opponent_masks = self._masks(
                "opponent_masks", space, *replies
            )
        elif any(each is not None for each in (opponent_space, *replies)):
            raise ValueError("A log with an opponent's space or masks needs opponent_actions too.")

    @classmethod
    def read(cls, path: archive.PathLike, *, columns: tabulated.Columns = None) -> Self:
        """Return the log in a CSV file.

        path: has one transition a row. Its columns are observation, action, reward and
            next_observation, and optionally opponent_action and terminated.
        columns: maps any of those roles to another name. A list of names makes a vector
            observation, and None leaves an optional column unread.
        """
        return cls(**tabulated.file_arguments(path, columns))

    @classmethod
    def from_frame(cls, df: "pd.DataFrame", *, columns: tabulated.Columns = None) -> Self:
        """Return the log in a pandas DataFrame, whose values keep their types.

        df: has the columns of `read`. A cell may hold an array.
        columns: as in `read`.

        >>> import pandas as pd
        >>> df = pd.DataFrame({"state": [0], "action": ["go"], "reward": [1], "next_state": [1]})
        >>> ssbrl.Transitions.from_frame(df, columns={"observation": "state"}).next_observations
        array([1])
        """
        return cls(**tabulated.table_arguments(Table.of_frame(df), columns))

    @classmethod
    def from_minari(cls, dataset: "MinariDataset | str") -> Self:
        """Return the log in a Minari dataset, with its spaces and any "action_mask" in its infos.

        dataset: the dataset, or the id of a local one. Nothing is downloaded.
        """
        return cls(**minari.dataset_arguments(dataset))

    def coverage(self) -> Coverage:
        """Return how much of a finite problem the log has tried, and what it never did.

        >>> log = ssbrl.Transitions(["new", "worn"], ["run", "fix"], [5, -1], ["worn", "new"])
        >>> log.coverage().unseen
        [('new', 'fix'), ('worn', 'run')]
        """
        return coverage_of(self)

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

    def within(self, signature: Signature) -> Self:
        """Return the log in an agent's spaces, wherever its own were only inferred.

        signature: the agent's.
        """
        own = {name: getattr(self, name) for name in inspect.signature(Transitions).parameters}
        wanted = {x: getattr(signature, x) for x in self._inferred if own[x] is not None}
        if all(own[name] == space for name, space in wanted.items()):
            return self
        return type(self)(**own | wanted)

    @cached_property
    def tally(self) -> Tally:
        """Counts and means for each distinct choice, over finite observations."""
        return tally_of(self)

    def fingerprint(self) -> str:
        """Return a digest of the steps, by which a checkpoint knows its log."""
        choices = [self.state_numbers, self.action_numbers, self.reply_numbers]
        results = [self.rewards, self.next_state_numbers, self.terminated]
        masks = [self.masks, self.next_masks, self.opponent_masks, self.next_opponent_masks]
        return archive.digest([*choices, *results, *masks])

    def _masks(
        self, name: str, space: Space, before: ArrayLike | None, after: ArrayLike | None
    ) -> tuple[Bools | None, Bools | None]:
        shape = (len(self), Index(space, role="action").size)
        before = None if before is None else flags(name, before, shape)
        after = None if after is None else flags(f"next_{name}", after, shape)
        if after is not None and (stuck := ~after.any(axis=1) & ~self.terminated).any():
            raise ValueError(
                f"next_{name} leaves no action after transition {stuck.argmax()}, which is not "
                "terminated. Mark it terminated, or correct its mask."
            )
        return before, after


def _action_space(given: Space | None, actions: Column, *masks: ArrayLike | None) -> Space:
    if given is not None:
        return given
    widths = [np.shape(mask)[-1] for mask in masks if mask is not None and np.ndim(mask) == 2]
    if widths and actions.dtype.kind in "iuf":
        return spaces.Discrete(widths[0])
    return infer_space(actions, are_actions=True)


def _numbered(name: str, actions: Column, space: Space) -> Ints:
    if not is_finite(space):
        raise ValueError(
            f"{name} must be whole numbers or names, but their space is {space}, which is "
            "continuous. Discretise them."
        )
    return in_space(name, actions, space)
