"""The picture of `ssbrl lottery`: who beats whom, beside the mix."""

import warnings
from pathlib import Path

import numpy as np

from ssbrl import plots
from ssbrl.aliases import Bools, Floats, Ints

MOST_ROWS, MOST_COLUMNS, MOST_LETTERS = 24, 60, 30


def draw_lottery(
    path: Path,
    names: list[str],
    phi: Floats,
    unmet: Bools,
    lottery: Floats,
    intervals: Floats | None,
    order: Ints,
) -> None:
    """Draw the margins [labels, labels] of the first labels of `order`, and their weights."""
    from matplotlib import colormaps

    # More columns than rows: the best labels may have met only the others.
    top, rivals = order[:MOST_ROWS], order[:MOST_COLUMNS]
    among, places = np.ix_(top, rivals), np.arange(len(top))
    titles = [plots.literal(_shortened(names[label])) for label in rivals]
    height, width = max(0.25 * len(top), 2.8), max(0.19 * len(rivals), 2.8)
    room = 0.075 * max(map(len, titles))
    figure = plots.new_figure(size=(width + room + 4, height + room + 0.8))
    bars, grid = figure.subplots(1, 2, sharey=True, width_ratios=(2.4, width))

    bars.barh(places, lottery[top], height=0.6, color=plots.SKY)
    if intervals is not None:
        bars.hlines(places, *intervals[top].T, color=plots.INK, linewidth=1.2)
    xlabel = "weight" if intervals is None else "weight, with its 95% interval"
    plots.finish(bars, xlabel, "", title="The unbeatable mix", legend=False)
    bars.set_xlim(left=0)
    bars.set_yticks(places, titles[: len(top)], fontsize=9)

    hidden = unmet[among] | np.eye(len(top), len(rivals), dtype=bool)
    margins, reach = np.ma.array(phi[among], mask=hidden), np.abs(phi[among]).max() or 1.0
    colours = colormaps["RdBu"].with_extremes(bad="white")
    image = grid.imshow(margins, cmap=colours, vmin=-reach, vmax=reach, aspect="auto")
    grid.scatter(*np.nonzero(unmet[among].T), marker="x", s=14, color=plots.GREY, linewidths=0.7)
    grid.set_xticks(range(len(rivals)), titles, fontsize=9, rotation=90)
    grid.tick_params(left=False)
    title = "Who beats whom" + (
        f": the first {len(top)} of {len(names):,}" if len(top) < len(names) else ""
    )
    grid.set_title(title, loc="left", fontsize=11)
    key = "blue: the row wins" + ("; x: never compared" if unmet[among].any() else "")
    figure.colorbar(image, ax=grid, label=f"margin of the row over the column\n({key})", aspect=30)
    with warnings.catch_warnings():
        # Matplotlib warns once for each letter that its font lacks, and draws a box for it.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        plots.save_figure(figure, path)


def _shortened(name: str) -> str:
    """Return a name without its middle, if it is long: versions often differ only at the end."""
    half = MOST_LETTERS // 2
    return name if len(name) <= MOST_LETTERS else f"{name[:half]}…{name[1 - half :]}"
