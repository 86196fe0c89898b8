"""How an event is hashed and written. The hook program uses it without the rest of the log."""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import time

from lessonloop.core.values import canonical

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from lessonloop.core.values import Json, JsonObject
    from lessonloop.store.database import Database

HEAD = "SELECT run, seq, hash, tenant, agent FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1"
_encode = json.JSONEncoder(ensure_ascii=False).encode


def hash_key(database: Database) -> bytes:
    return bytes.fromhex(database.rows("SELECT value FROM settings WHERE name = 'hash_key'")[0][0])


def keyed_hash(key: bytes, value: Json) -> str:
    return hmac.digest(key, canonical(value).encode(), "sha256").hex()


def write_event(
    database: Database, head: Sequence[Json], attempt: int, author: str, kind: str, fields: JsonObject
) -> float:
    """After `head`, a row as HEAD gives it. The fields must be masked. Returns the event's time."""
    run, seq, previous, tenant, agent = head
    payload, salt, at = _encode(fields), os.urandom(16).hex(), time.time()
    chained = (run, seq + 1, kind, attempt, at, event_digest(salt, tenant, agent, author, payload))
    database.execute(
        "INSERT INTO events (run, seq, type, attempt, at, digest, hash, tenant, agent, author, salt,"
        " payload) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)",
        (*chained, event_hash(previous, *chained), tenant, agent, author, salt, payload),
    )
    return at


def event_digest(salt: str, tenant: str, agent: str, author: str, payload: str) -> str:
    """Covers what `forget` erases. Without the salt, which goes too, it confirms no guess."""
    return _sha256(salt, tenant, agent, author, payload)


def event_hash(previous: str, run: str, seq: int, kind: str, attempt: int, at: float, digest: str) -> str:
    return _sha256(previous, run, seq, kind, attempt, at, digest)


def link_hash(previous: str, seq: int, kind: str, run: str, run_seq: int, run_hash: str, at: float) -> str:
    return _sha256(previous, seq, kind, run, run_seq, run_hash, at)


def _sha256(*fields: object) -> str:
    return hashlib.sha256("\0".join(map(str, fields)).encode()).hexdigest()
