import errno
import re

import numpy as np
import pytest

from ssbrl import Preference
from ssbrl.cli import lottery, lottery_picture, main


@pytest.fixture
def report(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lottery, "draw_lottery", lambda *_: None)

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


def cycle(times):
    """Each of x, y and z beats the next 3 to 1, and all of them beat w, but z has never met it."""
    pairs = [("xy", 3), ("yx", 1), ("yz", 3), ("zy", 1), ("zx", 3), ("xz", 1), ("xw", 4), ("yw", 4)]
    return "left,right,winner,count\n" + "".join(
        f"{a},{b},left,{n * times}\n" for (a, b), n in pairs
    )


def after(lines, heading, rows):
    return lines[lines.index(heading) + 1 :][:rows]


def test_intervals_narrow_as_the_delta_method_says(report):
    # A weight is the opposite margin's share of the three, each of variance .75 / n.
    error = 1.96 * (0.75 / 400 * (4 + 1 + 1)) ** 0.5 / 4.5
    lines = report(cycle(100))
    for row in after(lines, "label now low high", 3):
        now, low, high = map(float, row.split()[1:])
        assert now == 0.33 and [low, high] == pytest.approx([now - error, now + error], abs=0.016)
    assert "Labels whose interval is 0 to 0: 1." in lines
    assert (
        min(float(row.split()[3]) for row in after(report(cycle(1)), "label now low high", 3)) > 0.8
    )


def test_a_weight_that_only_unmet_pairs_allow_is_marked(report):
    # Skills explain every result. Nothing beats "idle", which met only the weakest, and tied.
    rows = [f"{x},{y},{500 + 60 * (x - y)}" for x in range(7) for y in range(7)]
    lines = report(
        "\n".join(["winner,loser,count", *rows, "idle,0,500", "0,idle,500"]), "--margin=rate"
    )
    assert set(after(lines, "label now low high", 2)) == {
        "6 0.50 0.50 1.00 *",
        "idle 0.50 0.00 0.50 *",
    }
    assert not any("*" in line for line in report(cycle(100)))


def test_a_folder_that_takes_no_picture_stops_only_one_that_was_asked_for(report, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(lottery, "draw_lottery", refuse)
    assert "Give --plot another place" in report("winner,loser\na,b")[-1]
    report("winner,loser\na,b", "--plot", "asked.png", status=1)


def test_a_mix_that_rests_on_luck_is_shown_to_lose_on_held_out_rows(report):
    def held_out(text):
        return float(re.search(r"loses about (\S+)", "\n".join(report(text)))[1])

    assert held_out(cycle(1000)) < 0.04
    # Whoever leads one half of an even record trails in the other, by sqrt(2 / 40 pi) on average.
    assert 0.04 < held_out("winner,loser,count\na,b,20\nb,a,20") < 0.25


def test_the_next_pairs_are_those_in_doubt_and_their_sheet_joins_the_file(report, tmp_path):
    rows = "a,=b,left,2\n=b,a,left,2\na,c,left,50\n=b,c,left,50\na,d,left,50\n=b,d,left,50\n"
    text = f"Left,Right,Winner,count\n{rows}"
    lines = report(text, "--next", "1", "--table", "next.csv")
    assert after(lines, "The pairs most worth comparing next:", 1)[0] in (
        "a against =b",
        "=b against a",
    )
    sheet = (tmp_path / "next.csv").read_text("utf-8-sig")
    assert '"\'=b"' in sheet
    (tmp_path / "all.csv").write_text(text + sheet.replace('""', "tie"))
    assert Preference.read(tmp_path / "all.csv").labels == ("=b", "a", "c", "d")
    pairs = [
        line.split(" against ") for line in report(text, "--next", "99") if " against " in line
    ]
    assert len({frozenset(pair) for pair in pairs if len(pair[0]) < 3}) == 6


def test_the_picture_shows_the_row_beating_the_column(report, tmp_path, monkeypatch):
    figures, save = [], lottery_picture.plots.save_figure
    monkeypatch.setattr(lottery, "draw_lottery", lottery_picture.draw_lottery)
    monkeypatch.setattr(
        lottery_picture.plots, "save_figure", lambda *args: (figures.append(args[0]), save(*args))
    )
    report(
        "home,away,h,a\n$x^$,名,0,1",
        *(
            f"--column={pair}"
            for pair in ("left=home", "right=away", "left_score=h", "right_score=a")
        ),
    )
    bars, grid, _ = figures[0].axes
    assert bars.get_yticklabels()[0].get_text() == "名"
    assert grid.images[0].get_array().filled(np.nan)[0, 1] == 1
    assert (tmp_path / "results-lottery.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (",a,b\na,0,1\nb,2,0", ["--next", "3"], "needs one comparison a row"),
        ("winner,loser,count\na,b,0.5", ["--next", "3"], "whole numbers"),
        ("winner,loser\na,b", ["--next", "3", "--table", "t.csv"], "Leave out --table"),
        (cycle(1), ["--next", "0"], "at least 1"),
        (cycle(1), ["--table", "t.csv"], "Add --next"),
        (cycle(1), ["--next", "1", "--table", "results.csv"], "it is the file of comparisons"),
        (cycle(1), ["--plot", "picture.txt"], "suffix"),
        ("winner,loser,topic\na,b,x", ["--by", "theme"], "has 'topic'"),
        ("winner,loser\na,b", ["--by", "winner"], "no other role"),
        ("winner,loser,topic\na,b,", ["--by", "topic"], "line 2: column 'topic' is blank"),
        (",a,b\na,0,1\nb,2,0", ["--by", "a"], "or winner and loser. Its header"),
        (cycle(1), ["--column", "left"], "ROLE=NAME"),
    ],
)
def test_an_option_that_cannot_be_met_is_refused_before_any_output(report, text, options, message):
    [line] = report(text, *options, status=1)
    assert message in line


def test_a_label_that_avoided_strong_rivals_gets_no_weight_by_default(report):
    rows = [f"{x},{y},{50 + 6 * (x - y)}" for x in range(7) for y in range(7)]
    lines = report("\n".join(["winner,loser,count", *rows, "idle,0,50", "0,idle,50"]))
    assert after(lines, "label weight", 2) == ["6 1.0000", ""]


def test_the_interval_of_the_loss_holds_0_where_every_match_is_a_coin_toss(report):
    for seed in range(4):
        pairs = np.random.default_rng(seed).integers(8, size=(500, 2))
        lines = report("winner,loser\n" + "\n".join(f"{x},{y}" for x, y in pairs))
        assert any(line.startswith("Its 95% interval is 0.00 to") for line in lines)


def test_a_sheet_is_replaced_only_until_someone_fills_it_in(report, tmp_path):
    sheet, options = tmp_path / "sheet.csv", ("--next", "2", "--table", "sheet.csv")
    report(cycle(1), *options)
    report(cycle(1), *options)
    assert not (tmp_path / "sheet-2.csv").exists()
    sheet.write_bytes(filled := sheet.read_bytes().replace(b'""', b'"left"', 1))
    assert "sheet-2.csv" in "".join(report(cycle(1), *options))
    assert sheet.read_bytes() == filled and (tmp_path / "sheet-2.csv").exists()


TOPICS = """topic,left,right,winner,count
code,a,b,left,80
code,a,b,right,20
code,a,c,left,90
code,b,c,tie,90
=poems,a,b,right,70
=poems,b,a,right,30
new,c,d,left,2
new,c,d,right,1
"""


def test_each_group_gets_its_own_mix_and_a_small_one_is_unsure(report, tmp_path):
    lines = report(TOPICS, "--by", "Topic")
    rows = after(lines, "topic label weight low high comparisons margin loss at most", 5)
    assert rows[:2] == [
        "=poems b 1.00 1.00 1.00 100 rate 0.00",
        "code a 1.00 1.00 1.00 280 rate 0.00",
    ]
    assert rows[2].startswith("new c 1.00 0.00 1.00 3 rate")
    assert rows[3:] == ["new d 0.00 0.00 1.00", ""]
    assert (tmp_path / "results-lottery.png").read_bytes().startswith(b"\x89PNG")


def test_a_sheet_for_groups_names_them_and_joins_the_file(report, tmp_path, monkeypatch):
    monkeypatch.setattr(lottery, "draw_groups", lambda *_: None)
    report(TOPICS, "--by", "topic", "--next", "1", "--table", "next.csv")
    filled = (tmp_path / "next.csv").read_text("utf-8-sig").replace('""', "tie")
    lines = report(TOPICS + filled, "--by", "topic")
    assert "Read 4 labels, in 3 groups by topic." in lines
    assert any(line.startswith("=poems b 1.00 1.00 1.00 101") for line in lines)
