import contextlib
import json
import sqlite3
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.evaluators import SqlResult

NAMES = "SELECT name FROM city"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture
def database():
    with contextlib.closing(sqlite3.connect("a #1.db")) as connection:
        connection.executescript(
            "CREATE TABLE city(name, size); INSERT INTO city VALUES ('oslo', 7), ('rome', 28)"
        )
    return Path("a #1.db")


@pytest.mark.parametrize(
    ("expected", "output", "why"),
    [
        (NAMES, f"Try:\n```sql\n{NAMES} ORDER BY 1 DESC;\n```", ""),
        (NAMES, f"The query is:\n{NAMES};\nIt lists them.", ""),
        (["rome", "oslo"], NAMES, ""),
        ([(0.3,)], "SELECT 0.1 + 0.2", ""),
        (f"SELECT * FROM ({NAMES} ORDER BY size DESC) WHERE name != 'order by'", NAMES, ""),
        (f"{NAMES} ORDER BY size DESC", NAMES, "wrong order"),
        (NAMES, f"{NAMES} UNION ALL {NAMES}", "repeats"),
        (NAMES, "SELECT * FROM city", "too many columns"),
        (NAMES, f"{NAMES} LIMIT 1", "left out"),
        (NAMES, "SELECT nam FROM city", "no such column: nam"),
        ([], "", "no query"),
        (NAMES, ENDLESS + "SELECT max(i) FROM n", "time limit"),
        (NAMES, ENDLESS + "SELECT i FROM n", "limit of 50 rows"),
    ],
)
def test_rows_are_compared_without_giving_them_away(verdict, database, expected, output, why):
    result = verdict(SqlResult(database, expected, seconds=0.3, max_rows=50), output)
    assert result.passed is (not why)
    assert why in result.feedback and "rome" not in result.feedback


@pytest.mark.parametrize(
    "query", ["DELETE FROM city", "ATTACH 'b' AS b", "VACUUM INTO 'b'", "SELECT 1; DROP TABLE city"]
)
def test_nothing_is_written(verdict, database, query):
    before = database.read_bytes()
    assert verdict(SqlResult(database, []), query).passed is False
    assert database.read_bytes() == before and not Path("b").exists()


def test_a_broken_expected_query_is_unknown_and_not_quoted(verdict, database):
    result = verdict(SqlResult(database, "SELECT secret FROM city"), NAMES)
    assert result.passed is None and "secret" not in result.feedback


@given(text=st.text("select1;'\n\0`-", max_size=20))
def test_noise_fails_without_raising(verdict, database, text):
    assert verdict(SqlResult(database, NAMES), text).passed is False


def test_gold_queries_of_geoquery_match_themselves(verdict, data):
    golds = [json.loads(line)["gold_sql"] for line in (data / "sql/geography.jsonl").read_text().splitlines()]
    assert {verdict(SqlResult(data / "sql/geography.sqlite", gold), gold).passed for gold in golds[::9]} == {
        True
    }
