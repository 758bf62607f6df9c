"""A tabular learner's first steps, kept whole, to test whether the past predicts what follows."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from ssbrl.aliases import Ints
from ssbrl.data import Transitions
from ssbrl.estimation.markov import telling_past
from ssbrl.io.archive import Tree
from ssbrl.models.sampler import NO_OUTCOME

# Few enough that only a plain departure is found, and not Blackjack's rule for a natural.
TESTED_STEPS = 30_000


class FirstSteps:
    """rows: (episode, observation, action, next observation, outcome, timed out, reward).

    An episode is known by its first row.
    """

    def __init__(self) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self.lanes: dict[int, int] = {}

    def add(
        self, lane: int, state: int, action: int, move: tuple[Any, ...], timed_out: bool
    ) -> None:
        reward, following, is_over, outcome = move
        episode = self.lanes.pop(lane, len(self.rows))
        self.rows.append((episode, state, action, following, outcome, timed_out, reward))
        if not is_over:
            self.lanes[lane] = episode

    def telling_past(self, with_rewards: bool, state_of: Ints | None = None) -> str | None:
        """Name a fact about the past that predicts what follows, if there is one.

        state_of: [observations], to test the env inside WithOutcomes, which has no outcomes.
        """
        if not self.rows:
            return None
        table = np.array(self.rows, float)
        episodes, before, actions, after, outcomes, timed_out = table[:, :-1].T.astype(np.int64)
        is_over = outcomes != NO_OUTCOME
        options: Tree = {"episodes": episodes, "terminated": is_over}
        if state_of is None:
            options["outcomes"] = np.where(is_over, outcomes.astype(object), None)
        else:
            before, after = state_of[before], state_of[after]
            options["terminated"] = is_over & (timed_out == 0)
        states, numbers = np.unique([before, after], return_inverse=True)
        (before, after), options["observation_space"] = (
            numbers.reshape(2, -1),
            Discrete(len(states)),
        )
        return telling_past(
            Transitions(before, actions, table[:, -1] * with_rewards, after, **options)
        )

    def get_state(self) -> Tree:
        return {"rows": np.array(self.rows, float), "lanes": list(self.lanes.items())}

    def set_state(self, state: Tree) -> None:
        self.rows = [(*map(int, row), reward) for *row, reward in state["rows"].tolist()]
        self.lanes = dict(state["lanes"])
