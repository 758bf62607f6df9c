"""The model of WithOutcomes: the inner model, unrolled over time, the return and the start.

A state is (inner state, time, return, first observation). All but the first stay at 0 unless the
horizon, the observation or the outcome function needs them; what the last needs is found by
letting it ask.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.envs.augmentation import Augmentation, rounded
from ssbrl.envs.episode import Episode, UntrackedError
from ssbrl.errors import NoModelError
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.models.declaration import MAX_STATES, check_size
from ssbrl.models.moves import Moves
from ssbrl.models.problems import Tables, can_outlast
from ssbrl.preferences import Preference
from ssbrl.spaces import Index

# Few enough transitions at a time that an oversized model is refused before it fills the memory.
_CHUNK_ENTRIES = 200_000
TRANSITIONS_PER_STATE = 100
_FACTS = {"time": "length", "return": "total_reward", "start": "start"}


def unroll(
    tables: Tables,
    augmentation: Augmentation,
    outcome: Callable[[Episode], int],
    preference: Preference,
    same_start: bool,
    max_states: int,
) -> OutcomeMDP:
    inner, horizon = tables
    if (inner.view.observations < 0).any():
        raise NoModelError("One WithOutcomes inside another has no model. Use a single one.")
    endless = horizon is None and isinstance(inner, MarkovGame) and inner.endless_states()
    if (endless & inner.is_reachable).any():
        raise NoModelError(
            "Every policy must reach an outcome, but one can run for ever in this env. Pass "
            "horizon= to WithOutcomes."
        )
    tracked = {_FACTS[name] for name in augmentation.shown}
    if horizon is not None and can_outlast(inner, horizon):
        check_size(horizon, max_states)
        tracked.add("length")
    while True:
        try:
            unrolling = _Unrolling(tables, tracked, outcome, max_states)
            return unrolling.model(augmentation, preference, same_start)
        except UntrackedError as error:
            if error.args[0] == "info":
                raise NoModelError(
                    "The outcome function reads episode.info, which a model does not have. Use "
                    "the observation, the return or the length, or estimate with evaluate."
                ) from None
            tracked.add(error.args[0])


class _Unrolling:
    def __init__(
        self, tables: Tables, tracked: set[str], outcome: Callable[[Episode], int], max_states: int
    ) -> None:
        self.inner, self.horizon = tables
        self.tracked, self.outcome_of, self.max_states = tracked, outcome, max_states
        self.entries, self.most_entries = 0, TRANSITIONS_PER_STATE * max(max_states, MAX_STATES)
        self.observations = Index(self.inner.observation_space)
        self.numbers: dict[tuple[float, ...], int] = {}
        self.outcomes: dict[tuple[float, ...], int] = {}

    def model(
        self, augmentation: Augmentation, preference: Preference, same_start: bool
    ) -> OutcomeMDP:
        inner, starts = self.inner, np.flatnonzero(self.inner.start)
        firsts = inner.observations[starts] * ("start" in self.tracked)
        frontier = np.column_stack([starts, np.zeros((len(starts), 2)), firsts])
        self._number(frontier)
        widest = int(np.diff(inner.moves.first[:: inner.n_actions]).max())
        chunk = max(_CHUNK_ENTRIES // widest, 1)
        layers, tables = [], []
        while len(frontier):
            layers.append(frontier)
            parts = list(map(self._expand, np.split(frontier, range(chunk, len(frontier), chunk))))
            tables += [moves for moves, _ in parts]
            frontier = np.concatenate([fresh for _, fresh in parts])

        found = np.concatenate(layers)
        states, times, firsts = found[:, [0, 1, 3]].T.astype(np.int64)
        fields = ("lengths", "successors", "probabilities", "ends", "rewards")
        moves = Moves.from_lengths(
            *(np.concatenate([getattr(t, f) for t in tables]) for f in fields)
        )
        moves.successors[moves.ends] += len(found)
        shown = augmentation.numbers(inner.observations[states], times, found[:, 2], firsts)
        view = replace(
            inner.view,
            observation_space=augmentation.space,
            observations=np.concatenate([shown, np.full(len(preference), -1)]),
            states=None,
            horizon=None if "length" in self.tracked else self.horizon,
        )
        start = np.zeros(len(found))
        start[: len(starts)] = inner.start[starts]
        return OutcomeMDP.from_moves(
            moves, preference, view, start, inner.mask[states], same_start=same_start
        )

    def _expand(self, frontier: Floats) -> tuple[Moves, Floats]:
        """Return the moves out of states [n, 4], and the states that they reach first."""
        width = self.inner.n_actions
        rows = frontier[:, :1].astype(np.int64) * width + np.arange(width)
        moves = self.inner.moves.take(rows.ravel())
        self.entries += len(moves.ends)
        if self.entries > self.most_entries:
            raise NoModelError(
                f"The model has more than {self.most_entries:,} transitions. Raise max_states, "
                f"which allows {TRANSITIONS_PER_STATE} for each state, or learn from samples."
            )
        reached = np.repeat(frontier, np.diff(moves.first[::width]), axis=0)
        reached[:, 0] = moves.successors
        if "length" in self.tracked:
            reached[:, 1] += 1
        if "total_reward" in self.tracked:
            reached[:, 2] += moves.rewards
        ends = moves.ends | (reached[:, 1] == self.horizon)

        successors = np.empty(len(ends), dtype=np.int32)
        keys = np.column_stack([reached[:, :2], rounded(reached[:, 2]), reached[:, 3], moves.ends])
        endings, which = _distinct_rows(keys, ends)
        successors[ends] = np.array([self._outcome(*row) for row in keys[endings].tolist()])[which]
        live, which = _distinct_rows(keys[:, :4], ~ends)
        known = len(self.numbers)
        numbers = self._number(keys[live, :4])
        successors[~ends] = numbers[which]
        return replace(moves, successors=successors, ends=ends), reached[live[numbers >= known]]

    def _number(self, states: Floats) -> Ints:
        numbers = [
            self.numbers.setdefault(tuple(row), len(self.numbers)) for row in states.tolist()
        ]
        check_size(len(self.numbers), self.max_states)
        return np.array(numbers, dtype=np.int64)

    def _outcome(
        self, state: float, time: float, total: float, first: float, terminated: float
    ) -> int:
        if (key := (state, time, total, first, terminated)) not in self.outcomes:
            facts = {
                "length": int(time),
                "total_reward": total,
                "start": self.observations.element(int(first)),
            }
            facts = {name: facts[name] for name in self.tracked}
            observation = self.observations.element(self.inner.view.observations.item(int(state)))
            self.outcomes[key] = self.outcome_of(Episode(observation, bool(terminated), facts))
        return self.outcomes[key]


def _distinct_rows(table: Floats, wanted: Bools) -> tuple[Ints, Ints]:
    """Return where each distinct wanted row first stands, and which of them each wanted row is.

    It is several times faster than np.unique(..., axis=0).
    """
    rows = table[wanted]
    order = np.lexsort(rows.T[::-1])
    is_new = np.ones(len(rows), dtype=bool)
    is_new[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    which = np.empty(len(rows), dtype=np.int64)
    which[order] = np.cumsum(is_new) - 1
    return np.flatnonzero(wanted)[order[is_new]], which
