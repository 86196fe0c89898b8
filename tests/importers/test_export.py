import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from lessonloop.importers import csv_text


def test_text_is_defused_and_numbers_are_left_alone():
    rows = [{"=a": "=1+1", "n": -2.5}, {"=a": "well-known, too", "more": [1], "n": None}]
    assert csv_text(rows) == "'=a,n,more\r\n'=1+1,-2.5,\r\n\"well-known, too\",,[1]\r\n"
    assert csv_text([]) == ""


@given(st.text('=+-@a ,;"\t\r\n', max_size=8), st.sampled_from(",;\t"))
def test_no_cell_starts_a_formula_whichever_separator_opens_the_file(text, delimiter):
    written = csv_text([{"id": "x", "text": text}])
    cells = [
        cell for row in csv.reader(io.StringIO(written, newline=""), delimiter=delimiter) for cell in row
    ]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
