"""Draw the README's picture: python docs/pictures/why.py"""

from pathlib import Path

import gymnasium as gym
import numpy as np

import ssbrl
from ssbrl import plots

model = ssbrl.model_of(gym.make("ssbrl/Millionaire-v0"))
prizes = np.array(model.preference.labels)
unbeatable = ssbrl.solve(model).outcomes
richest = ssbrl.outcome_distribution(model, ssbrl.solve(model.as_mdp()).policy)

figure = plots.new_figure(size=(9, 2.7))
left, right = figure.subplots(1, 2, width_ratios=(1.5, 1))
shown = np.flatnonzero(unbeatable + richest > 1e-6)
for shift, name, chances, colour in (
    (-0.2, "best expected prize", richest, plots.ORANGE),
    (0.2, "unbeatable", unbeatable, plots.BLUE),
):
    label = f"{name} (mean {chances @ prizes:,.0f})"
    left.bar(np.arange(len(shown)) + shift, chances[shown], 0.4, color=colour, label=label)
left.set_xticks(range(len(shown)), [f"{prize:,}" for prize in prizes[shown]])
left.yaxis.set_major_formatter("{x:.0%}")
plots.finish(left, "prize", "", title="On Millionaire, one policy earns more on average...")

names = ("unbeatable wins", "a tie", "best expected\nprize wins")
odds = model.preference.odds(unbeatable, richest)
bars = right.barh(names, odds, color=(plots.BLUE, plots.GREY, plots.ORANGE))
right.bar_label(bars, fmt="{:.0%}", padding=3)
plots.finish(right, "one game each", "", title="...and loses head to head")
right.set(xticks=[], xlim=(0, 1.2 * max(odds)))
right.invert_yaxis()
for ax in (left, right):
    ax.grid(False)
plots.save_figure(figure, Path(__file__).with_suffix(".png"))
