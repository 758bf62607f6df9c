"""The steps of the env inside WithOutcomes, counted whatever the time, the return and the start.

They serve only while the wrapper's rules foresee how episodes end. A function that reads more than
its Episode, or a wrapper further out that changes the steps, is found out by replaying the endings.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Floats, Info
from ssbrl.io.archive import Tree
from ssbrl.models.augmentation import Augmentation, rounded
from ssbrl.models.episode import UntrackedError
from ssbrl.models.outcome_rules import FACTS, OutcomeRules
from ssbrl.preferences import Outcome

GOES_ON, TRUNCATED, TERMINATED = range(3)
STEP = np.dtype(  # as the compiled path plays it
    [
        *((name, "i8") for name in ("state", "action", "successor", "closing", "length")),
        ("reward", "f8"),
        ("is_start", "?"),
    ]
)
MOST_UNCHECKED = 1_024  # episodes


class InnerCounts:
    """number: gives an outcome its number.

    state_of: [observations], the inner state within each.
    mask: [inner states, A].
    steps: how often each (state, action, next state, how it closed, the length if it did,
        *reward) has occurred.
    starts: the episodes begun in each state.
    is_faithful: whether the rules have foreseen every ending.
    """

    def __init__(self, rules: OutcomeRules, actions: int, number: Callable[[Outcome], int]) -> None:
        self.rules = OutcomeRules(rules.augmentation, rules.horizon, rules.function, set())
        self.number, self.state_of = number, rules.augmentation.inner_numbers()
        self.mask = np.ones((self.state_of.max() + 1, actions), bool)
        self.steps: Counter[tuple[Any, ...]] = Counter()
        self.starts: Counter[int] = Counter()
        self.is_faithful, self.pays_early = True, False
        self.lanes: dict[int, tuple[int, int, Any]] = {}  # the start, the length and the return
        self._masks: dict[int, bytes] = {}  # each state's first, from which it must not change
        self._unchecked: set[tuple[Any, ...]] = set()  # (observation, outcome, *Ending)

    @property
    def relevant(self) -> list[str]:
        """Those of "time", "return" and "start" that the outcome function has a use for."""
        read = self.rules.read - (set() if self.pays_early else {"total_reward"})
        return [name for name, fact in FACTS.items() if fact in read]

    def follow(self, rules: OutcomeRules | None) -> None:
        """Go on with the rules of the env that is now played, which must be like the first."""
        own = self.rules
        if rules is None or not own.is_like(rules):
            self.is_faithful = False
        elif own.function is not rules.function:
            own.function, own.known = rules.function, {}

    def add(
        self, lane: int, observation: int, action: int, move: tuple[Any, ...], info: Info
    ) -> None:
        """Count a step between numbered observations."""
        reward, following, is_over, outcome = move
        state, successor = self.state_of.item(observation), self.state_of.item(following)
        if lane not in self.lanes:
            self.starts[state] += 1
        start, length, total = self.lanes.pop(lane, (state, 0, 0.0))
        vector = info.get("vector_reward")
        paid = (reward,) if vector is None else vector.tolist()
        length, total = length + 1, total + (reward if vector is None else vector)
        terminated = is_over and not info.get("timed_out")
        self.pays_early = self.pays_early or (not terminated and any(paid))
        if not is_over:
            self.lanes[lane] = start, length, total
            self.steps[state, action, successor, GOES_ON, 0, *paid] += 1
            return
        self.steps[state, action, successor, TRUNCATED + terminated, length, *paid] += 1
        totals = (rounded(float(total)),) if vector is None else rounded(total).tolist()
        self._unchecked.add((following, outcome, successor, terminated, length, start, *totals))
        if len(self._unchecked) >= MOST_UNCHECKED:
            self.check_endings()

    def check_endings(self) -> None:
        """Replay the latest endings through the rules, and note if they come out otherwise."""
        seen, self._unchecked = sorted(self._unchecked), set()
        if not (seen and self.is_faithful):
            return
        shown, outcomes, states, _, lengths, starts = np.array([x[:6] for x in seen]).T
        totals, self.is_faithful = np.array([x[6:] for x in seen]), False
        # The function has just worked on the real episodes, so any failure is one of the replay.
        with suppress(Exception):
            numbers = self.rules.augmentation.numbers(states, lengths, totals, starts, True)
            foreseen = np.array([self._foreseen(each[2:], each[1]) for each in seen])
            self.is_faithful = bool((numbers == shown).all() and (foreseen == outcomes).all())

    def _foreseen(self, ending: tuple[Any, ...], outcome: int) -> int:
        while True:
            with suppress(UntrackedError):
                return self.rules.outcome(ending, self.number, outcome)

    def note_masks(self, masks: Bools, start: int, stop: int) -> None:
        """Take in the rows start:stop of a mask over the observations."""
        if stop - start > 1:  # A row that allows everything may never have been seen.
            self.mask[:], rows = True, np.flatnonzero(~masks.all(axis=1))
            self.mask[self.state_of[rows]] = masks[rows]
            return
        state, flags = self.state_of.item(start), masks[start].tobytes()
        self.is_faithful &= self._masks.setdefault(state, flags) == flags
        self.mask[state] = masks[start]

    def table(self) -> tuple[Floats, Floats]:
        """Return the distinct steps, a row each and in order, and how often each has occurred."""
        steps = sorted(self.steps)
        return np.array(steps, float), np.array([self.steps[each] for each in steps], float)

    def get_state(self) -> Tree:
        rules = self.rules
        return {
            "augmentation": rules.augmentation.get_settings(),
            "horizon": rules.horizon,
            "read": sorted(rules.read),
            "known": _rows(rules.known),
            "steps": _rows(self.steps),
            "starts": sorted(self.starts.items()),
            "flags": [self.is_faithful, self.pays_early],
            "lanes": list(self.lanes.items()),
            "unchecked": sorted(self._unchecked),
        }

    @classmethod
    def restored(cls, state: Tree, actions: int, number: Callable[[Outcome], int]) -> "InnerCounts":
        """Return the counts that were saved, without the outcome function."""
        rules = OutcomeRules(Augmentation(**state["augmentation"]), state["horizon"], None, set())
        counts = cls(rules, actions, number)
        counts.rules.read, counts.rules.known = set(state["read"]), _entries(state["known"])
        counts.steps, counts.starts = (
            Counter(_entries(state["steps"])),
            Counter(dict(state["starts"])),
        )
        counts.is_faithful, counts.pays_early = state["flags"]
        counts.lanes, counts._unchecked = dict(state["lanes"]), set(state["unchecked"])
        if counts.steps:
            states = len(counts.mask)
            checks.indices(
                "a counted step", state["steps"][:, :3].astype(int), [states, actions, states]
            )
        return counts


def _rows(entries: dict[Any, int]) -> Floats:
    return np.array([(*key, value) for key, value in sorted(entries.items())], float)


def _entries(rows: Floats) -> dict[Any, int]:
    return {tuple(key): int(value) for *key, value in rows.tolist()}
