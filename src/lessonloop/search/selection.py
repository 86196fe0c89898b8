"""Chooses, from relevant lessons, the few that go into a prompt."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from lessonloop.core.lesson import Lesson

MAX_ALIKE = 3
_TOKENS_AROUND = 3  # the bullet or blank line that a prompt puts with each lesson
_PIECE = re.compile(r"[A-Za-z][a-z]{1,3}|[A-Z]{2}|[^ ]| {2,4}")
_LITERAL = re.compile(r"""("(?:[^"\\]|\\.)*"|(?<!\w)'(?:[^'\\]|\\.)*')(\s*:)?|\d+(?:\.\d+)?""")


def estimate_tokens(text: str) -> int:
    """On the high side: one for four letters, two capitals, a digit or a sign; three a CJK character."""
    return len(_PIECE.findall(text)) + len(text.encode(errors="replace")) - len(text)


@lru_cache(maxsize=16_384)
def _shape(answer: str) -> int:
    """Equal for answers that differ only in numbers and quoted values. Quoted keys are kept."""
    bare = _LITERAL.sub(lambda found: found[0] if found[2] else "?", answer)
    return hash("".join(bare.casefold().split()))


def select(always: Sequence[Lesson], ranked: Sequence[Lesson], tokens: int, limit: int) -> list[Lesson]:
    """Whole lessons within `tokens`: all of `always` first, then up to `limit` others in order of rank.

    Rules have first call on half of the places. Of examples that are alike, one is taken before
    any other gets a second, and never more than three.
    """
    lessons = [*always, *ranked]
    chosen: set[int] = set()
    too_long: set[int] = set()
    alike: Counter[int] = Counter()

    def take(place: int) -> bool:
        nonlocal tokens
        if len(chosen) >= limit or place in chosen or place in too_long:
            return False
        text = lessons[place].text
        # The first test spares the estimate for thousands of lessons once the allowance is nearly spent.
        if len(text) > 5 * tokens or (cost := estimate_tokens(text) + _TOKENS_AROUND) > tokens:
            too_long.add(place)
            return False
        tokens -= cost
        chosen.add(place)
        return True

    others, limit = limit, len(always)
    for place in range(len(always)):
        take(place)
    limit = len(chosen) + others
    places = range(len(always), len(lessons))
    places_for_rules = len(chosen) + (limit - len(chosen) + 1) // 2
    for place in places:
        if len(chosen) >= places_for_rules:
            break
        if lessons[place].kind == "rule":
            take(place)
    for most in range(1, MAX_ALIKE + 1):
        for place in places:
            if len(chosen) >= limit:
                break
            lesson = lessons[place]
            if lesson.kind == "rule":
                take(place)
            elif alike[shape := _shape(lesson.answer or lesson.text)] < most and take(place):
                alike[shape] += 1
    return [lessons[place] for place in sorted(chosen)]
