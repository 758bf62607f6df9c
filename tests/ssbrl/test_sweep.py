import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

import ssbrl
from ssbrl.io import archive

SETTINGS = {"agent": [ssbrl.LSPI, ssbrl.BRMPI], "features": {"few": 20, "many": 160}}


def experiment():
    """Return a local function, which workers are sent whole and need not import."""

    def fit(seed, agent, features):
        env = gym.make("ssbrl/GarnetMG-v0")
        learner = agent(env, features=ssbrl.GaussianFeatures(features))
        return ssbrl.train(learner, env, steps=400, iterations=3, seed=seed)

    return fit


@pytest.fixture(scope="module")
def alone():
    return ssbrl.sweep(experiment(), settings=SETTINGS, seeds=2)


def test_the_table_is_tidy_and_in_order(alone):
    frame = alone.to_frame()
    assert list(frame)[:4] == ["agent", "features", "seed", "iterations"]
    runs = frame[["agent", "features", "seed"]].drop_duplicates().to_numpy().tolist()
    assert runs[:3] == [["LSPI", "few", 0], ["LSPI", "few", 1], ["LSPI", "many", 0]]
    last = experiment()(1, ssbrl.BRMPI, 160)
    assert_allclose(frame["policy_error"].tail(len(last)), last["policy_error"])


def test_results_do_not_depend_on_the_number_of_workers(alone):
    shared = ssbrl.sweep(experiment(), settings=SETTINGS, seeds=2, n_jobs=2)
    assert shared.to_frame().equals(alone.to_frame())


def test_the_same_call_runs_on_a_dask_cluster(alone, tmp_path):
    import dask
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        result = ssbrl.sweep(experiment(), settings=SETTINGS, seeds=2, checkpoint=tmp_path / "runs")
        processes = ssbrl.sweep(lambda seed: os.getpid(), seeds=2).to_frame()["value"]
        with pytest.warns(RuntimeWarning, match="Its worker died"):
            survivors = ssbrl.sweep(lambda seed: seed or os._exit(1), seeds=2)
    assert survivors.to_frame()["value"].tolist() == [1]
    assert result.to_frame().equals(alone.to_frame())
    assert os.getpid() not in processes.tolist()


def test_runs_in_threads_do_not_share_an_env():
    def play(seed, env):
        return ssbrl.evaluate(env, None, episodes=100, seed=seed).reward.mean

    settings = {"env": gym.make("CartPole-v1")}
    with joblib.parallel_config(backend="threading", n_jobs=3):
        threaded = ssbrl.sweep(play, settings=settings, seeds=3).to_frame()
    assert threaded["value"].tolist() == [play(seed, settings["env"]) for seed in range(3)]


def test_the_summary_is_students_interval_and_keeps_runs_that_ended_early():
    def rows(seed):
        return [{"steps": k, "loss": seed * k} for k in range(1, 2 if seed == 5 else 3)]

    summary = ssbrl.sweep(rows, seeds=[1, 2, 5]).summary(confidence=0.9)
    for row, values in zip(summary.itertuples(), ([1, 2, 5], [2, 4, 5]), strict=True):
        interval = stats.t.interval(0.9, 2, np.mean(values), stats.sem(values))
        assert_allclose([row.mean, row.low, row.high, row.runs], [np.mean(values), *interval, 3])


def test_the_picture_has_a_curve_or_a_bar_for_each_setting(alone, tmp_path):
    (ax,) = alone.plot(path=tmp_path / "curves.png").axes
    assert [line.get_label() for line in ax.lines] == [
        "LSPI, few",
        "LSPI, many",
        "BRMPI, few",
        "BRMPI, many",
    ]
    result = ssbrl.sweep(lambda seed, x: x + seed, settings={"x": [1, 2]}, seeds=3)
    assert [bar.get_width() for bar in result.plot(path=tmp_path / "bars.png").axes[0].patches] == [
        2,
        3,
    ]


def test_a_setting_may_share_its_name_with_a_column():
    result = ssbrl.sweep(lambda seed, steps: {"steps": steps + 1}, settings={"steps": [5]}, seeds=1)
    assert result.to_frame().to_dict("records") == [{"steps": 5, "seed": 0, "run_steps": 6}]


def test_an_interrupted_sweep_resumes_without_redoing_or_keeping_half_a_run(tmp_path):
    started = []

    def run(seed):
        started.append(seed)
        env = gym.make("ssbrl/GardnerDice-v0")
        press = [lambda *_: signal.raise_signal(signal.SIGINT)] if started == [0, 1, 2] else []
        return ssbrl.train(ssbrl.QLearning(env), env, steps=99, seed=seed, callbacks=press)[
            "steps"
        ][-1]

    first = ssbrl.sweep(run, seeds=4, checkpoint=tmp_path)
    assert (first.status, len(first)) == ("interrupted", 2)
    second = ssbrl.sweep(run, seeds=4, checkpoint=tmp_path)
    assert (second.status, started) == ("finished", [0, 1, 2, 2, 3])
    assert second.to_frame()["value"].tolist() == [99] * 4


def test_another_functions_results_are_not_reused(tmp_path):
    def scaled(seed, factor):
        return factor

    for factor in (1, 2):
        result = ssbrl.sweep(partial(scaled, factor=factor), seeds=1, checkpoint=tmp_path)
        assert result.to_frame()["value"].item() == factor


def test_a_failed_run_loses_no_other_and_is_tried_again(tmp_path):
    divisors = {0: 1, 1: 0, 2: 4}
    with pytest.warns(RuntimeWarning, match="1 of 3 runs failed"):
        result = ssbrl.sweep(share := lambda seed: 1 / divisors[seed], seeds=3, checkpoint=tmp_path)
    assert result.to_frame()["value"].tolist() == [1, 0.25]
    assert [(each.seed, "ZeroDivisionError" in each.error) for each in result.failures] == [
        (1, True)
    ]
    divisors.update({0: 99, 1: 2})
    assert ssbrl.sweep(share, seeds=3, checkpoint=tmp_path).to_frame()["value"].tolist() == [
        1,
        0.5,
        0.25,
    ]


def test_a_run_that_kills_its_worker_loses_no_other():
    with pytest.warns(RuntimeWarning, match="worker died"):
        result = ssbrl.sweep(lambda seed: os._exit(1) if seed == 1 else seed, seeds=2, n_jobs=2)
    assert result.to_frame()["value"].tolist() == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"y": [1]}}, "must take seed, y"),
        ({"settings": {"x": [1, 1]}}, "both be called"),
        ({"settings": {"x": [lambda: 1, lambda: 2]}}, "name the values"),
        ({"settings": {"x": []}}, "no runs"),
        ({"settings": {"seed": [1]}}, "seeds="),
        ({"settings": [1, 2]}, "settings must map"),
        ({"seeds": 10**12}, "may have 100,000 runs"),
        ({"settings": {"x": range(10**4)}, "seeds": 10**4}, "may have 100,000 runs"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(options, message):
    with pytest.raises(ValueError, match=message):
        ssbrl.sweep(lambda seed, x=0: pytest.fail("it ran"), **options)


def test_a_sweep_with_nothing_to_show_raises():
    with pytest.raises(RuntimeError, match="(?s)Every run.*must return a history"):
        ssbrl.sweep(lambda seed: None)


def test_a_checkpoint_tells_apart_values_that_print_alike(tmp_path):
    def value(function, x):
        return (
            ssbrl.sweep(function, settings={"x": x}, seeds=1, checkpoint=tmp_path)
            .to_frame()["value"]
            .item()
        )

    for scores, first in ([1, 2], 0), ([2, 1], 1):
        assert (
            value(lambda seed, x: x.maximal_lottery()[0], ssbrl.Preference.dominance(scores))
            == first
        )
    for middle in (0, 1):
        assert value(lambda seed, x: x.sum(), [middle * np.eye(2_000)[1_000]]) == middle
    assert (value(lambda seed, x: 1, 0), value(lambda seed, x: 2, 0)) == (1, 2)
    with pytest.raises(ValueError, match="cannot tell this .* with a name"):
        value(lambda seed, x: 1, gym.make("Taxi-v4"))
    assert value(lambda seed, x: x.action_space.n, {"taxi": gym.make("Taxi-v4")}) == 6


def test_a_summary_never_leaves_a_setting_out():
    rows = {"a": [{"steps": 1, "residual": 0, "x": 1}], "b": [{"steps": 1, "x": 2}]}
    result = ssbrl.sweep(lambda seed, rows: rows, settings={"rows": rows}, seeds=1)
    assert result.summary()["mean"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="every run must have"):
        result.summary(column="residual")
    rows["b"] = [{"iterations": 1, "x": 2}]
    with pytest.raises(ValueError, match="no common axis"):
        ssbrl.sweep(lambda seed, rows: rows, settings={"rows": rows}, seeds=1).summary()


def kept_value(folder, function, **settings):
    result = ssbrl.sweep(function, settings=settings, seeds=1, checkpoint=folder)
    return result.to_frame()["value"].item()


@dataclass
class Config:
    number: int


class Experiment:
    def __init__(self, number):
        self.number = number

    def run(self, seed):
        return self.number


def model_preferring(number):
    return ssbrl.OutcomeMDP([[[0, 0.5, 0.5]]], ssbrl.Preference.expectation([number, 0]))


def log_discounting(number):
    return ssbrl.Transitions([0], [0], [1.0], [0], discount=number / 10)


def pole_under(number):
    env = gym.make("CartPole-v1")
    env.unwrapped.gravity = number
    return env


HOLDERS = {
    "a number": (lambda number: number, lambda held: held),
    "a list": (lambda number: [number], lambda held: held[0]),
    "a dataclass": (Config, lambda held: held.number),
    "a closure": (lambda number: lambda: number, lambda held: held()),
    "a default": (lambda number: lambda x=number: x, lambda held: held()),
    "a method": (lambda number: Experiment(number).run, lambda held: held(0)),
    "a model": (model_preferring, lambda held: held.preference.matrix[0, 1]),
    "a log": (log_discounting, lambda held: held.discount * 10),
    "an env": (pole_under, lambda held: held.unwrapped.gravity),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("way", ["closure", "labelled setting"])
def test_a_kept_run_is_reused_only_for_the_same_contents(holder, way, tmp_path):
    (hold, read), calls = HOLDERS[holder], []

    def run(seed, x):
        calls.append(seed)
        return read(x)

    def value(held):
        if way == "closure":
            return kept_value(tmp_path, lambda seed: run(seed, held))
        return kept_value(tmp_path, run, x={"label": held})

    for number, runs in (1, 1), (1, 1), (2, 2), (2, 2):
        assert (value(hold(number)), len(calls)) == (number, runs)


def test_a_change_to_code_a_global_or_a_dict_is_a_new_run(tmp_path):
    script = {"__name__": "script", "rate": 1, "config": {"shift": 0}}
    exec("def scaled(): return rate\ndef run(seed): return scaled() + config['shift']", script)
    for change, value in ("", 1), ("rate = 2", 2), ("config['shift'] = 1", 3):
        exec(change, script)
        assert kept_value(tmp_path, script["run"]) == value
    exec("def scaled(): return -rate", script)
    assert kept_value(tmp_path, script["run"]) == -1


def test_a_later_process_finds_the_kept_runs(tmp_path):
    script = """
import gymnasium as gym, pathlib, ssbrl
judge = ssbrl.Judge(lambda x, y: x - y, labels=[0, 1])
env = ssbrl.WithOutcomes(gym.make("FrozenLake-v1"), lambda e: e.total_reward, judge)
held = [env, gym.make("ssbrl/Millionaire-v0"), {"a", "b", "c"}, pathlib.Path("notes")]
def run(seed):
    print("ran")
    return len(held)
ssbrl.sweep(run, seeds=1, checkpoint="runs")
"""
    command, options = [sys.executable, "-c", script], {"cwd": tmp_path, "text": True}
    assert [subprocess.check_output(command, **options) for _ in "ab"] == ["ran\n", ""]


def test_a_folder_of_the_first_release_is_still_used(tmp_path):
    def run(seed, x):
        pytest.fail("it ran")

    run.__qualname__ = "run"
    archive.write(tmp_path / "2c0cc205871eba37.ssbrl", {"rows": [{"value": 7}]})
    assert kept_value(tmp_path, run, x=1) == 7


def test_a_run_that_turns_nan_shows_in_the_summary(tmp_path):
    def rows(seed):
        return [{"steps": k, "loss": np.nan if seed and k > 1 else 1} for k in range(1, 4 - seed)]

    result = ssbrl.sweep(rows, seeds=[0, 1])
    assert_equal(result.summary()[["mean", "runs"]].to_numpy(), [[1, 2], [np.nan, 1], [np.nan, 1]])
    assert "NaN" in result.plot(path=tmp_path / "curve.png").axes[0].get_title("left")


@pytest.mark.parametrize(("backend", "n_jobs"), [("loky", 1), ("loky", 2), ("multiprocessing", 2)])
def test_each_run_trains_its_own_copy_of_a_large_agent(backend, n_jobs):
    env = gym.make("ssbrl/GarnetMDP-v0", states=10_000, actions=4, branching=1)
    agent = ssbrl.QLearning(env)

    def run(seed, agent):
        ssbrl.train(agent, env, steps=500, seed=seed, eval_every=500)
        return float(np.abs(agent.q).sum())

    with joblib.parallel_config(backend=backend):
        result = ssbrl.sweep(run, settings={"agent": agent}, seeds=2, n_jobs=n_jobs)
    expected = [run(seed, ssbrl.QLearning(env)) for seed in (0, 1)]
    assert result.to_frame()["value"].tolist() == expected


def test_an_agent_that_arrives_as_read_only_maps_can_be_trained(tmp_path):
    env = gym.make("ssbrl/GarnetMDP-v0")
    joblib.dump(agent := ssbrl.QLearning(env), tmp_path / "agent")
    mapped = joblib.load(tmp_path / "agent", mmap_mode="r")
    for each in (agent, mapped):
        ssbrl.train(each, env, steps=500, seed=0)
    assert_equal(mapped.q, agent.q)


def test_a_resumed_sweep_gives_back_the_objects_in_its_rows(tmp_path):
    def run(seed):
        return {"policy": ssbrl.TabularPolicy([[0.25, 0.75]]), "rule": abs if seed else None}

    for _ in range(2):
        table = ssbrl.sweep(run, seeds=2, checkpoint=tmp_path).to_frame()
        assert [policy.probabilities.tolist() for policy in table["policy"]] == [[[0.25, 0.75]]] * 2
        assert table["rule"].tolist() == [None, abs]
