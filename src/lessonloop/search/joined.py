"""Keyword and vector scores as arrays, so that no step of a search visits each lesson in Python."""

from collections.abc import Callable, Set

import numpy as np
from numpy.typing import NDArray

from lessonloop.search import keywords
from lessonloop.search.shelf import Shelf

Places = NDArray[np.intp]
Flags = NDArray[np.bool_]
Scores = NDArray[np.floating]
# From the keyword scores of relevant lessons, 0 for the rest: the places that were compared, and cosines.
Cosines = Callable[[Scores], tuple[Places | slice, Scores]]

_POSTINGS_A_LESSON = 40


class Columns:
    """A shelf's lessons in order of number. A place is an index into that order."""

    def __init__(self, shelf: Shelf) -> None:
        numbers = sorted(shelf.lessons)
        self.numbers = np.array(numbers, dtype=np.int64)
        self.lengths = np.array([shelf.word_counts[number] for number in numbers])
        self._postings: dict[str, Places] = {}
        self._posted = 0

    def flags(self, numbers: Set[int]) -> Flags:
        flags = np.full(len(self.numbers), len(numbers) == len(self.numbers))
        if len(numbers) < len(self.numbers):
            flags[self.numbers.searchsorted(np.fromiter(numbers, np.int64, len(numbers)))] = True
        return flags

    def places_with(self, shelf: Shelf, word: str) -> Places:
        if (places := self._postings.get(word)) is None:
            if self._posted > _POSTINGS_A_LESSON * len(self.numbers):
                self._postings, self._posted = {}, 0
            found = np.array(shelf.index.numbers_with(word, shelf.tenant, shelf.agent), dtype=np.int64)
            places = self.numbers.searchsorted(found).clip(max=len(self.numbers) - 1)
            places = self._postings[word] = places[self.numbers[places] == found]
            self._posted += len(places) + 16
        return places


def columns_of(shelf: Shelf) -> Columns:
    shelf.columns = shelf.columns or Columns(shelf)
    return shelf.columns


def keyword_scores(shelf: Shelf, visible: Flags, query: str, floor: float) -> tuple[Scores, Flags]:
    """As `keywords.keyword_scores`, by place."""
    columns, wanted, among = columns_of(shelf), keywords.wanted(query), int(visible.sum())
    weights, shared, total = np.zeros(len(visible)), np.zeros(len(visible), np.int64), 0.0
    for word in wanted:
        places = columns.places_with(shelf, word)
        places = places if among == len(visible) else places[visible[places]]
        total += (rarity := keywords.rarity(len(places), among))
        weights[places] += rarity
        shared[places] += 1
    if not wanted:
        return weights, shared > 0
    relevant = (weights >= floor * total) | ((shared > 1) & (shared >= floor * columns.lengths))
    fit = len(wanted) / (len(wanted) + (columns.lengths - shared).clip(min=0))
    return weights / total * np.sqrt(np.sqrt(fit)), relevant & (shared > 0)


def ranked(
    shelf: Shelf, visible: Set[int], words: str, cosines: Cosines, weight: float, floors: tuple[float, float]
) -> list[int]:
    """The lessons that either kind of search finds relevant, best first, and newest of equals.

    `weight` is the vectors' share of a score. `floors` are for keywords and for vectors.
    """
    columns = columns_of(shelf)
    allowed = columns.flags(visible)
    scores, relevant = keyword_scores(shelf, allowed, words, floors[0])
    places, closeness = cosines(np.where(relevant, scores, 0.0))
    keep = allowed[places] & (relevant[places] | (closeness >= floors[1]))
    joined = weight * closeness[keep] + (1 - weight) * scores[places][keep]
    numbers: list[int] = columns.numbers[places][keep][joined.argsort(kind="stable")[::-1]].tolist()
    return numbers
