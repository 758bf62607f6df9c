"""Learn a policy from a table of past decisions, save it, and estimate how good it is.

The table is CSV or Parquet, with one decision a row. Say which columns hold the observation, the
action and the reward, unless those are their names. Where a person has several rows, name the id as
the episode. The other roles are next_observation, terminated, truncated, step, outcome,
probability, available and, in a zero-sum game, opponent_action and opponent_available.

The learner is FittedQ for a table of people, a rule or priorities. Where a few states repeat and
are all that matters, it is ModelBasedMinimax, or under a preference ModelBasedSSB. Every reward
counts in full where the total is plainly bounded. If a loop pays for ever, or nothing ends, the
discount is 0.95. Otherwise give --discount. If the log cannot support an estimate, the report says
why, and the policy is still saved.

examples:
  ssbrl fit trial.csv --column observation=age,sex,cd4 --column action=arm --column reward=gain
  ssbrl fit visits.csv --column observation=visit,age,severity --column episode=person --depth 2
  ssbrl fit cart.csv --column observation=x,speed --discount 0.99
  ssbrl fit ward.csv --ranking died,disabled,cured
  ssbrl fit trial.csv --column observation=age,sex --column action=arm \\
      --priorities days,admissions,score --event days=died --lower admissions --by score=5
"""

import argparse
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ssbrl import checks
from ssbrl.agents.fitted.distillation import short_rule
from ssbrl.agents.fitted.rule import Rule
from ssbrl.agents.fitted_q import FittedQ
from ssbrl.cli import fit_preference, fit_report, policy_table
from ssbrl.cli.departures import departures
from ssbrl.cli.fit_agent import agent_for
from ssbrl.cli.fit_picture import draw_fit
from ssbrl.cli.learner import FEATURES, agent_class, agent_names
from ssbrl.cli.options import add_pairs, names_in, pairs_in
from ssbrl.cli.outputs import output_paths
from ssbrl.data import Transitions
from ssbrl.estimation.choices import play_of
from ssbrl.estimation.evidence import Evidence
from ssbrl.estimation.steps import Steps
from ssbrl.files import save
from ssbrl.policies import Policy
from ssbrl.preferences import Preference, Priorities, outcome_keys
from ssbrl.training import Agent, train
from ssbrl.training.batch import BatchAgent
from ssbrl.training.validation import train_folds

RULE_DEPTH = 2
LONG_FIT = 10  # iterations


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="the log")
    meaning = "the column for a role, as in action=arm or observation=age,sex; ROLE= declines it"
    add_pairs(parser, "--column", "ROLE=NAME", meaning)
    add("--discount", type=float, help="from 0 to 1 (default: 1, where the total is bounded)")
    add("--depth", type=int, help="make the policy a rule that asks at most this many questions")
    add("--agent", type=agent_class, help=f"{agent_names(BatchAgent)} (default: one that suits)")
    add("--features", choices=FEATURES, help="for lspi or brmpi (default: one for each state)")
    add(
        "--unseen",
        choices=("avoid", "allow"),
        help="what to do with an action that a state's log never shows (default: avoid)",
    )
    add("--player", type=int, choices=(0, 1), default=0, help="1 for the opponent's policy")
    add("--iterations", type=int, help="the most to run (default: until the policy settles)")
    add("--folds", type=int, default=5, help="of the estimate; 0 skips it (default: 5)")
    add("--seed", type=int, default=0, help="for the learner and the folds (default: 0)")
    add("--save", metavar="FILE", help="the policy (default: beside LOG.csv, LOG-policy.ssbrl)")
    add("--table", metavar="FILE", help="the table (default: beside LOG.csv, LOG-policy.csv)")
    add("--plot", metavar="FILE", help="the picture (default: beside the table, LOG-policy.png)")
    fit_preference.configure(parser)


def run(arguments: argparse.Namespace) -> None:
    paths = _outputs(arguments)
    preference = fit_preference.preference_in(arguments)
    columns = _columns(arguments, preference)
    if arguments.folds:
        checks.whole_number("--folds, unless it is 0,", arguments.folds, least=2)
    log = Transitions.read(arguments.file, columns=columns, same_start=arguments.same_start)
    fit_report.print_log(log)
    fit_preference.check_outcomes(log, preference)
    agent, log = agent_for(arguments, log, preference)
    history = train(agent, log, iterations=arguments.iterations, seed=arguments.seed)
    if history.status == "interrupted":
        raise KeyboardInterrupt
    print(f"{history.status.capitalize()} at iteration {history[-1]['iterations']}.", flush=True)

    player = arguments.player
    policy = agent.opponent_policy if player else agent.policy
    has_short_rule = isinstance(agent, FittedQ) and arguments.depth is None
    rule = short_rule(policy, log, RULE_DEPTH) if has_short_rule else policy
    rule = rule if isinstance(rule, Rule) else None

    save(policy, paths["--save"])
    played = policy_table.played(log, policy, player)
    policy_table.write(paths["--table"], played)
    fit_report.print_policy(played, rule, is_summary=has_short_rule)
    if rule is None and log.is_countable:
        print(f"\n{log.coverage()}")
        fit_report.print_departures(departures(log, policy, player, agent.preference))
    print(f"\nSaved the policy to {paths['--save']}, and wrote its table to {paths['--table']}.")
    if not arguments.folds:
        return
    sys.stdout.flush()
    try:
        if history[-1]["iterations"] > LONG_FIT:  # Spare the folds, if nothing could come of them.
            _check_support(log, policy, player)
        report: fit_report.Report | str = _report(arguments, agent, log, has_short_rule)
    except ValueError as error:
        report = f"Cannot estimate the policy's value. {error}"
    measure = _measure(columns, agent, log)
    draw_fit(paths["--plot"], report, played, rule, measure)
    print(f"Drew the estimates, and who gets which action, in {paths['--plot']}.")
    fit_report.print_report(report, arguments.folds, measure)


def _columns(
    arguments: argparse.Namespace, preference: Preference | Priorities | None
) -> dict[str, Any]:
    named = pairs_in(arguments.column, "--column takes ROLE=NAME, such as observation=state")
    columns: dict[str, Any] = {role: names_in(text) for role, text in named.items()}
    if isinstance(preference, Priorities):
        columns["outcome"] = outcome_keys(preference)
    elif len(titles := columns.get("outcome", ())) > 1:
        raise ValueError(
            "An outcome of several columns needs their order of importance. In place of --column "
            f"outcome, pass --priorities {named['outcome']}."
        )
    elif titles:
        columns["outcome"] = titles[0]  # A column of labels, where a list would be endpoints.
    return columns


def _check_support(log: Transitions, policy: Policy, player: int) -> None:
    steps = Steps.of(log, player, log.discount or 0.0)
    with warnings.catch_warnings(action="ignore"):  # The estimate gives its own.
        Evidence(steps).choose({"the learnt policy": play_of(steps, policy, player)})


def _report(
    arguments: argparse.Namespace, agent: Agent, log: Transitions, has_short_rule: bool
) -> fit_report.Report:
    options = {name: vars(arguments)[name] for name in ("folds", "seed", "iterations", "player")}
    trained = train_folds(agent, log, **options)
    own = trained.score(fit_report.CONFIDENCE)
    of_rule = None
    if has_short_rule:
        with suppress(ValueError):  # The log may support the policy, but not its rule.
            of_rule = trained.score(fit_report.CONFIDENCE, partial(short_rule, depth=RULE_DEPTH))
    return fit_report.Report(own, of_rule)


def _measure(columns: dict[str, Any], agent: Agent, log: Transitions) -> str:
    """Return what a value measures, in the user's words."""
    [title] = columns.get("reward") or ["reward"]
    if log.terminated.all():
        return f"mean {title}"
    discounted = "" if agent.discount in (None, 1) else f", at discount {agent.discount:g}"
    return f"total {title} of an episode{discounted}"


def _outputs(arguments: argparse.Namespace) -> dict[str, Path]:
    log = Path(arguments.file)
    log.stat()  # A mistyped log is the first thing to report.
    beside = log.parent / f"{log.stem.removesuffix('.csv')}-policy"
    picture = Path(arguments.table or f"{beside}.csv").with_suffix(".png")
    return output_paths(
        {"--save": arguments.save, "--table": arguments.table, "--plot": arguments.plot},
        {"--save": f"{beside}.ssbrl", "--table": f"{beside}.csv", "--plot": picture},
        {"the log itself": log, "the preference": arguments.preference},
    )
