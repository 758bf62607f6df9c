"""Solve an env exactly from its model.

examples:
  ssbrl solve Millionaire
  ssbrl solve GarnetMG --set states=1000 --method hoffman_karp
  ssbrl solve openspiel:tic_tac_toe
  ssbrl solve FrozenLake-v1 --discount 0.99 --save lake.ssbrl
"""

import argparse

from ssbrl.cli.outputs import output_paths
from ssbrl.cli.problem import add_env_arguments, make_env
from ssbrl.cli.reports import print_report
from ssbrl.errors import NoModelError
from ssbrl.files import save
from ssbrl.metrics.references import return_within
from ssbrl.models import MarkovGame, model_of
from ssbrl.models.problems import time_limit
from ssbrl.solvers import solve
from ssbrl.solvers.dispatch import GAME_METHODS, OUTCOME_METHODS


def configure(parser: argparse.ArgumentParser) -> None:
    add_env_arguments(parser)
    parser.add_argument(
        "--method",
        help=f"for outcomes: {', '.join(OUTCOME_METHODS)}. For games and MDPs: "
        f"{', '.join(GAME_METHODS)}. The first of each is the default",
    )
    parser.add_argument(
        "--tol",
        type=float,
        help="the relative gap to reach (default: 1e-8, or what rounding allows)",
    )
    parser.add_argument("--save", metavar="FILE", help="write the optimal policy to this file")


def run(arguments: argparse.Namespace) -> None:
    path = output_paths({"--save": arguments.save}, {}, {}).get("--save")
    try:
        model = model_of(env := make_env(arguments), discount=arguments.discount)
    except NoModelError as error:
        raise ValueError(
            str(error).replace("model_of(env, discount=0.99)", "--discount 0.99")
        ) from None
    solution = solve(model, method=arguments.method, tol=arguments.tol)
    print(f"Solved {model} to a gap of {solution.gap:.1e} in {solution.iterations:,} iterations.")
    if isinstance(model, MarkovGame):
        print(f"The value at the start is {solution.value:.6f}.")
        if limit := time_limit(env):
            print(
                f"That leaves out the env's time limit of {limit:,} steps, within which the "
                f"policy's return averages {return_within(model, solution, limit):.6f}."
            )
    print()
    print_report(model, {"exact optimum": solution.policy})
    if path:
        save(solution.policy, path)
        print(f"Saved the policy to {path}.")
