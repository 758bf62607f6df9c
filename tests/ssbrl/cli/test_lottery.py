import pytest

from ssbrl.cli import main


@pytest.fixture
def report(tmp_path, capsys):
    def lines(text, *options, status=0):
        (tmp_path / "results.csv").write_text(text)
        assert main(["lottery", str(tmp_path / "results.csv"), *options]) == status
        return [" ".join(line.split()) for line in "".join(capsys.readouterr()).splitlines()]

    return lines


def test_a_cycle_is_reported_with_its_mix(report):
    lines = report(",x,y,z\nx,0,60,45\ny,40,0,53\nz,55,47,0", "--margin", "count")
    assert lines[lines.index("label weight") + 1 :][:3] == ["z 0.5556", "y 0.2778", "x 0.1667"]
    assert {"It is the only such mix.", "z > x > y > z", "Every pair was compared."} <= set(lines)


def test_a_mix_that_is_not_unique_comes_with_ranges_and_the_missing_pairs(report):
    lines = report("winner,loser,judge\na,c,x\nb,c,y")
    assert {"a 0.5000 0.0000 1.0000", "b 0.5000 0.0000 1.0000", "a and b"} <= set(lines)
    assert {"There are no cycles.", "Columns not used: 'judge'."} <= set(lines)


def test_long_lists_are_cut_short_unless_all_is_asked_for(report):
    text = "winner,loser\n" + "".join(f"top,{loser}\n" for loser in "abcde")
    assert "and 5 more, which --all lists" in report(text)
    assert {"d and e", "e 0.0000"} <= set(report(text, "--all"))


def test_labels_without_weight_are_listed_by_how_they_fare_against_the_mix(report):
    lines = report(",a,b,c\na,0,9,6\nb,1,0,9\nc,4,1,0", "--all")
    assert lines[lines.index("label weight") + 1 :][:3] == ["a 1.0000", "c 0.0000", "b 0.0000"]


def test_odd_labels_are_noted_and_cannot_drive_the_terminal(report):
    lines = report("winner,loser\n\x1b[2Ja,B\n\x1b[2Ja,b")
    assert "\\x1b[2Ja 1.0000" in lines
    assert any(line.startswith("Note:") and "'B' and 'b'" in line for line in lines)


def test_a_bad_file_gets_one_line(report):
    [line] = report("winner,loser\na,", status=1)
    assert "line 2: column 'loser' is blank" in line
