"""Rewrites the tables after an erasure, since PostgreSQL keeps old versions of rows in their files."""

import time

from lessonloop.core.errors import StoreError
from lessonloop.store.catalog import PASSING_TABLES, tables
from lessonloop.store.database import Database
from lessonloop.store.postgres.address import Address
from lessonloop.store.postgres.engine import Postgres

_READER_PATIENCE_SECONDS = 2
_UNTOUCHED = (*PASSING_TABLES, "chain", "lessonloop_version")
# A rewrite keeps what some snapshot may still see, and records how far that let it go as `relfrozenxid`.
_KEPT_OLD_ROWS = (
    "SELECT age(relfrozenxid) > age(xid(CAST(? AS xid8))) FROM pg_class WHERE oid = CAST(? AS regclass)"
)


def scrub(database: Database, address: Address) -> str | None:
    """Returns what prevented it."""
    # Its own short patience: while it waits for a table, everyone else waits behind it.
    engine = Postgres(address, migrate=False, patience=_READER_PATIENCE_SECONDS)
    try:
        ((erased_before,),) = engine.rows("SELECT CAST(pg_snapshot_xmax(pg_current_snapshot()) AS text)")
        for table in (f'"{name}"' for name in tables(database) if name not in _UNTOUCHED):
            if not _rewritten(engine, table, erased_before):
                return (
                    "An older transaction or a replica still needs the old rows,"
                    " or this role does not own the tables."
                )
    except StoreError as error:
        return str(error)
    finally:
        engine.close()
    return None


def _rewritten(engine: Postgres, table: str, erased_before: str) -> bool:
    deadline = time.monotonic() + _READER_PATIENCE_SECONDS
    while True:
        engine.rows(f"VACUUM (FULL, ANALYZE) {table}")
        if not engine.rows(_KEPT_OLD_ROWS, (erased_before, table))[0][0]:
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
