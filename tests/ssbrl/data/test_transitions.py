import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import ssbrl
from ssbrl import Transitions
from ssbrl.data.counts import Counts
from ssbrl.spaces import Names

GOOD = {"observations": [0, 1], "actions": [0, 1], "rewards": [1, 2], "next_observations": [1, 0]}


@pytest.mark.parametrize(
    ("states", "space"),
    [
        ([2, 4], spaces.Discrete(5)),
        ([-1.0, 1.0], spaces.Discrete(3, start=-1)),
        ([10**9, 5], Names([5, 10**9])),
        (["b", "a"], Names("ab")),
        ([1, "1"], Names([1, "1"])),
        ([[0, 2], [1, 0]], spaces.MultiDiscrete([2, 3])),
        ([0.5, 2], spaces.Box(0.5, 2, dtype=np.float64)),
    ],
)
def test_the_space_is_inferred_from_the_observations(states, space):
    assert Transitions(states, [0, 0], [0, 0], states).observation_space == space


def test_actions_far_apart_are_names_and_not_positions():
    assert Transitions(**GOOD | {"actions": [2, 5]}).action_space == spaces.Discrete(4, start=2)
    assert Transitions(**GOOD | {"actions": [50, 200]}).action_space == Names([50, 200])


def test_coverage_names_what_was_never_logged():
    log = Transitions(
        list("aaab"), ["x", "y", "x", "x"], [0] * 4, list("bczb"), terminated=[0, 0, 1, 0]
    )
    coverage = log.coverage()
    assert coverage.counts.tolist() == [[2, 1], [1, 0], [0, 0], [0, 0]]
    assert (coverage.unseen, coverage.unvisited, coverage.fraction) == ([("b", "y")], ["c"], 0.5)
    assert "50.0%" in str(coverage) and "('b', 'y')" in str(coverage)


def test_coverage_reports_both_players_and_spares_masked_actions():
    log = Transitions(**GOOD, opponent_actions=["l", "r"], masks=[[1, 0], [1, 1]])
    assert log.coverage().unseen == [(1, 0)]
    assert log.coverage().opponent_unseen == [(0, "r"), (1, "l")]
    assert "opponent: (0, 'r')" in str(log.coverage())


def test_the_counts_of_a_log_worked_by_hand():
    log = Transitions(
        [0, 0, 0, 0, 1],
        [1, 1, 1, 1, 0],
        [1, 2, 3, 6, 5],
        [1, 1, 2, 3, 2],
        terminated=[0, 0, 0, 1, 0],
        next_masks=[[1, 0], [1, 0], [0, 1], [1, 0], [0, 1]],
    )
    counts = log.counts
    assert (counts.choices.tolist(), counts.tries.tolist()) == ([1, 2], [4, 1])
    assert (counts.rewards.tolist(), counts.ending.tolist()) == ([3, 5], [0.25, 0])
    assert counts.onward.toarray().tolist() == [[0, 0.5, 0.25], [0, 0, 1]]
    assert (counts.successors.tolist(), counts.edge_scatter.tolist()) == (
        [1, 2, 3, 2],
        [0.5, 0, 0, 0],
    )
    assert counts.masks[0].tolist() == [[1, 1], [1, 0], [0, 1]]
    weighted = counts.weighted(np.array([1, 1, 1, 5, 7]))
    assert (weighted.tries.tolist(), weighted.rewards.tolist()) == ([4, 1], [4.5, 5])


def test_the_counts_of_a_model_are_its_own_tables():
    game = ssbrl.model_of(gym.make("ssbrl/GarnetMG-v0"))
    counts = Counts.of_model(game)
    assert_allclose(counts.table(counts.rewards), game.rewards)
    assert_allclose(counts.onward.toarray(), game.graph.onward.toarray())


def test_the_counts_show_where_play_can_end():
    # a may loop or end, b only loops, and c leads to d, of which nothing is known.
    log = Transitions(list("aabc"), [0, 1, 0, 0], [0] * 4, list("aabd"), terminated=[0, 1, 0, 0])
    everything = log.counts.tries > 0
    assert log.counts.trapped(everything).tolist() == [False, True, False, False]
    assert log.counts.endless(everything).tolist() == [True, True, False, False]


def test_only_inferred_spaces_give_way_to_an_agents():
    wide = Transitions(["a"], [3], [0], ["c"], action_space=spaces.Discrete(4)).signature
    log = Transitions(["c"], [1], [0], ["c"], action_space=spaces.Discrete(2)).within(wide)
    assert (log.states.tolist(), log.action_space) == ([1], spaces.Discrete(2))


def test_every_column_counts_in_the_fingerprint():
    changes = [{name: [1, 1]} for name in (*GOOD, "terminated", "opponent_actions")]
    changes[-1:] = [{"opponent_actions": [0, 1]}, {}]
    changes += [{name: [[1, 0], [0, 1]]} for name in ("masks", "next_masks")]
    prints = {Transitions(**GOOD | change).fingerprint() for change in changes}
    assert len(prints) == len(changes)


@pytest.mark.parametrize("learner", [ssbrl.ModelBasedMinimax, ssbrl.LSPI, ssbrl.BRMPI])
def test_an_action_never_logged_is_not_chosen_though_every_reward_is_a_cost(learner):
    log = Transitions(["a", "b"], ["x", "y"], [-1, -1], ["b", "a"])
    agent = learner(log, discount=0.9)
    ssbrl.train(agent, log, seed=0)
    assert agent.policy.predict(["a", "b"] * 20)[0].tolist() == ["x", "y"] * 20
    with pytest.raises(ValueError, match="Unknown observation 'c'"):
        agent.policy.predict("c")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict.fromkeys(GOOD, ()), "empty"),
        ({"rewards": [1, np.nan]}, r"rewards\[1\] = nan"),
        ({"observations": [0, np.nan]}, r"observations\[1\]"),
        ({"actions": ["a", None]}, r"actions\[1\] is missing"),
        ({"actions": ["a", pd.NA]}, r"actions\[1\] is missing"),
        ({"observations": [{"age": 1}, {"age": 2}]}, "is a dict.*DataFrame"),
        ({"actions": [0]}, "must have 2 entries"),
        ({"actions": [0.5, 1]}, "whole numbers or names"),
        ({"observations": [[0], [1, 2]]}, "same shape"),
        ({"observations": [[0, 1], [1, 2]]}, "must match"),
        ({"action_space": spaces.Discrete(1)}, "Unknown action 1"),
        ({"observation_space": spaces.Box(0, 1, (3,))}, "does not fit"),
        ({"actions": ["a", "b"], "action_space": Names("a")}, "Unknown action 'b'"),
        ({"terminated": [0, 2]}, "true or false"),
        ({"discount": 1.5}, "discount"),
        ({"masks": [[1, 1]]}, r"shape \(2, 2\)"),
        ({"next_masks": [[1, 1], [0, 0]]}, "leaves no action after transition 1"),
        ({"opponent_space": spaces.Discrete(2)}, "needs opponent_actions"),
        ({"opponent_masks": [[1, 1], [1, 1]]}, "needs opponent_actions"),
    ],
)
def test_bad_input_is_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        Transitions(**GOOD | changes)
