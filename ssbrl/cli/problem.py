"""The arguments that name an env, and the report that sets policies side by side on it."""

import argparse
import ast
from typing import Any

import gymnasium as gym

from ssbrl.cli.text import print_table
from ssbrl.metrics import exploitability, outcome_distribution, policy_error
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.policies.players import strategies
from ssbrl.solvers import solve
from ssbrl.solvers.responses import Responder


def built_in_names() -> list[str]:
    return [spec.name for spec in gym.registry.values() if spec.namespace == "ssbrl"]


def add_env_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "env",
        help=f"{', '.join(built_in_names())}, or any Gymnasium id (module:Id imports module first)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an argument for the env, such as states=200; may be repeated",
    )
    parser.add_argument(
        "--discount", type=float, help="maximise the discounted reward (default: the env's own)"
    )


def make_env(arguments: argparse.Namespace) -> gym.Env[Any, Any]:
    short = arguments.env.lower().removeprefix("ssbrl/").removesuffix("-v0")
    names = {name.lower(): f"ssbrl/{name}-v0" for name in built_in_names()}
    try:
        return gym.make(names.get(short, arguments.env), **assignments("--set", arguments.set))
    except gym.error.UnregisteredEnv as error:
        raise ValueError(
            f"Unknown env {arguments.env!r}. {str(error).strip()} Choose "
            f"{', '.join(built_in_names())}, or a registered Gymnasium id."
        ) from None
    except TypeError as error:
        raise ValueError(f"{arguments.env} does not take those --set arguments: {error}") from None


def print_report(model: OutcomeMDP | MarkovGame, policies: dict[str, Any]) -> None:
    """Print exact measures of some policies, beside the baselines that suit the model."""
    if isinstance(model, MarkovGame):
        policies = policies | {"uniform": None}
        rows: list[list[Any]] = [
            [name, policy_error(model, p), exploitability(model, p)] for name, p in policies.items()
        ]
        print_table(["policy", "policy error", "exploitability"], rows)
        print("\nBoth are 0 for an optimal policy. Policy error is |Q* - Q| / |Q*|.")
        return
    has_rewards = bool(model.rewards.any())
    baseline = {"best expected reward": solve(model.as_mdp()).policy} if has_rewards else {}
    policies = policies | (baseline or {"uniform": None})
    chances = [outcome_distribution(model, policy).tolist() for policy in policies.values()]
    labelled = zip(model.preference.labels, *chances, strict=True)
    rows = [[str(label), *shares] for label, *shares in labelled if max(shares) >= 5e-5]
    rows.append([""] * (1 + len(policies)))
    if has_rewards:
        rows.append(["mean reward", *(f"{_mean_reward(model, p):.2f}" for p in policies.values())])
    rows.append(["exploitability", *(exploitability(model, p) for p in policies.values())])
    print_table(["outcome", *policies], rows)
    print("\nExploitability is the margin by which the best rival beats a policy: 0 is unbeatable.")


def _mean_reward(model: OutcomeMDP, policy: Any) -> float:
    responder = Responder(model)
    return sum(
        weight
        * float(responder.flow(table)[: model.n_states] @ (table * model.rewards).sum(axis=1))
        for weight, table in strategies(model, policy, 0)
    )


def assignments(flag: str, texts: list[str]) -> dict[str, Any]:
    """Return NAME=VALUE pairs as arguments. A value is a Python literal, or else text."""
    arguments = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"{flag} takes NAME=VALUE, but got {text!r}.")
        try:
            arguments[name] = ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
        except (SyntaxError, ValueError):
            arguments[name] = value
    return arguments
