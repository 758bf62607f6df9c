"""Learn a policy from a log, save it, and estimate how far it beats the logged behaviour.

The log is CSV or Parquet with one step a row, in the columns observation, action, reward and
next_observation. It may also have terminated, episode, outcome, probability and, for a zero-sum
game, opponent_action. States and actions may be names.

examples:
  ssbrl fit log.csv
  ssbrl fit log.csv --discount 1 --column observation=state --column episode=patient
  ssbrl fit ward.csv --ranking died,disabled,cured
  ssbrl fit cart.csv --agent lspi --features rbf --column observation=x,speed
"""

import argparse
import csv
import inspect
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np

from ssbrl import checks
from ssbrl.agents.model_based_minimax import ModelBasedMinimax
from ssbrl.agents.model_based_ssb import ModelBasedSSB
from ssbrl.cli.departures import departures, plain_name
from ssbrl.cli.fit_report import draw_fit, print_departures, print_scores
from ssbrl.cli.learner import FEATURES, agent_class, agent_names, build_agent
from ssbrl.cli.options import add_pairs, pairs_in
from ssbrl.cli.outputs import output_paths
from ssbrl.cli.text import print_table, shown
from ssbrl.data import Transitions
from ssbrl.estimation.choices import members
from ssbrl.files import load, save
from ssbrl.io.archive import replacing
from ssbrl.io.tables import write_table
from ssbrl.metrics import CrossValidation
from ssbrl.policies import CategoricalPolicy, Policy
from ssbrl.preferences import Preference
from ssbrl.spaces import Index, is_finite
from ssbrl.training import Agent, train
from ssbrl.training.batch import BatchAgent
from ssbrl.training.registry import AGENTS
from ssbrl.training.validation import cross_validate

NEED_FINITE_OR_FEATURES = set(AGENTS.values()) - {AGENTS["DeepMinimax"]}
HEADER = ("observation", "action", "probability", "times_logged")
PREVIEW = 12
DISCOUNT = 0.95


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="the log")
    meaning = "a column with another name, as in observation=state; observation=x,y makes a vector"
    add_pairs(parser, "--column", "ROLE=NAME", meaning)
    add("--discount", type=float, help="from 0 to 1 (default: 0.95, or 1 under a preference)")
    preferences = parser.add_mutually_exclusive_group()
    preferences.add_argument(
        "--preference",
        metavar="FILE",
        help="which outcome beats which: comparisons, as for ssbrl lottery, or a saved Preference",
    )
    preferences.add_argument(
        "--ranking", metavar="WORST,...,BEST", help="a preference in which a later outcome wins"
    )
    add("--same-start", action="store_true", help="compare only episodes that began alike")
    add(
        "--agent",
        type=agent_class,
        default="model-based",
        help=f"{agent_names(BatchAgent)} (default: the model-based one)",
    )
    add("--features", choices=FEATURES, help="for lspi or brmpi (default: one for each state)")
    add(
        "--unseen",
        choices=("avoid", "allow"),
        help="what to do with an action that a state's log never shows (default: avoid)",
    )
    add("--player", type=int, choices=(0, 1), default=0, help="1 for the opponent's policy")
    add("--iterations", type=int, help="the most to run (default: 30)")
    add("--folds", type=int, default=5, help="of the estimate; 0 leaves it out (default: 5)")
    add("--seed", type=int, default=0, help="(default: 0)")
    add("--save", metavar="FILE", help="the policy (default: beside LOG.csv, LOG-policy.ssbrl)")
    add("--table", metavar="FILE", help="the table (default: beside LOG.csv, LOG-policy.csv)")
    add("--plot", metavar="FILE", help="the picture (default: beside the table, LOG-policy.png)")


def run(arguments: argparse.Namespace) -> None:
    policy_path, table_path, picture_path = _outputs(arguments)
    if arguments.folds:
        checks.whole_number("--folds, unless it is 0,", arguments.folds, least=2)
    named = pairs_in(arguments.column, "--column takes ROLE=NAME, such as observation=state")
    columns = {role: names.split(",") if names else [] for role, names in named.items()}
    log = Transitions.read(arguments.file, columns=columns, same_start=arguments.same_start)
    agent = _agent(arguments, log)
    print(f"Read {log}.")
    if is_finite(log.observation_space):
        print(log.coverage())
    history = train(agent, log, iterations=arguments.iterations, seed=arguments.seed)
    if history.status == "interrupted":
        raise KeyboardInterrupt
    policy = agent.opponent_policy if arguments.player else agent.policy
    save(policy, policy_path)
    rows = _rows(policy, log, arguments.player)
    with replacing(table_path) as file:
        write_table(file, HEADER, rows)

    aim = f"at discount {log.discount:g}" if agent.preference is None else "under the preference"
    print(
        f"\n{type(agent).__name__} {aim}: {history.status} at iteration "
        f"{history[-1]['iterations']}.\n"
    )
    print_table(HEADER, [[shown(state), shown(act), *rest] for state, act, *rest in rows[:PREVIEW]])
    if len(rows) > PREVIEW:
        print(f"and {len(rows) - PREVIEW:,} more rows")
    print(f"\nSaved the policy to {policy_path}, and wrote its table to {table_path}.")

    found = None
    if is_finite(log.observation_space):
        found = departures(log, policy, arguments.player, agent.preference)
        print_departures(found)
    if not arguments.folds:
        return
    result = _scores(arguments, agent, log)
    draw_fit(picture_path, result, found)
    print(f"\nDrew the policy beside the logged behaviour in {picture_path}.")
    if isinstance(result, str):
        print(f"\n{textwrap.fill(result, 100)}")
    else:
        print_scores(result, arguments.folds)


def _scores(arguments: argparse.Namespace, agent: Agent, log: Transitions) -> CrossValidation | str:
    options = {name: vars(arguments)[name] for name in ("folds", "seed", "iterations", "player")}
    try:
        return cross_validate(agent, log, **options)
    except ValueError as error:
        return f"Cannot estimate the policy's value. {error}"


def _outputs(arguments: argparse.Namespace) -> list[Path]:
    log = Path(arguments.file)
    log.stat()  # A mistyped log is the first thing to report.
    beside = log.parent / f"{log.stem}-policy"
    picture = Path(arguments.table or f"{beside}.csv").with_suffix(".png")
    paths = output_paths(
        {"--save": arguments.save, "--table": arguments.table, "--plot": arguments.plot},
        {"--save": f"{beside}.ssbrl", "--table": f"{beside}.csv", "--plot": picture},
        {"the log itself": log, "the preference": arguments.preference},
        filled=HEADER,
    )
    return [paths[option] for option in ("--save", "--table", "--plot")]


def _agent(arguments: argparse.Namespace, log: Transitions) -> Agent:
    if arguments.player and log.opponent_space is None:
        raise ValueError("--player 1 needs a game, but the log has no column opponent_action.")
    kind, preference = arguments.agent, _preference(arguments, log)
    settings: dict[str, object] = {"unseen": arguments.unseen} if arguments.unseen else {}
    discount = DISCOUNT if preference is None else 1
    vars(log)["discount"] = discount if arguments.discount is None else arguments.discount
    if preference is not None:
        kind = ModelBasedSSB if kind is ModelBasedMinimax else kind
        settings["preference"] = preference
    if "discount" in inspect.signature(kind).parameters:
        settings["discount"] = log.discount
    if arguments.features:
        settings["features"] = FEATURES[arguments.features]()
    elif not is_finite(log.observation_space) and kind in NEED_FINITE_OR_FEATURES:
        raise ValueError(
            "The observations are continuous, since some are not whole numbers. Bin them, or "
            "pass --agent lspi --features rbf."
        )
    return build_agent(kind, log, settings)


def _preference(arguments: argparse.Namespace, log: Transitions) -> Preference | None:
    if not (arguments.preference or arguments.ranking):
        if log.same_start:
            raise ValueError("--same-start is for a preference. Pass --ranking or --preference.")
        if log.outcome_labels and not log.rewards.any():
            raise ValueError(
                f"The log has no rewards, so say which of its outcomes is better: "
                f"{checks.listing(log.outcome_labels)}. Pass --ranking WORST,...,BEST or "
                "--preference FILE."
            )
        return None
    if not log.outcome_labels:
        raise ValueError(
            "A preference needs a log with outcomes. Name their column: --column outcome=NAME."
        )
    if arguments.ranking:
        labels = [label.strip() for label in next(csv.reader([arguments.ranking]))]
        return Preference.dominance(range(len(labels)), labels=labels)
    if Path(arguments.preference).suffix != ".ssbrl":
        return Preference.read(arguments.preference)
    if not isinstance(saved := load(arguments.preference), Preference):
        raise ValueError(f"{arguments.preference} holds a {type(saved).__name__}, no Preference.")
    return saved


def _rows(policy: Policy, log: Transitions, player: int) -> list[list[object]]:
    """Return a row for each action that the policy may take in each state of the log."""
    mixture = members(log, policy, player)
    actions = Index(mixture[0][1].action_space)
    taken = log.reply_numbers if player else log.action_numbers
    seen = np.concatenate([log.state_numbers, log.next_state_numbers[~log.terminated]])
    states, numbers = np.unique(seen, axis=0, return_inverse=True)
    counts = Counter(zip(numbers.ravel()[: len(log)].tolist(), taken.tolist(), strict=True))
    is_listed = is_finite(log.observation_space)
    labels = Index(log.observation_space).elements(states) if is_listed else states
    chances = np.zeros((len(states), actions.size))
    for share, member in mixture:
        if not isinstance(member, CategoricalPolicy):
            raise ValueError("The policy is saved, but gives no probabilities to put in a table.")
        chances += share * member.distribution(labels)
    chances, labels = chances.round(6), [plain_name(label) for label in labels.tolist()]
    return [
        [labels[state], actions.element(action), chances.item(state, action), counts[state, action]]
        for state, action in np.argwhere(chances > 0).tolist()
    ]
