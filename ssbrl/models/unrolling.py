"""The model of WithOutcomes: the inner dynamics, unrolled over the time, the return and the start.

A state is an inner state and a memory of those three. Each stays at 0 unless the horizon, the
observation or the outcome function needs it; what the last needs is found by letting it ask.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.errors import NoModelError
from ssbrl.linalg import distinct, distinct_rows
from ssbrl.models.augmentation import rounded
from ssbrl.models.declaration import MAX_STATES, check_size
from ssbrl.models.episode import UntrackedError
from ssbrl.models.markov_game import MarkovGame
from ssbrl.models.moves import Moves
from ssbrl.models.outcome_mdp import OutcomeMDP
from ssbrl.models.outcome_rules import OutcomeRules
from ssbrl.models.problems import Tables, can_outlast
from ssbrl.preferences import Outcome, Preference
from ssbrl.preferences.met import MetOutcomes

# Few enough transitions at a time that an oversized model is refused before it fills the memory.
_CHUNK_ENTRIES = 200_000
TRANSITIONS_PER_STATE = 100


class Dynamics(NamedTuple):
    """An inner env with S states, as a model declares it or as it was counted."""

    moves: Moves  # S * A rows; and perhaps as many again, which hold at the last step alone
    width: int  # A
    observations: Ints  # for each successor
    rewards: Floats  # [entries, objectives]
    terminated: Bools  # [entries]; an entry that ends otherwise was truncated
    start: Floats  # [S]
    horizon: int | None


class Unrolled(NamedTuple):
    """n states. Where `moves` ends, its successor is the number of an outcome."""

    moves: Moves
    sources: Ints  # [entries], the inner entry that each repeats
    start: Floats  # [n]
    states: Ints  # [n], the inner ones
    times: Ints  # [n]
    totals: Floats  # [n, objectives]
    firsts: Ints  # [n], the numbers of their episodes' first observations


class TooLargeError(NoModelError):
    """depth: how many steps were unrolled within the limits."""

    depth = 0


def unrolled_model(
    tables: Tables,
    rules: OutcomeRules,
    preference: Preference | MetOutcomes,
    same_start: bool,
    max_states: int,
) -> OutcomeMDP:
    """Return the exact model of WithOutcomes, given that of the env inside."""
    inner, horizon = tables
    if (inner.view.observations < 0).any():
        raise NoModelError("One WithOutcomes inside another has no model. Use a single one.")
    endless = horizon is None and isinstance(inner, MarkovGame) and inner.endless_states()
    if (endless & inner.is_reachable).any():
        raise NoModelError(
            "Every policy must reach an outcome, but one can run for ever in this env. Pass "
            "horizon= to WithOutcomes."
        )
    if is_timed := horizon is not None and can_outlast(inner, horizon):
        check_size(horizon or 0, max_states)
    moves, observations = inner.moves, inner.view.observations
    parts = (inner.n_actions, observations, moves.rewards[:, None], moves.ends, inner.start)
    number = preference.index if isinstance(preference, Preference) else preference.number
    limits = (max_states, TRANSITIONS_PER_STATE * max(max_states, MAX_STATES))
    while True:
        with suppress(UntrackedError):
            found = unroll(Dynamics(moves, *parts, horizon), rules, number, is_timed, *limits)
            break
    if isinstance(preference, MetOutcomes):
        matrix = preference.matrix(np.arange(len(preference)))
        preference = Preference(matrix, labels=preference.labels)

    found.moves.successors[found.moves.ends] += len(found.states)
    memories = (found.times, found.totals, found.firsts)
    shown = rules.augmentation.numbers(observations[found.states], *memories)
    view = replace(
        inner.view,
        observation_space=rules.augmentation.space,
        observations=np.concatenate([shown, np.full(len(preference), -1)]),
        states=None,
        horizon=None if is_timed or "length" in rules.remembered else horizon,
    )
    return OutcomeMDP.from_moves(
        found.moves, preference, view, found.start, inner.mask[found.states], same_start=same_start
    )


def unroll(
    inner: Dynamics,
    rules: OutcomeRules,
    number: Callable[[Outcome], int],
    is_timed: bool,
    max_states: int,
    max_entries: int,
) -> Unrolled:
    """Return all that can follow a start, or raise UntrackedError if the rules now read more.

    is_timed: whether the horizon can be reached.
    """
    facts = rules.remembered | ({"length"} if is_timed else set())
    return _Unrolling(inner, facts, rules, number).layers(max_states, max_entries)


class _Unrolling:
    """A memory is a row: the time, the total of each objective, and the first observation."""

    def __init__(
        self,
        inner: Dynamics,
        facts: set[str],
        rules: OutcomeRules,
        number: Callable[[Outcome], int],
    ) -> None:
        self.inner, self.facts, self.rules, self.number = inner, facts, rules, number
        steps = np.zeros((len(inner.rewards), inner.rewards.shape[1] + 2))
        steps[:, 0], steps[:, 1:-1] = "length" in facts, inner.rewards * ("total_reward" in facts)
        kinds, self.step_of = distinct_rows(steps)
        self.steps = steps[kinds]  # the distinct changes of a memory
        self.arrivals = (
            3 * inner.moves.successors.astype(np.int64) + inner.moves.ends + inner.terminated
        )
        self.numbers: dict[tuple[float, ...], int] = {}

    def layers(self, max_states: int, max_entries: int) -> Unrolled:
        inner, starts = self.inner, np.flatnonzero(self.inner.start)
        frontier = np.zeros((len(starts), 1 + self.steps.shape[1]))
        frontier[:, 0], frontier[:, -1] = (
            starts,
            inner.observations[starts] * ("start" in self.facts),
        )
        self._number(frontier)
        widths = np.diff(inner.moves.first[:: inner.width])
        chunk = max(_CHUNK_ENTRIES // int(widths.max()), 1)
        layers, tables, entries = [], [], 0
        while len(frontier):
            layers.append(frontier)
            entries += widths[frontier[:, 0].astype(np.int64)].sum()
            fresh = []
            for at in range(0, len(frontier), chunk):
                self._check(len(layers) - 1, entries, max_states, max_entries)
                *table, reached = self._expand(frontier[at : at + chunk])
                tables.append(table)
                fresh.append(reached)
            frontier = np.concatenate(fresh)

        found = np.concatenate(layers)
        states, times, firsts = found[:, [0, 1, -1]].T.astype(np.int64)
        lengths, sources, successors, ends = map(np.concatenate, zip(*tables, strict=True))
        chances, rewards = inner.moves.probabilities[sources], inner.moves.rewards[sources]
        moves = Moves.from_lengths(lengths, successors, chances, ends, rewards)
        start = np.zeros(len(found))
        start[: len(starts)] = inner.start[starts]
        return Unrolled(moves, sources, start, states, times, found[:, 2:-1], firsts)

    def _check(self, depth: int, entries: int, max_states: int, max_entries: int) -> None:
        try:
            check_size(len(self.numbers), max_states)
            if entries > max_entries:
                raise NoModelError(
                    f"The model has more than {max_entries:,} transitions. Raise max_states, "
                    f"which allows {TRANSITIONS_PER_STATE} for each state, or learn from samples."
                )
        except NoModelError as cause:
            (error := TooLargeError(*cause.args)).depth = depth
            raise error from None

    def _expand(self, frontier: Floats) -> tuple[Ints, Ints, Ints, Bools, Floats]:
        """Return the moves out of states [n, 1 + memory], and the states that they reach first."""
        inner, moves = self.inner, self.inner.moves
        is_last = "length" in self.facts and frontier[0, 1] + 1 == inner.horizon
        rows = (frontier[:, :1].astype(np.int64) * inner.width + np.arange(inner.width)).ravel()
        rows += is_last * (len(moves.first) - 1 - len(inner.start) * inner.width)
        lengths = moves.first[rows + 1] - moves.first[rows]
        sources = np.arange(lengths.sum()) + np.repeat(
            moves.first[rows + 1] - lengths.cumsum(), lengths
        )

        # Few memories and steps are distinct, so only their numbers are worked on entry by entry.
        kinds, memory_of = distinct_rows(frontier[:, 1:])
        before = np.repeat(memory_of, lengths.reshape(len(frontier), -1).sum(axis=1))
        (memories, steps), pair_of = distinct(before, self.step_of[sources])
        after = frontier[kinds[memories], 1:] + self.steps[steps]
        kinds, memory_of = distinct_rows(rounded(after))
        (arrivals, memories), target_of = distinct(self.arrivals[sources], memory_of[pair_of])

        states, closing = np.divmod(arrivals, 3)
        reached, ends = np.column_stack([states, after[kinds[memories]]]), (closing > 0) | is_last
        keys, known = rounded(reached), len(self.numbers)
        targets = np.empty(len(ends), np.int32)
        targets[~ends] = self._number(keys[~ends])
        last = (inner.observations[states], closing == 2, keys[:, 1], keys[:, -1], keys[:, 2:-1])
        endings = np.column_stack(last)[ends].tolist()
        targets[ends] = [self.rules.outcome(ending, self.number) for ending in endings]
        return (
            lengths,
            sources,
            targets[target_of],
            ends[target_of],
            reached[~ends & (targets >= known)],
        )

    def _number(self, states: Floats) -> list[int]:
        numbers = self.numbers
        return [numbers.setdefault(row, len(numbers)) for row in map(tuple, states.tolist())]
