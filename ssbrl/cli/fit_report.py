"""What `ssbrl fit` says and draws of a policy beside the logged behaviour."""

import textwrap
from collections.abc import Sequence
from dataclasses import astuple
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import plots
from ssbrl.cli.departures import Choice, Departures
from ssbrl.cli.text import print_table, shown
from ssbrl.metrics import CrossValidation, Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIDES = (("learnt policy", plots.BLUE), ("logged behaviour", plots.GREY))
MOST_ROWS, LONGEST_NAME = 8, 28

Row = tuple[str, Estimate, Estimate]


def print_departures(found: Departures) -> None:
    if not found.pairs:
        print("\nThe policy hardly departs from the logged behaviour.")
        return
    print("\nWhere the policy departs most from the log:\n")
    rows = [
        [
            each.observation if each is pair[0] else "",
            each.action,
            f"{each.logged:.0%}",
            f"{each.learnt:.0%}",
            f"{each.episodes:,}",
            _rounded(each.followed_by),
        ]
        for pair in found.pairs
        for each in pair
    ]
    counted = "steps" if found.measure == "reward" else "episodes"
    followed = f"{found.measure} that followed"
    print_table(["observation", "action", "logged", "learnt", counted, followed], rows)
    print("\nThese figures chose the policy, so they flatter it.")


def print_scores(result: CrossValidation, folds: int) -> None:
    print(f"\nCross-validated over {folds} folds, with 95% intervals:\n")
    rows = [[name, _rounded(own), _rounded(usual)] for name, own, usual in _rows(result)]
    rows.append([f"gain in {result.measure}", _rounded(result.gain), ""])
    print_table(["", *(name for name, _ in SIDES)], rows)
    print(
        f"\nThe log supports {result.support:.0%} of the policy's play, and is worth "
        f"{result.effective_episodes:,.0f} effective episodes.\n{result.verdict}"
    )


def draw_fit(path: Path, result: CrossValidation | str, found: Departures | None) -> None:
    """Draw the scores, or the reason why there are none, above the departures."""
    pairs = found.pairs if found else []
    rows = [] if isinstance(result, str) else _rows(result)
    # A return has a scale of its own, and chances share one.
    panels = [list(each) for _, each in groupby(rows, lambda row: row[0] == "value")]
    heights = [1 + 0.4 * len(each) for each in panels] + [1.2] * bool(rows)
    heights += [1 + 0.5 * len(pairs)] * bool(pairs)
    figure = plots.new_figure(size=(8, 1.2 + sum(heights)))
    title = result if isinstance(result, str) else result.verdict
    figure.suptitle(plots.literal(textwrap.fill(title, 100)), x=0.01, ha="left", fontsize=11)
    if heights:
        axes = iter(figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0])
        for panel in panels:
            _draw_estimates(next(axes), panel)
        if not isinstance(result, str):
            _draw_gain(next(axes), result)
        if pairs:
            _draw_departures(next(axes), pairs)
        entries = figure.axes[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False)
    plots.save_figure(figure, path)


def _draw_estimates(ax: "Axes", rows: Sequence[Row]) -> None:
    names, *sides = zip(*rows, strict=True)
    for shift, estimates, (label, colour) in zip((-0.17, 0.17), sides, SIDES, strict=True):
        _draw_intervals(ax, np.arange(len(rows)) + shift, estimates, colour, label)
    measure = "return" if names[0] == "value" else "chance"
    _finish(ax, names, f"{measure}, with a 95% interval")


def _draw_gain(ax: "Axes", result: CrossValidation) -> None:
    _draw_intervals(ax, [0], [result.gain], plots.BLUE, "")
    ax.axvline(0, color=plots.GREY)
    _finish(ax, ["gain"], f"gain in {result.measure} over the logged behaviour")


def _draw_departures(ax: "Axes", pairs: Sequence[tuple[Choice, Choice]]) -> None:
    favoured = [pair[0] for pair in pairs]
    sides = ([each.learnt for each in favoured], [each.logged for each in favoured])
    for shift, shares, (label, colour) in zip((-0.17, 0.17), sides, SIDES, strict=True):
        ax.barh(np.arange(len(pairs)) + shift, shares, 0.34, color=colour, label=label)
    ax.set_xlim(0, 1)
    names = [f"{each.observation}: {each.action}" for each in favoured]
    _finish(ax, names, "share of play (state: action), where the two differ most")


def _draw_intervals(
    ax: "Axes", heights: ArrayLike, estimates: Sequence[Estimate], colour: str, label: str
) -> None:
    means, lows, highs = np.array([astuple(each) for each in estimates]).T
    errors = [means - lows, highs - means]
    ax.errorbar(means, heights, xerr=errors, fmt="o", capsize=3, color=colour, label=label)


def _finish(ax: "Axes", names: Sequence[str], xlabel: str) -> None:
    cut = [name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}..." for name in names]
    ax.set_yticks(range(len(names)), list(map(plots.literal, cut)))
    ax.set_ylim(len(names) - 0.5, -0.5)
    plots.finish(ax, xlabel, "", legend=False)
    ax.grid(False, axis="y")


def _rows(result: CrossValidation) -> list[Row]:
    """Return the value, unless nothing is ever paid, and the chances of the likeliest outcomes."""
    is_paid = result.measure == "return" or result.logged.high > result.logged.low
    likeliest = sorted(result.chances, key=lambda label: -max(map(float, result.chances[label])))
    listed = [label for label in result.chances if label in likeliest[:MOST_ROWS]]
    chances = [(f"outcome {shown(label)}", *result.chances[label]) for label in listed]
    return [("value", result.value, result.logged)] * is_paid + chances


def _rounded(estimate: Estimate | None) -> str:
    """Return an estimate to the digits that its interval can tell apart."""
    if estimate is None:
        return ""
    if not (width := estimate.high - estimate.low) > 1e-9 * abs(estimate.mean):
        return f"{estimate.mean:z,.2f}" if abs(estimate.mean) >= 0.1 else f"{estimate.mean:z.2g}"
    places = max(1 - int(np.floor(np.log10(width))), 0)
    return "{} [{}, {}]".format(*(f"{each:z,.{places}f}" for each in astuple(estimate)))
