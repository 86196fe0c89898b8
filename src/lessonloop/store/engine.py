"""What `Database` needs of SQLite and of PostgreSQL."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol


class Row(Protocol):
    """Read by position or by column name."""

    def __getitem__(self, key: int | str | slice, /) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __len__(self) -> int: ...
    def keys(self) -> list[str]: ...


class Engine(Protocol):
    """Called by one thread at a time. Every failure is a StoreError."""

    name: str
    file: str | None

    def rows(self, sql: str, values: Sequence[Any]) -> list[Row]: ...
    def execute_many(self, sql: str, values: Iterable[Sequence[Any]]) -> None: ...
    def begin(self, write: bool) -> None: ...
    def commit(self) -> None: ...

    def rollback(self) -> None:
        """Does nothing if no transaction is open."""

    def close(self) -> None: ...
