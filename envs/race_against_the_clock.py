"""A race in which speed saves time but risks elimination (Gilbert et al., 2016, Example 3).

This is a reconstruction. The paper's parameters were in a supplement that could not be found, so
these follow its description and were fitted to bring the exact optima near its Table 2.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ssbrl import checks, plots
from ssbrl.envs.model_env import ModelEnv
from ssbrl.models import End, OutcomeMDP
from ssbrl.preferences import Preference

SPEEDS = ("slow", "medium", "fast")
BRAKE, KEEP, ACCELERATE = 0, 1, 2
MOST_DELAY = 3
ELIMINATED = "eliminated"
State = tuple[int, int, int]


class RaceAgainstTheClock(ModelEnv):
    """A state is (position, speed, time). Earlier beats later, and later beats eliminated.

    The action changes the speed. Then the car is eliminated with probability
    risk[speed] * bend[position] * handling[action], or moves on and loses Binomial(3, delay[speed])
    units of time. The reward is minus the finishing time, or minus `elimination_penalty`.

    risk, delay: by speed: slow, medium, fast. handling: by action: brake, keep, accelerate.
    bend: by position; its length is the number of moves.

    It starts at medium speed. Braking when slow and accelerating when fast are unavailable, and
    keep the speed. The outcomes are the finishing times, and then elimination.
    """

    def __init__(
        self,
        *,
        elimination_penalty: float = 25.0,
        risk: Sequence[float] = (0.05, 0.08, 0.17),
        bend: Sequence[float] = (1, 1, 0.75, 1.5, 1.25),
        handling: Sequence[float] = (0.5, 1, 1.25),
        delay: Sequence[float] = (0.75, 0.4, 0.2),
        render_mode: str | None = None,
    ) -> None:
        self._penalty = checks.number("elimination_penalty", elimination_penalty)
        self._risk, self._delay = _entries("risk", risk, 1), _entries("delay", delay, 1)
        self._bend, self._handling = _entries("bend", bend), _entries("handling", handling)
        if not len(risk) == len(handling) == len(delay) == 3 or len(bend) == 0:
            raise ValueError("risk, handling and delay need 3 entries each, and bend at least 1.")
        labels = [*range(MOST_DELAY * len(bend) + 1), ELIMINATED]
        preference = Preference.dominance([-rank for rank in range(len(labels))], labels=labels)
        model = OutcomeMDP.from_step((0, 1, 0), self._step, 3, preference, available=_available)
        super().__init__(model, render_mode=render_mode)

    def _step(self, state: State, action: int) -> Iterator[tuple[float, Hashable, float]]:
        position, speed, time = state
        action = action if action in _available(state) else KEEP
        speed += action - KEEP
        crash = self._risk[speed] * self._bend[position] * self._handling[action]
        if crash > 1:
            raise ValueError(
                f"risk * bend * handling is a probability, but at position {position} and "
                f"{SPEEDS[speed]} speed it is {crash:g}. Lower one of them."
            )
        slow = self._delay[speed]
        for lost in range(MOST_DELAY + 1):
            chance = math.comb(MOST_DELAY, lost) * slow**lost * (1 - slow) ** (MOST_DELAY - lost)
            if position + 1 == len(self._bend):
                yield (1 - crash) * chance, End(time + lost), -(time + lost)
            else:
                yield (1 - crash) * chance, (position + 1, speed, time + lost), 0.0
        yield crash, End(ELIMINATED), -self._penalty

    def _position(self, state: int) -> Any:
        """Return (position, speed, time); None for what an ended race no longer has."""
        if state < self.model.n_states:
            return self.model.states[state]
        time = self.preference.labels[state - self.model.n_states]
        return (None, None, None) if time == ELIMINATED else (len(self._bend), None, time)

    def _describe(self, state: int) -> str:
        position, speed, time = self._position(state)
        if speed is not None:
            return f"Position {position}, {SPEEDS[speed]}, time {time}"
        return "Eliminated" if time is None else f"Finished in time {time}"

    def _picture(self, ax: "plots.Axes", state: int) -> None:
        position, speed, time = self._position(state)
        rows = (
            ("track", [*(f"bend\n{bend:g}" for bend in self._bend), "finish"], position),
            ("speed", SPEEDS, speed),
            ("time", [str(label) for label in self.preference.labels[:-1]], time),
        )
        for number, (name, cells, lit) in enumerate(rows):
            bottom, width = 4.7 - 2 * number, 9.8 / len(cells)
            plots.label(ax, 0.9, bottom + 0.8, name, fontsize=10)
            is_crowded = width < 0.2 * max(len(line) for text in cells for line in text.split())
            for place, text in enumerate(cells):
                colour = plots.BLUE if speed is not None else plots.ORANGE
                unlit = plots.RED if time is None and number == 0 else plots.PALE
                box = (1.8 + place * width, bottom, width, 1.6)
                plots.tile(ax, box, "" if is_crowded else text, colour if place == lit else unlit)
        self._caption(ax, state)


def _available(state: Any) -> list[int]:
    return [action for action in range(3) if 0 <= state[1] + action - KEEP < len(SPEEDS)]


def _entries(name: str, values: Sequence[float], high: float = math.inf) -> list[float]:
    listed = checks.finite_array(name, values, ndim=1).tolist()
    return [checks.number(f"Each entry of {name}", value, low=0, high=high) for value in listed]
