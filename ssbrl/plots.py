"""Drawing: one look for every picture. Matplotlib is imported only when something is drawn."""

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
    """Draw named reference lines under a curve whose scale is set, once on any axes."""
    drawn = ax.get_legend_handles_labels()[1]
    styles: Any = zip((GREY, GREEN, RED, PURPLE), (":", "--", "-.", ":"), strict=True)
    for (name, height), (colour, dashes) in zip(heights.items(), cycle(styles)):
        if literal(name) not in drawn:
            ax.hlines(height, 0, x[-1], colour, dashes, label=literal(name), lw=1.3, gid="level")
    if 0 not in heights.values():
        return
    low, high = ax.get_ylim()
    if ax.get_yscale() == "log":  # which has no zero, so its foot becomes linear
        low = 10 ** np.floor(np.log10(2 * low))
        ax.set_yscale("symlog", linthresh=low, linscale=0.3)
        ax.set_ylim(-0.3 * low, high)
    elif low == 0:
        ax.set_ylim(-0.03 * high, high)


def finish(ax: "Axes", xlabel: str, ylabel: str, *, title: str = "", legend: bool = True) -> None:
    """Label some axes, with a legend if they hold several lines."""
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    ax.set_title(literal(title), loc="left", fontsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    if xlabel.removesuffix("s") in ("step", "iteration") and ax.get_xscale() == "linear":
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


def fit_scale(ax: "Axes", values: Floats) -> None:
    """Use a logarithmic y axis for positive values that span more than a decade."""
    values = values[np.isfinite(values)]
    if len(values) and 0 < 10 * values.min() < values.max():
        ax.set_yscale("log")
        ax.set_ylim(values.min() / 2, values.max() * 2)  # A band may reach below zero.
    elif len(values) and values.min() >= 0:
        ax.set_ylim(0, max(ax.get_ylim()[1], 1.05 * values.max()))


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
