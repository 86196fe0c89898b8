"""Transactions that outlast a lost connection.

A transaction notes each statement and its answer. After a lost connection it is run again on a new
one, and goes on only if every answer is the same, since the code above would then have done the same.

A commit leaves a receipt, by which one that got no answer is looked up. `pg_xact_status` would not
do: after a crash, the number of a transaction that never reached the disk is given to another.
"""

import functools
import logging
import os
import secrets
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import psycopg

from lessonloop.core.errors import StoreError
from lessonloop.store.engine import Row
from lessonloop.store.postgres import session
from lessonloop.store.postgres.address import Address
from lessonloop.store.postgres.statements import Connection, run, run_many, writes

NOW = "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"
REPLAYED_ROWS = 10_000  # a transaction that has sent and read more is not kept for replay
_DAY = 86_400
_FIRST_PAUSE = 0.02
_WAYS_OUT = {
    "53100": " Free some space on the server, then resume; what was stored is intact.",
    "55P03": " Another process has held it for over {patience:g} seconds.",
    "42501": " The role in the URL should own the database.",
    "54000": " A name, such as a tenant's or a tool's, may be too long to index.",
}

logger = logging.getLogger("lessonloop")
_Step = Callable[[Connection], list[Row]]


@dataclass
class _Transaction:
    write: bool
    steps: list[tuple[_Step, list[Row]]] = field(default_factory=list)
    size: int = 0
    changed: bool = False
    begun: bool = False  # on the present connection
    receipt: str = ""
    in_doubt_since: float | None = None  # COMMIT was sent, and its outcome is not known
    failure: StoreError | None = None


@dataclass
class _Link:
    """One process's connection."""

    writer: str = field(default_factory=lambda: secrets.token_hex(12))
    connection: Connection | None = None
    transaction: _Transaction | None = None

    def drop(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection = None
        if self.transaction:
            self.transaction.begun = False


class Postgres:
    file: str | None = None

    def __init__(self, address: Address, migrate: bool, patience: float) -> None:
        self.address, self.name = address, address.name
        self.reconnected_at = float("-inf")  # by time.monotonic
        self._migrate, self._patience = migrate, patience
        self._reached = False
        self._links: dict[int, _Link] = {}
        weakref.finalize(self, _close, self._links)

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        changes = writes(sql)
        if not changes or self._link.transaction:
            return self._step(functools.partial(run, sql=sql, values=tuple(values)), 1, changes)
        try:
            self.begin(True)
            found = self.rows(sql, values)
            self.commit()
        finally:
            self.rollback()
        return found

    def execute_many(self, sql: str, values: Iterable[Sequence[Any]]) -> None:
        if batch := list(values):
            self._step(functools.partial(run_many, sql=sql, values=batch), len(batch), True)

    def try_once(self, sql: str, values: Sequence[Any]) -> list[Row]:
        """A write that is safe to repeat and to lose. It waits for no other writer, and for no outage."""
        if self._link.transaction:
            return self.rows(sql, values)
        return self._persist(functools.partial(run, sql=sql, values=values), 0)

    def revision(self) -> str | None:
        if self._reached:
            return str(self.rows("SELECT max(version_num) FROM lessonloop_version")[0][0])
        try:
            with session.connect(self.address, self._patience) as connection:
                return session.revision_of(connection, self.name)
        except psycopg.Error as error:
            raise self._failure(error, None) from error

    def now(self) -> float:
        return float(self.rows(f"SELECT {NOW}")[0][0])

    def begin(self, write: bool) -> None:
        self._link.transaction = _Transaction(write)
        self._persist(lambda _: [], self._patience)

    def commit(self) -> None:
        link = self._link
        transaction = link.transaction
        assert transaction is not None

        def send(connection: Connection) -> list[Row]:
            if not transaction.changed:
                session.script(connection, "COMMIT")
                return []
            transaction.receipt, transaction.in_doubt_since = secrets.token_hex(12), time.time()
            try:
                session.script(connection, f"{_receipt(link.writer, transaction.receipt)}; COMMIT")
            except psycopg.Error as error:
                if not _is_lost(connection, error):
                    transaction.in_doubt_since = None
                raise
            return []

        self._persist(send, self._patience)
        link.transaction = None

    def rollback(self) -> None:
        link = self._link
        transaction, link.transaction = link.transaction, None
        if transaction is None or link.connection is None:
            return
        try:
            session.script(link.connection, "ROLLBACK")
        except psycopg.Error:
            link.drop()

    def close(self) -> None:
        self._link.drop()

    @property
    def _link(self) -> _Link:
        # By process, because a connection must not be used, or even closed, across a fork.
        return self._links.get(os.getpid()) or self._links.setdefault(os.getpid(), _Link())

    def _step(self, step: _Step, size: int, changes: bool) -> list[Row]:
        found = self._persist(step, self._patience)
        if transaction := self._link.transaction:
            transaction.changed |= changes
            transaction.size += size + len(found)
            if transaction.size <= REPLAYED_ROWS:
                transaction.steps.append((step, list(found)))
            else:
                transaction.steps.clear()
        return found

    def _persist(self, step: _Step, patience: float) -> list[Row]:
        """Run the step, on a new connection if need be. A failure also ends its transaction."""
        link = self._link
        transaction = link.transaction
        if transaction and transaction.failure:
            raise transaction.failure
        try:
            return self._retried(link, step, patience)
        except (psycopg.Error, StoreError) as error:
            failure = self._failure(error, transaction)
            if transaction:
                transaction.failure = failure
            raise failure from error
        except BaseException:  # such as Ctrl-C, which may leave an answer unread
            if transaction:
                transaction.failure = StoreError(f"A transaction on {self.name} was interrupted.")
            link.drop()
            raise

    def _retried(self, link: _Link, step: _Step, patience: float) -> list[Row]:
        deadline, pause = None, 0.0
        while True:
            try:
                connection = link.connection or self._connect(link)
                if (transaction := link.transaction) and not transaction.begun:
                    self._open(connection, transaction)
                    if _has_landed(connection, transaction, link.writer):
                        session.script(connection, "ROLLBACK")
                        return []
                    self._replay(connection, transaction)
                return step(connection)
            except psycopg.Error as error:
                if link.connection and not _is_lost(link.connection, error):
                    raise
                link.drop()
                # A server that was never reached is more likely a wrong address than an outage.
                if not self._reached or (deadline is not None and time.monotonic() >= deadline):
                    raise
                if deadline is None:
                    deadline = time.monotonic() + patience
                elif pause == _FIRST_PAUSE:
                    logger.warning("%s does not answer. Trying for up to %g seconds.", self.name, patience)
            time.sleep(pause)
            pause = min(2 * pause, 0.5) or _FIRST_PAUSE
            self.reconnected_at = time.monotonic()

    def _connect(self, link: _Link) -> Connection:
        connection = session.connect(self.address, self._patience)
        try:
            if not self._reached:
                session.make_current(connection, self.address, self._migrate, self._patience)
        except BaseException:
            connection.close()
            raise
        link.connection, self._reached = connection, True
        return connection

    def _open(self, connection: Connection, transaction: _Transaction) -> None:
        if transaction.write:
            session.begin_writing(connection, self.address.stall_seconds, self._patience)
        else:
            session.begin_reading(connection)
        transaction.begun = True

    def _replay(self, connection: Connection, transaction: _Transaction) -> None:
        too_long = transaction.size > REPLAYED_ROWS
        if too_long or any(step(connection) != answer for step, answer in transaction.steps):
            cause = "is too long to repeat" if too_long else "read what has changed since"
            raise StoreError(
                f"The connection to {self.name} was lost in a transaction that {cause}. "
                "None of it was stored. Try again, or resume the run."
            )

    def _failure(self, error: Exception, transaction: _Transaction | None) -> StoreError:
        text = str(error)
        if isinstance(error, psycopg.Error):
            # The first line alone: the details quote stored values.
            cause = (error.diag.message_primary or text).partition("\n")[0].rstrip(".")
            way_out = _WAYS_OUT.get(error.sqlstate or "", "").format(patience=self._patience)
            if self._link.connection is None:
                way_out = way_out or " Check the URL, that the server runs, and that the database exists."
            text = f"The store {self.name} failed: {' '.join(cause.split())}.{way_out}"
        if transaction and transaction.in_doubt_since is not None:
            text += " Whether the last change was stored is not known. Resuming a run finds out from its log."
        return StoreError(text)


def _has_landed(connection: Connection, transaction: _Transaction, writer: str) -> bool:
    """Asked with the writers' lock held, so a commit that was under way has ended, one way or the other."""
    if transaction.in_doubt_since is None:
        return False
    sql = "SELECT 1 FROM receipts WHERE writer = ? AND receipt = ?"
    if run(connection, sql, (writer, transaction.receipt)):
        return True
    if time.time() - transaction.in_doubt_since > _DAY:
        raise StoreError("This process was paused for over a day in the middle of a commit.")
    transaction.in_doubt_since = None
    return False


def _receipt(writer: str, receipt: str) -> str:
    """Both are hexadecimal. Now and then it also clears away those of processes that are long gone."""
    sql = (
        f"INSERT INTO receipts (writer, receipt, at) VALUES ('{writer}', '{receipt}', {NOW})"
        " ON CONFLICT (writer) DO UPDATE SET receipt = excluded.receipt, at = excluded.at"
    )
    return f"{sql}; DELETE FROM receipts WHERE at < {NOW} - {2 * _DAY}" if receipt < "004" else sql


def _is_lost(connection: Connection, error: psycopg.Error) -> bool:
    return connection.closed or error.diag.severity_nonlocalized in ("FATAL", "PANIC")


def _close(links: dict[int, _Link]) -> None:
    if link := links.get(os.getpid()):
        link.drop()
