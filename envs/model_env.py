"""The Gymnasium env of a model."""

import copy
from bisect import bisect_right
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl import checks, plots
from ssbrl.aliases import Element, Env, Floats, Info, Ints, Records, ResetResult, StepResult
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.models.sampler import NO_OUTCOME, sampler_of
from ssbrl.spaces import Index


class ModelEnv(Env):
    """Plays an OutcomeMDP or a MarkovGame. A game takes two actions and pays the first player.

    In a game in turns, the player who waits has action 0 alone, and is ignored.
    Every info has an "action_mask", which in a game is a pair of masks. The last step of an
    episode with an outcome has its index as "outcome".

    model: the OutcomeMDP or MarkovGame.
    render_mode: None, "ansi" or "rgb_array". Override `_describe` and `_picture` to change either.

    >>> env = ssbrl.ModelEnv(ssbrl.MarkovGame([[[1.0]]], [[5.0]], 0.9))
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[:3]
    (0, 5.0, False)
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, model: OutcomeMDP | MarkovGame, *, render_mode: str | None = None) -> None:
        if not isinstance(model, OutcomeMDP | MarkovGame):
            raise ValueError(f"ModelEnv takes an OutcomeMDP or a MarkovGame, not {model!r}.")
        self.model = model
        self.render_mode = checks.one_of("render_mode", render_mode, (None, "ansi", "rgb_array"))
        self.players = model.players if isinstance(model, MarkovGame) else 1
        if isinstance(model, OutcomeMDP):
            self.same_start = model.same_start
        else:
            self.discount = model.discount
        # Copies, because a space carries a generator that each env seeds for itself.
        self.observation_space = copy.deepcopy(model.observation_space)
        self.action_space = copy.deepcopy(model.action_space)
        if self.players == 2:
            self.action_space = spaces.MultiDiscrete([model.n_actions, len(model.opponent_mask[0])])
        self.observation_index = Index(self.observation_space)
        self.action_index = Index(self.action_space, role="action")
        self._width, self._has_turns = model.shape[1] * model.shape[2], model.to_move is not None
        self._state, self._is_over = int(model.start.argmax()), True

    def __getattr__(self, name: str) -> Any:
        # Read afresh each time, since a model's preference may follow a Judge.
        if name == "preference" and isinstance(self.model, OutcomeMDP):
            return self.model.preference
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        """Return a start's observation and info. seed fixes the draws; options are unused."""
        super().reset(seed=None if seed is None else checks.optional_seed(seed))
        start_row = self.model.n_states * self._width
        _, _, self._state, observation, _, self._is_over = self._draw(start_row)
        return self.observation_index.element(observation), self._info()

    def step(self, action: Element) -> StepResult:
        """Return Gymnasium's five results for an action, which in a game is a pair."""
        if self._is_over:
            raise gym.error.ResetNeeded("No episode is in progress. Call reset() before step().")
        choice = self.action_index(action)
        row = self._state * self._width + choice
        if self._has_turns:
            row = self.model.rows_of(self._state, choice)
        _, reward, self._state, observation, outcome, self._is_over = self._draw(row)
        info = self._info()
        if outcome != NO_OUTCOME:
            info["outcome"] = outcome
        return self.observation_index.element(observation), reward, self._is_over, False, info

    def action_masks(self) -> Ints:
        """Return the available actions as MaskablePPO wants them: both players' end to end."""
        return np.concatenate([mask[self._state] for mask in self.mask_tables])

    def render(self) -> Any:
        """Return the current state as text or as a picture [320, 480, 3], by `render_mode`."""
        return self.render_state(self._state)

    def render_state(self, state: int) -> str | Ints | None:
        """Return what `render` gives in a state. The outcomes follow the live states."""
        if self.render_mode == "ansi":
            return self._describe(state)
        return plots.frame(lambda ax: self._picture(ax, state)) if self.render_mode else None

    def _describe(self, state: int) -> str:
        """Return a state in words. Here, the indices from model.n_states on are the outcomes."""
        if state >= self.model.n_states:
            return f"Outcome: {self.preference.labels[state - self.model.n_states]}"
        return f"State {self.model.states[state]}"

    def _picture(self, ax: "plots.Axes", state: int) -> None:
        """Draw a state on a 12 x 8 canvas; by default as a dot in a grid of all states.

        A cell is green where actions pay on average and red where they cost. Outcomes are blue.
        """
        from matplotlib.colors import LinearSegmentedColormap

        cells = self.model.n_columns
        columns = int(np.ceil(np.sqrt(cells * 11 / 6)))
        rows = -(-cells // columns)
        paid = self.model.mean_rewards.mean(axis=(1, 2), where=self.model.playable)
        grid = np.full(rows * columns, np.nan)
        grid[:cells], grid[: len(paid)] = 2, 0.8 * paid / (np.abs(paid).max() or 1)
        scale = LinearSegmentedColormap.from_list("pay", [plots.RED, plots.PALE, plots.GREEN])
        shades = scale.with_extremes(over=plots.SKY)
        edges = (np.linspace(0.5, 11.5, columns + 1), np.linspace(6.5, 0.5, rows + 1))
        lines: Any = {"edgecolors": "white" if cells <= 2_000 else "none", "linewidth": 0.5}
        ax.pcolormesh(*edges, grid.reshape(rows, columns), cmap=shades, vmin=-1, vmax=1, **lines)
        row, column = divmod(state, columns)
        centre = (0.5 + 11 * (column + 0.5) / columns, 6.5 - 6 * (row + 0.5) / rows)
        ax.plot(*centre, "o", color=plots.BLUE, mec="white", markersize=np.clip(130 / rows, 8, 40))
        self._caption(ax, state)

    def _caption(self, ax: "plots.Axes", state: int) -> None:
        plots.label(ax, 6, 7.35, self._describe(state).partition("\n")[0], fontsize=11)

    @cached_property
    def mask_tables(self) -> list[Ints]:
        """Each player's masks, for the live states and then the outcomes."""
        outcome_rows = ((0, self.model.n_columns - self.model.n_states), (0, 0))
        return [
            np.pad(mask, outcome_rows, constant_values=True).astype(np.int8)
            for mask in (self.model.mask, self.model.opponent_mask)[: self.players]
        ]

    @cached_property
    def _tables(self) -> tuple[Ints, Records, Floats]:
        """Built on the first reset, since an env that is only solved never needs them."""
        sampler = sampler_of(self.model)
        return sampler.first, sampler.moves, sampler.moves["cumulative"]

    def _draw(self, row: int) -> tuple[float, float, int, int, int, bool]:
        first, moves, cumulative = self._tables
        low, high = first.item(row), first.item(row + 1) - 1
        return moves.item(bisect_right(cumulative, self.np_random.random(), low, high))

    def _info(self) -> Info:
        if self.players == 1:
            return {"action_mask": self.mask_tables[0][self._state].copy()}
        return {"action_mask": tuple(mask[self._state].copy() for mask in self.mask_tables)}
