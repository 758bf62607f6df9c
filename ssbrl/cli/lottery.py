"""Find the unbeatable mix of the labels in a file of comparisons.

The file is CSV, in one of three layouts:
  left, right, winner   one comparison a row; winner is left, right, tie or a label
  winner, loser         one comparison a row
  a square table        wins or win rates of each row's label over each column's

examples:
  ssbrl lottery matches.csv
  ssbrl lottery votes.csv --margin count --all
"""

import argparse
from itertools import islice

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.cli.text import print_table, shown
from ssbrl.preferences import Preference
from ssbrl.preferences.comparisons import read_comparisons
from ssbrl.preferences.cycles import count_triangles, on_a_cycle, shortest_cycles
from ssbrl.preferences.lottery import lottery_ranges
from ssbrl.preferences.preference import MARGINS

EXAMPLES = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="the comparisons")
    parser.add_argument(
        "--margin",
        choices=MARGINS,
        default="rate",
        help="how strongly one label beats another: wins less losses as a share of their "
        "comparisons (rate, the default), or as they are (count)",
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="list every label, a cycle through each, and every pair never compared",
    )


def run(arguments: argparse.Namespace) -> None:
    found = read_comparisons(arguments.file)
    preference = Preference.from_wins(found.wins, ties=found.ties, margin=arguments.margin)
    names, most = list(map(shown, found.labels)), None if arguments.all else EXAMPLES
    print(f"Read {len(names):,} labels. Margins are by {arguments.margin}.")
    if found.unread:
        print(f"Columns not used: {checks.listing(found.unread)}.")
    lottery = preference.maximal_lottery()
    # How each label fares against the mix orders those that have no weight in it.
    margins = preference.matrix @ lottery
    order = np.lexsort((-margins.round(9), -lottery.round(9)))
    _print_mix(names, lottery, lottery_ranges(preference.matrix, lottery), order, arguments.all)
    _print_cycles(names, preference.matrix, order, most)
    _print_gaps(names, found.never_compared(), order, most)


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


def _print_gaps(names: list[str], pairs: Ints, order: Ints, most: int | None) -> None:
    if not len(pairs):
        print("\nEvery pair was compared.")
        return
    possible = len(names) * (len(names) - 1) // 2
    print(f"\nPairs never compared, which count as even: {len(pairs):,} of {possible:,}.")
    # Those nearest the top come first: they are the likeliest to change the mix.
    ranks = np.argsort(order)[pairs]
    listed = pairs[np.lexsort((ranks.min(axis=1), ranks.max(axis=1)))][:most]
    for first, second in listed:
        print(f"  {names[first]} and {names[second]}")
    if len(listed) < len(pairs):
        print(f"  and {len(pairs) - len(listed):,} more, which --all lists")
