import os
import shutil
import signal
from pathlib import Path

import pytest

import ssbrl
from ssbrl import plots
from ssbrl.cli import main
from ssbrl.cli.outputs import output_paths, save_table
from ssbrl.training.loop import train

LOG = "observation,action,reward,next_observation\nnew,run,5,worn\nworn,run,1,worn\nworn,fix,-1,new"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ward.csv").write_text(LOG)


def sheet(name, edit=None):
    save_table(Path(name), ["left", "right", "winner"], [["a", "=b", ""], ["c", 3, ""]])
    if edit:
        Path(name).write_bytes(edit(Path(name).read_bytes().decode()).encode())


@pytest.mark.parametrize(
    ("option", "name", "write", "is_replaced"),
    [
        ("--table", "x.csv", sheet, True),
        ("--table", "x.csv", lambda x: Path(x).touch(), True),
        ("--table", "x.csv", lambda x: sheet("y.csv") or shutil.copy("y.csv", x), True),
        ("--table", "x.csv", lambda x: Path("cache").touch() or sheet(x), False),
        ("--table", "x.csv", lambda x: sheet(x, lambda text: text.replace('"a"', '"d"')), False),
        ("--table", "x.csv", lambda x: sheet(x, lambda text: text.replace('""', '"a"')), False),
        ("--table", "x.csv", lambda x: sheet(x, lambda text: text.replace("3", "4")), False),
        ("--table", "x.csv", lambda x: sheet(x, lambda text: text.replace('"', "")), False),
        ("--table", "x.csv", lambda x: sheet(x, lambda text: text + '"a note"'), False),
        ("--table", "x.csv", lambda x: Path(x).write_text("left,right\n1,2"), False),
        ("--table", "x.csv", lambda x: Path(x).write_bytes(b"\xff\x00"), False),
        ("--save", "x.ssbrl", lambda x: ssbrl.save(ssbrl.TabularPolicy([[1.0]]), x), True),
        ("--save", "x.ssbrl", lambda x: ssbrl.save(ssbrl.Transitions.read("ward.csv"), x), False),
        ("--save", "x.ssbrl", lambda x: ssbrl.save(ssbrl.Priorities(["days"]), x), False),
        ("--save", "x.ssbrl", lambda x: Path(x).write_text("notes"), False),
        ("--plot", "x.png", lambda x: plots.save_figure(plots.new_figure(), x), True),
        ("--plot", "x.pdf", lambda x: plots.save_figure(plots.new_figure(), x), True),
        ("--plot", "x.png", lambda x: plots.new_figure().savefig(x), False),
    ],
)
def test_a_file_is_replaced_only_if_named_and_free_of_the_users_work(
    option, name, write, is_replaced, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    write(name)
    numbered = Path(name.replace("x", "x-2"))
    told = output_paths({option: name}, {}, {})
    assert told == {option: Path(name) if is_replaced else numbered}
    assert output_paths({option: None}, {option: name}, {}) == {option: numbered}


def test_a_policys_table_is_replaced_until_someone_changes_an_action():
    command, table = ["fit", "ward.csv", "--folds", "0", "--table", "t.csv"], Path("t.csv")
    assert main(command) == main([*command, "--discount", "0.3"]) == 0
    assert b'"fix"' not in table.read_bytes() and not Path("t-2.csv").exists()
    table.write_bytes(edited := table.read_bytes().replace(b'"run"', b'"fix"'))
    assert main(command) == 0
    assert table.read_bytes() == edited and Path("t-2.csv").exists()


def test_a_runs_files_share_a_number_beside_the_users_own():
    Path("ward-policy.csv").write_text("mine")
    assert main(["fit", "ward.csv", "--folds", "0"]) == 0
    assert Path("ward-policy.csv").read_text() == "mine"
    assert {"ward-policy-2.csv", "ward-policy-2.ssbrl"} < set(os.listdir())


@pytest.mark.parametrize(
    "command", ["fit ward.csv", "fit ward.csv --iterations 1", "train GardnerDice --steps 1e4"]
)
def test_ctrl_c_keeps_the_earlier_result_and_fails(command, monkeypatch):
    def interrupted(*arguments, **options):
        def press(*_):
            signal.raise_signal(signal.SIGINT)

        return train(*arguments, **options, callbacks=press)

    ssbrl.save(ssbrl.TabularPolicy([[1.0]]), "out")
    earlier = Path("out").read_bytes()
    monkeypatch.setattr(f"ssbrl.cli.{command.split()[0]}.train", interrupted)
    assert main([*command.split(), "--save", "out"]) == 130
    assert Path("out").read_bytes() == earlier
    assert Path("out-2").exists() == command.startswith("train")
