import json
from dataclasses import replace

import pytest

from lessonloop.learning.comparison import Paired, Point, Result, compare

MARKS = {"+": True, "-": False, "?": None}


def results(strategy, marks, tokens=100, usd=None):
    return [Result(f"t{n}", strategy, MARKS[mark], 1, tokens, usd, "run") for n, mark in enumerate(marks)]


def test_unknown_results_are_counted_apart_and_left_out_of_pairs():
    comparison = compare(results("reflexion", "++-+?+", usd=0.5) + results("retry", "--++-?"))
    retry, reflexion = comparison.strategies
    assert (reflexion.n, reflexion.passed, reflexion.unknown, reflexion.rate) == (6, 4, 1, 0.8)
    assert (reflexion.paired, retry.paired) == (Paired(wins=2, losses=1, ties=1, p=1.0), None)
    assert (reflexion.mean_usd, retry.mean_usd) == (0.5, None)
    assert json.loads(json.dumps(comparison.to_json()))["strategies"][1]["paired"]["wins"] == 2


def test_plain_retry_can_be_read_at_another_strategys_cost():
    runs = [(True, 1), (True, 2), (False, 2), (False, 2)]
    retry = [
        Result(f"t{n}", "retry", ok, tries, tries * 100, None, "r") for n, (ok, tries) in enumerate(runs)
    ]
    others = results("one-shot", "+---") + results("feedback", "+", 130) + results("refine", "+", 900)
    one_shot, baseline, feedback, refine = compare(retry + others).strategies
    assert baseline.curve == (Point(1, 100, 0.25), Point(2, 175, 0.5))
    assert one_shot.baseline_at_equal_cost == 0.25
    assert feedback.baseline_at_equal_cost == pytest.approx(0.35)
    assert refine.baseline_at_equal_cost is None


@pytest.mark.parametrize(
    ("retry", "other", "recommended", "words"),
    [
        ("-" * 8, "+" * 8, "refine", "3.0 times the tokens; plain retry was not measured at that cost"),
        ("+" * 8, "-" * 8, "retry", "Use plain retry: it passed 100%"),
        ("-" * 5, "+" * 5, None, "Too few tasks to tell: 5"),
        ("+-" * 20, "++" + "+-" * 19, "retry", "No clear difference: use the cheapest"),
        ("-???", "+???", None, "Mostly unknown: 6 of 8 runs"),
        ("-???", "++++", None, "3 of 4 runs of plain retry"),
        ("-" * 20, "+" * 8 + "?" * 12, None, "Nothing to compare"),
        ("", "", None, "no results"),
    ],
)
def test_the_recommendation(retry, other, recommended, words):
    comparison = compare(results("retry", retry) + results("refine", other, tokens=300))
    assert comparison.recommended == recommended
    assert words in comparison.recommendation


def test_trying_more_strategies_raises_the_bar():
    two = results("retry", "-" * 6) + results("refine", "+" * 6)
    assert compare(two).recommended == "refine"
    three = compare(two + results("feedback", "-" * 6))
    assert (three.recommended, three.strategies[2].paired.p) == (None, 0.0625)


def test_a_cheap_strategy_that_clearly_lost_is_not_recommended():
    runs = results("one-shot", "-" * 40, 10) + results("retry", "+-" * 20) + results("refine", "+-" * 20, 90)
    assert compare(runs).recommended == "refine"


def test_without_the_baseline_the_plainest_strategy_stands_in():
    comparison = compare(results("reflexion", "+" * 8) + results("one-shot", "-" * 8))
    assert (comparison.baseline, comparison.recommended) == ("one-shot", "reflexion")
    assert "nothing about plain retry" in comparison.recommendation


def test_a_task_run_again_counts_once():
    [first] = results("retry", "?")
    [standing] = compare([first, replace(first, passed=True)]).strategies
    assert (standing.n, standing.passed) == (1, 1)
