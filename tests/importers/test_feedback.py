from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from lessonloop.core.errors import SetupError
from lessonloop.importers import FeedbackRow, read_feedback


def read(text, name="f.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return read_feedback(name)


def workbook(*sheets):
    book = Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save("f.xlsx")
    return read_feedback("f.xlsx")


def test_a_sheet_with_a_title_semicolons_and_decimal_commas():
    text = "Review\nID;Run ID;Verdict;Comment;Correction;Score;Tenant\n1;r1;FAIL;Late;007;0,25;acme\n2;r2\n"
    assert read(text) == [FeedbackRow("r1", False, "Late", "007", 0.25, "acme", 3)]


def test_the_words_for_a_verdict():
    words = ["Pass", "yes", "TRUE", "1", "１.０", "fail", "No", "false", "0", "", "N/A"]
    rows = read("ref,passed,feedback\n" + "".join(f"r,{word},x\n" for word in words))
    assert [row.passed for row in rows] == [True] * 5 + [False] * 4 + [None] * 2


def test_json_values_are_read_as_they_are():
    rows = read('{"id": 81, "passed": false, "score": 0, "correction": {"a": 1}}', "f.jsonl")
    assert rows == [FeedbackRow("81", False, "", '{"a": 1}', 0.0, None, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run,passed\nr,maybe", "line 2: .*'maybe'"),
        ("run,passed\nr,2", "line 2: .*'2'"),
        ("run;score\nr;1,234", "line 2: .*from 0 to 1"),
        ("run,score\nr,nan", "line 2: .*from 0 to 1"),
        ("run,score\nr,0,5", "line 2: there are more cells"),
        ("run,passed\n,yes", 'line 2: column "run" is empty'),
        ("run,passed\n1.23E+15,yes", "line 2: a spreadsheet has rounded"),
        ("run,passed,verdict\nr,yes,no", "line 1: .*could each be"),
        ("run,ok\nr,yes", "line 1: there is no column named passed"),
    ],
)
def test_nothing_is_guessed(text, message):
    with pytest.raises(SetupError, match=f"^f.csv, {message}"):
        read(text)


def test_a_workbook_is_read_from_the_sheet_with_the_header():
    sheet = [["March"], [], [None, "Run", "Passed", "Score", "Sum"], [None, 81, True, 0.5, "=1+1"]]
    assert workbook([["Run", "once a week"]], sheet) == [FeedbackRow("81", True, score=0.5, line=4)]
    with pytest.raises(SetupError, match="each have a header"):
        workbook(sheet, sheet)


@pytest.mark.parametrize(("cell", "cause"), [("#N/A", "the error #N/A"), ("=A2", "never calculated")])
def test_a_cell_with_no_value_is_not_taken_for_a_correction(cell, cause):
    with pytest.raises(SetupError, match=f"line 2: .*{cause}"):
        workbook([["run", "correction"], ["r", cell]])


@settings(max_examples=25)
@given(st.integers(4, 4500))
def test_a_workbook_cut_short_is_refused(length):
    Workbook().save("whole.xlsx")
    Path("f.xlsx").write_bytes(Path("whole.xlsx").read_bytes()[:length])
    with pytest.raises(SetupError, match="f.xlsx is not a readable"):
        read_feedback("f.xlsx")


@settings(max_examples=40)
@given(st.integers(0, 100))
def test_a_score_is_the_same_in_each_spelling(percent):
    plain = str(percent / 100)
    rows = read(f"run;score\na;{plain}\nb;{plain.replace('.', ',')}\nc;{percent} %")
    assert [row.score for row in rows] == [percent / 100] * 3
