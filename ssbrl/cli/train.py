"""Train an agent on an env, save it, and draw its learning curve.

Without --agent, a game gets ModelBasedMinimax if its states fit a table, and otherwise DeepMinimax.
Outcomes get SSBQLearning and rewards QLearning, or a model-based learner if --steps are few.

examples:
  ssbrl train Millionaire
  ssbrl train RaceAgainstTheClock --agent ModelBasedSSB
  ssbrl train GarnetMG --agent LSPI --steps 400 --features 160 --option hedge=false
  ssbrl train pettingzoo:tictactoe_v3 --steps 1e5
  ssbrl train openspiel:connect_four --steps 2e5 --rounds 10
  ssbrl train FrozenLake-v1 --agent QLearning --steps 1e6 --checkpoint lake.ssbrl
  ssbrl train GarnetMG --agent my_module:MyLearner
"""

import argparse
import inspect
import time
from pathlib import Path
from typing import Any

import numpy as np

from ssbrl import checks, plots
from ssbrl.aliases import Env
from ssbrl.cli.learner import FEATURES, agent_class, agent_names, build_agent, takes
from ssbrl.cli.options import add_pairs
from ssbrl.cli.outputs import output_paths, unused
from ssbrl.cli.problem import add_env_arguments, assignments, make_env
from ssbrl.cli.reports import print_estimates, print_report
from ssbrl.errors import NoModelError
from ssbrl.features import GaussianFeatures
from ssbrl.files import load, save
from ssbrl.interaction.signature import signature_of
from ssbrl.metrics.references import UNIFORM, optimal_policy
from ssbrl.models import model_of
from ssbrl.preferences import Preference, Priorities
from ssbrl.rivals import FEWEST_STEPS
from ssbrl.spaces import is_finite
from ssbrl.training import Agent, History, train
from ssbrl.training.batch import BatchAgent
from ssbrl.training.history import headline
from ssbrl.training.registry import AGENTS
from ssbrl.training.run import is_measurable

# By default a rival gets as many steps as the agent, up to this many.
MOST_RIVAL_STEPS = 50_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_env_arguments(parser)
    add = parser.add_argument
    add(
        "--agent",
        type=agent_class,
        help=f"{agent_names(Agent)} (default: one that suits the env and the steps)",
    )
    add_pairs(parser, "--option", "NAME=VALUE", "an argument for the agent, such as epsilon=0.05")
    add("--steps", type=float, help="transitions to play, such as 1e6 (default: the agent's own)")
    add(
        "--iterations",
        type=int,
        help="for an agent that learns from a log (default: until it settles)",
    )
    add("--rounds", type=int, default=1, help="of self-play, for such an agent (default: 1)")
    kinds = f"{', '.join(FEATURES)}, or a number of random Gaussian ones"
    add("--features", help=f"for LSPI or BRMPI: {kinds} (default: one-hot)")
    add(
        "--challenge",
        type=float,
        metavar="STEPS",
        help="without a model, train a rival for this long to see how beatable the policy is; 0 "
        f"skips it (default: --steps, up to {MOST_RIVAL_STEPS:,})",
    )
    add("--seed", type=int, default=0, help="default: 0")
    add("--save", metavar="FILE", help="where to save the agent (default: ENV-AGENT.ssbrl)")
    add("--plot", metavar="FILE", help="where to draw the curve (default: ENV-AGENT.png)")
    add("--checkpoint", metavar="FILE", help="keep the run here, and resume it if it exists")


def run(arguments: argparse.Namespace) -> None:
    env = make_env(arguments)
    kind = arguments.agent or _default_agent(env, arguments)
    name, agent = kind.__name__, build_agent(kind, env, _options(kind, arguments))
    title = env.spec.name if env.spec else "env"
    stem = f"{title}-{name}".lower()
    paths = output_paths(
        {"--save": arguments.save, "--plot": arguments.plot},
        {"--save": f"{stem}.ssbrl", "--plot": f"{stem}.png"},
        {"the checkpoint": arguments.checkpoint},
    )
    saved, picture = paths["--save"], paths["--plot"]

    steps = kind.default_steps if arguments.steps is None else arguments.steps
    rival_steps = _rival_steps(arguments.challenge, steps)
    print(f"Training {name} on {title} for {steps:,.0f} steps.", flush=True)
    began = time.perf_counter()
    budget: Any = {"steps": steps, "iterations": arguments.iterations, "rounds": arguments.rounds}
    history = train(agent, env, **budget, seed=arguments.seed, checkpoint=arguments.checkpoint)
    if history.status == "interrupted":
        [saved] = unused([saved])  # Part of a run must not replace a whole one.
        save(agent, saved)
        print(f"Saved the agent, as far as it has got, to {saved}.")
        raise KeyboardInterrupt
    save(agent, saved)
    print(f"{_ending(history)} in {time.perf_counter() - began:.1f} s.\n")

    references = _report(env, agent, arguments.seed, rival_steps)
    print(f"\nSaved the agent to {saved}.")
    if history.rows:
        _draw(history, references, f"{name} on {title}", picture)
        print(f"Drew the learning curve in {picture}.")


def _draw(history: History, lines: dict[str, dict[str, float]], title: str, path: Path) -> None:
    """Draw the best measure, under any other that has a reference line to be read against."""
    others = [name for name in lines if name in history.columns and np.nansum(history[name])]
    columns = list(dict.fromkeys([*others, headline(history.columns)]))
    figure = plots.new_figure()
    for ax, column in zip(figure.subplots(len(columns), squeeze=False).flat, columns, strict=True):
        history.plot(ax=ax, column=column, references=lines.get(column))
    figure.axes[0].set_title(plots.literal(title), loc="left", fontsize=11)
    plots.save_figure(figure, path)


def _default_agent(env: Env, arguments: argparse.Namespace) -> type[Agent]:
    """Return a checkpoint's learner, or else the best suited of those that take the options."""
    if arguments.checkpoint and Path(arguments.checkpoint).exists():
        return type(load(arguments.checkpoint))
    suited = [AGENTS[name] for name in _suited(env, arguments)]
    return next((x for x in suited if takes(x, _options(x, arguments))), suited[0])


def _suited(env: Env, arguments: argparse.Namespace) -> list[str]:
    signature, steps, rounds = signature_of(env), arguments.steps, arguments.rounds
    is_game = signature.opponent_space is not None
    is_countable = is_finite(signature.tabular().observation_space)
    if is_countable and (is_game or rounds > 1):
        return ["ModelBasedMinimax", "LSPI"]
    if isinstance(signature.preference, Preference):
        model_free, model_based = "SSBQLearning", "ModelBasedSSB"
    elif isinstance(signature.preference, Priorities) and is_countable:
        return ["ModelBasedSSB"]
    elif signature.preference is not None:
        return ["DeepSSB"]
    elif is_game or rounds > 1:
        return ["DeepMinimax"]
    elif arguments.discount is None and signature.discount is None:
        return ["QLearning"]
    else:
        model_free, model_based = "QLearning", "ModelBasedMinimax"
    # A model-free learner is the faster for each step, but needs far more of them.
    is_short = steps is not None and steps < AGENTS[model_free].default_steps
    return [model_based, model_free] if is_short and is_countable else [model_free]


def _options(kind: type[Agent], arguments: argparse.Namespace) -> dict[str, Any]:
    options = assignments("--option", arguments.option)
    if arguments.discount is not None:
        options["discount"] = arguments.discount
    if arguments.features is not None:
        options["features"] = _features(arguments.features, arguments.seed)
    if kind not in AGENTS.values() and "seed" in inspect.signature(kind).parameters:
        options.setdefault("seed", arguments.seed)  # Its constructor may draw.
    return options


def _features(text: str, seed: int) -> Any:
    if text.isdecimal():
        return GaussianFeatures(int(text), seed=seed)
    return FEATURES[checks.one_of("--features, if not a number,", text, FEATURES)]()


def _ending(history: History) -> str:
    if history.unit != "steps":
        return f"{history.status.capitalize()} after {len(history)} {history.unit}"
    return history.status.capitalize() + (" on the compiled path" if history.compiled else "")


def _rival_steps(asked: float | None, steps: float) -> int:
    if asked is None:
        return max(min(checks.whole_number("steps", steps), MOST_RIVAL_STEPS), FEWEST_STEPS)
    return checks.whole_number("--challenge, unless 0,", asked, least=FEWEST_STEPS) if asked else 0


def _report(env: Env, agent: Agent, seed: int, rival_steps: int) -> dict[str, dict[str, float]]:
    """Print the report. Return the reference lines that it had to play for, by column."""
    has_outcomes = isinstance(signature_of(env).preference, Preference)
    judged_by_reward = isinstance(agent, BatchAgent) or not has_outcomes
    try:
        model = model_of(env, discount=agent.discount if judged_by_reward else None)
    except NoModelError:
        model = None
    if model is None or not is_measurable(agent.policy):
        return {"mean_return": {UNIFORM: print_estimates(env, agent.policy, seed, rival_steps)}}
    print_report(model, {"learnt": agent.policy, "exact optimum": optimal_policy(model)})
    return {}
