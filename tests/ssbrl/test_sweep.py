import os
import signal
from functools import partial

import gymnasium as gym
import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ssbrl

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
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        result = ssbrl.sweep(experiment(), settings=SETTINGS, seeds=2, checkpoint=tmp_path / "runs")
        processes = ssbrl.sweep(lambda seed: os.getpid(), seeds=2).to_frame()["value"]
    assert result.to_frame().equals(alone.to_frame())
    assert os.getpid() not in processes.tolist()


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
