import shutil
from pathlib import Path

import pytest

import ssbrl
from tests.ssbrl import released_logs
from tests.ssbrl.released_logs import REWARDS, cut_off, learner, seldom_repeating, unmarked


def checkpoint_of(make_log, folder):
    """Return a copy of the file left by one iteration, with seed 0."""
    return shutil.copy(Path(released_logs.__file__).with_name(f"{make_log.__name__}.ssbrl"), folder)


def resumed(agent, log, path):
    return ssbrl.train(agent, log, iterations=3, seed=0, checkpoint=path)


@pytest.mark.parametrize("make_log", [cut_off, unmarked])
def test_a_checkpoint_resumes_on_its_own_log_alone_though_more_of_it_is_read(make_log, tmp_path):
    path, log = checkpoint_of(make_log, tmp_path), make_log()
    with pytest.raises(ValueError, match=r"other settings \(source, log\)"):
        resumed(learner(log), make_log(-REWARDS), path)
    assert len(resumed(learner(log), log, path).rows) > 1
    assert len(resumed(learner(log), log, path).rows) > 1


def test_a_checkpoint_over_states_that_are_no_longer_counted_says_how_to_go_on(tmp_path):
    path, log = checkpoint_of(seldom_repeating, tmp_path), seldom_repeating()
    with pytest.raises(ValueError, match=r"counted otherwise.*ssbrl\.load"):
        resumed(learner(log), log, path)
    assert len(resumed(ssbrl.load(path), log, path).rows) > 1


def test_a_new_checkpoint_knows_what_its_log_worked_out(tmp_path):
    log, path = unmarked(), tmp_path / "run.ssbrl"
    columns = (log.observations, log.actions, log.rewards, log.next_observations)
    endless = ssbrl.Transitions(*columns, masks=log.masks, terminated=[False] * len(log))
    resumed(learner(log), endless, path)
    with pytest.raises(ValueError, match="other settings"):
        resumed(learner(log), log, path)


def test_a_refusal_gives_the_settings_that_resume(tmp_path):
    path, log = checkpoint_of(cut_off, tmp_path), cut_off()
    agent = ssbrl.LSPI(log, features=ssbrl.PolynomialFeatures(degree=1), discount=0.9)
    with pytest.raises(ValueError, match=r"pass ridge=0\.1, hedge=False\."):
        resumed(agent, log, path)
