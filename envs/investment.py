"""An investor's problem with continuous states and actions, where risk is real."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl import checks, plots
from ssbrl.aliases import Element, Floats, Info, ResetResult, StepResult

_MOST_LOG_WEALTH = 20.0


def richer(wealth: float, other: float) -> int:
    return int(wealth > other) - int(wealth < other)


class Investment(gym.Env[Floats, Floats]):
    """Start with a wealth of 1, and in each period stake from none of it (-1) to all (1).

    The stake is multiplied by a log-normal factor with mean 1 + `drift`, whose logarithm has
    standard deviation `volatility`. The observation is the logarithm of wealth and the share of
    the periods gone. The reward is the gain, the outcome is the final wealth, and the richer wins.

    Staking everything earns most on average, (1 + drift)^periods. By default it also loses money
    two times in three, because the average is carried by rare fortunes.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        *,
        periods: int = 10,
        drift: float = 0.1,
        volatility: float = 0.6,
        render_mode: str | None = None,
    ) -> None:
        self._periods = checks.whole_number("periods", periods)
        self._volatility = checks.number("volatility", volatility, low=0)
        drift = checks.number("drift", drift, low=-1, above=True)
        self._log_median = math.log1p(drift) - self._volatility**2 / 2
        self.render_mode = checks.one_of("render_mode", render_mode, (None, "ansi", "rgb_array"))
        self.preference = richer
        limits = np.array([[-_MOST_LOG_WEALTH, 0], [_MOST_LOG_WEALTH, 1]], dtype=np.float32)
        self.observation_space = spaces.Box(*limits)
        self.action_space = spaces.Box(-1.0, 1.0, (1,))
        self._wealth = [1.0]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        super().reset(seed=checks.optional_seed(seed))
        self._wealth = [1.0]
        return self._observation(), {}

    def step(self, action: Element) -> StepResult:
        if len(self._wealth) > self._periods:
            raise gym.error.ResetNeeded("No episode is in progress. Call reset() before step().")
        asked = np.asarray(action, dtype=float)
        if asked.size != 1 or math.isnan(asked.item()):
            raise ValueError(f"The action must be one number from -1 to 1, but got {action!r}.")
        share, before = min(max((asked.item() + 1) / 2, 0.0), 1.0), self._wealth[-1]
        factor = self.np_random.lognormal(self._log_median, self._volatility)
        self._wealth.append(after := before * (1 - share + share * factor))
        is_over = len(self._wealth) > self._periods
        info = {"outcome": after} if is_over else {}
        return self._observation(), after - before, is_over, False, info

    def render(self) -> Any:
        if self.render_mode == "ansi":
            return self._describe()
        return plots.frame(self._picture) if self.render_mode else None

    def _observation(self) -> Floats:
        logarithm = math.log(max(self._wealth[-1], math.exp(-_MOST_LOG_WEALTH)))
        gone = (len(self._wealth) - 1) / self._periods
        return np.array([min(logarithm, _MOST_LOG_WEALTH), gone], dtype=np.float32)

    def _describe(self) -> str:
        return f"Period {len(self._wealth) - 1} of {self._periods}: wealth {self._wealth[-1]:.3g}"

    def _picture(self, ax: "plots.Axes") -> None:
        """Draw wealth so far on a 12 x 8 canvas, on a log scale about the starting line."""
        across = 1 + 10 * np.arange(len(self._wealth)) / self._periods
        up = 3.5 + np.log(np.clip(self._wealth, 0.05, 20))
        ax.plot([1, 11], [3.5, 3.5], color="lightgrey")
        ax.plot(across, up, "o-", color=plots.BLUE)
        plots.label(ax, 6, 7.35, self._describe(), fontsize=11)
