import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.core.causes import MAX_CAUSE, cause_of, is_passing
from lessonloop.core.corrections import correction_in

TRACEBACK = """Exit code 1
Traceback (most recent call last):
  File "/srv/app/main.py", line 3, in <module>
    import yaml
ModuleNotFoundError: No module named 'yaml'"""


@pytest.mark.parametrize(
    ("error", "args", "cause"),
    [
        ("Error: total is 1,002.50, but paid $957", {}, "total is …, but paid …"),
        ("Order ORD-17 was closed on 2024-05-13T10:00:00Z.", {}, "Order … was closed on …"),
        ("No customer called Ada Smith", {"name": "Ada Smith"}, "No customer called …"),
        ("Items 4, 5, 6 are gone", {}, "Items … are gone"),
        ("Cannot open /srv/a/b.txt or https://example.com/x?y=1", {}, "Cannot open … or …"),
        ('{"error": {"message": "card_9 has expired", "id": 3}}', {}, "… has expired"),
        ("HTTP 404 for order 404", {}, "HTTP 404 for order …"),
        ("missing a required argument: 'order'", {}, "missing a required argument: 'order'"),
        (TRACEBACK, {"command": "python main.py"}, "ModuleNotFoundError: No module named 'yaml'"),
        ("Exit code 127\nbash: pip: command not found", {"command": "pip x"}, "bash: pip: command not found"),
        (
            "Exit code 1\n3 files differ",
            {"command": "cd a && X=1 /bin/diff a b"},
            "diff exited with an error",
        ),
        ("", {}, "no reason given"),
    ],
)
def test_a_cause_is_the_telling_line_without_its_ids_and_numbers(error, args, cause):
    assert cause_of(error, args) == cause


@given(st.from_regex(r"[A-Za-z]{0,4}[_-]?[0-9]{1,9}[a-z]{0,3}", fullmatch=True), st.integers(), st.uuids())
def test_no_id_or_number_changes_a_cause(id, number, uuid):
    assert cause_of(f"seat {id} costs {number} in booking {uuid}") == "seat … costs … in booking …"


@given(st.text(), st.dictionaries(st.text(), st.text() | st.lists(st.text())))
def test_any_error_has_a_short_cause_on_one_line(error, args):
    cause = cause_of(error, args)
    assert 0 < len(cause) <= MAX_CAUSE and "\n" not in cause


@pytest.mark.parametrize(
    ("error", "passing"),
    [
        ("ReadTimeout: the bank did not answer", True),
        ("Command timed out after 120s", True),
        ("Error code: 429 - slow down", True),
        ("503 Service Unavailable", True),
        ("Connection reset by peer", True),
        ("flight HAT030 not available on date 2024-05-13", False),
        ("timeout_seconds must be a number", False),
        ("the price is 503, but paid 429", False),
        ("HTTP 403 Forbidden", False),
    ],
)
def test_passing_faults_are_told_from_lasting_failures(error, passing):
    assert is_passing(cause_of(error)) is passing


@pytest.mark.parametrize(
    ("message", "correction"),
    [
        ("no, use uv", "use uv"),
        ("No! Don't use pip, use `uv`.", "use uv"),
        ("Use uv instead of pip", "use uv"),
        ("I told you to use uv", "use uv"),
        ("Please don't use pip here", "do not use pip"),
        ("stop using pip", "do not use pip"),
        ("Never commit to main. I mean it.", "do not commit to main"),
        ("No, that's all, thanks!", None),
        ("No, I don't need insurance.", None),
        ("Don't worry about it", None),
        ("Use my gift card", None),
        ("Actually, I would like economy.", None),
    ],
)
def test_a_correction_is_told_from_an_ordinary_answer(message, correction):
    assert correction_in(message) == correction
