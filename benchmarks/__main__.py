"""Run the benchmarks, with one thread to a process: python -m benchmarks [NAME ...]."""

import argparse
import importlib
import os
import warnings

TIMINGS = (
    "waiting",
    "training",
    "outcomes",
    "games",
    "families",
    "lottery",
    "priorities",
    "batch",
    "collecting",
    "openspiel",
    "turns",
    "growth",
)
# These train many agents on every core, and take hours between them.
LONG = (
    "reproduce",
    "few_samples",
    "simulators",
    "challengers",
    "judged_play",
    "tables",
    "from_logs",
    "small_logs",
    "log_estimates",
    "deep",
    "control",
    "deep_minimax",
    "boards",
    "investment",
    "dosing",
    "tournament",
    "self_play",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"by default the timings: {', '.join(TIMINGS)}. The long ones: "
        f"{', '.join(LONG)}. 'all' runs everything",
    )
    names = parser.parse_args().names or TIMINGS
    names = TIMINGS + LONG if "all" in names else names
    if unknown := set(names) - {*TIMINGS, *LONG}:
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    # Set before NumPy and numba are imported, which is when they read them.
    for library in ("NUMBA", "OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"

    warnings.filterwarnings("error", r"\d+ of \d+ runs failed")
    shortfalls = 0
    for name in names:
        print(f"\n{name}")
        for result in importlib.import_module(f"benchmarks.{name}").run():
            print(f"  {result}", flush=True)
            shortfalls += result.is_short
    print(f"\n{shortfalls} short of the aim.")
    return 1 if shortfalls else 0


if __name__ == "__main__":
    raise SystemExit(main())
