"""Who Wants to Be a Millionaire?, in the first model of Perea and Puerto (2007)."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ssbrl import checks, plots
from ssbrl.envs.model_env import ModelEnv
from ssbrl.models import End, OutcomeMDP
from ssbrl.preferences import Preference

PRIZES = (
    *(0, 150, 300, 450, 900),
    *(1800, 2100, 2700, 3600, 4500),
    *(9000, 18000, 36000, 72000, 144000, 300000),
)
QUESTIONS = 15
LIFELINE_SLOPES = (0.037, 0.029, 0.041)
ALL_LIFELINES, WALK_AWAY = 7, 8


class Millionaire(ModelEnv):
    """A state is (question, lifelines held). The higher prize wins, and the prize is the reward.

    Actions 0 to 7 answer with the lifelines in that bit mask, and 8 walks away.
    prizes: the 16 levels, increasing. safe_levels: where a wrong answer falls back to, beside 0.

    Question k, from 0, is missed with probability f = 0.004 + 0.051 k. Each lifeline used
    multiplies that by s k / f, cut to three decimals, where s is 0.037, 0.029 or 0.041. An action
    that names a spent lifeline is unavailable, and uses only those still held.
    """

    def __init__(
        self,
        *,
        prizes: Sequence[float] = PRIZES,
        safe_levels: Sequence[int] = (5, 10),
        render_mode: str | None = None,
    ) -> None:
        levels = checks.finite_array("prizes", prizes, ndim=1)
        if len(levels) != QUESTIONS + 1 or (levels[1:] <= levels[:-1]).any():
            raise ValueError(f"prizes must be {QUESTIONS + 1} increasing sums, but got {prizes!r}.")
        self._prizes = list(prizes)
        self._safe_levels = [0, *checks.finite_array("safe_levels", safe_levels, ndim=1).tolist()]
        if not set(self._safe_levels) <= set(range(QUESTIONS + 1)):
            raise ValueError(
                f"safe_levels must be levels from 0 to {QUESTIONS}, but got {safe_levels!r}."
            )
        model = OutcomeMDP.from_step(
            (0, ALL_LIFELINES),
            self._step,
            WALK_AWAY + 1,
            Preference.dominance(levels, labels=prizes),
            available=lambda state: [a for a in range(8) if a & state[1] == a] + [WALK_AWAY],
        )
        super().__init__(model, render_mode=render_mode)

    def _step(self, state: tuple[int, int], action: int) -> Iterator[tuple[float, Hashable, float]]:
        question, held = state
        if action == WALK_AWAY:
            yield 1.0, *self._paid(question)
            return
        used = action & held
        failure = failure_chance(question, used)
        if question + 1 == QUESTIONS:
            yield 1 - failure, *self._paid(QUESTIONS)
        else:
            yield 1 - failure, (question + 1, held - used), 0.0
        yield failure, *self._paid(int(max(at for at in self._safe_levels if at <= question)))

    def _paid(self, level: int) -> tuple[End, float]:
        return End(self._prizes[level]), self._prizes[level]

    def _position(self, state: int) -> tuple[int, int | None]:
        """Return the level reached, and the lifelines held or None once the game is over."""
        position: Any = self.model.states[state] if state < self.model.n_states else None
        return position or (state - self.model.n_states, None)

    def _describe(self, state: int) -> str:
        level, held = self._position(state)
        if held is None:
            return f"Left with {self._prizes[level]:,}"
        lifelines = ", ".join(str(bit) for bit in range(3) if held >> bit & 1) or "none"
        return f"Question {level + 1} for {self._prizes[level + 1]:,}; lifelines: {lifelines}"

    def _picture(self, ax: "plots.Axes", state: int) -> None:
        reached, held = self._position(state)
        for level, prize in enumerate(self._prizes):
            colour = plots.SKY if level in self._safe_levels else plots.PALE
            if level == reached:
                colour = plots.ORANGE if held is None else plots.BLUE
            box = (0.6 + 3.7 * (level // 8), 0.4 + 0.78 * (level % 8), 3.5, 0.78)
            plots.tile(ax, box, f"{prize:,}{' (safe)' * (level in self._safe_levels)}", colour)
        for bit in range(3):
            colour = plots.GREEN if held is not None and held >> bit & 1 else plots.PALE
            plots.tile(ax, (8.6, 5.2 - 1.6 * bit, 2.8, 1.4), f"lifeline {bit}", colour)
        self._caption(ax, state)


def failure_chance(question: int, lifelines: int) -> float:
    unaided = 0.004 + 0.051 * question
    # The published factors are cut, not rounded, to three decimals.
    factors = [
        math.floor(1000 * slope * question / unaided + 1e-9) / 1000 for slope in LIFELINE_SLOPES
    ]
    return unaided * math.prod(factors[bit] for bit in range(3) if lifelines >> bit & 1)
