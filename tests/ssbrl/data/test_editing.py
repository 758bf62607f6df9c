"""A log's columns may be edited, and every answer is then that of a log built with the edit."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import ssbrl
from ssbrl import Transitions

ROWS = np.arange(120)
COLUMNS = {
    "observations": ROWS % 2,
    "actions": ROWS // 2 % 2,
    "rewards": ROWS % 7 * 1.0,
    "next_observations": (ROWS + 1) % 2,
    "terminated": ROWS % 2 == 1,
}
EDITED = COLUMNS | {"rewards": ROWS // 2 % 2 * -9.0, "actions": (ROWS // 2 % 3 == 0) * 2}


def trained(kind, log):
    ssbrl.train(agent := kind(Transitions(**EDITED), discount=0.9), log, seed=0, progress=False)
    return agent.policy.probabilities.tolist()


def reloaded(log):
    ssbrl.save(log, "log.ssbrl")
    return ssbrl.load("log.ssbrl").coverage().counts.tolist()


USES = {
    "coverage": lambda log: log.coverage().counts.tolist(),
    "behaviour": lambda log: log.behaviour().probabilities.tolist(),
    "split": lambda log: log.split(0.5, seed=0)[0].behaviour().probabilities.tolist(),
    "join": lambda log: (log + log).coverage().counts.tolist(),
    "save": reloaded,
    "checkpoint": lambda log: log.fingerprint(complete=True),
    "a new agent": lambda log: ssbrl.LSPI(log, discount=0.9).action_space,
    "LSPI": lambda log: trained(ssbrl.LSPI, log),
    "ModelBasedMinimax": lambda log: trained(ssbrl.ModelBasedMinimax, log),
    "evaluate": lambda log: ssbrl.evaluate(log, [[1, 0, 0]] * 2).reward,
    "compare": lambda log: ssbrl.compare(log, [[1, 0, 0]] * 2, [[0, 0, 1]] * 2).margin,
    "cross_validate": lambda log: ssbrl.cross_validate(
        ssbrl.LSPI(Transitions(**EDITED), discount=0.9), log, folds=2, seed=0
    ),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("in_place", [True, False])
def test_whatever_is_done_first_after_an_edit_sees_it(use, in_place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = Transitions(**COLUMNS)
    ssbrl.evaluate(log, None), log.coverage()
    for name in ("rewards", "actions"):
        if in_place:
            getattr(log, name)[:] = EDITED[name]
        else:
            setattr(log, name, EDITED[name].tolist())
    assert USES[use](log) == USES[use](Transitions(**EDITED))


def test_an_array_that_is_held_stays_the_logs_through_other_edits():
    log = Transitions([0, 1], [0, 0], [1, 2], [1, 0], terminated=[0, 1], discount=0.5)
    rewards = log.rewards
    log.rewards *= 2
    log.discount = 0.25
    ssbrl.train(agent := ssbrl.LSPI(log), log, progress=False)
    assert agent.weights == pytest.approx([2 + 0.25 * 4, 4], rel=1e-4)
    rewards[1] = 0
    ssbrl.train(agent := ssbrl.LSPI(log), log, progress=False)
    assert agent.weights == pytest.approx([2, 0], abs=1e-4)


def test_names_and_outcomes_may_be_edited():
    log = Transitions(["a", "b"], ["go", "go"], None, None, episodes=[0, 1], outcomes=["x", "y"])
    log.actions[1], log.outcomes[0] = "stop", "z"
    assert log.coverage().unseen == [("a", "stop"), ("b", "go")]
    assert log.outcome_labels == ("y", "z")
    log.outcomes[0] = None
    with pytest.raises(ValueError, match="terminates without an outcome"):
        log.coverage()


def test_columns_need_to_agree_only_when_the_log_is_next_used():
    log = ssbrl.collect(gym.make("CartPole-v1"), steps=60, seed=0)
    episodes = log.episodes.copy()
    log.observations /= 2
    log.next_observations /= 2
    assert_array_equal(log.to_frame()["episode"], episodes)
    assert_array_equal(log.state_numbers, log.observations)
    log.rewards[3] = np.nan
    with pytest.raises(ValueError, match=r"rewards\[3\] = nan"):
        ssbrl.LSPI(log, features=ssbrl.RBFFeatures(), discount=0.9)


def test_an_edit_may_end_an_episode_early():
    log = Transitions(**COLUMNS)
    log.terminated[0] = True
    assert log.to_frame()["episode"].tolist()[:4] == [0, 1, 2, 2]

    log = Transitions(**COLUMNS, episodes=ROWS // 2, outcomes=["won"] * 120)
    log.terminated[0] = True
    with pytest.warns(UserWarning, match="no longer fits its (episodes|outcomes)"):
        assert log.to_frame()["episode"].tolist()[:4] == [0, 1, 2, 2]
    assert log.outcomes is None


def test_an_edit_keeps_what_was_given():
    log = Transitions(**COLUMNS, episodes=False)
    log.action_space = spaces.Discrete(4)
    assert log.coverage().counts.shape == (2, 4)
    log.observations[0] = 2
    assert (log.coverage().counts.shape, log.episodes) == ((3, 4), None)
    with pytest.raises(ValueError, match="no episodes"):
        log.same_start = True


def test_a_part_keeps_the_spaces_of_the_whole_until_its_own_columns_change():
    part, _ = Transitions(ROWS, ROWS % 2, ROWS, ROWS, episodes=False).split(0.05, seed=0)
    part.rewards += 1
    assert part.behaviour().observation_space == spaces.Discrete(len(ROWS))
    part.observations[0] = 500
    assert part.behaviour().observation_space == spaces.Discrete(501)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda log: pickle.loads(pickle.dumps(log))])
def test_an_edit_reaches_a_copy_only_if_it_came_first(copied):
    log = Transitions(["a", "b"], ["go", "go"], [1, 2], ["b", "a"])
    log.coverage()
    log.actions[0] = "stop"
    twin = copied(log)
    log.actions[1] = "stop"
    assert twin.coverage().counts.tolist() == [[0, 1], [1, 0]]
    assert log.coverage().counts.tolist() == [[1], [1]]


def test_pickling_is_no_edit():
    names = [f"room {row}" for row in ROWS]
    part, _ = Transitions(names, ROWS % 2, ROWS, names, episodes=False).split(0.05, seed=0)
    assert pickle.loads(pickle.dumps(part)).coverage().counts.shape == (len(ROWS), 2)
