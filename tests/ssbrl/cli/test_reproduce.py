from types import SimpleNamespace

from ssbrl.cli import main, reproduce


def test_it_numbers_its_files_rather_than_replace_one(tmp_path, monkeypatch, capsys):
    def write(folder, run, quick):
        for name in ("curves.csv", "errors.csv"):
            (folder / name).write_text("new")
        return [["learner"], ["LSPI"]]

    monkeypatch.setattr(
        reproduce, "PAPERS", {"paper": ("A paper", SimpleNamespace(reproduce=write))}
    )
    (tmp_path / "errors.csv").write_text("my notes")
    main(["reproduce", "--out", str(tmp_path)])
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert written == {"errors.csv": "my notes", "errors-2.csv": "new", "curves-2.csv": "new"}
    assert "curves-2.csv, errors-2.csv" in capsys.readouterr().out
