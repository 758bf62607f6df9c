"""What `ssbrl lottery` says of a mix, or of each group's."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.cli.lottery_mix import Mix, obstacle_in
from ssbrl.cli.text import print_table, shown
from ssbrl.preferences.cycles import count_triangles, on_a_cycle, shortest_cycles
from ssbrl.preferences.lottery import lottery_ranges
from ssbrl.preferences.margins import MARGINS
from ssbrl.preferences.uncertainty import (
    HELD_OUT_MEETINGS,
    Uncertainty,
    held_out_loss,
)
from ssbrl.readers.results import Comparisons, Results

EXAMPLES = 5
CONTENDER = 0.25  # a group lists a label that has no weight if its interval reaches this


def print_whole(mix: Mix, lists_all: bool, seed: int | None) -> None:
    found, margin, phi, lottery, errors = mix
    names, order = list(map(shown, found.labels)), mix.by_margin
    most = None if lists_all else EXAMPLES
    print(f"Read {len(names):,} labels. Each margin is {MARGINS[margin]}.")
    _print_unread(found)
    _print_mix(names, lottery, lottery_ranges(phi, lottery), order, lists_all)
    _print_cycles(names, phi, order, most)
    _print_gaps(names, np.argwhere(np.triu(found.unmet())), order, most, margin)
    if errors is not None:
        _print_intervals(names, lottery, errors, mix.by_promise, lists_all)
        _print_held_out(found.results, margin, seed)
    elif found.places:
        print(f"\nIntervals need {obstacle_in(found)}.")


def print_groups(found: Comparisons, mixes: dict[str, Mix], lists_all: bool) -> None:
    title = shown(found.header[found.places["by"]])
    print(f"Read {len(found.labels):,} labels, in {len(mixes):,} groups by {title}.")
    _print_unread(found)
    print("\nEach group's unbeatable mix, with a 95% interval for each weight:\n")
    rows = [[shown(name), *row] for name, mix in mixes.items() for row in _rows(mix, lists_all)]
    header = [title, "label", "weight", "low", "high", "comparisons", "margin", "loss at most"]
    print_table(header, rows)
    print("\nA mix's loss is the rate of wins less losses of the label that does best against it.")
    for obstacle in sorted({obstacle_in(mix.found) or "" for mix in mixes.values()} - {""}):
        print(f"Intervals need {obstacle}.")


def _rows(mix: Mix, lists_all: bool) -> Iterator[list[str]]:
    """Yield a row for each label that has weight or well may. The first also tells of the group."""
    errors, comparisons = mix.errors, mix.found.results.counts.sum() / 2
    about = [f"{comparisons:,.0f}", mix.margin, f"{errors.loss[1]:.2f}" if errors else ""]
    for label in mix.by_promise:
        if (
            lists_all
            or mix.lottery[label] > 0
            or (errors and errors.weights[label, 1] >= CONTENDER)
        ):
            interval = [f"{end:.2f}" for end in errors.weights[label]] if errors else ["", ""]
            yield [shown(mix.found.labels[label]), f"{mix.lottery[label]:.2f}", *interval, *about]
            about = [""] * len(about)


def _print_unread(found: Comparisons) -> None:
    if found.unread:
        print(f"Columns not used: {checks.listing(found.unread)}.")


def _print_mix(
    names: list[str], lottery: Floats, ranges: Floats, order: Ints, lists_all: bool
) -> None:
    print("\nThe unbeatable mix, which no label beats on average:\n")
    listed = [label for label in order if lists_all or ranges[label, 1] > 0]
    if (ranges[:, 0] == ranges[:, 1]).all():
        print_table(["label", "weight"], [[names[i], lottery[i]] for i in listed])
        print("\nIt is the only such mix.")
    else:
        rows = [[names[i], lottery[i], *ranges[i]] for i in listed]
        print_table(["label", "weight", "least", "most"], rows)
        print("\nIt is not unique. This is the most even one; least and most range over them all.")
    if len(listed) < len(names):
        print(f"Labels with no weight in any: {len(names) - len(listed):,}.")


def _print_cycles(names: list[str], phi: Floats, order: Ints, most: int | None) -> None:
    if not (caught := on_a_cycle(phi)).any():
        print("\nThere are no cycles.")
        return
    print(f"\nCycles take in {caught.sum():,} labels. Cycles of three: {count_triangles(phi):,}.")
    for cycle in islice(shortest_cycles(phi, order), most):
        print("  " + " > ".join(names[label] for label in [*cycle, cycle[0]]))


def _print_gaps(names: list[str], pairs: Ints, order: Ints, most: int | None, margin: str) -> None:
    if not len(pairs):
        print("\nEvery pair was compared.")
        return
    possible = len(names) * (len(names) - 1) // 2
    fate = "go by their other results" if margin == "shrunk" else "count as even"
    print(f"\nPairs never compared, which {fate}: {len(pairs):,} of {possible:,}.")
    # Those nearest the top come first: they are the likeliest to change the mix.
    ranks = np.argsort(order)[pairs]
    listed = pairs[np.lexsort((ranks.min(axis=1), ranks.max(axis=1)))][:most]
    for first, second in listed:
        print(f"  {names[first]} and {names[second]}")
    if len(listed) < len(pairs):
        print(f"  and {len(pairs) - len(listed):,} more, which --all lists")


def _print_intervals(
    names: list[str], lottery: Floats, errors: Uncertainty, order: Ints, lists_all: bool
) -> None:
    print("\nThe weights that unlimited comparisons would give, as 95% intervals:\n")
    listed = [label for label in order if lists_all or errors.weights[label, 1] > 0]
    cells = np.char.mod("%.2f", np.column_stack([lottery, errors.weights]))
    rows = [[names[i], *cells[i], "*" if errors.is_stretched[i] else ""] for i in listed]
    print_table(["label", "now", "low", "high", ""], rows)
    if errors.is_stretched.any():
        print("* The weight is implausible, and its interval is stretched to hold it.")
    if len(listed) < len(names):
        print(f"Labels whose interval is 0 to 0: {len(names) - len(listed):,}.")
    print(
        "\nThe mix's loss is the rate of wins less losses of the label that does best against it."
        f"\nIts 95% interval is {errors.loss[0]:.2f} to {errors.loss[1]:.2f}."
    )


def _print_held_out(results: Results, margin: str, seed: int | None) -> None:
    if results.counts[np.triu_indices_from(results.wins, 1)].mean() >= HELD_OUT_MEETINGS:
        loss = held_out_loss(results, margin, seed)
        print(f"Held out: a mix from half of the comparisons loses about {loss:.2f} on the rest.")
