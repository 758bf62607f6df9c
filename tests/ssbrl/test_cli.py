"""`ssbrl train`, `solve` and `reproduce`."""

import shlex
import sys

import gymnasium as gym
import pandas as pd
import pytest
from gymnasium.wrappers import TimeLimit

import ssbrl
from ssbrl.cli import COMMANDS, main
from ssbrl.training.registry import AGENTS


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(shlex.split(command)) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def row(text, label):
    line = next(line for line in text.splitlines() if line.startswith(f"{label} "))
    return [float(cell) for cell in line.removeprefix(label).split()]


def test_the_main_job_sets_the_learner_beside_the_optimum_and_the_money_maker(run, tmp_path):
    text = run("train Millionaire")
    assert "10,000,000 steps" in text
    assert "on the compiled path" in text
    agent = ssbrl.load(tmp_path / "millionaire-ssbqlearning.ssbrl")
    learnt = ssbrl.exploitability(gym.make("ssbrl/Millionaire-v0"), agent.policy)
    assert row(text, "exploitability") == pytest.approx([learnt, 0, 0.287846], abs=5e-5)
    assert row(text, "2700")[1] == 0.2131
    assert row(text, "mean reward")[2] == 2387.84
    assert (tmp_path / "millionaire-ssbqlearning.png").read_bytes().startswith(b"\x89PNG")


def test_few_steps_get_a_learner_that_needs_few(run):
    text = run("train Millionaire --steps 1e5")
    assert "Training ModelBasedSSB" in text and row(text, "exploitability")[0] < 0.04
    assert "Training SSBQLearning" in run("train GardnerDice --steps 100 --option epsilon=0.3")


def test_a_checkpoint_keeps_its_learner(run):
    run("train GardnerDice --steps 100 --agent SSBQLearning --checkpoint run")
    assert "Training SSBQLearning" in run("train GardnerDice --steps 200 --checkpoint run")


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_trains_and_is_saved(run, agent):
    env = "GarnetMG" if issubclass(AGENTS[agent], ssbrl.BatchAgent) else "GardnerDice"
    text = run(f"train {env} --agent {agent.lower()} --steps 1e3 --save out")
    assert type(ssbrl.load("out")).__name__ == agent
    assert ("uniform" in text) is (env == "GarnetMG")


def test_options_reach_the_env_and_the_agent(run):
    text = run(
        "train GarnetMG --set states=7 --features 5 --option hedge=true --discount 0.5 --save out"
    )
    model = ssbrl.model_of(gym.make("ssbrl/GarnetMG-v0", states=7), discount=0.5)
    assert len(ssbrl.load("out").weights) == 5
    assert row(text, "uniform")[0] == pytest.approx(ssbrl.policy_error(model, None), abs=5e-5)


def test_without_a_model_the_report_is_an_estimate(run):
    text = run("train Blackjack-v1 --steps 500")
    assert "95% interval" in text
    assert "Against the uniform policy it wins" in text
    assert "A rival trained against it for 1,000 steps has a margin of" in text


def test_a_deep_run_without_a_model_is_drawn_beside_the_uniform_policy(run, monkeypatch):
    drawn, keep = [], ssbrl.plots.save_figure
    monkeypatch.setattr("ssbrl.plots.save_figure", lambda *x: drawn.append(x[0]) or keep(*x))
    run("train Investment --steps 1500 --challenge 0")
    returns, gains = drawn[-1].axes
    assert (returns.get_ylabel(), gains.get_ylabel()) == ("mean return", "response gain")
    assert "uniform policy" in returns.get_legend_handles_labels()[1]


def test_the_report_plays_each_policy_once_and_survives_a_missing_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    monkeypatch.setattr("ssbrl.cli.reports.EPISODES", 20)
    resets, reset = [], TimeLimit.reset
    monkeypatch.setattr(TimeLimit, "reset", lambda env, **x: resets.append(1) or reset(env, **x))
    command = "train CartPole-v1 --agent LSPI --features polynomial --discount 0.9 --steps 5"
    assert "No rival challenged it. This needs stable_baselines3" in run(command)
    assert len(resets) == 1 + 2 * 20
    assert "rival" not in run(f"{command} --challenge 0")
    assert "at least 1000" in run(f"{command} --challenge 5", status=1)


def test_an_env_is_found_in_the_current_folder(run, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr(gym.envs.registration, "registry", dict(gym.registry))
    code = "import gymnasium; gymnasium.register('Mine-v0', 'ssbrl.envs.gardner_dice:GardnerDice')"
    (tmp_path / "my_envs.py").write_text(code)
    assert "Solved" in run("solve my_envs:Mine-v0")


def test_a_second_run_does_not_replace_the_first(run, tmp_path):
    for _ in range(2):
        run("train GardnerDice --steps 100")
    assert len(list(tmp_path.iterdir())) == 4


def test_solve_prints_the_exact_answer_and_saves_it(run):
    assert "0.542026" in run("solve FrozenLake-v1 --discount 0.99 --method shapley")
    assert row(run("solve gardnerdice --save dice"), "2")[0] == pytest.approx(7 / 26, abs=5e-5)
    assert ssbrl.load("dice").probabilities[0, 0] == pytest.approx(3 / 13)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train Milionaire", "Choose GardnerDice, Millionaire"),
        ("train Millionaire --set rounds=3", "rounds"),
        ("train Millionaire --set rounds", "NAME=VALUE"),
        ("train Millionaire --option alpha=1", "Its options are preference, epsilon"),
        ("train Millionaire --steps 0", "steps must be"),
        ("train Millionaire --plot curve.txt", "suffix must be one of"),
        ("train Millionaire --save no/folder", "create the folder"),
        ("train Millionaire --save same.png --plot same.png", "it is the file for --save"),
        ("train Millionaire --save run --checkpoint run", "it is the checkpoint"),
        ("train CartPole-v1", "which is continuous"),
        ("train FrozenLake-v1 --agent SSBQLearning", "WithOutcomes"),
        ("solve FrozenLake-v1", "--discount 0.99"),
        ("solve FrozenLake-v1 --set map_name=9x9", "9x9"),
        ("train GarnetMG --features tiles", "'fourier'"),
        ("solve Blackjack-v1", "has no model"),
        ("solve Millionaire --method shapley", "double_oracle"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(run, tmp_path, command, message):
    assert message in run(command, status=1)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"  ssbrl {command}" in capsys.readouterr().out


def test_reproduce_writes_every_figure_and_table(run, tmp_path):
    assert "too short to compare" in run("reproduce --quick --jobs 1")
    folder = tmp_path / "results"
    assert len(list(folder.glob("*.png"))) == 2
    tables = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    losses = tables["gilbert2016-losses"].groupby(["curve", "domain"])["mean"].last()
    assert losses["uniform policy", "Millionaire"] == pytest.approx(0.477428, abs=1e-6)
    assert len(losses) == 4 * 4
    assert tables["gilbert2016-dice"][["A", "B", "C"]].sum(axis=1).tolist() == pytest.approx(
        [1] * 100, abs=1e-5
    )
    assert tables["gilbert2016-table2"]["eliminated"].between(0.2, 0.6).tolist() == [True] * 4
    assert len(tables["perolat2016-errors"].dropna()) == 4 * 6
    assert len(tables["perolat2016-figures"].dropna()) == 4 * 6 * 4


def test_a_game_with_continuous_observations_gets_the_neural_learner(run):
    text = run("train Pursuit --set reach=2 --steps 100 --iterations 1 --save out")
    assert type(ssbrl.load("out")) is ssbrl.DeepMinimax
    assert "95% interval" in text
