"""The options by which `ssbrl fit` is told which outcome beats which."""

import argparse
from pathlib import Path

from ssbrl import checks
from ssbrl.cli.options import add_pairs, names_in, pairs_in
from ssbrl.data import Transitions
from ssbrl.files import load
from ssbrl.preferences import Preference, Priorities, outcome_keys


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which outcome beats which, in place of a reward")
    add, one_of = group.add_argument, group.add_mutually_exclusive_group().add_argument
    one_of(
        "--priorities",
        metavar="A,B,C",
        type=names_in,
        help="columns in order of importance: the first that tells two outcomes apart decides",
    )
    one_of("--ranking", metavar="WORST,...,BEST", type=names_in, help="a later outcome wins")
    one_of(
        "--preference",
        metavar="FILE",
        help="comparisons, as for ssbrl lottery, or a saved Preference or Priorities",
    )
    meaning = "the priorities on which less is better"
    add("--lower", metavar="A,B", type=names_in, action="extend", default=[], help=meaning)
    add_pairs(group, "--by", "NAME=GAP", "the least difference that counts on a priority")
    meaning = "a priority that is a time, and the column that is 1 if observed and 0 if censored"
    add_pairs(group, "--event", "TIME=FLAG", meaning)
    add("--same-start", action="store_true", help="compare only episodes that began alike")


def preference_in(arguments: argparse.Namespace) -> Preference | Priorities | None:
    if arguments.priorities is not None:
        return _priorities(arguments)
    if arguments.lower or arguments.by or arguments.event:
        raise ValueError("--lower, --by and --event describe endpoints. Add --priorities A,B,C.")
    if labels := arguments.ranking:
        return Preference.dominance(range(len(labels)), labels=labels)
    if not (path := arguments.preference):
        return None
    if Path(path).suffix != ".ssbrl":
        return Preference.read(path)
    if not isinstance(saved := load(path), Preference | Priorities):
        raise ValueError(f"{path} holds a {type(saved).__name__}, no Preference or Priorities.")
    if isinstance(saved, Priorities) and not all(isinstance(x, str) for x in outcome_keys(saved)):
        raise ValueError(f"{path} holds {saved}, which names no columns. Pass --priorities A,B,C.")
    return saved


def check_outcomes(log: Transitions, preference: Preference | Priorities | None) -> None:
    """Refuse a preference that has no outcomes to compare, and outcomes that need one."""
    options = "--ranking WORST,...,BEST, --priorities A,B,C or --preference FILE"
    if preference is not None:
        if not log.outcome_labels:
            raise ValueError(
                "A preference needs a log with outcomes. Name their column: --column outcome=NAME."
            )
    elif log.same_start:
        raise ValueError(f"--same-start is for a preference. Pass {options}.")
    elif log.outcome_labels and not log.rewards.any():
        raise ValueError(
            f"The log has no rewards, so say which of its outcomes is better: "
            f"{checks.listing(log.outcome_labels)}. Pass {options}."
        )


def _priorities(arguments: argparse.Namespace) -> Priorities:
    usage = "--by takes NAME=GAP, such as score=5"
    gaps = pairs_in(arguments.by, usage)
    try:
        by = {name: float(gap) for name, gap in gaps.items()}
    except ValueError:
        raise ValueError(f"{usage}, but got {checks.listing(arguments.by)}.") from None
    events = pairs_in(arguments.event, "--event takes TIME=FLAG, such as days=died")
    return Priorities(arguments.priorities, lower=arguments.lower, by=by, events=events)
