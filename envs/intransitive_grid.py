"""A grid whose three exits beat one another in a circle (Gilbert et al., 2016)."""

from collections.abc import Hashable, Iterator
from typing import Any

from ssbrl import checks, plots
from ssbrl.envs.model_env import ModelEnv
from ssbrl.models import End, OutcomeMDP
from ssbrl.preferences import Preference

LEFT, UP = 0, 1
EXITS = ("bottom left", "top left", "top right")
CYCLE = ((0, 1, -1), (-1, 0, 1), (1, -1, 0))


class IntransitiveGrid(ModelEnv):
    """From the bottom right, action 0 goes left and 1 goes up. A move into a wall slides along it.

    Each exit beats the next one clockwise. No reward can say that, so the reward is 0.
    size: the cells along a side. slip: the chance that the other move happens.
    """

    def __init__(self, *, size: int = 3, slip: float = 0.2, render_mode: str | None = None) -> None:
        self._last = last = checks.whole_number("size", size, least=3) - 1
        self._slip = checks.number("slip", slip, low=0, high=1)
        self._exits = dict(zip([(last, 0), (0, 0), (0, last)], EXITS, strict=True))
        model = OutcomeMDP.from_step((last, last), self._step, 2, Preference(CYCLE, labels=EXITS))
        super().__init__(model, render_mode=render_mode)

    def _step(self, cell: tuple[int, int], action: int) -> Iterator[tuple[float, Hashable]]:
        row, column = cell
        for chance, move in ((1 - self._slip, action), (self._slip, 1 - action)):
            goes_left = row == 0 or (move == LEFT and column > 0)
            target = (row, column - 1) if goes_left else (row - 1, column)
            yield chance, End(self._exits[target]) if target in self._exits else target

    def _cell(self, state: int) -> Any:
        return [*self.model.states, *self._exits][state]

    def _describe(self, state: int) -> str:
        here, side = self._cell(state), range(self._last + 1)
        marks = {cell: str(number) for number, cell in enumerate(self._exits)} | {here: "@"}
        title = f"Left by the {self._exits[here]}" if here in self._exits else f"At {here}"
        return "\n".join([title, *(" ".join(marks.get((r, c), ".") for c in side) for r in side)])

    def _picture(self, ax: "plots.Axes", state: int) -> None:
        here, side = self._cell(state), 6.4 / (self._last + 1)
        names = {cell: f"exit {n}\nbeats {(n + 1) % 3}" for n, cell in enumerate(self._exits)}
        plots.tile(ax, (2.8, 0.3, 6.4, 6.4), "")
        walls = [k * side for k in range(1, self._last + 1)] if side > 0.1 else []
        ax.hlines([0.3 + wall for wall in walls], 2.8, 9.2, color="white", linewidth=1)
        ax.vlines([2.8 + wall for wall in walls], 0.3, 6.7, color="white", linewidth=1)
        lit = plots.ORANGE if here in names else plots.BLUE
        for (row, column), text in ({here: "here"} | names).items():
            box = (2.8 + column * side, 6.7 - (row + 1) * side, side, side)
            colour = lit if (row, column) == here else plots.SKY
            plots.tile(ax, box, text if side > 1.2 else "", colour)
        self._caption(ax, state)
