"""Learn a policy from a log of transitions, save it, and write it as a table.

The log is CSV with one transition a row, in the columns observation, action, reward and
next_observation. It may also have terminated and, for a zero-sum game, opponent_action.
States and actions may be names.

examples:
  ssbrl fit log.csv
  ssbrl fit log.csv --discount 0.99 --column observation=state --column terminated=done
  ssbrl fit cart.csv --agent lspi --features rbf --column observation=x,speed
"""

import argparse
import inspect
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Element
from ssbrl.cli.learner import agent_class, agent_names, build_agent
from ssbrl.cli.outputs import distinct_outputs
from ssbrl.cli.text import print_table, shown
from ssbrl.data import Transitions
from ssbrl.features import FourierFeatures, PolynomialFeatures, RBFFeatures
from ssbrl.files import save
from ssbrl.io.archive import replacing
from ssbrl.io.tables import write_table
from ssbrl.policies import CategoricalPolicy, TabularPolicy
from ssbrl.spaces import Index, is_finite
from ssbrl.training import train
from ssbrl.training.batch import BatchAgent
from ssbrl.training.registry import AGENTS

FEATURES: dict[str, Any] = {
    "polynomial": PolynomialFeatures,
    "rbf": RBFFeatures,
    "fourier": FourierFeatures,
}
HEADER = ("observation", "action", "probability", "times_logged")
PREVIEW = 12


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="the log")
    add(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="a column that has another name, such as observation=state; observation=x,y makes "
        "a vector; may be repeated",
    )
    add("--discount", type=float, default=0.95, help="from 0 to 1 (default: 0.95)")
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
    add("--seed", type=int, default=0, help="(default: 0)")
    add("--save", metavar="FILE", help="the policy (default: beside LOG.csv, LOG-policy.ssbrl)")
    add("--table", metavar="FILE", help="the table (default: beside LOG.csv, LOG-policy.csv)")


def run(arguments: argparse.Namespace) -> None:
    policy_path, table_path = _outputs(arguments)
    columns = dict(map(_column, arguments.column))
    log = Transitions.read(arguments.file, columns=columns)
    agent = _agent(arguments, log)
    print(f"Read {log}.")
    if is_finite(log.observation_space):
        print(log.coverage())
    history = train(agent, log, iterations=arguments.iterations, seed=arguments.seed)
    policy = agent.opponent_policy if arguments.player else agent.policy
    save(policy, policy_path)
    rows = _rows(policy, log, arguments.player)
    with replacing(table_path) as file:
        write_table(file, HEADER, rows)

    print(
        f"\n{type(agent).__name__} at discount {arguments.discount:g}: {history.status} at "
        f"iteration {history[-1]['iterations']}.\n"
    )
    print_table(HEADER, [[shown(state), shown(act), *rest] for state, act, *rest in rows[:PREVIEW]])
    if len(rows) > PREVIEW:
        print(f"and {len(rows) - PREVIEW:,} more rows")
    print(f"\nSaved the policy to {policy_path}, and wrote its table to {table_path}.")


def _outputs(arguments: argparse.Namespace) -> list[Path]:
    log = Path(arguments.file)
    log.stat()  # A mistyped log is the first thing to report.
    beside = log.parent / f"{log.stem}-policy"
    outputs = {
        "--save": arguments.save or f"{beside}.ssbrl",
        "--table": arguments.table or f"{beside}.csv",
    }
    return distinct_outputs(outputs, {"the log itself": log})


def _column(text: str) -> tuple[str, list[str]]:
    role, equals, names = text.partition("=")
    if not equals:
        raise ValueError(f"--column takes ROLE=NAME, such as observation=state, but got {text!r}.")
    return role.strip(), names.split(",") if names else []


def _agent(arguments: argparse.Namespace, log: Transitions) -> Any:
    if arguments.player and log.opponent_space is None:
        raise ValueError("--player 1 needs a game, but the log has no column opponent_action.")
    settings = {"unseen": arguments.unseen} if arguments.unseen else {}
    log.discount = checks.number("discount", arguments.discount, low=0, high=1)
    if "discount" in inspect.signature(arguments.agent).parameters:
        settings["discount"] = log.discount
    if arguments.features:
        settings["features"] = FEATURES[arguments.features]()
    elif not is_finite(log.observation_space) and arguments.agent in AGENTS.values():
        raise ValueError(
            "The observations are continuous, since some are not whole numbers. Bin them, or "
            "pass --agent lspi --features rbf."
        )
    return build_agent(arguments.agent, log, settings)


def _rows(policy: CategoricalPolicy, log: Transitions, player: int) -> list[list[object]]:
    """Return a row for each action that the policy may take in each state of the log."""
    actions = Index(policy.action_space)
    taken = log.reply_numbers if player else log.action_numbers
    seen = np.concatenate([log.state_numbers, log.next_state_numbers[~log.terminated]])
    states, numbers = np.unique(seen, axis=0, return_inverse=True)
    counts = Counter(zip(numbers.ravel()[: len(log)].tolist(), taken.tolist(), strict=True))
    if isinstance(policy, TabularPolicy):
        chances = policy.probabilities[states]
        labels = Index(log.observation_space).elements(states)
    else:
        chances, labels = policy.distribution(states), states
    chances, labels = chances.round(6), [_state_name(label) for label in labels.tolist()]
    return [
        [labels[state], actions.element(action), chances.item(state, action), counts[state, action]]
        for state, action in np.argwhere(chances > 0).tolist()
    ]


def _state_name(label: Element) -> Element:
    if not isinstance(label, list | tuple):
        return label
    return label[0] if len(label) == 1 else f"({', '.join(map(str, label))})"
