import csv
import io

import pytest

from ssbrl.io.tables import write_table


def written(header, rows):
    file = io.BytesIO()
    write_table(file, header, rows)
    assert file.getvalue().startswith(b"\xef\xbb\xbf")
    text = io.StringIO(file.getvalue().decode("utf-8-sig"), newline="")
    return list(csv.reader(text, quoting=csv.QUOTE_NONNUMERIC))


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "007", "1e3", "3/4"]
)
def test_text_that_a_spreadsheet_would_run_or_convert_is_marked(text):
    assert written([text], [[text]]) == [[f"'{text}"], [f"'{text}"]]


def test_other_text_and_numbers_are_written_as_they_are():
    row = ["NA", 'a,"b"\nc', "a;=1", "围棋", "12", "-3", "3rd", -3, 0.25]
    assert written(list("abcdefghi"), [row])[1] == row
