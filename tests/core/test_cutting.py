import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.core.cutting import cut


@given(
    st.lists(st.sampled_from(["é", "語" * 30, "\n", "Error: x", "failed", "a" * 90]), min_size=5),
    st.integers(0, 900),
)
def test_the_result_fits_and_text_that_fits_is_unchanged(pieces, limit):
    text = "".join(pieces)
    assert len(cut(text, limit).encode()) <= limit
    assert (cut(text, limit) == text) == (len(text.encode()) <= limit)


def test_the_mark_says_how_much_was_cut():
    assert cut("a" * 500 + "b" * 500, 36) == "aaaaa\n[... 990 bytes cut ...]\nbbbbb"


@pytest.mark.parametrize("filler", ["all is well\n", "all is well ", "0 errors ok\n"])
def test_an_error_in_the_middle_of_a_megabyte_is_kept(filler):
    start = time.process_time()
    result = cut(f"START{filler * 45_000}KeyError: 'order'{filler * 45_000}END", 2000)
    assert result.startswith("START") and result.endswith("END") and "KeyError: 'order'" in result
    assert time.process_time() - start < 2
