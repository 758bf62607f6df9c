"""Pursuit and evasion in a square: a zero-sum game with continuous states."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl import checks, plots
from ssbrl.aliases import Element, Floats, Info, ResetResult, StepResult
from ssbrl.spaces import Index

_ANGLES = np.arange(8) * math.pi / 4
HEADINGS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# Each player starts anywhere in its own strip: (pursuer's x, y, evader's x, y).
_LOWEST_START, _HIGHEST_START = (0.6, 0.0, 0.0, 0.0), (1.0, 1.0, 0.3, 1.0)


class Pursuit(gym.Env[Floats, Any]):
    """An evader tries to cross the unit square to its right side, past a pursuer.

    Both choose at once among eight headings, anticlockwise from 0 for east, and walls stop them.
    The pursuer is the first player. It wins 1 by ending a step within `reach` of the evader, and
    otherwise loses 1 if the evader has got across. The observation is the pursuer's x and y, then
    the evader's.

    speed, evader_speed: the lengths of the pursuer's step and the evader's.
    reach: the distance at which the evader is caught.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    players = 2
    discount = 0.95

    def __init__(
        self,
        *,
        speed: float = 0.1,
        evader_speed: float = 0.12,
        reach: float = 0.15,
        render_mode: str | None = None,
    ) -> None:
        speeds = {"speed": speed, "evader_speed": evader_speed}
        self._speeds = np.array([[checks.number(*each, low=0)] for each in speeds.items()])
        self._reach = checks.number("reach", reach, low=0)
        self.render_mode = checks.one_of("render_mode", render_mode, (None, "ansi", "rgb_array"))
        self.observation_space = spaces.Box(0.0, 1.0, (4,))
        self.action_space = spaces.MultiDiscrete([len(HEADINGS)] * 2)
        self._pairs = Index(self.action_space, role="action")
        self._places, self._is_over = np.zeros((2, 2)), True

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        super().reset(seed=checks.optional_seed(seed))
        self._places = self.np_random.uniform(_LOWEST_START, _HIGHEST_START).reshape(2, 2)
        self._is_over = False
        return self._places.ravel().astype(np.float32), {}

    def step(self, action: Element) -> StepResult:
        if self._is_over:
            raise gym.error.ResetNeeded("No episode is in progress. Call reset() before step().")
        headings = HEADINGS.take(divmod(self._pairs(action), len(HEADINGS)), axis=0)
        self._places = (self._places + self._speeds * headings).clip(0, 1)
        pursuer, evader = self._places.tolist()
        reward = 1.0 if math.dist(pursuer, evader) <= self._reach else 0.0 - (evader[0] == 1)
        self._is_over = reward != 0
        return self._places.ravel().astype(np.float32), reward, self._is_over, False, {}

    def render(self) -> Any:
        if self.render_mode == "ansi":
            return self._describe()
        return plots.frame(self._picture) if self.render_mode else None

    def _describe(self) -> str:
        return "Pursuer at ({:.2f}, {:.2f}), evader at ({:.2f}, {:.2f})".format(*self._places.flat)

    def _picture(self, ax: "plots.Axes") -> None:
        """Draw the square, 6 wide, on a 12 x 8 canvas, with the pursuer's reach as a disc."""
        corner, turn = np.array([3, 0.5]), np.linspace(0, 2 * math.pi, 60)
        rim = self._places[0] + self._reach * np.column_stack([np.cos(turn), np.sin(turn)])
        pursuer, evader = corner + 6 * self._places
        ax.plot([9, 3, 3, 9], [0.5, 0.5, 6.5, 6.5], color="grey")
        ax.plot([9, 9], [0.5, 6.5], "--", color="grey")
        ax.fill(*(corner + 6 * rim.clip(0, 1)).T, color=plots.BLUE, alpha=0.2)
        ax.plot(*pursuer, "o", color=plots.BLUE)
        ax.plot(*evader, "s", color=plots.ORANGE)
        plots.label(ax, 6, 7.35, self._describe(), fontsize=11)
