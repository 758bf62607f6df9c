"""Where episodes began, for the learners that compare only episodes of the same start.

Such a learner keeps a row of rival outcomes for each first observation. Without `same_start`, every
episode has row 0.
"""

import warnings
from contextlib import suppress

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Ints
from ssbrl.compiled import direct, inline_kernel
from ssbrl.errors import ConvergenceError
from ssbrl.io.archive import Tree
from ssbrl.models import OutcomeMDP
from ssbrl.solvers import solve

NONE, SEVERAL, SOLVABLE = -1, -2, -3


@inline_kernel
def row_of(origins: Ints, state: int, start: int) -> int:
    """Note that a state has followed a start, and return that episode's row."""
    if len(origins) == 0:
        return 0
    origin = origins[state]
    if origin != start and origin != SOLVABLE:
        origins[state] = start if origin == NONE else SEVERAL
    return start


_row_of = direct(row_of)


class Starts:
    """origins: [S], the start that each state has followed; empty without `same_start`.

    of_lane: the first observation of each episode in progress.
    """

    def __init__(self, states: int, same_start: bool) -> None:
        self.origins = np.full(states if same_start else 0, NONE)
        self.rows, self._states = states if same_start else 1, states
        self.of_lane: dict[int, int] = {}

    def row(self, lane: int, state: int, terminated: bool) -> int:
        """Note a step of the Python path, and return its episode's row."""
        start = self.of_lane.setdefault(lane, state)
        if terminated:
            del self.of_lane[lane]
        return _row_of(self.origins, state, start) if self.rows > 1 else 0

    def check_solvable(self, model: OutcomeMDP) -> None:
        """Raise, as `solve` does, if a policy must remember its start. If not, never warn of it."""
        if (self.origins != SOLVABLE).any() and model.shared_observation is None:
            with suppress(ConvergenceError):
                solve(model)
                self.origins[:] = SOLVABLE

    def warn_if_forgotten(self, mask: Bools) -> None:
        """Warn if a choice has been met after several starts, which a policy cannot tell apart."""
        if (mask[np.flatnonzero(self.origins == SEVERAL)].sum(axis=1) > 1).any():
            warnings.warn(
                "Episodes from different starts meet in one observation, so under same_start the "
                "best action there may depend on a start that the policy cannot see. Show it: "
                'WithOutcomes(..., observe="start").',
                RuntimeWarning,
                stacklevel=1,
            )

    def get_state(self) -> Tree:
        lanes = {"lanes": list(self.of_lane), "lane_starts": list(self.of_lane.values())}
        return lanes | {"origins": self.origins}

    def set_state(self, state: Tree) -> None:
        """Take back what `get_state` returned, of which format version 1 has only some."""
        lanes = state.get("lanes", [])
        starts = [int(start) for start in state.get("lane_starts", [0] * len(lanes))]
        checks.indices("an episode's start", starts, self._states)
        self.origins[:] = state.get("origins", NONE)
        self.of_lane = dict(zip(lanes, starts, strict=True))
