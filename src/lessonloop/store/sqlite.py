"""One SQLite file, through `sqlite3` alone."""

# pathlib costs the hook program too much to import.
# ruff: noqa: PTH103, PTH109, PTH110, PTH111, PTH117, PTH118, PTH119, PTH120, PTH123
from __future__ import annotations

import os
import sqlite3
import time

from lessonloop.core.errors import StoreError
from lessonloop.store.revision import is_behind

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    from lessonloop.store.engine import Row


class Sqlite:
    def __init__(self, location: str, migrate: bool, patience: float) -> None:
        self.file = None if location == ":memory:" else _absolute(location)
        self.name = self.file or "in memory"
        self._migrate, self._patience = migrate, patience
        self._connections: dict[int, sqlite3.Connection] = {}

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        try:
            return self.connection().execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def execute_many(self, sql: str, values: Iterable[Sequence[Any]]) -> None:
        try:
            self.connection().executemany(sql, values)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def revision(self) -> str | None:
        if self.file is None or os.getpid() in self._connections:
            return self._revision(self.connection())
        if not os.path.exists(self.file):
            return None
        try:
            connection = sqlite3.connect(self.file, timeout=self._patience)
            try:
                return self._revision(connection)
            finally:
                connection.close()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def now(self) -> float:
        return time.time()

    def begin(self, write: bool) -> None:
        self.rows("BEGIN IMMEDIATE" if write else "BEGIN")

    def commit(self) -> None:
        self.rows("COMMIT")

    def rollback(self) -> None:
        if (connection := self._connections.get(os.getpid())) and connection.in_transaction:
            connection.rollback()

    def close(self) -> None:
        if connection := self._connections.pop(os.getpid(), None):
            connection.close()

    def connection(self) -> sqlite3.Connection:
        # By process, because a connection must not be used, or even closed, across a fork.
        if (connection := self._connections.get(os.getpid())) is None:
            try:
                connection = self._connections[os.getpid()] = self._open()
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error
        return connection

    def _open(self) -> sqlite3.Connection:
        if self.file and not os.path.exists(self.file) and is_behind(self.name, None, self._migrate):
            _create(self.file)
        connection = sqlite3.connect(
            self.file or ":memory:", timeout=self._patience, isolation_level=None, check_same_thread=False
        )
        try:
            behind = is_behind(self.name, self._revision(connection), self._migrate)
            self._use_write_ahead_log(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
            if behind:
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
            raise StoreError(f"{self.name} is another program's database. Name a new file as the store.")
        (revision,) = connection.execute("SELECT max(version_num) FROM lessonloop_version").fetchone()
        return str(revision) if revision else None

    def _use_write_ahead_log(self, connection: sqlite3.Connection) -> None:
        """SQLite does not wait for a lock when it changes the journal mode, so this does."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _failure(self, error: Exception) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        way_out = {
            "SQLITE_FULL": " Free some space, then resume; what was stored is intact.",
            "SQLITE_IOERR_WRITE": " The disk may be full; what was stored is intact.",
            "SQLITE_NOTADB": " Check the path, or name a new file as the store.",
            "SQLITE_BUSY": f" Another process has held it for over {self._patience:g} seconds.",
        }.get(name, "")
        return StoreError(f"The store {self.name} failed: {error}.{way_out}")


def _absolute(location: str) -> str:
    """`..` is kept, since after a symbolic link it does not cancel the name before it."""
    path = os.path.expanduser(location)
    path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    return path if os.pardir in path else os.path.normpath(path)


def _create(file: str) -> None:
    folder = os.path.dirname(file)
    os.makedirs(folder, exist_ok=True)
    os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
    if os.path.basename(folder) == ".lessonloop":
        with open(os.path.join(folder, ".gitignore"), "w") as ignored:
            ignored.write("*\n")
