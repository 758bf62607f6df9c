"""Figure 1 and Table 2 of Gilbert et al. (2016): SSB Q-learning on four domains."""

from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np

from ssbrl import plots
from ssbrl.agents.model_based_ssb import ModelBasedSSB
from ssbrl.agents.q_learning import QLearning
from ssbrl.agents.ssb_q_learning import SSBQLearning
from ssbrl.aliases import Env, Floats
from ssbrl.experiments.output import Runner, draw_means, write_csv
from ssbrl.metrics import exploitability, outcome_distribution
from ssbrl.training import Agent, train
from ssbrl.training.run import Row

RUNS, STEPS, EPSILON = 20, 10**7, 0.1
DOMAINS = {
    "dice": "ssbrl/GardnerDice-v0",
    "Millionaire": "ssbrl/Millionaire-v0",
    "grid": "ssbrl/IntransitiveGrid-v0",
    "race": "ssbrl/RaceAgainstTheClock-v0",
}
TITLES = ("Gardner dice", "Millionaire", "Intransitive grid", "Race (reconstructed)")
GREEDY, REAL = "SSB Q-learning, greedy episodes", "SSB Q-learning, all episodes"
MODEL_BASED, UNIFORM = "ModelBasedSSB", "uniform policy"
STYLES = {
    GREEDY: {"color": plots.BLUE},
    REAL: {"color": plots.ORANGE},
    MODEL_BASED: {"color": plots.GREEN},
    UNIFORM: {"color": plots.GREY, "linestyle": ":"},
}
# The paper's Table 2, by elimination penalty. SSB Q-learning has none.
PUBLISHED = {
    None: (0.41, 5.29, np.nan, np.nan),
    10: (0.48, 4.34, 0.37, 0.64),
    25: (0.31, 7.14, 0.48, 0.66),
    40: (0.26, 9.09, 0.54, 0.66),
}
MEASURES = ("eliminated", "mean time", "SSB wins", "SSB wins or ties")
COLUMNS = ["learner", *MEASURES, *(f"{name} (paper)" for name in MEASURES)]


def losses(seed: int, domain: str, budget: int) -> list[Row]:
    """Return each learner's exact loss at steps that are evenly spaced on a logarithmic axis."""
    env = gym.make(DOMAINS[domain])
    uniform, rows = exploitability(env, None), []
    agent = SSBQLearning(env, epsilon=EPSILON)
    for steps in _stages(agent, env, budget, seed):
        greedy, real = (exploitability(env, p) for p in (agent.frequencies, agent.real_frequencies))
        rows.append({"steps": steps, GREEDY: greedy, REAL: real, UNIFORM: uniform})
    rival = ModelBasedSSB(env)
    for row, _ in zip(rows, _stages(rival, env, budget // 10, seed), strict=False):
        row[MODEL_BASED] = exploitability(env, rival.policy)
    return rows


def race(seed: int, budget: int) -> list[Row]:
    """Return Table 2's rows for one run of each learner."""
    rows = []
    for penalty, published in PUBLISHED.items():
        env = gym.make(DOMAINS["race"], elimination_penalty=penalty or 0)
        agent = SSBQLearning(env) if penalty is None else QLearning(env)
        train(agent, env, steps=budget, seed=seed, eval_every=budget, progress=False)
        p = outcome_distribution(env, agent.policy)
        if penalty is None:
            name, ssb, win, tie = "SSB Q-learning", p, np.nan, np.nan
        else:
            name = f"Q-learning, penalty {penalty}"
            win, tie, _ = env.get_wrapper_attr("preference").odds(ssb, p)
        found = p[-1], np.average(np.arange(len(p) - 1), weights=p[:-1]), win, win + tie
        rows.append(dict(zip(COLUMNS, (name, *found, *published), strict=True)))
    return rows


def reproduce(folder: Path, run: Runner, *, quick: bool) -> list[list[str]]:
    """Write Figure 1, Table 2 and their data. Return the table, with the paper's in brackets."""
    import pandas as pd

    seeds, budget = (2, 10_000) if quick else (RUNS, STEPS)
    result = run(losses, {"domain": list(DOMAINS), "budget": budget}, seeds)
    curves = pd.concat(result.summary(column=name).assign(curve=name) for name in STYLES)
    write_csv(curves.drop(columns="budget"), folder / "gilbert2016-losses.csv")
    trace = pd.DataFrame(_dice_trace(budget))
    write_csv(trace, folder / "gilbert2016-dice.csv")

    picture = plots.new_figure(size=(11, 11))
    triangle, values, *panels = picture.subplots(3, 2).flat
    _draw_triangle(triangle, trace[["A", "B", "C"]].to_numpy())
    for die, colour in zip("ABC", (plots.PURPLE, plots.SKY, plots.RED), strict=True):
        plots.curve(
            values, trace["steps"], trace[f"Q({die})"], f"die {die}", color=colour, linewidth=0.7
        )
    plots.finish(values, "steps", "Q", title="(b) Gardner dice: Q-values of one run")
    values.set_ylim(-0.2, 0.2)
    for ax, letter, domain, title in zip(panels, "cdef", DOMAINS, TITLES, strict=True):
        draw_means(ax, curves[curves["domain"] == domain], "curve", "steps", STYLES)
        ax.set(xscale="log", yscale="log", ylim=(3e-4, 1))
        plots.finish(ax, "steps", "loss", title=f"({letter}) {title}", legend=False)
    plots.shared_legend(picture)
    plots.save_figure(picture, folder / "gilbert2016-figure1.png")

    runs = run(race, {"budget": budget}, seeds).to_frame()[COLUMNS]
    table = runs.groupby("learner", sort=False, as_index=False).mean()
    write_csv(table, folder / "gilbert2016-table2.csv")
    records = table.to_dict("records")
    rows = [[row["learner"], *(_beside_paper(row, name) for name in MEASURES)] for row in records]
    return [["reconstructed race (the paper's figure)", *MEASURES], *rows]


def _beside_paper(row: Row, name: str) -> str:
    return "" if np.isnan(row[name]) else f"{row[name]:.2f} ({row[f'{name} (paper)']:.2f})"


def _stages(agent: Agent, env: Env, budget: int, seed: int) -> Iterator[int]:
    """Train from 100 steps to the budget, and yield the steps so far four times a decade."""
    done = 0
    for quarter in range(8, round(4 * np.log10(budget)) + 1):
        more = round(10 ** (quarter / 4)) - done
        train(agent, env, steps=more, eval_every=more, seed=None if done else seed, progress=False)
        yield (done := done + more)


def _dice_trace(budget: int) -> list[Row]:
    """Return how often each die has been thrown, and its Q-value, along one run."""

    def note(agent: SSBQLearning, row: Row) -> None:
        # Faces 1 and 4 are on A alone, 3 and 6 on B, and 2 and 5 on C.
        thrown = agent.real_frequencies.reshape(2, 3).sum(axis=0)[[0, 2, 1]]
        for die, share, q in zip("ABC", thrown, (agent.q[0, 0], *agent.q[1]), strict=True):
            row |= {die: share, f"Q({die})": q}

    env = gym.make(DOMAINS["dice"])
    agent, every = SSBQLearning(env, epsilon=EPSILON), max(budget // 2_000, 100)
    return train(
        agent, env, steps=budget, seed=0, eval_every=every, callbacks=note, progress=False
    ).rows


def _draw_triangle(ax: "plots.Axes", shares: Floats) -> None:
    corners = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
    optimum = np.array([3, 3, 7]) / 13
    explored = (1 - EPSILON) * optimum + EPSILON * np.array([0.5, 0.25, 0.25])
    ax.fill(*corners.T, facecolor="none", edgecolor=plots.GREY)
    ax.plot(*(shares @ corners).T, color=plots.BLUE, linewidth=0.8)
    ax.plot(*optimum @ corners, "o", color=plots.GREEN, label="optimum")
    ax.plot(*explored @ corners, "o", color=plots.RED, label="optimum with exploration")
    for die, (x, y) in zip("ABC", corners + 0.1 * (corners - corners.mean(axis=0)), strict=True):
        plots.label(ax, x, y, die, fontsize=11)
    plots.finish(ax, "", "", title="(a) Gardner dice: share of each die in one run")
    ax.set(aspect="equal", xlim=(-0.1, 1.45), ylim=(-0.08, 0.98))
    ax.set_axis_off()
