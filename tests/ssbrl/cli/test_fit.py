import io
import os
from contextlib import redirect_stdout
from pathlib import Path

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


def table(*options, text=MACHINE):
    Path("log.csv").write_text(text, encoding="utf-8")
    assert main(["fit", "log.csv", *options]) == 0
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
    assert [row[:2] for row in rows] == [
        ["(-1.5, 0.0)", "no"],
        ["(0.5, 0.0)", "bet"],
        ["(2.0, 0.0)", "bet"],
    ]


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
        (["--player", "1"], "needs a game"),
        (["--features", "rbf"], "'brmpi', 'lspi'"),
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


def test_continuous_states_without_features_get_the_remedy(capsys):
    Path("log.csv").write_text(f"{HEADER}\n0.5,go,1,0.25")
    assert main(["fit", "log.csv"]) == 1
    assert "--agent lspi --features rbf" in capsys.readouterr().err
