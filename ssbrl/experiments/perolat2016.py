"""Figures 1 to 3 of Pérolat et al. (2016): batch learners on random MDPs and games."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym

from ssbrl import plots
from ssbrl.agents.brmpi import BRMPI
from ssbrl.agents.lspi import LSPI
from ssbrl.agents.model_based_minimax import ModelBasedMinimax
from ssbrl.data import sample
from ssbrl.experiments.output import Runner, draw_means, write_csv
from ssbrl.experiments.results import SweepResult
from ssbrl.features import GaussianFeatures
from ssbrl.metrics import policy_error
from ssbrl.training import Agent, train
from ssbrl.training.run import Row

if TYPE_CHECKING:
    import pandas as pd

GARNETS, ITERATIONS, FEATURES = 50, 30, 160


class Setting(NamedTuple):
    title: str
    env: str
    arguments: Row
    samples: int


# The paper does not say which kind of Garnet its games are, and on Figure 2 it matters.
FIGURES = {
    "1": Setting("Figure 1: MDPs", "ssbrl/GarnetMDP-v0", {}, 400),
    "2": Setting("Figure 2: games, branching 1", "ssbrl/GarnetMG-v0", {"branching": 1}, 200),
    "2, kind 2": Setting(
        "Figure 2 on Garnets of kind 2", "ssbrl/GarnetMG-v0", {"branching": 1, "kind": 2}, 200
    ),
    "3": Setting("Figure 3: games, branching 4", "ssbrl/GarnetMG-v0", {}, 400),
}
TABULAR, UNIFORM = "ModelBasedMinimax (no features)", "uniform policy"
AS_PUBLISHED: dict[str, Any] = {"ridge": 0, "hedge": False}
LEARNERS: dict[str, Callable[..., Any]] = {
    "Newton-LSPI": partial(LSPI, softened=False, **AS_PUBLISHED),
    "softened LSPI": partial(LSPI, **AS_PUBLISHED),
    "BRMPI": partial(BRMPI, softened=False, **AS_PUBLISHED),
    "softened BRMPI": partial(BRMPI, **AS_PUBLISHED),
    TABULAR: ModelBasedMinimax,
}
STYLES = {
    "Newton-LSPI": {"color": plots.BLUE, "linestyle": "--"},
    "softened LSPI": {"color": plots.BLUE},
    "BRMPI": {"color": plots.ORANGE, "linestyle": "--"},
    "softened BRMPI": {"color": plots.ORANGE},
    TABULAR: {"color": plots.GREEN},
    UNIFORM: {"color": plots.GREY, "linestyle": ":"},
}


def errors(seed: int, figure: str, learner: Any, budget: int) -> list[Row]:
    """Return a learner's error at each iteration. The seed fixes Garnet, features and samples.

    learner: a name in STYLES, or a function that builds a linear agent.
    """
    setting = FIGURES[figure]
    env = gym.make(setting.env, instance=seed, **setting.arguments)
    found = [policy_error(env, None)] if learner == UNIFORM else []

    def measure(agent: Agent, _: Row) -> None:
        found.append(policy_error(env, agent.policy))

    if learner != UNIFORM:
        features = GaussianFeatures(FEATURES, seed=seed)
        options = {"unseen": "allow"} if learner == TABULAR else {"features": features}
        agent = LEARNERS.get(learner, learner)(env, **options)
        log = sample(env, setting.samples, seed=seed)
        train(agent, log, iterations=budget, seed=seed, progress=False, callbacks=measure)
    # A run that has converged or stalled keeps its last policy.
    found += found[-1:] * (budget - len(found))
    return [{"iterations": k, "policy_error": error} for k, error in enumerate(found, start=1)]


def scores(result: SweepResult) -> "pd.DataFrame":
    """Return each run's mean `error` over its last 10 iterations, and mean `change` over all."""
    runs = result.to_frame().groupby(["learner", "figure", "seed"], sort=False)["policy_error"]
    return runs.agg(
        error=lambda run: run.tail(10).mean(), change=lambda run: run.diff().abs().mean()
    )


def reproduce(folder: Path, run: Runner, *, quick: bool) -> list[list[str]]:
    """Write the figures and their data. Return a table of errors over the last 10 iterations."""
    garnets, budget = (2, 4) if quick else (GARNETS, ITERATIONS)
    settings = {"figure": list(FIGURES), "learner": list(STYLES), "budget": budget}
    result = run(errors, settings, garnets)
    curves = result.summary().drop(columns="budget")
    write_csv(curves, folder / "perolat2016-figures.csv")

    picture = plots.new_figure(size=(11, 8))
    for ax, (figure, setting) in zip(picture.subplots(2, 2).flat, FIGURES.items(), strict=True):
        draw_means(ax, curves[curves["figure"] == figure], "learner", "iterations", STYLES)
        plots.finish(ax, "iteration", "policy error", title=setting.title, legend=False)
    plots.shared_legend(picture)
    plots.save_figure(picture, folder / "perolat2016-figures.png")

    table = scores(result).groupby(["learner", "figure"], sort=False).mean()
    write_csv(table.reset_index(), folder / "perolat2016-errors.csv")
    rows = [
        [learner, *("{:.2f} ({:.3f})".format(*table.loc[learner, figure]) for figure in FIGURES)]
        for learner in STYLES
    ]
    return [["final error (change per iteration)", *(f"Figure {name}" for name in FIGURES)], *rows]
