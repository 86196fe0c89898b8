import io
import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from rich.console import Console

from lessonloop.cli.charts import cost_chart
from lessonloop.cli.report import html, table
from lessonloop.learning.comparison import STRATEGIES, Result, compare


def comparison(names=STRATEGIES, passed=True, tokens=123_456, usd=12.5, tasks=3):
    return compare(Result(str(n), name, passed, 2, tokens, usd, "r") for name in names for n in range(tasks))


def printed(compared):
    out = io.StringIO()
    Console(file=out, width=80).print(table(compared))
    return out.getvalue()


def test_each_row_fits_one_line_of_80_columns():
    rows = [" ".join(line.split()) for line in printed(comparison(tasks=1000)).splitlines()]
    assert "reflexion+lessons 1000/1000 0 100% (100-100) 0-0 123,456 $12.5000" in rows


def test_names_never_act_as_markup():
    assert "[red]a?[2J" in printed(comparison(["[red]a\x1b[2J", "b"]))
    page = html(comparison(["<script>", '"><img src=x>']), "<script>$rows")
    assert "<h1>&lt;script&gt;$rows</h1>" in page
    assert not re.search(r"<script|<img|<link|url\(|https?:", page)


@pytest.mark.parametrize(
    ("tokens", "usd", "axis"), [(10, 0.00002, "US dollars"), (10, None, "tokens"), (0, 0.0, "attempts")]
)
def test_the_cost_axis_uses_what_was_measured(tokens, usd, axis):
    assert axis in cost_chart(comparison(tokens=tokens, usd=usd))


@pytest.mark.parametrize("passed", [True, False])
def test_ten_points_in_one_place_keep_their_names_apart(passed):
    chart = ElementTree.fromstring(cost_chart(comparison(passed=passed)))
    heights = sorted(float(text.get("y")) for text in chart.iter("text") if "% " in text.text)
    assert len(heights) == 10
    assert all(below - above >= 14 for above, below in pairwise([0, *heights, 404]))


def test_a_page_is_written_when_nothing_is_known():
    assert "Mostly unknown" in html(comparison(passed=None), "t")
    assert "no results" in html(comparison([]), "t")
