"""What a sweep returns: one tidy table, its means over seeds, and their picture."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ssbrl import checks, plots
from ssbrl.io.archive import PathLike
from ssbrl.metrics.estimates import Estimate, mean_of
from ssbrl.training.history import axis_label, headline
from ssbrl.training.run import Row

if TYPE_CHECKING:
    import pandas as pd

CLOCKS = ("steps", "iterations")


class Failure(NamedTuple):
    """A run that raised, with its traceback as text."""

    settings: Row
    seed: int
    error: str


class SweepResult:
    """The finished runs, in the order of their settings and seeds.

    runs: the settings, seed and rows of each.
    failures: the runs that raised.
    status: "finished", or "interrupted" if Ctrl-C left some runs undone.
    function: the name of what was swept, for a picture's axis.
    """

    def __init__(
        self,
        runs: list[tuple[Row, int, list[Row]]],
        failures: list[Failure],
        status: str,
        function: str,
    ) -> None:
        self._runs, self.failures, self.status = runs, failures, status
        self._function = function
        self._columns = list(
            dict.fromkeys(name for *_, rows in runs for row in rows for name in row)
        )
        self._clock = next((name for name in CLOCKS if name in self._columns), None)
        self._names = list(dict.fromkeys(name for labels, *_ in runs for name in labels))

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each row of each run: its settings, its seed, then its own columns."""
        return self._frame(
            (labels | {"seed": seed}, row) for labels, seed, rows in self._runs for row in rows
        )

    def summary(self, *, column: str | None = None, confidence: float = 0.95) -> "pd.DataFrame":
        """Return a column's mean over seeds, with Student's interval, by setting and step.

        A run that ended early keeps its last value, so that later means are over the same seeds.
        Where any run has NaN, so has the mean, and "runs" counts only the others.

        column: which to summarise; by default the measure that a history's picture shows.
        confidence: the level of the interval, which is in the columns "low" and "high".
        """
        column = self._column(column)
        return self._frame(
            (labels, ({self._clock: time} if self._clock else {}) | vars(mean) | {"runs": runs})
            for labels, points in self._curves(column, confidence)
            for time, mean, runs in points
        )

    def plot(
        self,
        *,
        path: PathLike | None = None,
        column: str | None = None,
        confidence: float = 0.95,
        ax: "plots.Axes | None" = None,
    ) -> "plots.Figure":
        """Return a figure of `summary`: a curve and a band for each setting, or else a bar.

        path: a picture file to write.
        column, confidence: as in `summary`.
        ax: Matplotlib axes to draw on; by default those of a new figure.
        """
        column = self._column(column)
        ax = plots.new_figure(shown=path is None).subplots() if ax is None else ax
        broken = []
        for labels, points in self._curves(column, confidence):
            mean, low, high = np.array([list(vars(point[1]).values()) for point in points]).T
            title = self._title(labels)
            if np.isnan(mean[-1]):
                broken.append(title)
            if self._clock:
                times = np.array([point[0] for point in points])
                plots.curve(ax, times, mean, title, band=(low, high))
            else:
                name = plots.literal(title)
                ax.barh(name, mean, xerr=high - mean, color=plots.SKY, ecolor=plots.INK)
        is_bare_number = column == "value" and not self._clock
        measure = f"result of {self._function}" if is_bare_number else axis_label(column)
        measure += f"\n(mean over seeds, with its {confidence:.0%} interval)"
        note = f"Ended in NaN for some seeds: {checks.listing(broken, most=3)}" if broken else ""
        if self._clock:
            plots.fit_scale(ax)
            plots.finish(ax, self._clock, measure, title=note)
        else:
            ax.invert_yaxis()
            plots.finish(ax, measure, "", title=note)
        return plots.save_figure(ax.figure, path)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        return f"SweepResult({len(self)} runs, {len(self.failures)} failed, {self.status})"

    def _column(self, column: str | None) -> str:
        """Return the column to summarise, once sure that it leaves no run out."""
        held = [{name for row in rows for name in row} for *_, rows in self._runs if rows]
        if not held:
            raise ValueError("No run has finished with a row, so there is nothing to summarise.")
        shared = [name for name in self._columns if all(name in names for names in held)]
        if not shared or self._clock not in (None, *shared):
            raise ValueError(
                "These runs have no common axis: some count steps or iterations and others do "
                "not. Sweep them apart, or return one number from each."
            )
        return checks.one_of(
            "column, which every run must have,", column or headline(shared), shared
        )

    def _curves(
        self, column: str, confidence: float
    ) -> Iterator[tuple[Row, list[tuple[float, Estimate, int]]]]:
        """Yield each setting with its (time, mean, runs)."""
        import pandas as pd

        confidence = checks.confidence(confidence)
        grouped = defaultdict(list)
        for labels, _, rows in self._runs:
            series = {row.get(self._clock or "", 0): row[column] for row in rows if column in row}
            if not all(isinstance(value, int | float) for value in series.values()):
                raise ValueError(f"Only numbers have a mean, and {column!r} holds something else.")
            if len(series) == 1 < len(rows) and not self._clock:
                raise ValueError("Runs with several rows need a 'steps' or 'iterations' column.")
            if series:
                grouped[tuple(labels.items())].append(pd.Series(series, dtype=float))
        for labels_of_group, seeds in grouped.items():
            times = sorted({time for series in seeds for time in series.index})
            # Unlike ffill, this carries a run's last value forward even if that is NaN.
            runs = [series.sort_index().reindex(times, method="ffill") for series in seeds]
            has_begun = np.less_equal.outer([series.index.min() for series in seeds], times)
            known = [row[flags] for row, flags in zip(np.array(runs).T, has_begun.T, strict=True)]
            with np.errstate(invalid="ignore"):  # An infinite value has no interval.
                points = [
                    (time, mean_of(row, confidence), int(np.sum(~np.isnan(row))))
                    for time, row in zip(times, known, strict=True)
                ]
            yield dict(labels_of_group), points

    def _title(self, labels: Row) -> str:
        """Name a setting by what sets it apart."""
        varying = [name for name in labels if len({run[0].get(name) for run in self._runs}) > 1]
        return ", ".join(self._part(name, labels[name]) for name in varying) or "all runs"

    def _part(self, name: str, label: object) -> str:
        if all(isinstance(run[0].get(name, ""), str) for run in self._runs):
            return str(label)
        return f"{name}={label:.4g}" if isinstance(label, float) else f"{name}={label}"

    def _frame(self, pairs: Iterator[tuple[Row, Row]]) -> "pd.DataFrame":
        """Join settings to results. A result that shares a setting's name gains "run_"."""
        import pandas as pd

        taken, blank = {*self._names, "seed"}, dict.fromkeys(self._names)
        return pd.DataFrame(
            blank | labels | {f"run_{name}" if name in taken else name: row[name] for name in row}
            for labels, row in pairs
        )
