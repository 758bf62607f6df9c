import codecs

import pytest

from ssbrl.io.tables import read_table
from ssbrl.io.tables.text import MAX_BYTES

PLAIN = "name,net score\nAda,1.5\nNA,-2\n007,1250.25\n"
HABITS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "decimal commas between tabs": PLAIN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'name,net score\nAda,"1,5"\nNA,-2\n007,"1250,25"\n',
    "thousands": PLAIN.replace("1250.25", '"1,250.25"'),
    "thousands points": "name;net score\nAda;1,5\nNA;-2\n007;1.250,25\n",
    "thousands spaces": "name;net score\nAda;1,5\nNA;-2\n007;1\N{NO-BREAK SPACE}250,25\n",
    "minus sign": PLAIN.replace("-", "\N{MINUS SIGN}"),
    "percent and exponent": PLAIN.replace("1.5", "150%").replace("-2", "-2E+00"),
    "byte-order mark": "\ufeff" + PLAIN,
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "case and spaces": PLAIN.replace("name,net score", " NAME , Net_Score "),
    "padded cells": PLAIN.replace(",", " , "),
    "quotes after spaces": '"name", "net score"\n"Ada", "1.5"\n"NA", "-2"\n"007", "1250.25"\n',
    "blank rows": "\n\n" + PLAIN.replace("\n", "\n\n  \n,\n"),
    "a title": "Scores, by name; spring, 2024\n\n" + PLAIN,
    "a title that is a column's name": "Name\n" + PLAIN,
    "a title of two lines": '"Scores\nof spring",\n' + PLAIN,
    "Excel's separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "trailing separators below the header": PLAIN.replace("5\n", "5,\n"),
    "an index": ",name,net score\n0,Ada,1.5\n1,NA,-2\n2,007,1250.25\n",
    "other order and more columns": "net score,x,name\n1.5,a;b,Ada\n-2,,NA\n1250.25,c,007\n",
    "two files joined": PLAIN.replace("NA", "\ufeffname,net score\nNA"),
}


@pytest.fixture
def read(tmp_path):
    def names_and_scores(content):
        path = tmp_path / "scores.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read_table(path, ["name", "net score"])
        names, scores = table.names([table.find("name")]), table.numbers([table.find("net score")])
        return names[:, 0].tolist(), scores[:, 0].tolist()

    return names_and_scores


@pytest.mark.parametrize("habit", HABITS)
def test_every_way_of_saving_a_table_reads_alike(read, habit):
    assert read(HABITS[habit]) == (["Ada", "NA", "007"], [1.5, -2, 1250.25])


def test_names_keep_their_text_and_accents_have_one_form(read):
    rows = 'null,0\nNone,0\n1e3,0\n"a, ""b""\nc",0\n#1,0\ncafe\u0301,0\n围棋,0\n'
    expected = ["null", "None", "1e3", 'a, "b"\nc', "#1", "caf\u00e9", "围棋"]
    assert read("name,net score\n" + rows)[0] == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a;1,250\nb;0,5", [1.25, 0.5]),
        ("a;1.250\nb;0,5", [1250, 0.5]),
        ("a;1.250\nb;0.5", [1.25, 0.5]),
    ],
)
def test_other_numbers_settle_which_mark_is_decimal(read, rows, expected):
    assert read("name;net score\n" + rows)[1] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n ,\n", "is empty"),
        ("title\nname,net score\n\n", "no rows below its header, on line 2"),
        ("name,net score,Name\na,1,b", "2 columns called 'name'"),
        ("name,net score\na,1\n,2", "line 3: column 'name' is blank"),
        ("name,net score\na,1\nb", "line 3: column 'net score' is blank"),
        ('title\n\nname,net score\n"a\nb",1\n\nc,oops', "line 7: column 'net score' is 'oops'"),
        ("name,net score\na,nan", "line 2.*'nan'.*finite"),
        ("name,net score\na,1e999", "line 2.*finite"),
        ("name,net score\na,1_0", "line 2.*finite"),
        ("name,net score\na,1,5\nb,2,5", "line 2: the row has more cells"),
        ("name,net score\n" + "a,1\n" * 200 + "b,1,2,3,4", "line 202: the row has more cells"),
        ('name,net score\na,1\n"b,2\nc,3', "line 3: a double quote is never closed"),
        ('name,net score\na,1\n"b,2\n' + "c,3\n" * 40_000, "line 3: a double quote"),
        ("name;net score\na;7\nb;1.250", "line 3.*decimal or a number of thousands"),
        ('name,net score\na,"1,250"', "line 2.*decimal or a number of thousands"),
        ("name;net score\na;1.5\nb;2,5", "line 3.*one decimal mark"),
        ("name,net score\na,1\ncafé,2".encode("cp1252"), "line 3: this is not UTF-8. Save it as"),
        (codecs.BOM_UTF8 + b"name,net score\n\xe9,2", "line 2: this is not UTF-8"),
        (PLAIN.encode("utf-16"), "Save it as UTF-8"),
        (PLAIN.encode("utf-16-le"), "Save it as UTF-8"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_what_needs_a_guess_is_refused_with_its_line(read, content, message):
    with pytest.raises(ValueError, match=f"scores.csv.*{message}"):
        read(content)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 500 MB"):
        read_table(tmp_path / "huge.csv", [])


def test_only_a_path_is_taken():
    with pytest.raises(ValueError, match="path of a file, but got a int"):
        read_table(0, [])
