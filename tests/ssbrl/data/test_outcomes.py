import copy

import numpy as np
import pandas as pd
import pytest

import ssbrl
from ssbrl import Transitions

ENDS = [{"died": 0, "score": 40}, {"died": 1, "score": None}, {"died": 0, "score": 40}]
ON_LAST_ROWS = [None, ENDS[0], ENDS[1], None, ENDS[2], None]
EPISODES = [0, 0, 1, 2, 2, 3]


def log_of(outcomes, observations=(0, 1, 0, 0, 1, 0)):
    return Transitions(observations, [0, 1] * 3, None, None, episodes=EPISODES, outcomes=outcomes)


@pytest.mark.parametrize(
    "outcomes",
    [
        ON_LAST_ROWS,
        [{"score": np.nan, "died": None}, *ON_LAST_ROWS[1:]],
        pd.DataFrame([each or {} for each in ON_LAST_ROWS]),
        pd.DataFrame([[*ENDS, {}][each] for each in EPISODES]).convert_dtypes(),
    ],
)
def test_an_outcome_of_several_columns_is_read_as_a_dict_and_equal_ones_are_one(outcomes):
    log = log_of(outcomes)
    assert log.outcomes.tolist() == ON_LAST_ROWS
    assert log.outcome_numbers.tolist() == [-1, 0, 1, -1, 0, -1]
    assert log.truncated.tolist() == [False] * 5 + [True]
    assert ssbrl.Priorities(["score", "died"], lower=["died"])(*log.outcome_labels) == 1
    with pytest.raises(TypeError, match="cannot be changed"):
        log.outcome_labels[0]["died"] = 1


@pytest.mark.parametrize("observed", ["age", "score"])
def test_records_outlast_files_frames_and_joining(observed, tmp_path):
    log = log_of(ON_LAST_ROWS, pd.DataFrame({observed: [0, 1, 0, 0, 1, 0]}))
    ssbrl.save(log, tmp_path / "log.ssbrl")
    loaded, framed = ssbrl.load(tmp_path / "log.ssbrl"), Transitions.from_frame(log.to_frame())
    for each in (loaded, framed, copy.deepcopy(log)):
        assert each.outcomes.tolist() == ON_LAST_ROWS
        assert len((each + log).outcome_labels) == 2
    first, second = log.split(0.5, seed=0)
    assert sorted(filter(None, (first + second).outcomes), key=str) == sorted(ENDS, key=str)


def test_someone_whose_episode_ended_with_every_endpoint_blank_ties_with_everyone():
    table = pd.DataFrame({"score": [3, np.nan, 5]})
    log = Transitions([0] * 3, [0, 1, 0], None, None, terminated=[True] * 3, outcomes=table)
    assert log.outcomes.tolist() == [{"score": 3}, {"score": None}, {"score": 5}]
    assert ssbrl.Priorities(["score"])(*log.outcomes[:2]) == 0
    assert Transitions.from_frame(log.to_frame()).outcomes.tolist() == log.outcomes.tolist()
