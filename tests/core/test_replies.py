import contextlib
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.core.replies import bare, code_in, json_in, without_reasoning

PIECES = ["<think>", "</think>", "```", "```json\n", "\n", '"', "'", "\\", "{", "[", "]", "}", "a", " "]
TEXT = st.lists(st.sampled_from(PIECES)).map("".join)


@pytest.mark.parametrize(
    ("reply", "meant"),
    [
        ("<think>it's \"hard</think>\nYes", "Yes"),
        ("<Reasoning>a</Reasoning>Yes<thinking>cut off", "Yes"),
        ("I'm not sure.</think>Yes", "Yes"),
        ("<think>never closed", ""),
        ("Strip the `<think>` tag.", "Strip the `<think>` tag."),
        ("```py\nx = '</think>'\n```", "x = '</think>'"),
        ("```text\r\nYes\r\n```", "Yes"),
        ("```Yes```", "Yes"),
        ("````\n```\na\n```\n````", "```\na\n```"),
        ("Use:\n```\na\n```", "Use:\n```\na\n```"),
        ("```\na\n```\nor\n```\nb\n```", "```\na\n```\nor\n```\nb\n```"),
    ],
)
def test_a_reply_is_read_bare(reply, meant):
    assert bare(reply) == meant


def test_code_is_found_among_prose_and_other_blocks():
    reply = "Run\n```sh\npip install something-long\n```\n```py\ndef f():\n    pass\n```\n```python\nf()\n```"
    assert code_in(reply, "python") == "def f():\n    pass"
    assert code_in("Here:\n```python\nx = 1", "python") == code_in("x = 1") == "x = 1"


@given(
    st.dictionaries(TEXT, TEXT),
    st.sampled_from(["%s", "<think>{}</think>%s", "So:\n```json\n%s\n```\nOK", "It's %s, I think."]),
)
def test_json_survives_any_wrapping(value, wrapping):
    assert json_in(wrapping % json.dumps(value)) == value


@pytest.mark.parametrize(
    "reply", ["", "No.", '{"a": {"b": 1}, "c":', "[NaN]", "<think>{}</think>", "[" * 9999]
)
def test_broken_json_is_refused_and_no_piece_of_it_is_taken(reply):
    with pytest.raises(ValueError, match="not valid JSON"):
        json_in(reply)


@given(TEXT)
def test_reading_never_adds_text(text):
    assert max(len(read(text)) for read in (bare, code_in, without_reasoning)) <= len(text)


@pytest.mark.parametrize("piece", ["<think>", '"</think>', "`", "```\n", '{"', "[", "{ ", " ", '["\\'])
def test_hostile_input_is_read_quickly(piece):
    start = time.process_time()
    text = f"x\n{piece * (100_000 // len(piece))}x"
    code_in(text)
    with contextlib.suppress(ValueError):
        json_in(text)
    assert time.process_time() - start < 2
