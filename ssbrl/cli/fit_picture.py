"""What `ssbrl fit` draws: the estimates, and who gets which action."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ssbrl import plots
from ssbrl.agents.fitted.rule import Rule
from ssbrl.aliases import Ints
from ssbrl.cli.fit_report import CONFIDENCE, LEARNT, LOGGED, RULE, Scores
from ssbrl.cli.policy_table import Played, plain_name
from ssbrl.cli.text import shown
from ssbrl.metrics import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

MOST_GROUPS, LONGEST_NAME = 8, 36


def draw_fit(
    path: Path, scores: Scores | str, played: Played, rule: Rule | None, paid: str
) -> None:
    """Draw the scores, or the reason why there are none, above the actions' shares.

    paid: what a value measures.
    """
    panels = {} if isinstance(scores, str) else _panels(scores, paid)
    groups = _groups(played, rule)
    heights = [0.7 + 0.27 * len(rows) for rows in panels.values()]
    lines = max(name.count("\n") + 1 for name in groups)
    parts = [sum(heights)] * bool(panels) + [1.3 + (0.2 + 0.16 * lines) * len(groups)]
    title = scores if isinstance(scores, str) else scores.verdict
    title = "\n".join(textwrap.fill(line, 100) for line in title.splitlines())
    figure = plots.new_figure(size=(8.5, 0.5 + 0.2 * title.count("\n") + sum(parts)))
    figure.suptitle(plots.literal(title), x=0.01, ha="left", fontsize=11)
    above, below = figure.subfigures(len(parts), height_ratios=parts, squeeze=False)[[0, -1], 0]
    if panels:
        axes = above.subplots(len(panels), height_ratios=heights, squeeze=False)[:, 0]
        for ax, (measure, rows) in zip(axes, panels.items(), strict=True):
            _draw_estimates(ax, rows, measure)
    _draw_shares(below, played, groups)
    plots.save_figure(figure, path)


def _panels(scores: Scores, paid: str) -> dict[str, dict[str, Estimate]]:
    """Return the estimates by name, under what they measure."""
    is_return = scores.own.measure == "return"
    panels = {
        paid: scores.values,
        "chance of the outcome": {
            f"{name}: {label}": each
            for label, chances in scores.chances.items()
            for name, each in chances.items()
        },
        f"gain in {paid}" if is_return else "gain: wins less losses": {
            f"{name} over {rival}": each
            for rival, gains in scores.gains.items()
            for name, each in gains.items()
        },
    }
    return {measure: rows for measure, rows in panels.items() if rows}


def _groups(played: Played, rule: Rule | None) -> dict[str, Ints]:
    """Return the commonest groups of states, by name: a rule's leaves, or single states."""
    visits = played.logged.sum(axis=1)
    if rule is not None:
        leaves = rule.groups(played.log.columns.encode(played.observations))
        groups = {name: np.flatnonzero(states) for name, states in leaves.items()}
    elif played.log.is_countable:
        commonest = np.sort(np.argsort(-visits, kind="stable")[:MOST_GROUPS])
        groups = {shown(plain_name(played.observations[x])): np.array([x]) for x in commonest}
    else:
        groups = {"everyone": np.arange(len(visits))}
    sizes = {name: visits[states].sum() for name, states in groups.items()}
    listed = sorted(filter(sizes.__getitem__, groups), key=lambda x: -sizes[x])[:MOST_GROUPS]
    return {f"{name}\n({sizes[name]:,} rows)": groups[name] for name in groups if name in listed}


def _draw_estimates(ax: "Axes", rows: Mapping[str, Estimate], measure: str) -> None:
    for height, (name, each) in enumerate(rows.items()):
        colour = plots.INK if name.startswith((LEARNT, RULE)) else plots.GREY
        ax.plot([each.low, each.high], [height, height], color=colour)
        ax.plot(each.mean, height, "o", color=colour)
    if measure.startswith("gain"):
        ax.axvline(0, color=plots.GREY, linestyle="--", linewidth=1)
    _finish(ax, list(rows), f"{measure}, with {CONFIDENCE:.0%} intervals")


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
    lines = (x if len(x) <= LONGEST_NAME else f"{x[:LONGEST_NAME]}..." for x in name.split("\n"))
    return plots.literal("\n".join(lines))
