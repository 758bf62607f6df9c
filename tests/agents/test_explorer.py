"""The rules of ModelBasedSSB, on cases worked by hand."""

import numpy as np
import pytest

import ssbrl
from ssbrl.agents.online.explorer import (
    count_step,
    new_explorer,
    optimistic_action,
    set_payoffs,
    with_spare_edges,
)


def explored(*endings):
    """One state, whose action a has reached the outcomes endings[a]."""
    explorer = with_spare_edges(new_explorer(np.ones((1, len(endings)), bool), 2))
    for action, outcomes in enumerate(endings):
        for outcome in outcomes:
            count_step(explorer, 0, action, 1 + outcome, True)
    return explorer


@pytest.mark.parametrize("step_cost", [0, 0.25])
def test_the_optimistic_value(step_cost):
    set_payoffs(explorer := explored([0, 0, 0, 1]), [0], np.array([[-1.0, 1.0]]), step_cost)
    q = (4 * (-0.5 + np.sqrt(0.75 / 4)) + 1) / 5
    assert explorer.values[0] == pytest.approx(q - step_cost * (q + 1))


def test_an_action_that_had_bad_luck_is_tried_again_as_its_state_is():
    # Its q is -0.5 against 1, and the bonuses are 0.2 sqrt(n + 3) times 1/3 and 1/n.
    for tries, expected in [(400, 0), (600, 1)]:
        set_payoffs(explorer := explored([1] * tries, [0] * 3), [0], np.array([[-1.0, 1.0]]), 0)
        assert optimistic_action(explorer, 0, 0.0) == expected


@pytest.mark.parametrize(("wins", "expected"), [(1, 0), (3, 1)])
def test_a_lucky_few_tries_count_for_less_than_many(wins, expected):
    # With half a try lost, 80 wins in 100 are worth .796, one in one .667, and three in three .857.
    model = ssbrl.OutcomeMDP([[[0, 0.2, 0.8], [0, 0.5, 0.5]]], ssbrl.Preference.dominance([0, 1]))
    agent = ssbrl.ModelBasedSSB(ssbrl.ModelEnv(model))
    for action, outcome in [(0, 1)] * 80 + [(0, 0)] * 20 + [(1, 1)] * wins:
        agent.observe(0, action, 0.0, 1 + outcome, True, False, {"outcome": outcome})
    assert agent.policy.probabilities[0, expected] == pytest.approx(1)
