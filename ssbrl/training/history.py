"""The record of a training run."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ssbrl import checks, plots
from ssbrl.io.archive import PathLike
from ssbrl.metrics.references import references_for
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.training.run import Row

if TYPE_CHECKING:
    import pandas as pd

# What `plot` draws by default: the first of these that was recorded.
HEADLINES = ("policy_error", "exploitability", "residual", "response_gain", "mean_return")


@dataclass
class History:
    """A row for each evaluation. `history[name]` is a column, and `history[i]` a row.

    unit: "steps", "iterations" or "rounds", which is also the name of the first column.
    status: "finished" (the budget is spent), "stopped" (by a callback), "interrupted" (Ctrl-C),
        or a batch agent's "converged", "stalled" or "cycled".
    compiled: whether the compiled path ran.
    rows: a dict of columns for each evaluation.
    """

    # What the rows were measured on, which `plot` solves for its reference lines. It can be huge,
    # so it is kept out of `vars`, `asdict` and pickles.
    __slots__ = ("__dict__", "__weakref__", "_model")

    unit: str
    _: KW_ONLY
    status: str = "running"
    compiled: bool = False
    rows: list[Row] = field(default_factory=list, repr=False)
    _measured_on: InitVar[OutcomeMDP | MarkovGame | None] = None

    def __post_init__(self, _measured_on: OutcomeMDP | MarkovGame | None) -> None:
        self._model = _measured_on

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def to_frame(self) -> "pd.DataFrame":
        """Return the rows as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    def plot(
        self,
        *,
        path: PathLike | None = None,
        column: str | None = None,
        ax: "plots.Axes | None" = None,
        references: Mapping[str, float] | None = None,
    ) -> "plots.Figure":
        """Return a figure of one column against the budget.

        path: where to save it, if anywhere.
        column: by default, the best measure of quality that was recorded.
        ax: matplotlib axes to draw on, in place of a new figure.
        references: the heights of level lines, by name. By default, if the run had a model, the
            uniform policy, the optimum and, for outcomes, the policy with the best expected reward.
        """
        if not self.rows:
            raise ValueError("The history is empty, so there is nothing to plot.")
        column = headline(self.columns) if column is None else column
        ax = plots.new_figure(shown=path is None).subplots() if ax is None else ax
        if references is None:
            references = references_for(getattr(self, "_model", None), column)
        plots.curve(ax, self[self.unit], self[column], "learner" if references else column)
        plots.levels(ax, self[self.unit], references)
        plots.fit_scale(ax)
        plots.finish(ax, self.unit, axis_label(column))
        return plots.save_figure(ax.figure, path)

    def __getitem__(self, key: str | int) -> Any:
        if not isinstance(key, str):
            return self.rows[key]
        if key not in self.columns:
            raise KeyError(f"No column {key!r}. The history has {checks.listing(self.columns)}.")
        return np.array([row.get(key, np.nan) for row in self.rows])

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def headline(columns: list[str]) -> str:
    return next((name for name in HEADLINES if name in columns), columns[-1])


def axis_label(column: str) -> str:
    return "return that the learner expects" if column == "value" else column.replace("_", " ")
