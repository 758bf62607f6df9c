"""Find the unbeatable mix of the labels in a file of comparisons, and how sure it is.

The file is CSV or Parquet, in one of four layouts:
  left, right, winner                    winner is left, right, tie or a label
  left, right, left_score, right_score   the higher score wins
  winner, loser
  a square table                         wins or win rates of each row's label over each column's
In the first three, a column called count says how often a row happened.

For those, with up to 300 labels, it also gives 95% intervals for each weight and for the mix's
loss. They come from 400 preferences that are drawn from the model behind shrunk margins, and take
the rows as independent. Where pairs met ten times on average it gives a held-out loss: that of the
mix from a random half of the rows on the other half, as a mean over ten splits.

examples:
  ssbrl lottery matches.csv
  ssbrl lottery battles.csv --by topic
  ssbrl lottery battles.csv --next 20 --table to-judge.csv
  ssbrl lottery league.csv --column left=home --column right=away \\
      --column left_score=home_goals --column right_score=away_goals
"""

import argparse
from pathlib import Path

import numpy as np

from ssbrl import checks
from ssbrl.cli.lottery_mix import Mix, obstacle_in
from ssbrl.cli.lottery_picture import draw_groups, draw_lottery
from ssbrl.cli.lottery_report import print_groups, print_whole
from ssbrl.cli.options import add_pairs, pairs_in
from ssbrl.cli.outputs import output_paths, save_table, unused
from ssbrl.cli.text import shown
from ssbrl.preferences.margins import MARGINS
from ssbrl.readers.comparisons import read_comparisons
from ssbrl.readers.results import Comparisons

SHEET_ROLES = ("left", "right", "count", "by")  # whose columns a sheet comes with


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="the comparisons")
    add_pairs(parser, "--column", "ROLE=NAME", "a column with another name, as in left=home")
    add("--by", metavar="COLUMN", help="find a mix for each value of this column, such as a topic")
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
    add(
        "--next",
        type=int,
        metavar="N",
        help="list the N pairs most worth comparing next, in each group",
    )
    add("--table", metavar="FILE", help="with --next, write those pairs as a sheet to fill in")
    add("--plot", metavar="FILE", help="the picture (default: beside X.csv, X-lottery.png)")
    add(
        "--seed",
        type=int,
        default=0,
        help="for the intervals, and the order within pairs (default: 0)",
    )


def run(arguments: argparse.Namespace) -> None:
    seed = checks.optional_seed(arguments.seed)
    if arguments.next is not None:
        checks.whole_number("--next", arguments.next)
    elif arguments.table:
        raise ValueError("--table writes the pairs to compare next. Add --next N.")
    named = pairs_in(arguments.column, "--column takes ROLE=NAME, such as left=home")
    columns = {role: title or None for role, title in named.items()}
    found = read_comparisons(arguments.file, columns=columns, by=arguments.by)
    if arguments.next is not None and (obstacle := obstacle_in(found)):
        raise ValueError(f"--next needs {obstacle}.")
    if arguments.table and "left" not in found.places:
        raise ValueError(
            "A sheet to fill in needs the columns left, right and winner, but the file has winner "
            "and loser. Leave out --table, or rename those left and right, and add a column winner."
        )
    told = {"--plot": arguments.plot, "--table": arguments.table}
    outputs = output_paths(told, {}, {"the file of comparisons": arguments.file})
    rng = np.random.default_rng(seed)
    parts = found.groups or {"": found}
    mixes = {group: Mix.of(part, arguments.margin, rng) for group, part in parts.items()}
    if found.groups:
        print_groups(found, mixes, arguments.all)
    else:
        print_whole(mixes[""], arguments.all, seed)
    if arguments.next is not None:
        pairs = {group: mix.next_pairs(arguments.next, rng) for group, mix in mixes.items()}
        _report_next(found, pairs, outputs.get("--table"))

    source = Path(arguments.file)
    if "--plot" in outputs or (found.places and source.is_file()):
        [beside] = unused([source.with_name(f"{source.stem}-lottery.png")], outputs.values())
        picture = outputs.get("--plot", beside)
        try:
            if found.groups:
                draw_groups(picture, mixes)
            else:
                draw_lottery(picture, mixes[""])
            print(f"\nDrew {'the mixes' if found.groups else 'who beats whom'} in {picture}.")
        except OSError:
            if "--plot" in outputs:
                raise
            print(f"\nCannot write {picture}. Give --plot another place for the picture.")


def _report_next(found: Comparisons, pairs: dict[str, list[list[str]]], sheet: Path | None) -> None:
    print("\nThe pairs most worth comparing next:")
    entries = [(left, right, "1", group) for group in pairs for left, right in pairs[group]]
    for left, right, _, group in entries:
        print(f"  {shown(group)}{': ' if group else ''}{shown(left)} against {shown(right)}")
    if sheet is None:
        return
    # In the file's own columns, so that the rows can be pasted below it.
    header, places = found.header, [found.places.get(role) for role in SHEET_ROLES]
    cells = [dict(zip(places, entry, strict=True)) for entry in entries]
    save_table(sheet, header, [[row.get(at, "") for at in range(len(header))] for row in cells])
    print(f"Wrote them to {sheet}. Fill in the results, and add its rows to the comparisons.")
