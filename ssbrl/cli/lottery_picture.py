"""The pictures of `ssbrl lottery`: who beats whom beside the mix, or each group's mix."""

import math
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ssbrl import plots
from ssbrl.aliases import Ints
from ssbrl.cli.lottery_mix import Mix
from ssbrl.cli.text import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS, MOST_COLUMNS, MOST_LETTERS = 24, 60, 30
MOST_PANELS, PANELS_ACROSS = 16, 4


def draw_lottery(path: Path, mix: Mix) -> None:
    """Draw the margins of the most promising labels, and their weights."""
    from matplotlib import colormaps

    names, phi, unmet, order = mix.found.labels, mix.phi, mix.found.unmet(), mix.by_promise
    # More columns than rows: the best labels may have met only the others.
    top, rivals = order[:MOST_ROWS], order[:MOST_COLUMNS]
    among, places = np.ix_(top, rivals), np.arange(len(top))
    titles = [plots.literal(shortened(names[label], MOST_LETTERS)) for label in rivals]
    height, width = max(0.25 * len(top), 2.8), max(0.19 * len(rivals), 2.8)
    room = 0.075 * max(map(len, titles))
    figure = plots.new_figure(size=(width + room + 4, height + room + 0.8))
    bars, grid = figure.subplots(1, 2, sharey=True, width_ratios=(2.4, width))

    _draw_weights(bars, mix, top, places, "The unbeatable mix")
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
    plots.save_figure(figure, path)


def draw_groups(path: Path, mixes: dict[str, Mix]) -> None:
    """Draw the weights in each of the largest groups, with a row for each label across them."""
    largest = sorted(mixes, key=lambda group: -mixes[group].found.results.counts.sum())
    groups = sorted(largest[:MOST_PANELS])
    labels = _leading([mixes[group] for group in groups])
    down = math.ceil(len(groups) / PANELS_ACROSS)
    across, titles = (
        math.ceil(len(groups) / down),
        [plots.literal(shortened(x, MOST_LETTERS)) for x in labels],
    )
    room = 0.075 * max(map(len, titles))
    size = (2.7 * max(across, 2) + room + 0.4, down * (0.22 * len(labels) + 1.1) + 0.3)
    figure = plots.new_figure(size=size)
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for group, bars in zip(groups, panels, strict=False):
        own = mixes[group].found.labels
        places = np.flatnonzero([label in own for label in labels])
        top = np.array([own.index(labels[place]) for place in places], dtype=int)
        _draw_weights(bars, mixes[group], top, places, shortened(group, MOST_LETTERS))
        bars.set_xlim(0, 1.02)
        for place in sorted({*range(len(labels))} - {*places}):
            bars.text(0.02, place, "not compared", color=plots.GREY, fontsize=8, va="center")
    for spare in panels[len(groups) :]:
        spare.remove()
    panels[0].set_yticks(range(len(labels)), titles)
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    part = f": the largest {len(groups)} of {len(mixes):,}" if len(groups) < len(mixes) else ""
    figure.suptitle(f"The unbeatable mix in each group{part}", x=0.01, ha="left", fontsize=12)
    plots.save_figure(figure, path)


def _leading(mixes: list[Mix]) -> list[str]:
    """Return the labels with the most weight over some groups, or else the most promise."""
    scores: defaultdict[str, float] = defaultdict(float)
    for mix in mixes:
        promise = 0.0 if mix.errors is None else mix.errors.mean / 100
        for label, score in zip(mix.found.labels, mix.lottery + promise, strict=True):
            scores[label] += score
    return sorted(scores, key=lambda label: -scores[label])[:MOST_ROWS]


def _draw_weights(bars: "Axes", mix: Mix, top: Ints, places: Ints, title: str) -> None:
    bars.barh(places, mix.lottery[top], height=0.6, color=plots.SKY)
    if mix.errors is not None:
        low, high = mix.errors.weights[top].T
        bars.hlines(places, low, high, color=plots.INK, linewidth=1.2)
    xlabel = "weight" if mix.errors is None else "weight, with its 95% interval"
    plots.finish(bars, xlabel, "", title=title, legend=False)
