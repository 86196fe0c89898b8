"""One SQLite file, through `sqlite3` alone. SQL above this module is kept portable."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lessonloop.core.errors import SetupError, StoreError

_MIGRATIONS = Path(__file__).parent / "migrations" / "versions"
REVISION = max(path.name[:4] for path in _MIGRATIONS.iterdir() if path.name[0].isdigit())
BUSY_SECONDS = 60


class Database:
    """Safe to share between threads. The file is opened, and migrated, at first use."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location).removeprefix("sqlite:///")
        if "://" in text:
            scheme = text.partition("://")[0]
            raise SetupError(f"A {scheme}:// store is not supported. Give a file's path or sqlite:///PATH.")
        self.path = None if text == ":memory:" else Path(text).expanduser().absolute()
        self._lock = threading.RLock()
        self._connections: dict[int, sqlite3.Connection] = {}

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        with self._lock:
            try:
                return self._connection().execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def row(self, sql: str, values: Sequence[Any] = ()) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, values)), None)

    def execute(self, sql: str, values: Sequence[Any] = ()) -> None:
        self.rows(sql, values)

    def execute_many(self, sql: str, values: Iterable[Sequence[Any]]) -> None:
        with self.transaction():
            try:
                self._connection().executemany(sql, values)
            except sqlite3.Error as error:
                raise self._failure(error) from error

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """All or nothing, with one writer at a time. An inner transaction joins the outer one."""
        with self._lock:
            connection = self._connection()
            if connection.in_transaction:
                yield
                return
            try:
                self.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                self.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.rollback()

    @property
    def in_transaction(self) -> bool:
        """Whether this thread is inside `transaction`."""
        with self._lock:
            return self._connection().in_transaction

    def exclusive(self) -> contextlib.AbstractContextManager[object]:
        """Keeps this process's other threads out, as a transaction does, without touching the file."""
        return self._lock

    def close(self) -> None:
        with self._lock:
            if connection := self._connections.pop(os.getpid(), None):
                connection.close()

    def _connection(self) -> sqlite3.Connection:
        # By process, because a connection must not be used, or even closed, across a fork.
        if (connection := self._connections.get(os.getpid())) is None:
            try:
                connection = self._connections[os.getpid()] = self._open()
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error
        return connection

    def _open(self) -> sqlite3.Connection:
        if self.path is not None and not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            if self.path.parent.name == ".lessonloop":
                (self.path.parent / ".gitignore").write_text("*\n")
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            revision = self._revision(connection)
            _use_write_ahead_log(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
            if revision != REVISION:
                from lessonloop.store.migrations import upgrade

                upgrade(connection)
        except BaseException:
            connection.close()
            raise
        connection.row_factory = sqlite3.Row
        return connection

    def _revision(self, connection: sqlite3.Connection) -> str | None:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if not tables:
            return None
        if "lessonloop_version" not in tables:
            raise StoreError(f"{self.path} is another program's database. Name a new file as the store.")
        (revision,) = connection.execute("SELECT max(version_num) FROM lessonloop_version").fetchone()
        if revision and revision > REVISION:
            raise StoreError(f"{self.path} was written by a newer lessonloop. Upgrade to open it.")
        return str(revision)

    def _failure(self, error: Exception) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        way_out = {
            "SQLITE_FULL": " Free some space, then resume; what was stored is intact.",
            "SQLITE_IOERR_WRITE": " The disk may be full; what was stored is intact.",
            "SQLITE_NOTADB": " Check the path, or name a new file as the store.",
            "SQLITE_BUSY": f" Another process has held it for over {BUSY_SECONDS} seconds.",
        }.get(name, "")
        return StoreError(f"The store {self.path or 'in memory'} failed: {error}.{way_out}")


def open_database(location: str | os.PathLike[str]) -> Database:
    return Database(location)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for a lock when it changes the journal mode, so this does."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
