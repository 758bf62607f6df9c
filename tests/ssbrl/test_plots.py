import numpy as np
import pytest

import ssbrl
from ssbrl import plots


def history_of(column, heights):
    rows = [{"steps": step, column: height} for step, height in enumerate(heights, start=1)]
    return ssbrl.History("steps", rows=rows)


@pytest.mark.parametrize("optimum", [{}, {"optimum": 0}])
@pytest.mark.parametrize(("least", "most"), [(0.021, 0.48), (3e-7, 0.2), (1e-11, 7), (0.01, 1e4)])
def test_ticks_enclose_every_curve_and_level_on_a_logarithmic_axis(least, most, optimum):
    ax = plots.new_figure().subplots()
    history_of("loss", [most / 5, least]).plot(ax=ax, references={"uniform": most} | optimum)
    history_of("loss", [most / 4, most / 5]).plot(ax=ax)  # It must not cut off the first.
    (bottom, top), ticks = ax.get_ylim(), ax.get_yticks()
    assert ax.get_yscale() != "linear" and 4 <= len(ticks) <= 13
    assert bottom < ticks[0] and ticks[ticks > 0][0] <= least and most <= ticks[-1] < top


def test_an_axis_says_what_a_value_is():
    def survival(seed):
        return np.sqrt(seed)

    swept, learnt = plots.new_figure().subplots(2)
    ssbrl.sweep(survival, seeds=3).plot(ax=swept)
    history_of("value", [1, 2]).plot(ax=learnt)
    assert "survival" in swept.get_xlabel() and "return" in learnt.get_ylabel()
