from lessonloop.core.lesson import Lesson
from lessonloop.search.selection import estimate_tokens, select


def lesson(text, kind="example"):
    return Lesson(kind, text, answer=text, id=text, version=1, status="active")


def texts(ranked, always=(), tokens=1000, limit=8):
    return [chosen.text for chosen in select(always, ranked, tokens, limit)]


def test_examples_do_not_crowd_out_rules():
    examples = [lesson(name) for name in "abcdef"]
    assert texts([*examples, lesson("rule", "rule")], limit=3) == ["a", "b", "rule"]


def test_alike_examples_give_way_to_different_ones_and_stop_at_three():
    alike = [lesson(f'{{"to": "{to}", "kg": {kg}}}') for kg, to in enumerate("abcdef")]
    other = lesson('{"cancel": "a", "kg": 1}')
    assert texts([*alike, other], limit=2) == [alike[0].text, other.text]
    assert texts(alike) == [example.text for example in alike[:3]]


def test_a_lesson_too_long_for_the_allowance_is_skipped_whole():
    ranked = [lesson("word " * 50, "rule"), lesson("short", "rule")]
    assert texts(ranked, always=[lesson("first", "rule")], tokens=20) == ["first", "short"]


def test_cjk_text_costs_more_than_english():
    assert (estimate_tokens("look it up"), estimate_tokens("查询订单")) == (3, 12)
