"""Schema changes, in order, under `versions/`. Imported only when a store is new or behind."""

import sqlite3
import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import StaticPool

# Alembic keeps the migration in progress in module globals.
_one_at_a_time = threading.Lock()


def upgrade(connection: sqlite3.Connection, revision: str = "head") -> None:
    """Migrate in one transaction. Of several processes, one does the work and the rest wait."""
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    engine = create_engine("sqlite://", creator=lambda: connection, poolclass=StaticPool)
    try:
        with _one_at_a_time, engine.begin() as transaction:
            transaction.exec_driver_sql("BEGIN IMMEDIATE")
            config.attributes["connection"] = transaction
            command.upgrade(config, revision)
    except DBAPIError as error:
        raise error.orig or error from None
