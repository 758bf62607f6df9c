"""What `ssbrl fit` draws: the estimates, and who gets which action."""

import textwrap
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ssbrl import plots
from ssbrl.agents.fitted.rule import Rule, leaves_of
from ssbrl.aliases import Ints
from ssbrl.cli.fit_report import CONFIDENCE, LEARNT, LOGGED, RULE, Report
from ssbrl.cli.policy_table import Played, plain_name
from ssbrl.cli.text import shortened, shown
from ssbrl.metrics import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

MOST_GROUPS, LONGEST_NAME = 8, 36


class _Panel(NamedTuple):
    rows: int
    draw: Callable[["Axes"], None]


def draw_fit(
    path: Path, report: Report | str, played: Played, rule: Rule | None, paid: str
) -> None:
    """Draw the scores, or the reason why there are none, above the actions' shares.

    paid: what a value measures.
    """
    panels = [] if isinstance(report, str) else _panels(report, paid)
    groups = _groups(played, rule)
    heights = [0.7 + 0.27 * panel.rows for panel in panels]
    lines = max(name.count("\n") + 1 for name in groups)
    parts = [sum(heights)] * bool(panels) + [1.3 + (0.2 + 0.16 * lines) * len(groups)]
    title = report if isinstance(report, str) else report.verdict
    title = "\n".join(textwrap.fill(line, 100) for line in title.splitlines())
    figure = plots.new_figure(size=(8.5, 0.5 + 0.2 * title.count("\n") + sum(parts)))
    figure.suptitle(plots.literal(title), x=0.01, ha="left", fontsize=11)
    above, below = figure.subfigures(len(parts), height_ratios=parts, squeeze=False)[[0, -1], 0]
    if panels:
        axes = above.subplots(len(panels), height_ratios=heights, squeeze=False)[:, 0]
        for ax, panel in zip(axes, panels, strict=True):
            panel.draw(ax)
    _draw_shares(below, played, groups)
    plots.save_figure(figure, path)


def _panels(report: Report, paid: str) -> list[_Panel]:
    def against(by_rival: Mapping[str, Mapping[str, Estimate]]) -> dict[str, Estimate]:
        return {f"{x} over {rival}": each[x] for rival, each in by_rival.items() for x in each}

    chances = {f"{x}: {label}": each[x] for label, each in report.chances.items() for x in each}
    decided, margin = report.own.decided, "net benefit" if report.own.decided else "gain"
    gain = f"gain in {paid}" if report.own.measure == "return" else f"{margin}: wins less losses"
    panels = [
        _Panel(len(rows), partial(_draw_estimates, rows=rows, measure=measure, even=even))
        for measure, rows, even in (
            (paid, report.values, None),
            ("chance of the outcome", chances, None),
            (gain, against(report.gains), 0),
            ("win ratio: wins over losses", against(report.win_ratios), 1),
        )
    ]
    panels.append(_Panel(len(decided), partial(_draw_decided, decided=decided)))
    return [panel for panel in panels if panel.rows]


def _groups(played: Played, rule: Rule | None) -> dict[str, Ints]:
    """Return the commonest groups of states, by name: a rule's leaves, or single states."""
    visits = played.logged.sum(axis=1)
    if rule is not None:
        leaves = leaves_of(rule, played.observations)
        groups = {name: np.flatnonzero(states) for name, states in leaves.items()}
    elif played.log.is_countable:
        commonest = np.sort(np.argsort(-visits, kind="stable")[:MOST_GROUPS])
        groups = {shown(plain_name(played.observations[x])): np.array([x]) for x in commonest}
    else:
        groups = {"everyone": np.arange(len(visits))}
    sizes = {name: visits[states].sum() for name, states in groups.items()}
    listed = sorted(filter(sizes.__getitem__, groups), key=lambda x: -sizes[x])[:MOST_GROUPS]
    return {f"{name}\n({sizes[name]:,} rows)": groups[name] for name in groups if name in listed}


def _draw_estimates(
    ax: "Axes", rows: Mapping[str, Estimate], measure: str, even: float | None
) -> None:
    """Draw intervals, and a line at any value that means no difference."""
    ends = np.array([astuple(each) for each in rows.values()])
    edge = 2 * ends[np.isfinite(ends)].max(initial=1)  # for a win ratio that has no bound
    for height, (name, each) in enumerate(rows.items()):
        colour = plots.INK if name.startswith((LEARNT, RULE)) else plots.GREY
        ax.plot([each.low, min(each.high, edge)], [height, height], color=colour)
        ax.plot(each.mean, height, "o", color=colour)
        if np.isinf(each.high):
            ax.plot(edge, height, ">", color=colour)
    if even is not None:
        ax.axvline(even, color=plots.GREY, linestyle="--", linewidth=1)
    _finish(ax, list(rows), f"{measure}, with {CONFIDENCE:.0%} intervals")


def _draw_decided(ax: "Axes", decided: Mapping[Hashable, tuple[float, float]]) -> None:
    won, lost = np.array(list(decided.values())).T.clip(min=1e-9)  # A bar of 0 has no side.
    for shares, word, colour in ((won, "won", plots.INK), (-lost, "lost", plots.GREY)):
        bars = ax.barh(range(len(decided)), shares, 0.6, color=colour)
        ax.bar_label(bars, [f"{abs(x):.0%} {word}" for x in shares], padding=4, fontsize=9)
    reach = 1.3 * max(*won, *lost, 0.01)
    ax.set_xlim(-reach, reach)
    ax.xaxis.set_major_formatter(lambda share, _: f"{abs(share):.0%}")
    names = [f"decided by {shown(name)}" for name in decided]
    _finish(ax, names, "share of all pairs, for the learnt policy against the log")


def _draw_shares(figure: "SubFigure", played: Played, groups: Mapping[str, Ints]) -> None:
    shares = np.array([played.shares(states) for states in groups.values()])  # [groups, 2, A]
    ranked = np.argsort(-shares.sum(axis=0).max(axis=0), kind="stable")
    coloured, rest = np.sort(ranked[: len(plots.COLOURS)]), ranked[len(plots.COLOURS) :]
    bars = [
        (shown(played.actions[x]), c, [x]) for x, c in zip(coloured, plots.COLOURS, strict=False)
    ]
    bars += [("others", plots.GREY, list(rest))] * bool(len(rest))
    for side, (ax, name) in enumerate(
        zip(figure.subplots(1, 2, sharey=True), (LEARNT, LOGGED), strict=True)
    ):
        left = np.zeros(len(groups))
        for label, colour, actions in bars:
            widths = shares[:, side, actions].sum(axis=1)
            ax.barh(range(len(groups)), widths, 0.7, left, color=colour, label=_cut(label))
            left += widths
        ax.set_xlim(0, 1)
        ax.xaxis.set_major_formatter("{x:.0%}")
        _finish(ax, list(groups), "share of the group that gets each action", name)
    handles, labels = ax.containers, [_cut(label) for label, *_ in bars]
    figure.legend(handles, labels, title="action", loc="outside right center", frameon=False)


def _finish(ax: "Axes", names: Sequence[str], xlabel: str, title: str = "") -> None:
    ax.set_yticks(range(len(names)), list(map(_cut, names)), fontsize=9)
    ax.set_ylim(len(names) - 0.5, -0.5)
    plots.finish(ax, xlabel, "", title=title, legend=False)
    ax.grid(False, axis="y")


def _cut(name: str) -> str:
    return plots.literal("\n".join(shortened(line, LONGEST_NAME) for line in name.split("\n")))
