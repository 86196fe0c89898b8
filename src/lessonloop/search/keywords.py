"""Scores lessons by the words they share with a task."""

import math
from collections import Counter
from collections.abc import Set

from lessonloop.search.shelf import Shelf
from lessonloop.store.words import words

MAX_WORDS = 256
# Rarity is counted as if there were this many more lessons. Otherwise, with one lesson stored,
# each of its words would be in "every lesson" and count for nothing.
_UNSEEN_LESSONS = 20


def keyword_scores(
    shelf: Shelf, visible: Set[int], query: str, floor: float
) -> tuple[dict[int, float], list[int]]:
    """A score from 0 to 1 for each lesson that shares a word, and the lessons that are relevant.

    The score is the share of the query's words that the lesson has, weighted by rarity and lowered
    for a lesson much longer than the query. Rarity is counted among the visible lessons alone, so
    that no other scope has a say. A lesson is relevant when it has `floor` of the query, or when
    two or more shared words make up `floor` of the lesson, as for a short rule and a long task.
    """
    wanted = words(query)[:MAX_WORDS]
    weights: dict[int, float] = {}
    shared: Counter[int] = Counter()
    total = 0.0
    for word in wanted:
        numbers = [number for number in shelf.numbers_with(word) if number in visible]
        rarity = math.log(1 + (len(visible) + _UNSEEN_LESSONS) / (len(numbers) + 1))
        total += rarity
        shared.update(numbers)
        for number in numbers:
            weights[number] = weights.get(number, 0.0) + rarity
    lengths, size = shelf.word_counts, len(wanted)
    relevant = [
        number
        for number, count in shared.items()
        if weights[number] >= floor * total or (count > 1 and count >= floor * lengths[number])
    ]
    scores = {
        number: weight / total * (size / (size + max(0, lengths[number] - shared[number]))) ** 0.25
        for number, weight in weights.items()
    }
    return scores, relevant
