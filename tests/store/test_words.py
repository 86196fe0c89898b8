import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lessonloop.core.task import Scope
from lessonloop.store.database import Database
from lessonloop.store.lesson_index import LessonIndex
from lessonloop.store.words import COMMON_WORDS, words

# Not st.text(), which spends seconds on a table of Unicode when it has no cache.
ANY_TEXT = st.lists(st.integers(0, 0x10FFFF).map(chr) | st.integers(0, 0x3100).map(chr)).map("".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t skip the pre-commit hook's run", ["skip", "pre", "commit", "hook", "run"]),
        ("C++ or C# or C", ["cplusplus", "csharp", "c"]),
        ("CAFÉ café ＯＲＤ_12", ["cafe", "ord", "12"]),
        ("查询订单B2", ["查询", "询订", "订单", "b2"]),
        ("किताब", ["किताब"]),
        ('" * ( NOT', []),
    ],
)
def test_text_is_split_into_distinct_uncommon_words(text, expected):
    assert words(text) == expected


def test_every_word_of_any_text_is_found_by_the_index():
    index = LessonIndex(Database(":memory:"))

    @settings(max_examples=150)
    @given(ANY_TEXT | st.text("aB1 \"'*:^-+#()\0é订单"))
    def check(text):
        found = words(text)
        assert len(set(found)) == len(found)
        assert not COMMON_WORDS.intersection(found)
        index.put_words(1, Scope("t", "a"), found)
        for word in found:
            assert index.numbers_with(word, "t", "a") == [1]
            assert index.numbers_with(word, "t", "b") == []

    check()
