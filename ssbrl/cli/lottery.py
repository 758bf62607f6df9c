"""Find the unbeatable mix of the labels in a file of comparisons, and how sure it is.

The file is CSV, in one of four layouts:
  left, right, winner                    winner is left, right, tie or a label
  left, right, left_score, right_score   the higher score wins
  winner, loser
  a square table                         wins or win rates of each row's label over each column's

examples:
  ssbrl lottery matches.csv
  ssbrl lottery battles.csv --next 20 --table to-judge.csv
  ssbrl lottery league.csv --column left=home --column right=away \\
      --column left_score=home_goals --column right_score=away_goals
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.cli.lottery_picture import draw_lottery
from ssbrl.cli.options import add_pairs, pairs_in
from ssbrl.cli.outputs import output_paths, unused
from ssbrl.cli.text import print_table, shown
from ssbrl.io.archive import replacing
from ssbrl.io.tables import write_table
from ssbrl.preferences.cycles import count_triangles, on_a_cycle, shortest_cycles
from ssbrl.preferences.lottery import least_norm_lottery, lottery_ranges
from ssbrl.preferences.margins import MARGINS, default_margin, margins_of
from ssbrl.preferences.uncertainty import (
    HELD_OUT_MEETINGS,
    MAX_LABELS,
    Uncertainty,
    held_out_loss,
    uncertainty,
    worth_comparing,
)
from ssbrl.readers.comparisons import Comparisons, Results, read_comparisons

EXAMPLES = 5
SHEET_ROLES = ("left", "right", "count")  # whose columns a sheet comes with


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="the comparisons")
    add_pairs(parser, "--column", "ROLE=NAME", "a column with another name, as in left=home")
    add(
        "--margin",
        choices=MARGINS,
        help="how strongly one label beats another (default: shrunk where some pairs met seldom "
        "and the labels differ in skill, and otherwise rate). "
        + "; ".join(f"{name} is {meaning}" for name, meaning in MARGINS.items()),
    )
    add(
        "--all",
        action="store_true",
        help="list every label, a cycle through each, and every pair never compared",
    )
    add("--next", type=int, metavar="N", help="list the N pairs most worth comparing next")
    add("--table", metavar="FILE", help="with --next, write those pairs as a sheet to fill in")
    add("--plot", metavar="FILE", help="the picture (default: beside X.csv, X-lottery.png)")
    add("--seed", type=int, default=0, help="(default: 0)")


def run(arguments: argparse.Namespace) -> None:
    seed = checks.optional_seed(arguments.seed)
    if arguments.next is not None:
        checks.whole_number("--next", arguments.next)
    elif arguments.table:
        raise ValueError("--table writes the pairs to compare next. Add --next N.")
    named = pairs_in(arguments.column, "--column takes ROLE=NAME, such as left=home")
    found = read_comparisons(arguments.file, columns={x: named[x] or None for x in named})
    obstacle = _obstacle(found)
    if arguments.next is not None and obstacle:
        raise ValueError(f"--next needs {obstacle}.")
    if arguments.table and "left" not in found.places:
        raise ValueError(
            "A sheet to fill in needs the columns left, right and winner, but the file has winner "
            "and loser. Leave out --table, or rename those left and right, and add a column winner."
        )
    outputs, margin = _outputs(arguments, found), arguments.margin or default_margin(found)
    phi = margins_of(found.results, margin)
    names, most = list(map(shown, found.labels)), None if arguments.all else EXAMPLES
    print(f"Read {len(names):,} labels. Each margin is {MARGINS[margin]}.")
    if found.unread:
        print(f"Columns not used: {checks.listing(found.unread)}.")
    lottery = least_norm_lottery(phi)
    # How each label fares against the mix orders those that have no weight in it.
    order = np.lexsort((-(phi @ lottery).round(9), -lottery.round(9)))
    _print_mix(names, lottery, lottery_ranges(phi, lottery), order, arguments.all)
    _print_cycles(names, phi, order, most)
    _print_gaps(names, np.argwhere(np.triu(found.unmet())), order, most, margin)

    intervals = None
    if obstacle is None:
        results, rng = found.results, np.random.default_rng(seed)
        errors = uncertainty(results, lottery, rng, by_count=margin == "count")
        intervals, order = errors.weights, np.lexsort((-errors.mean, -lottery.round(9)))
        _print_intervals(names, lottery, errors, order, arguments.all)
        _print_held_out(results, margin, seed)
        if arguments.next is not None:
            # Judges favour a position, so each pair comes in random order.
            pairs = rng.permuted(worth_comparing(results, errors.relevance, arguments.next), axis=1)
            _report_next(found, pairs, outputs.get("--table"))
    elif found.places:
        print(f"\nIntervals need {obstacle}.")

    source = Path(arguments.file)
    if "--plot" in outputs or (found.places and source.is_file()):
        [beside] = unused([source.with_name(f"{source.stem}-lottery.png")], outputs.values())
        picture = outputs.get("--plot", beside)
        try:
            draw_lottery(picture, names, phi, found.unmet(), lottery, intervals, order)
            print(f"\nDrew who beats whom in {picture}.")
        except OSError:
            if "--plot" in outputs:
                raise
            print(f"\nCannot write {picture}. Give --plot another place for the picture.")


def _outputs(arguments: argparse.Namespace, found: Comparisons) -> dict[str, Path]:
    """Return where to write the files that were asked for."""
    told = {"--plot": arguments.plot, "--table": arguments.table}
    filled = [found.header[found.places[role]] for role in SHEET_ROLES if role in found.places]
    return output_paths(told, {}, {"the file of comparisons": arguments.file}, filled=filled)


def _obstacle(found: Comparisons) -> str | None:
    """Return what a file lacks for the uncertainty of its mix to be known."""
    if not found.places:
        return "one comparison a row, but this is a square table, which may hold rates"
    if not found.results.is_whole:
        return "whole numbers in the column of counts"
    if not 2 <= len(found.labels) <= MAX_LABELS:
        return f"from 2 to {MAX_LABELS} labels, but there are {len(found.labels):,}"
    return None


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


def _report_next(found: Comparisons, pairs: Ints, sheet: Path | None) -> None:
    print("\nThe pairs most worth comparing next:")
    labels = [[found.labels[label] for label in pair] for pair in pairs]
    for left, right in labels:
        print(f"  {shown(left)} against {shown(right)}")
    if sheet is None:
        return
    # In the file's own columns, so that the rows can be pasted below it.
    header, places = found.header, found.places
    cells = [{places["left"]: x, places["right"]: y, places.get("count"): "1"} for x, y in labels]
    with replacing(sheet) as file:
        write_table(file, header, [[row.get(at, "") for at in range(len(header))] for row in cells])
    print(f"Wrote them to {sheet}. Fill in the results, and add its rows to the comparisons.")
