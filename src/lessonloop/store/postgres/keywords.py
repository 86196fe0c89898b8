"""The keyword index on PostgreSQL: an array of terms for each lesson, under a GIN index."""

import functools
import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterable

from lessonloop.store.database import Database


class PostgresKeywords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, lessons: Iterable[tuple[int, str, Iterable[str]]]) -> None:
        self._database.execute_many(
            "INSERT INTO lesson_words (number, terms) VALUES (?, CAST(? AS bigint[]))"
            " ON CONFLICT (number) DO UPDATE SET terms = excluded.terms",
            [(number, _terms(owner, words)) for number, owner, words in lessons],
        )

    def erase(self, numbers: Iterable[int]) -> None:
        self._database.execute_many("DELETE FROM lesson_words WHERE number = ?", [(n,) for n in numbers])

    def find(self, owner: str, word: str) -> str | None:
        if not _stems(word):
            return None
        sql = "SELECT string_agg(CAST(number AS text), ',' ORDER BY number) FROM lesson_words"
        ((numbers,),) = self._database.rows(
            f"{sql} WHERE terms @> CAST(? AS bigint[])", (_terms(owner, [word]),)
        )
        return str(numbers) if numbers else None


def _terms(owner: str, words: Iterable[str]) -> str:
    """Hashed, so that a word of any length fits the index, and each agent has lists of its own."""
    hashes = {hashlib.sha256(owner.encode() + stem).digest()[:8] for word in words for stem in _stems(word)}
    return "{" + ",".join(str(int.from_bytes(hashed, signed=True)) for hashed in sorted(hashes)) + "}"


@functools.lru_cache(maxsize=50_000)
def _stems(word: str) -> tuple[bytes, ...]:
    """By SQLite's stemmer. PostgreSQL's differs, and the two stores would find different lessons."""
    stemmer, lock = _stemmer(os.getpid())
    with lock:
        stemmer.execute("INSERT INTO words VALUES (?)", (word,))
        try:
            return tuple(stem for (stem,) in stemmer.execute("SELECT term FROM stems"))
        finally:
            stemmer.rollback()


@functools.cache
def _stemmer(_pid: int) -> tuple[sqlite3.Connection, threading.Lock]:
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.text_factory = bytes  # it cuts bytes, and so may cut a character
    connection.executescript(
        "CREATE VIRTUAL TABLE words USING fts5(word, tokenize='porter ascii');"
        "CREATE VIRTUAL TABLE stems USING fts5vocab(words, row);"
    )
    return connection, threading.Lock()
