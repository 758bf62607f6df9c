"""Rerun the experiments of both papers, and write their pictures and data.

No file is replaced: where a name is taken, the new files are numbered.

examples:
  ssbrl reproduce
  ssbrl reproduce --quick --out trial
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ssbrl import checks
from ssbrl.cli.outputs import unused
from ssbrl.cli.text import print_table
from ssbrl.experiments import SweepResult, gilbert2016, perolat2016, sweep

PAPERS = {
    "gilbert2016": ("Gilbert et al. (2016): Figure 1 and Table 2", gilbert2016),
    "perolat2016": ("Pérolat et al. (2016): Figures 1 to 3", perolat2016),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="results", metavar="FOLDER", help="default: results")
    parser.add_argument("--paper", choices=PAPERS, help="only this paper (default: both)")
    parser.add_argument("--jobs", type=int, help="how many processes (default: one for each core)")
    parser.add_argument(
        "--quick", action="store_true", help="a few short runs, to check that it works"
    )


def run(arguments: argparse.Namespace) -> None:
    jobs = -1 if arguments.jobs is None else checks.whole_number("--jobs", arguments.jobs)
    folder = Path(arguments.out)
    folder.mkdir(parents=True, exist_ok=True)

    def sweep_whole(function: Callable[..., Any], settings: Any, seeds: int) -> SweepResult:
        result = sweep(function, settings=settings, seeds=seeds, n_jobs=jobs)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        if result.failures:
            raise ValueError(f"{len(result.failures)} runs failed, so the figure would mislead.")
        print(f"  {len(result):,} runs done", file=sys.stderr)
        return result

    for name in [arguments.paper] if arguments.paper else PAPERS:
        title, paper = PAPERS[name]
        print(title, flush=True)
        with TemporaryDirectory(dir=folder) as draft:
            header, *rows = paper.reproduce(Path(draft), sweep_whole, quick=arguments.quick)
            made = sorted(Path(draft).iterdir())
            paths = unused([folder / file.name for file in made])
            for file, path in zip(made, paths, strict=True):
                file.rename(path)
        print()
        print_table(header, rows)
        print(f"\nWrote {', '.join(path.name for path in paths)} to {folder}.\n")
    if arguments.quick:
        print("These runs were too few and too short to compare with the papers.")
