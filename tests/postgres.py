"""Fixtures for a real PostgreSQL server: one for the session, and a database for each test."""

import contextlib
import itertools

import pytest

from lessonloop.store.database import open_database

TEMPLATE = "migrated"
_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def postgres_server(programs):
    """A test may restart it. Without fsync, which only a power cut could tell."""
    from deploy.programs import PostgresServer

    with PostgresServer(programs, fsync="off", shared_buffers="32MB", autovacuum="off") as server:
        with contextlib.closing(open_database(server.create(TEMPLATE))) as database:
            database.rows("SELECT 1")
        yield server


@pytest.fixture
def new_postgres(postgres_server):
    """Makes databases, and gives their URLs."""
    names = []

    def make(*, migrated=True):
        names.append(f"test_{next(_numbers)}")
        return postgres_server.create(names[-1], TEMPLATE if migrated else "template1")

    yield make
    postgres_server.start()
    for name in names:
        postgres_server.drop(name)


@pytest.fixture
def postgres(new_postgres):
    """The URL of a new store."""
    return new_postgres()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, isolated, tmp_path, monkeypatch):
    """A new store of each kind, which is also that of every Loop, Owner and command."""
    chosen = request.getfixturevalue("postgres") if request.param == "postgres" else str(tmp_path / "runs.db")
    monkeypatch.setenv("LESSONLOOP_STORE", chosen)
    return chosen
