import json
import pickle
import signal
import subprocess
import sys
import time
from dataclasses import asdict

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ssbrl


@pytest.fixture
def env():
    return gym.make("ssbrl/Millionaire-v0")


@pytest.fixture
def agent(env):
    return ssbrl.SSBQLearning(env)


def test_the_history_has_a_row_for_each_evaluation_and_the_last_step(agent, env, tmp_path):
    history = ssbrl.train(agent, env, steps=2.5e3, eval_every=1_000, seed=np.int64(0))
    frame = history.to_frame()
    assert list(frame) == ["steps", "episodes", "mean_return", "exploitability"]
    assert frame["steps"].tolist() == [1_000, 2_000, 2_500]
    assert (history.status, agent.visits.sum()) == ("finished", 2_500)
    (line,) = history.plot(path=tmp_path / "curve.png").axes[0].lines
    assert_array_equal(line.get_ydata(), frame["exploitability"])
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_curve_is_drawn_over_the_uniform_policy_the_optimum_and_the_richest(tmp_path):
    env = gym.make("ssbrl/Millionaire-v0")
    history = ssbrl.train(ssbrl.SSBQLearning(env), env, steps=1_000, eval_every=500, seed=0)

    def levels(**options):
        (ax,) = history.plot(path=tmp_path / "curve.svg", **options).axes
        heights = {line.get_label(): line.get_segments()[0][0, 1] for line in ax.collections}
        assert all(ax.get_ylim()[0] < height < ax.get_ylim()[1] for height in heights.values())
        return heights

    expected = {"uniform policy": 0.477, "optimum": 0, "best expected reward": 0.288}
    assert levels() == pytest.approx(expected, abs=1e-3)
    assert levels(column="mean_return")["best expected reward"] == pytest.approx(2387.84, abs=0.01)
    assert levels(references={"last week": 0.001, "none": 0}) == {"last week": 0.001, "none": 0}
    assert levels(column="episodes") == {}


def test_a_further_call_continues_even_with_a_seed(agent, env):
    for _ in range(2):
        ssbrl.train(agent, env, steps=500, seed=0)
    assert agent.visits.sum() == 1_000


def test_callbacks_add_columns_and_stop_the_run(agent, env):
    def count(agent, row):
        row["visits"] = agent.visits.sum()

    callbacks = [lambda _, row: row["steps"] >= 300, count]
    history = ssbrl.train(agent, env, steps=10**6, eval_every=100, callbacks=callbacks)
    assert (history.status, history["visits"].tolist()) == ("stopped", [100, 200, 300])


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(False, None, False), (True, None, True), (False, True, True), (True, False, False)],
)
def test_the_bar_shows_on_a_terminal_or_on_request(
    agent, env, capsys, monkeypatch, terminal, progress, shown
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    ssbrl.train(agent, env, steps=100, progress=progress)
    assert ("100/100" in capsys.readouterr().err) is shown


def test_ctrl_c_leaves_a_usable_agent_and_a_checkpoint(agent, env, tmp_path):
    def press(_, row):
        if row["steps"] == 3_000:
            signal.raise_signal(signal.SIGINT)

    options = {"steps": 10_000, "eval_every": 1_000, "seed": 0}
    history = ssbrl.train(agent, env, **options, callbacks=press, checkpoint=tmp_path / "run")
    assert (history.status, agent.visits.sum()) == ("interrupted", 3_000)
    assert ssbrl.exploitability(env, agent.policy) == history["exploitability"][-1]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    ssbrl.train(agent, env, **options, checkpoint=tmp_path / "run")
    ssbrl.train(whole := ssbrl.SSBQLearning(env), env, **options)
    assert_array_equal(agent.q, whole.q)


KILLED = """
import sys, time, gymnasium as gym, ssbrl

def run(name, **options):
    env = gym.make(name)
    if name == "ssbrl/GarnetMG-v0":
        agent = ssbrl.LSPI(env, features=ssbrl.GaussianFeatures(60), softened=False)
        options |= {"steps": 300, "iterations": 8, "eval_every": 1}
    else:
        agent = ssbrl.QLearning(env) if name == "Taxi-v4" else ssbrl.SSBQLearning(env)
        options |= {"steps": 8_000, "eval_every": 1_000, "compiled": name != "Taxi-v4"}
    return agent, ssbrl.train(agent, env, seed=0, **options)

if __name__ == "__main__":
    rows = []
    def dawdle(_, row):
        rows.append(row)
        if len(rows) == 4:
            print(flush=True)
        time.sleep(0 if len(rows) < 6 else 600)
    every = 1 if "Garnet" in sys.argv[1] else 77
    run(sys.argv[1], checkpoint=sys.argv[2], checkpoint_every=every, callbacks=dawdle)
"""


@pytest.mark.parametrize("name", ["ssbrl/Millionaire-v0", "Taxi-v4", "ssbrl/GarnetMG-v0"])
def test_after_kill_9_the_same_call_ends_as_an_uninterrupted_one(name, tmp_path):
    command = [sys.executable, "-c", KILLED, name, tmp_path / "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline().strip() == b""
        time.sleep(0.01)
        child.kill()
    assert child.returncode != 0
    exec(KILLED, script := {"__name__": "resumed"})
    later = []
    resumed, history = script["run"](
        name, checkpoint=tmp_path / "run", callbacks=lambda _, row: later.append(row)
    )
    whole, expected = script["run"](name)
    assert 0 < len(later) <= 5
    assert_array_equal(resumed.policy.probabilities, whole.policy.probabilities)
    assert history.to_frame().equals(expected.to_frame())


def test_with_a_checkpoint_steps_is_a_total_that_may_be_raised(agent, env, tmp_path):
    for steps in (1_000, 1_000, 3_000):
        ssbrl.train(ssbrl.SSBQLearning(env), env, steps=steps, seed=0, checkpoint=tmp_path / "run")
    ssbrl.train(agent, env, steps=3_000, seed=0)
    assert_array_equal(ssbrl.load(tmp_path / "run").q, agent.q)
    with pytest.raises(ValueError, match="already done 3,000 steps"):
        ssbrl.train(agent, env, steps=2_000, seed=0, checkpoint=tmp_path / "run")


@pytest.mark.parametrize(
    ("culprit", "kind", "settings", "penalty", "options"),
    [
        ("epsilon", ssbrl.QLearning, {"epsilon": 0.2}, 25, {}),
        ("agent", ssbrl.SSBQLearning, {}, 25, {}),
        ("source", ssbrl.QLearning, {}, 10, {}),
        ("seed", ssbrl.QLearning, {}, 25, {"seed": 1}),
        ("compiled", ssbrl.QLearning, {}, 25, {"compiled": False}),
    ],
)
def test_a_checkpoint_from_other_settings_is_refused_and_kept(
    culprit, kind, settings, penalty, options, tmp_path
):
    path, env = tmp_path / "run", gym.make("ssbrl/RaceAgainstTheClock-v0")
    ssbrl.train(ssbrl.QLearning(env), env, steps=100, seed=0, checkpoint=path)
    before, other = path.read_bytes(), gym.make(env.spec.id, elimination_penalty=penalty)
    with pytest.raises(ValueError, match=f"other settings.*{culprit}"):
        ssbrl.train(
            kind(other, **settings), other, steps=200, checkpoint=path, **{"seed": 0, **options}
        )
    assert path.read_bytes() == before


def test_a_file_that_is_no_checkpoint_is_not_overwritten(agent, env, tmp_path):
    (tmp_path / "notes").write_text("mine")
    ssbrl.save(agent, tmp_path / "agent")
    for name, message in [("notes", "not a file that ssbrl saved"), ("agent", "not a checkpoint")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(ValueError, match=message):
            ssbrl.train(agent, env, steps=10, checkpoint=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "steps=100_000"),
        ({"steps": 0}, "steps must be a whole number"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"steps": 9, "iterations": 3}, "not iterations"),
        ({"steps": 9, "checkpoint_every": 3}, "pass checkpoint="),
        ({"steps": 9, "checkpoint": "no/such/folder"}, "create the folder"),
    ],
)
def test_bad_arguments_are_refused_before_any_step(agent, env, options, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        ssbrl.train(agent, env, **options)
    assert agent.visits.sum() == 0


def test_an_envs_name_is_not_taken_for_an_env(agent):
    with pytest.raises(ValueError, match="gym.make"):
        ssbrl.train(agent, "ssbrl/Millionaire-v0", steps=10)


@pytest.mark.parametrize("name", ["Blackjack-v1", "ssbrl/Millionaire-v0"])
def test_a_callback_that_evaluates_on_the_training_env_disturbs_nothing(name):
    def estimate(agent, row):
        row["estimate"] = ssbrl.evaluate(env, agent.policy, episodes=2, seed=0).reward.mean
        return row["steps"]  # Only True stops a run.

    env = gym.make(name)
    watched, alone = ssbrl.QLearning(env), ssbrl.QLearning(env)
    ssbrl.train(watched, env, steps=2_000, seed=0, eval_every=101, callbacks=estimate)
    ssbrl.train(alone, env, steps=2_000, seed=0)
    assert_array_equal(watched.q, alone.q)


def test_resuming_never_undoes_later_training(agent, env, tmp_path):
    ssbrl.train(agent, env, steps=100, seed=0, checkpoint=tmp_path / "run")
    ssbrl.train(agent, env, steps=700)
    with pytest.raises(ValueError, match="would undo that"):
        ssbrl.train(agent, env, steps=100, seed=0, checkpoint=tmp_path / "run")
    assert agent.visits.sum() == 800


def test_without_a_model_a_checkpoint_still_compares_the_wrappers_arguments(tmp_path):
    def run(horizon):
        ends = ssbrl.Preference.dominance([0, 1], labels=[False, True])
        inner = gym.make("Blackjack-v1")
        env = ssbrl.WithOutcomes(inner, lambda end: end.terminated, ends, horizon=horizon)
        return ssbrl.train(ssbrl.SSBQLearning(env), env, steps=99, checkpoint=tmp_path / "run")

    assert run(1).rows == run(1).rows
    with pytest.raises(ValueError, match="other settings.*source"):
        run(10)


def test_a_history_is_plain_data_though_it_was_measured_on_a_model():
    env = gym.make("ssbrl/GarnetMDP-v0")
    history = ssbrl.train(ssbrl.QLearning(env), env, steps=200, eval_every=200, seed=0)
    for fields in (vars(history), asdict(history)):
        assert list(json.loads(json.dumps(fields))) == ["unit", "status", "compiled", "rows"]
    assert len(pickled := pickle.dumps(history)) < 1_000
    assert pickle.loads(pickled) == history
    assert len(pickle.loads(pickled).plot().axes[0].lines) == 1
