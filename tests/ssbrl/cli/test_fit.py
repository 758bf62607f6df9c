import io
import os
import sys
import textwrap
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ssbrl
from ssbrl.cli import main

HEADER = "observation,action,reward,next_observation"
# Running worn earns 1 a step. Fixing earns -1 and then 5, which is better unless discount < 1/2.
MACHINE = f"{HEADER}\nnew,run,5,worn\nworn,run,1,worn\nworn,fix,-1,new\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(MACHINE)


def table(*options, text=MACHINE, folds=0):
    Path("log.csv").write_text(text, encoding="utf-8")
    assert main(["fit", "log.csv", "--table", "log-policy.csv", f"--folds={folds}", *options]) == 0
    return pd.read_csv("log-policy.csv", keep_default_na=False).to_numpy().tolist()


@pytest.mark.parametrize("agent", [[], ["--agent", "lspi"], ["--agent", "brmpi"]])
def test_the_best_policy_is_saved_and_tabled_and_the_gaps_reported(agent, capsys):
    assert table(*agent) == [["new", "run", 1, 1], ["worn", "fix", 1, 1]]
    assert ssbrl.load("log-policy.ssbrl").predict("worn")[0] == "fix"
    assert "Never logged, as (state, action): ('new', 'fix')" in capsys.readouterr().out


def test_the_discount_changes_the_choice():
    assert table("--discount", "0.3")[1] == ["worn", "run", 1, 1]


def test_a_game_gives_either_players_mixed_strategy():
    text = f"{HEADER},opponent_action\ns,a,3,s,x\ns,a,-1,s,y\ns,b,-2,s,x\ns,b,2,s,y"
    assert table(text=text) == [["s", "a", 0.5, 2], ["s", "b", 0.5, 2]]
    assert table("--player", "1", text=text) == [["s", "x", 0.375, 2], ["s", "y", 0.625, 2]]


def test_the_table_lists_only_the_logs_states_and_is_uniform_without_data():
    text = "s,action,reward,next_s,done\n900,0,1,905,0\n900,1,-90,999,1"
    rows = table("--column", "observation=s", "--column", "terminated=done", text=text)
    assert rows == [[900, 0, 1, 1], [905, 0, 0.5, 0], [905, 1, 0.5, 0]]


def test_continuous_states_are_learnt_with_features():
    steps = [
        f"{x},0,{a},{x if a == 'bet' else 0},0,0,1" for x in (-1.5, 0.5, 2) for a in ("bet", "no")
    ]
    text = "\n".join(["x,y,action,reward,next_x,next_y,terminated", *steps])
    rows = table("--agent=lspi", "--features=polynomial", "--column=observation=x,y", text=text)
    assert [row[:3] for row in rows] == [[-1.5, 0, "no"], [0.5, 0, "bet"], [2, 0, "bet"]]


def test_an_own_agents_mixture_of_bare_tables_is_tabled_by_name(monkeypatch):
    class Mixing(ssbrl.BatchAgent):
        def fit(self, log):
            yield {}

        @property
        def policy(self):
            tables = (ssbrl.TabularPolicy([row, [1, 0]]) for row in ([1, 0], [0, 1]))
            return ssbrl.MixturePolicy(tables, [0.25, 0.75])

    monkeypatch.setitem(sys.modules, "own", SimpleNamespace(Mixing=Mixing))
    rows = table("--agent", "own:Mixing")
    assert rows == [["new", "fix", 0.25, 0], ["new", "run", 0.75, 1], ["worn", "fix", 1, 1]]


def test_a_name_that_the_output_cannot_encode_does_not_end_the_run():
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="ascii")):
        assert table(text=MACHINE.replace("new", "新"))[1] == ["新", "run", 1, 1]


def test_names_cannot_become_formulas_in_the_table():
    assert table(text=f"{HEADER}\n=1+1,@go,1,=1+1") == [["'=1+1", "'@go", 1, 1]]
    assert ssbrl.load("log-policy.ssbrl").predict("=1+1")[0] == "@go"


@pytest.mark.parametrize("option", ["--save", "--table"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_the_log_is_never_overwritten_under_any_name(option, link, capsys):
    link("log.csv", "alias.csv")
    for name in ("./log.csv", "alias.csv"):
        assert main(["fit", "log.csv", option, name]) == 1
        assert "it is the log itself" in capsys.readouterr().err
    assert Path("log.csv").read_text() == MACHINE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--table", "absent/out.csv"], "create the folder"),
        (["--save", "."], "is a folder"),
        (["--save", "out", "--table", "./out"], "it is the file for --save"),
        (["--column", "state"], "ROLE=NAME"),
        (["--column", "reward=pay"], "no column 'pay'"),
        (["--discount", "2"], "discount must be"),
        (["--iterations", "0"], "iterations must be"),
        (["--plot", "out.txt"], "suffix must be"),
        (["--folds", "1"], "--folds"),
        (["--ranking", "bad,good"], "needs a log with outcomes"),
        (["--priorities", "observation"], "both the observation and the outcome"),
        (["--priorities", "days"], "no column 'days'"),
        (["--priorities", "reward", "--by", "reward=x"], "NAME=GAP"),
        (["--lower", "reward"], "Add --priorities"),
        (["--column", "outcome=a,b"], "pass --priorities a,b"),
        (["--player", "1"], "needs a game"),
        (["--features", "rbf"], "'brmpi', 'deepminimax', 'lspi'"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(options, message, capsys):
    assert main(["fit", "log.csv", *options]) == 1
    assert message in capsys.readouterr().err
    assert os.listdir() == ["log.csv"]


def test_an_output_that_is_no_plain_file_is_refused_before_the_log_is_read(capsys):
    os.mkfifo("pipe")
    Path("log.csv").write_text("")
    assert main(["fit", "log.csv", "--table", "pipe"]) == 1
    assert "Cannot write a file at pipe" in capsys.readouterr().err


def test_rewards_count_in_full_unless_a_loop_pays_for_ever(capsys):
    table()
    assert "The discount is 0.95, since" in capsys.readouterr().out
    rows = [f"s{at},ill,surgery,{int(at < 60)}" for at in range(100)]
    for at in range(100):
        rows += [f"c{at},{day or 'ill'},course,{int(day == 13 and at < 90)}" for day in range(14)]
    text = "\n".join(["episode,observation,action,reward", *rows])
    assert table(text=text)[-1][:3] == ["ill", "course", 1]
    assert "The discount is 1, since" in capsys.readouterr().out


def test_the_discount_of_control_without_end_is_the_users_to_give(capsys):
    Path("log.csv").write_text("episode,observation,action,reward\n1,.5,a,1\n1,.6,a,1\n2,.7,a,1")
    assert main(["fit", "log.csv"]) == 1
    assert "needs a discount" in capsys.readouterr().err
    assert main(["fit", "log.csv", "--discount", "0.99", "--folds", "0"]) == 0


def people():
    """The drug adds 1 above the age of 60, and takes 1 away below. Doctors lean to it."""
    rng, n = np.random.default_rng(0), 800
    frame = pd.DataFrame({"age": rng.integers(20, 81, n), "sex": rng.choice(["F", "M", None], n)})
    frame["lab"], is_dosed = rng.normal(size=n), rng.random(n) < 0.6
    frame["given"] = np.where(is_dosed, "drug", "rest")
    frame["gain"] = is_dosed * np.where(frame.age > 60, 1, -1) + rng.normal(0, 0.3, n)
    return frame


ROLES = ["--column=observation=age,sex,lab", "--column=action=given", "--column=reward=gain"]


def test_a_table_of_people_is_one_command(capsys):
    frame = people()
    rows = table(*ROLES, text=frame.to_csv(), folds=2)
    report = capsys.readouterr().out
    assert "Learning with FittedQ" in report and "if age > 60" in report
    best = np.where(frame.age > 60, "drug", "rest")
    assert np.mean(ssbrl.load("log-policy.ssbrl").predict(frame)[0] == best) > 0.95
    assert [row[0] for row in rows] == frame.age.tolist()
    assert abs(float(report.split("The value of always rest is ")[1].split()[0])) < 0.1
    # A third gain 1. The doctors lose .6 of a third, and resting everyone is worth 0.
    for label, truth in (
        ("value", 1 / 3),
        ("gain in return", 8 / 15),
        ("gain over always rest", 1 / 3),
    ):
        cells = next(x for x in report.splitlines() if x.startswith(label)).removeprefix(label)
        assert list(map(float, cells.split()[:4:3])) == pytest.approx([truth] * 2, abs=0.1)


def test_a_game_of_rules_in_several_columns_is_counted(capsys):
    rows = [
        f"{at},{step},{at % 2},{at // 2 % 2},{step * (at % 2 == at // 2 % 2)}"
        for at in range(8)
        for step in range(2)
    ]
    text = "\n".join(["episode,x,y,action,reward", *rows])
    assert table("--column=observation=x,y", text=text)[-2:] == [[1, 0, 0, 1, 2], [1, 1, 1, 1, 2]]
    assert "Learning with ModelBasedMinimax" in capsys.readouterr().out


def test_an_effect_that_the_next_state_hides_is_still_learnt():
    rng = np.random.default_rng(0)
    rows = ["episode,observation,action,reward"]
    for at, (first, second) in enumerate(rng.choice(["pay", "save"], (600, 2))):
        rows += [
            f"{at},a,{first},{int(first == 'save')}",
            f"{at},b,{second},{1.3 * (first == 'pay')}",
        ]
    assert table(text="\n".join(rows))[0][:3] == ["a", "pay", 1]


def test_a_depth_makes_the_rule_the_policy(capsys):
    table(*ROLES, "--depth", "1", text=people().to_csv())
    rule = ssbrl.load("log-policy.ssbrl")
    assert textwrap.indent(str(rule), "  ") in capsys.readouterr().out
    new = pd.DataFrame({"age": [58, 63], "sex": "X", "lab": None})
    assert rule.predict(new)[0].tolist() == ["rest", "drug"]


def ward(cures):
    """Return 100 one-step episodes for each (state, action), of which so many pay 1."""
    rows = [
        f"{state},{action},{int(number < count)},,true"
        for (state, action), count in cures.items()
        for number in range(100)
    ]
    return "\n".join([f"{HEADER},terminated", *rows])


CURES = {("mild", "rest"): 90, ("mild", "$dose$"): 90, ("ill", "rest"): 20, ("ill", "$dose$"): 80}


def test_the_report_gives_the_evidence_and_ends_with_the_gain(capsys):
    table(text=ward(CURES), folds=5)
    lines = capsys.readouterr().out.splitlines()
    ill = next(at for at, line in enumerate(lines) if line.startswith("ill") and "%" in line)
    assert [lines[ill].split()[at] for at in (1, 2, 4, 5)] == ["$dose$", "50%", "100", "0.80"]
    assert lines[ill + 1].split()[3:] == ["100", "0.20", "[0.12,", "0.28]"]
    gain = next(line for line in lines if line.startswith("gain in return"))
    assert float(gain.split()[3]) == pytest.approx(0.85 - 0.7, abs=0.04)
    assert lines[-1] == "The log shows an improvement on the logged behaviour."
    assert Path("log-policy.png").read_bytes().startswith(b"\x89PNG")


def test_with_too_few_episodes_the_policy_is_saved_without_an_estimate(capsys):
    assert table("--plot", "picture.svg", folds=5)
    assert "Cannot estimate the policy's value. An estimate needs" in capsys.readouterr().out
    assert Path("picture.svg").exists()


def test_no_folds_leave_out_the_estimate_and_its_picture(capsys):
    table(text=ward(CURES))
    assert "Cross-validated" not in capsys.readouterr().out
    assert not Path("log-policy.png").exists()


# Surgery cures 40 of 100 and kills the rest. Rest leaves everyone lame.
ENDINGS = "\n".join(
    ["episode,observation,action,outcome"]
    + [f"{at},ill,surgery,{'cured' if at < 40 else 'died'}" for at in range(100)]
    + [f"{at},ill,rest,lame" for at in range(100, 200)]
)


@pytest.mark.parametrize(
    ("options", "action"),
    [
        (["--ranking", "lame, died,cured"], "surgery"),
        (["--ranking", "died,cured,lame", "--same-start"], "rest"),
        (["--preference", "votes.csv"], "surgery"),
        (["--preference", "saved.ssbrl"], "rest"),
    ],
)
def test_a_log_of_outcomes_is_learnt_under_a_preference(options, action, capsys):
    Path("votes.csv").write_text("winner,loser\ncured,lame\ndied,lame\ncured,died")
    ssbrl.save(
        ssbrl.Preference.dominance([0, 1, 2], labels=["died", "cured", "lame"]), "saved.ssbrl"
    )
    assert max(table(*options, text=ENDINGS, folds=2), key=lambda row: row[2])[1] == action
    lines = capsys.readouterr().out.splitlines()
    gain = next(line for line in lines if line.startswith("gain in margin"))
    assert float(gain.split()[3]) == pytest.approx(0.5, abs=0.06)
    assert not any(line.startswith("value") for line in lines)


def test_a_log_of_outcomes_alone_asks_for_a_preference(capsys):
    Path("log.csv").write_text(ENDINGS)
    assert main(["fit", "log.csv"]) == 1
    assert "'cured', 'died', 'lame'. Pass --ranking" in capsys.readouterr().err


def trial():
    """The drug prolongs life above the age of 50 and shortens it below. It always adds pain."""
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame({"age": rng.uniform(20, 80, n), "action": rng.choice(["drug", "rest"], n)})
    is_dosed = frame.action == "drug"
    life = rng.exponential(np.where(is_dosed == (frame.age > 50), 900, 100))
    frame["days"], frame["died"] = life.clip(max=365), np.where(life < 365, "yes", "no")
    frame["pain"] = rng.normal(2 * is_dosed, 5)
    return frame


def test_priorities_find_their_columns_and_report_the_pairs_that_each_decides(capsys):
    frame = trial()
    options = ["--priorities=days,pain", "--event=days=died", "--lower=pain", "--by=pain=3"]
    table("--column=observation=age", *options, text=frame.to_csv(), folds=2)
    lines = capsys.readouterr().out.splitlines()

    def figures(label):
        cells = next(x for x in lines if x.startswith(label)).removeprefix(label).split()
        return [float(cell.strip("[],%")) for cell in cells]

    # Those who happened to get the right care, against everyone. Only survivors tie on days.
    ours = frame[(frame.action == "drug") == (frame.age > 50)]
    longer, milder = (ours[x].to_numpy()[:, None] - frame[x].to_numpy() for x in ("days", "pain"))
    won = [np.mean(longer > 0), np.mean((longer == 0) & (milder <= -3))]
    lost = [np.mean(longer < 0), np.mean((longer == 0) & (milder >= 3))]
    for name, *shares in zip(("days", "pain"), won, lost, strict=True):
        assert figures(name)[1:] == pytest.approx(100 * np.array(shares), abs=3)
    assert figures("net benefit over the log")[0] == pytest.approx(sum(won) - sum(lost), abs=0.05)
    assert figures("win ratio over the log")[0] == pytest.approx(sum(won) / sum(lost), rel=0.15)
    assert any(line.startswith("win ratio over always") for line in lines)
    assert Path("log-policy.png").exists()


@pytest.mark.parametrize(
    "options", [["--preference=saved.ssbrl"], ["--column=outcome=died", "--ranking=yes,no"]]
)
def test_any_preference_learns_from_a_table(options):
    ssbrl.save(ssbrl.Priorities(["died"], lower=["died"]), "saved.ssbrl")
    table("--column=observation=age", "--depth=1", *options, text=trial().to_csv())
    new = pd.DataFrame({"age": [40, 60]})
    assert ssbrl.load("log-policy.ssbrl").predict(new)[0].tolist() == ["rest", "drug"]
