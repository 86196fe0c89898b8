"""Lessons and tasks of made-up words, and an embedder for them that takes no time."""

import functools
import itertools
import random
import zlib
from collections.abc import Sequence

import numpy as np

TOPICS, DIMENSIONS = 200, 384
_SYLLABLES = [a + b for a in "bdfgklmnprtvz" for b in "aiou"]
_WORDS = random.Random(0).sample(list(map("".join, itertools.product(_SYLLABLES, repeat=3))), 6000)
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, 5001)))


def texts(count: int, seed: int) -> list[str]:
    """Three of a topic's five words, and nine drawn as in a language, where a few words are everywhere."""
    chance, made = random.Random(seed), []
    for _ in range(count):
        first = 5000 + 5 * chance.randrange(TOPICS)
        topical = chance.sample(_WORDS[first : first + 5], 3)
        made.append(" ".join(topical + chance.choices(_WORDS[:5000], cum_weights=_ZIPF, k=9)))
    return made


@functools.cache
def _vector(word: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(DIMENSIONS, np.float32)


class SumOfWords:
    name = "sum of words"

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        rows = [[_vector(word) for word in text.split()] for text in texts]
        return np.array([np.sum(row, axis=0) + np.sum(row[:3], axis=0) for row in rows])
