import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks.tournament import random_results, tournament
from ssbrl import Preference

# a beats b 3 to 1, b beats c 1 to 0, and a never meets c.
EXPECTED = [[0, 0.5, 0], [-0.5, 0, 1], [0, -1, 0]]
LAYOUTS = {
    "wins": ",a,b,c\na,0,3,0\nb,1,0,1\nc,0,0,0",
    "rates": "team,a,b,c\na,0.5,0.75,\nb,0.25,0.5,1\nc,,0,0.5",
    "percentages": ",a,b,c\na,-,75%,NA\nb,25%,x,100%\nc,NA,0%,",
    "decimal commas under a title": "Rates, 2024\n\n;a;b;c\na;;0,75;\nb;0,25;;1\nc;;0;",
    "columns in another order and case": ",C,A,B\na,0,0,3\nb,1,1,0\nc,0,0,0",
    "away from the corner": ",,,,\n,,a,b,c\n,a,0,3,0\n,b,1,0,1\n,c,0,0,0",
    "a corner called winner": "winner,a,b,c\na,0,3,0\nb,1,0,1\nc,0,0,0",
    "labels last": "a,b,c,team\n0,3,0,a\n1,0,1,b\n0,0,0,c",
    "remarks": ",a,b,c,notes\na,0,3,0,good\nb,1,0,1,\nc,0,0,0,new",
    "sides": "left,right,winner\na,b,left\nb,a,RIGHT\na,b,left\na,b,right\nc,b,right",
    "labels as winners": "Winner,Left,Right\na,a,b\na,b,a\na,a,b\nb,a,b\nb,c,b",
    "ties": "left,right,winner\na,b,a\na,b,a\nb,a,tie\na,b,Draw\nb,c,left\nc,c,left",
    "chess": "left,right,winner\na,b,1-0\nb,a,0-1\na,b,1/2-1/2\nb,a,½ - ½\nc,b,0:1",
    "a tie's reason": "left,right,winner\na,b,a\nb,a,tie (inconsistent)\nb,c,left",
    "winners and losers": "day\twinner\tloser\n1\ta\tb\n2\ta\tb\n3\ta\tb\n4\tb\ta\n5\tb\tc",
    "Chatbot Arena": "id,model_a,model_b,winner,judge\n1,a,b,model_a,u\n2,b,a,model_b,u\n"
    "3,a,b,tie,v\n4,b,a,tie (bothbad),u\n5,c,b,model_b,v",
    "Chatbot Arena, in flags": "model_a,model_b,winner_model_a,winner_model_b,winner_tie\n"
    "a,b,1,0,0\nb,a,0,0,1\nc,b,0,1,0",
    "scores": "left,right,left_score,right_score\na,b,10,9\nb,a,2,2\nc,b,-1,0",
    "numbers that look like a square's labels": "winner,loser,x,y,z\n"
    "a,b,1,2,3\na,b,3,1,2\na,b,2,3,1\nb,a,1,2,3\nb,c,1,2,2",
    "counts": "winner,loser,count\na,b,2\nb,a,1\nb,c,1\na,b,1",
}


@pytest.fixture
def read(tmp_path):
    def preference(text, **options):
        (tmp_path / "results.csv").write_text(text, encoding="utf-8")
        return Preference.read(tmp_path / "results.csv", **options)

    return preference


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_preference(read, layout):
    preference = read(LAYOUTS[layout])
    assert preference.labels == ("a", "b", "c")
    assert_allclose(preference.matrix, EXPECTED)


def test_a_cycle_of_counts_weights_each_label_by_the_margin_opposite(read):
    preference = read(",x,y,z\nx,0,60,45\ny,40,0,53\nz,55,47,0", margin="count")
    assert_allclose(preference.maximal_lottery(), [6 / 36, 10 / 36, 20 / 36])


GOALS = ",date,home,away,home_goals,away_goals\n0,May,a,b,2,1\n1,May,b,a,1,1\n2,June,c,b,0,2"
SIDES = {"left": "home", "right": "Away"}
SCORES = SIDES | {"left_score": "home_goals", "right_score": "away goals"}


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (GOALS, SCORES),
        ("home,away,result\na,b,home\nb,a,draw\nc,b,away", SIDES | {"winner": "result"}),
        ("home,away,home_goals,away_goals,winner\na,b,2,1,b\nb,a,1,1,b\nc,b,0,2,c", SCORES),
        (
            "left,right,count\na,b,x\na,b,x\na,b,x\nb,a,x\nb,c,x",
            {"winner": "left", "loser": "right", "count": None},
        ),
    ],
)
def test_columns_of_any_name_can_be_given_their_roles(read, text, columns):
    assert_allclose(read(text, columns=columns).matrix, EXPECTED)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (None, "header is '', 'date', 'home', 'away', 'home_goals', 'away_goals'.*--column"),
        (SIDES, "must have the columns"),
        (SCORES | {"left": "host"}, r"no column 'host' \(for left\), only '', 'date'"),
        (SCORES | {"right": "home"}, "given twice"),
        ({"home": "left"}, "one of 'left', 'right'"),
        (["home"], "must map roles"),
    ],
)
def test_a_column_that_is_not_found_is_named_beside_the_real_ones(read, columns, message):
    with pytest.raises(ValueError, match=message):
        read(GOALS, columns=columns)


def test_one_battle_is_no_square_table(read):
    assert read("model_a,model_b,winner\nx,y,model_b").matrix[1, 0] == 1
    with pytest.raises(ValueError, match="header is 'first', 'second', 'best'"):
        read("first,second,best\nx,y,second")


def test_win_rates_cannot_be_shrunk(read):
    with pytest.raises(ValueError, match='whole counts.*"rate"'):
        read(LAYOUTS["rates"], margin="shrunk")


def test_a_tie_counts_whichever_label_stood_on_the_left(read):
    assert read("left,right,winner\na,b,a\nb,a,tie\nb,a,tie\nb,a,tie").matrix[0, 1] == 0.25


def test_labels_stay_the_text_that_they_are(read):
    assert read("winner,loser\nNA,null\n007,7").labels == ("007", "7", "NA", "null")
    assert read(",NA,007,7\nNA,0,7,7\n007,7,0,7\n7,7,7,0").labels == ("NA", "007", "7")
    assert_allclose(read(",0,1,2\n0,0,1,2\n1,1,0,2\n2,0,1,0", margin="count").matrix[0], [0, 0, 2])


def test_a_table_longer_than_the_search_for_its_header_is_read(read):
    rows = [[str(i), *(str(j * (j < i)) for j in range(150))] for i in range(150)]
    text = "\n".join(map(",".join, [["", *map(str, range(150))], *rows]))
    assert read(text, margin="count").matrix[149].tolist() == [*range(149), 0]


def test_labels_that_differ_only_in_case_stay_apart_with_a_warning(read):
    with pytest.warns(UserWarning, match="both 'A' and 'a'"):
        assert read(",A,a\na,1,0\nA,0,3").matrix[0, 1] == -0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("home,away,result\na,b,a", "left, right and winner.*'home', 'away', 'result'"),
        ("0,1\n2,0", "must have the columns"),
        ("0,1,2\n1,0,3\n2,5,0", "must have the columns"),
        (",1,x,y\n1,0,2,3\n2,1,0,1\n3,1,1,0", "must have the columns"),
        ("left,right,winner\na,b,a\na,b,c", "line 3.*'c'.*one of the row's two labels"),
        ("left,right,winner\na,b,10", "line 2.*'10'"),
        (
            "round,winner_name,winner_seed,loser_name,loser_seed,sets,aces\n"
            "1,Ann,2,Bo,3,4,7\n2,Ann,2,Cy,5,3,1\n3,Di,1,Ann,2,5,9\n4,Di,1,Ed,4,3,2",
            "header is 'round', 'winner_name'.*columns=",
        ),
        ("left,right,winner\na,b,", "line 2: column 'winner' is blank"),
        ("left,right,winner\nright,up,right", "line 2.*both a verdict and a label"),
        ("left,right,winner\ntie,scarf,tie", "line 2.*both a verdict and a label"),
        ("winner,loser\na,b\nTie,b", "line 3.*For ties"),
        ("winner,loser\na,b\nTotal,", "line 3: column 'loser' is blank"),
        ("winner,loser,count\na,b,-1", "line 2.*negative"),
        (",a,b\na,0,1\nc,1,0", "line 3.*'c'.*has no column"),
        (",a,b\na,0,1\nb,1,0\na,0,1", "line 4.*repeated"),
        (",a,b,c\na,0,1,1\nb,1,0,1", "column 'c'.*has no row"),
        (",a,b,b\na,0,1,1\nb,1,0,1", "column 'b' that is repeated"),
        (",a,b\na,,0.7\nb,,", "line 3: column 'a' is blank.*across the diagonal"),
        (",a,b\na,0,2\nb,-2,0", "line 3.*For margins"),
        (",a,b\na,0,3-1\nb,1-3,0", "line 2.*'3-1'"),
        (",a,b,All\na,0,3,3\nb,1,0,1\nAll,1,3,4", "'All' holds totals"),
        ("winner,loser\n" + "".join(f"a,{i}\n" for i in range(5_000)), "5,001 labels"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_needs_a_guess_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("text", ["b,a,\n3,0,a\n0,1,b\n", "x,a,b,\na,0,3,\nb,1,0,\n"])
def test_a_square_tables_untitled_last_column_holds_its_labels_or_nothing(text, tmp_path):
    (tmp_path / "wins.csv").write_text(text)
    assert Preference.read(tmp_path / "wins.csv") == Preference([[0, 0.5], [-0.5, 0]], labels="ab")


def rows_of(wins):
    cells = [f"{i:02},{j:02},{wins[i, j]:g}" for i, j in np.argwhere(wins)]
    return "\n".join(["winner,loser,count", *cells])


@pytest.mark.parametrize("kind", ["skills only", "upsets only"])
def test_the_default_margins_of_a_sparse_file_lose_about_as_little_as_the_better(read, kind):
    losses = []
    for seed in range(10):
        phi = tournament(kind, 30, rng := np.random.default_rng(seed))
        text = rows_of(random_results(phi, 1_000, rng, unevenness=0.7).wins)
        found = [read(text, margin=margin) for margin in (None, "rate", "shrunk")]
        losses.append([(phi @ each.maximal_lottery()).max() for each in found])
    default, *others = np.mean(losses, axis=0)
    assert default < min(others) + 0.02 < max(others)


def test_ballots_square_tables_and_tiny_files_keep_their_plain_margins(read):
    ballots = 4 + np.sign(np.subtract.outer(range(12), range(12))) * 3
    sparse = ballots * (np.add.outer(range(12), range(12)) % 3 > 0)
    square = [["", *range(12)], *([label, *row] for label, row in enumerate(sparse))]
    tiny = "winner,loser\na,b\na,c\nb,c\nb,d\nc,d"
    league = rows_of(ballots > 4)  # Each pair met once.
    for text in (
        rows_of(ballots),
        league,
        "\n".join(",".join(map(str, row)) for row in square),
        tiny,
    ):
        assert read(text) == read(text, margin="rate")
    assert read(rows_of(sparse)) == read(rows_of(sparse), margin="shrunk")


def test_comparisons_may_be_in_parquet(tmp_path):
    battles = pd.DataFrame({"model_a": ["x", "y"], "model_b": ["y", "x"], "winner": ["x", "tie"]})
    battles.to_parquet(path := tmp_path / "battles.parquet")
    assert Preference.read(path).matrix.tolist() == [[0, 0.5], [-0.5, 0]]
