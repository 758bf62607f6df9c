"""Drawing: one look for every picture. Matplotlib is imported only when something is drawn."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.io.archive import PathLike, replacing, writable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9")
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = COLOURS
DASHES = ("-", "--", ":", "-.")
INK, GREY, PALE = "#222222", "#888888", "#E8E8E8"
SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps")
MOST_TICKS = 10
CREDIT = "Drawn by ssbrl"  # by which a command knows its own picture from the user's


def new_figure(*, size: tuple[float, float] = (7, 4.2), shown: bool = False) -> "Figure":
    """Return a figure. Only one that is to be `shown` involves pyplot, and so a window."""
    if shown:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained")
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained")


def curve(
    ax: "Axes",
    x: Floats,
    y: Floats,
    name: str,
    *,
    band: tuple[Floats, Floats] | None = None,
    **style: Any,
) -> None:
    """Draw a line, with a confidence band if given one."""
    lap, colour = divmod(len(ax.lines), len(COLOURS))
    style.setdefault("color", COLOURS[colour])
    style.setdefault("linestyle", DASHES[lap % len(DASHES)])
    style.setdefault("marker", "o" if len(x) == 1 else None)
    style.setdefault("linewidth", 1.6)
    ax.plot(x, y, label=literal(name), **style)
    if band is not None:
        ax.fill_between(x, *band, color=style["color"], alpha=0.18, linewidth=0)


def levels(ax: "Axes", x: Floats, heights: Mapping[str, float]) -> None:
    """Draw named reference lines under a curve, once on any axes."""
    drawn = ax.get_legend_handles_labels()[1]
    styles: Any = zip((GREY, GREEN, RED, PURPLE), (":", "--", "-.", ":"), strict=True)
    for (name, height), (colour, dashes) in zip(heights.items(), cycle(styles)):
        if literal(name) not in drawn:
            ax.hlines(height, 0, x[-1], colour, dashes, label=literal(name), lw=1.3, gid="level")


def finish(ax: "Axes", xlabel: str, ylabel: str, *, title: str = "", legend: bool = True) -> None:
    """Label some axes, with a legend if they hold several lines."""
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    ax.set_title(literal(title), loc="left", fontsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    if xlabel.removesuffix("s") in ("step", "iteration", "round") and ax.get_xscale() == "linear":
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.locator_params(axis="x", nbins=6, integer=True, min_n_ticks=1)
        if ax.get_xlim()[1] >= 1e6:  # Written out, millions run into each other.
            ax.xaxis.set_major_formatter(lambda x, _: f"{x / 1e6:,g}M" if x else "0")
    ax.grid(color=PALE)
    if legend and (entries := len(ax.get_legend_handles_labels()[0])) > 1:
        is_crowded = entries > 4 or any(each.get_gid() == "level" for each in ax.collections)
        beside: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_crowded else {}
        ax.legend(frameon=False, fontsize=9, **beside)


def shared_legend(figure: "Figure") -> None:
    """Put the legend of the last axes below them all."""
    entries = figure.axes[-1].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=len(entries[0]), frameon=False)


def fit_scale(ax: "Axes") -> None:
    """Fit the y axis to its curves and levels: logarithmic, if they span more than a decade."""
    curves = [
        np.asarray(x.get_ydata(), float) for x in ax.lines if x.get_transform() is ax.transData
    ]
    levels = [x.get_paths()[0] for x in ax.collections if x.get_gid() == "level"]
    marked = [np.asarray(x.vertices)[0, 1] for x in levels]
    values = np.concatenate([*curves, [height for height in marked if height]])
    values = values[np.isfinite(values)]
    if not len(values):
        return
    # A value that is zero but for rounding would stretch the axis over many empty decades.
    if not 1e-11 * values.max() < 10 * values.min() < values.max():
        ax.set_yscale("linear")
        ax.autoscale(axis="y")
        if values.min() >= 0:
            top = max(ax.get_ylim()[1], 1.05 * values.max())
            ax.set_ylim(-0.03 * top * (0 in marked), top)
        return
    ticks = _ticks_around(values.min(), values.max())
    if 0 in marked:  # A logarithmic axis has no zero, so its foot becomes linear.
        ax.set_yscale(
            "symlog", linthresh=ticks[0], linscale=0.1 * np.log10(ticks[-1] / ticks[0]) + 0.1
        )
        ticks, bottom = [0, *ticks], -0.3 * ticks[0]
    else:
        ax.set_yscale("log")
        bottom = ticks[0] / 1.1
    ax.set_yticks(ticks, [f"{tick:,g}" for tick in ticks])
    ax.set_yticks([], minor=True)
    ax.set_ylim(bottom, 1.1 * ticks[-1])


def _ticks_around(least: float, most: float) -> list[float]:
    """Return round numbers that enclose two positive ones, so that each height can be read."""
    first, last = math.floor(math.log10(least)), math.ceil(math.log10(most))
    stride = math.ceil((last - first) / MOST_TICKS)
    multiples = (1, 2, 5) if 3 * (last - first) <= MOST_TICKS else (1,)
    ticks = [x * 10.0**power for power in range(first, last + stride, stride) for x in multiples]
    return ticks[max(bisect_right(ticks, least) - 1, 0) : bisect_left(ticks, most) + 1]


def picture_path(path: PathLike) -> Path:
    """Return path if a picture could be written there."""
    checks.one_of("A picture's suffix", Path(path).suffix.lower(), SUFFIXES)
    return writable(path)


def save_figure(figure: "Figure | SubFigure", path: PathLike | None) -> "Figure":
    """Return the whole figure, once it is written to path, if there is one."""
    if path is not None:
        kind, credit = Path(path).suffix[1:].lower(), {"metadata": {"Creator": CREDIT}}
        if kind in ("jpg", "jpeg"):
            credit = {"pil_kwargs": {"comment": CREDIT}}
        with replacing(picture_path(path)) as file:
            figure.figure.savefig(file, format=kind, dpi=120, **credit)  # type: ignore[arg-type]
    return figure.figure


def frame(draw: Callable[["Axes"], None]) -> Ints:
    """Return an RGB picture [320, 480, 3] of what `draw` puts on a blank 12 x 8 canvas."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.8, 3.2), dpi=100)
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, 12), ylim=(0, 8))
    ax.set_axis_off()
    draw(ax)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[:, :, :3].copy()


def tile(ax: "Axes", box: tuple[float, float, float, float], text: str, colour: str = PALE) -> None:
    """Draw a labelled rectangle, given as (left, bottom, width, height)."""
    left, bottom, width, height = box
    ax.bar(left, height, width, bottom, align="edge", color=colour, edgecolor="white")
    ink = INK if colour in (PALE, ORANGE, SKY) else "white"
    label(ax, left + width / 2, bottom + height / 2, text, color=ink)


def label(ax: "Axes", x: float, y: float, text: str, **style: Any) -> None:
    ax.text(x, y, literal(text), **{"ha": "center", "va": "center", "fontsize": 9, **style})


def literal(text: str) -> str:
    """Keep Matplotlib from reading a user's dollar signs as mathematics."""
    return text.replace("$", r"\$")
