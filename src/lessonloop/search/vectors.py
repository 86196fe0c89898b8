"""Exact cosine search over a shelf. The only module of the search that imports NumPy at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lessonloop.search.embedder import Embedder
from lessonloop.search.shelf import Shelf
from lessonloop.store.lesson_rows import matched_text

_BATCH = 64
_FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class Matrix:
    embedder: str
    numbers: NDArray[np.int64]  # ascending
    rows: NDArray[np.float32]


def similarities(
    shelf: Shelf, embedder: Embedder, query: str, floor: float, also: Sequence[int]
) -> dict[int, float]:
    """The cosine with `query` of each lesson that reaches `floor`, and of those in `also`."""
    (wanted,) = _unit_vectors(embedder, [query])
    identity = f"{embedder.name}/{len(wanted)}"
    with shelf.embedding:
        if shelf.matrix is None or shelf.matrix.embedder != identity:
            shelf.matrix = _matrix(shelf, embedder, identity)
        matrix = shelf.matrix
    cosines = matrix.rows @ wanted
    keep = cosines >= floor
    keep[np.searchsorted(matrix.numbers, also)] = True
    return dict(zip(matrix.numbers[keep].tolist(), cosines[keep].tolist(), strict=True))


def cosines(embedder: Embedder, text: str, others: Sequence[str]) -> list[float]:
    rows = _unit_vectors(embedder, [text, *others])
    return [float(cosine) for cosine in rows[1:] @ rows[0]]


def _matrix(shelf: Shelf, embedder: Embedder, identity: str) -> Matrix:
    known: dict[tuple[str, int], bytes] = {}
    for status in shelf.statuses:
        known |= shelf.index.vectors(identity, shelf.tenant, shelf.agent, status)
    numbers = sorted(shelf.lessons)
    lessons = [shelf.lessons[number] for number in numbers]
    missing = [lesson for lesson in lessons if (lesson.id, lesson.version) not in known]
    # Stored batch by batch, so that an interrupted first search does not start over.
    for start in range(0, len(missing), _BATCH):
        batch = missing[start : start + _BATCH]
        vectors = _unit_vectors(embedder, [matched_text(lesson) for lesson in batch])
        fresh = [(lesson, vector.tobytes()) for lesson, vector in zip(batch, vectors, strict=True)]
        shelf.index.put_vectors(identity, fresh)
        known.update(((lesson.id, lesson.version), vector) for lesson, vector in fresh)
    rows = np.frombuffer(b"".join(known[lesson.id, lesson.version] for lesson in lessons), _FLOAT)
    return Matrix(identity, np.array(numbers, dtype=np.int64), rows.reshape(len(numbers), -1))


def _unit_vectors(embedder: Embedder, texts: Sequence[str]) -> NDArray[np.float32]:
    vectors = np.asarray(embedder.embed(texts), dtype=_FLOAT)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=_FLOAT)
