"""Vector indexes. An index only suggests lessons: the store says which exist, and how close each is."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from lessonloop.core.errors import SetupError, missing_extra

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Batch:
    """A key is a lesson's id and version. An audience is a hash of its user and tags."""

    keys: Sequence[str]
    audiences: Sequence[str]
    vectors: "NDArray[np.float32]"  # each of length 1


class VectorIndex(Protocol):
    """A space is one agent under one embedder. Its name is hexadecimal, and starts with the store's."""

    def spaces(self, prefix: str) -> list[str]: ...

    def keys(self, space: str) -> set[str]: ...

    def add(self, space: str, batches: Iterable[Batch]) -> None: ...

    def remove(self, space: str, keys: Collection[str]) -> None: ...

    def nearest(
        self, space: str, vector: "NDArray[np.float32]", audiences: Sequence[str], among: int, count: int
    ) -> list[str]:
        """`among` is how many lessons those audiences have."""


def index_from(name: str | None, store: str) -> Callable[[], VectorIndex] | None:
    """What opens it, so that nothing is imported or reached before the first search. None is exact search."""
    if name in (None, "exact"):
        return None
    address = store if name == "pgvector" else str(name)
    if name == "faiss":
        return _needing("faiss", "faiss", _faiss)
    if address.lower().startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        return _needing("psycopg", "postgres", lambda: _pgvector(address))
    if address.lower().startswith(("opensearch+http://", "opensearch+https://")):
        return _needing("opensearchpy", "opensearch", lambda: _opensearch(address.partition("+")[2]))
    raise SetupError(
        "The setting vector_index is exact, faiss, pgvector (with a PostgreSQL store), "
        "a PostgreSQL URL, or opensearch+https://HOST:PORT."
    )


def _needing(module: str, extra: str, opener: Callable[[], VectorIndex]) -> Callable[[], VectorIndex]:
    if find_spec(module) is None:
        raise missing_extra("That vector index", extra)
    return opener


def _faiss() -> VectorIndex:
    from lessonloop.search.indexes.faiss import Faiss

    return Faiss()


def _pgvector(url: str) -> VectorIndex:
    from lessonloop.search.indexes.pgvector import Pgvector

    return Pgvector(url)


def _opensearch(url: str) -> VectorIndex:
    from lessonloop.search.indexes.opensearch import OpenSearch

    return OpenSearch(url)
