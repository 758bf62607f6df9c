"""What the two papers' experiments share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ssbrl import plots
from ssbrl.experiments.jobs import Experiment, Settings
from ssbrl.experiments.results import SweepResult
from ssbrl.io.archive import replacing

if TYPE_CHECKING:
    import pandas as pd

# Sweeps a function over settings and a number of seeds, and returns only if every run finished.
Runner: TypeAlias = Callable[[Experiment, Settings, int], SweepResult]


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    with replacing(path) as file:
        table.to_csv(file, index=False, float_format="%.6g")


def draw_means(
    ax: "plots.Axes", summary: "pd.DataFrame", by: str, x: str, styles: dict[str, Any]
) -> None:
    """Draw a curve and its band for each value of the column `by`."""
    for name, style in styles.items():
        rows = summary[summary[by] == name]
        # Dashed and dotted lines are there for comparison, and their bands would hide the others.
        band = None if "linestyle" in style else (rows["low"], rows["high"])
        plots.curve(ax, rows[x], rows["mean"], name, band=band, **style)
