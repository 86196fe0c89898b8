"""Lessons, and every version that each has had."""

import builtins
import json
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from lessonloop.core.errors import SetupError
from lessonloop.core.lesson import Draft, Lesson, Origin, Status
from lessonloop.core.masking import mask
from lessonloop.core.values import Json, JsonObject, to_json
from lessonloop.store.database import Database
from lessonloop.store.lesson_index import Group, LessonIndex
from lessonloop.store.lesson_rows import (
    check_status,
    checked,
    content,
    fingerprint,
    lesson_from,
    matched_text,
    storable,
)
from lessonloop.store.words import words

_EXAMPLE = re.compile(r"Task: (.*?)\nAnswer: (.*)", re.DOTALL)


@dataclass(frozen=True)
class LessonVersion:
    """`lesson` is as it stood after the change, but with all of today's origins."""

    lesson: Lesson
    author: str
    reason: str
    evidence: JsonObject
    at: float

    @property
    def number(self) -> int:
        return self.lesson.version


class Entry(NamedTuple):
    """A lesson with its place in the keyword index."""

    number: int
    word_count: int
    lesson: Lesson


class _Change(NamedTuple):
    author: str
    reason: str
    evidence: str


class LessonStore:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.index = LessonIndex(database)

    def add(self, draft: Draft, *, status: Status, author: str, reason: str = "") -> tuple[Lesson, bool]:
        """The stored lesson, and whether it is new.

        A lesson that is already there gains the draft's origins. It keeps its status unless
        `status` is "active", which is the owner's word.
        """
        return self.add_many([draft], status=status, author=author, reason=reason)[0]

    def add_many(
        self, drafts: Iterable[Draft], *, status: Status, author: str, reason: str = ""
    ) -> builtins.list[tuple[Lesson, bool]]:
        """As `add` for each draft, all or nothing."""
        check_status(status)
        change = _change(author, reason)
        ready = [checked(draft) for draft in drafts]
        with self.database.transaction():
            ((last,),) = self.database.rows("SELECT coalesce(max(number), 0) FROM lessons")
            added = []
            for number, draft in enumerate(ready, last + 1):
                key = fingerprint(draft)
                if known := self.database.row("SELECT id FROM lessons WHERE fingerprint = ?", (key,)):
                    added.append((self._merge(known["id"], draft, status, change), False))
                else:
                    added.append((self._insert(number, key, draft, status, change), True))
            self.index.restamp(_group(lesson) for lesson, _ in added)
        return added

    def get(self, id: str) -> Lesson:
        """By its id, or by a start of it that no other lesson shares."""
        found = []
        if re.fullmatch("[0-9a-f]+", id):
            found = self._select(["id >= ?", "id < ?"], [id, id + "g"], limit=2)
        if not found:
            raise SetupError(f"There is no lesson {id!r}. `lessonloop lessons list` shows the ids.")
        if len(found) > 1:
            raise SetupError(f"More than one lesson's id starts with {id!r}. Give more of it.")
        return found[0].lesson

    def list(
        self,
        *,
        tenant: str | None = None,
        agent: str | None = None,
        status: Status | None = None,
        limit: int | None = None,
    ) -> builtins.list[Lesson]:
        """Newest first."""
        if status is not None:
            check_status(status)
        if limit is not None and limit < 0:
            raise SetupError(f"The limit must be 0 or more, and is {limit}.")
        filters = {"tenant = ?": tenant, "agent = ?": agent, "status = ?": status}
        given = {test: value for test, value in filters.items() if value is not None}
        return [entry.lesson for entry in self._select([*given], [*given.values()], limit)]

    def entries(self, tenant: str, agent: str, statuses: Sequence[str]) -> builtins.list[Entry]:
        """For search, which still has to apply each lesson's user and tags."""
        among = f"status IN ({', '.join('?' * len(statuses))})"
        return self._select(["tenant = ?", "agent = ?", among], [tenant, agent, *statuses])

    def revise(
        self,
        id: str,
        *,
        author: str,
        reason: str = "",
        status: Status | None = None,
        text: str | None = None,
        evidence: JsonObject | None = None,
    ) -> Lesson:
        """Add a version, unless nothing would change."""
        change = _change(author, reason, evidence)
        with self.database.transaction():
            old = new = self.get(id)
            if status is not None:
                check_status(status)
                new = replace(new, status=status)
            if text is not None:
                new = replace(new, text=checked(Draft(old.kind, text)).text)
            if new.kind == "example" and new.text != old.text and (parts := _EXAMPLE.fullmatch(new.text)):
                new = replace(new, task=parts[1], answer=parts[2])
            return self._update(old, new, change)

    def history(self, id: str) -> builtins.list[LessonVersion]:
        """Oldest first."""
        with self.database.transaction(write=False):
            now = self.get(id)
            rows = self.database.rows(
                "SELECT * FROM lesson_versions WHERE lesson = ? ORDER BY version", (now.id,)
            )
        return [
            LessonVersion(
                lesson=lesson_from(now.id, row, now.origins),
                author=row["author"],
                reason=row["reason"],
                evidence=json.loads(row["evidence"]),
                at=row["at"],
            )
            for row in rows
        ]

    def version(self, id: str, number: int) -> LessonVersion:
        versions = self.history(id)
        if not 1 <= number <= len(versions):
            raise SetupError(f"Lesson {id} has versions 1 to {len(versions)}, and no version {number}.")
        return versions[number - 1]

    def erase(self, *, runs: Collection[str] = (), tenant: str | None = None) -> int:
        """Remove every trace of the lessons drawn from `runs` or owned by `tenant`, and count them.

        Their words leave the file's bytes once the caller has vacuumed and checkpointed it.
        """
        if not runs and not tenant:
            raise SetupError("Erasing lessons needs a scope: name some runs or a tenant.")
        select = "SELECT number, id, tenant, agent, status FROM lessons"
        with self.database.transaction():
            rows = self.database.rows(f"{select} WHERE tenant = ?", (tenant,))
            for run in [runs] if isinstance(runs, str) else runs:
                rows += self.database.rows(
                    f"{select} JOIN lesson_origins ON lesson = id WHERE run = ?", (run,)
                )
            ids = {(row["id"],) for row in rows}
            if ids:
                for table in ("lesson_versions", "lesson_origins", "lesson_vectors"):
                    self.database.execute_many(f"DELETE FROM {table} WHERE lesson = ?", ids)
                self.database.execute_many("DELETE FROM lessons WHERE id = ?", ids)
                self.index.erase_words({row["number"] for row in rows})
                self.index.restamp((row["tenant"], row["agent"], row["status"]) for row in rows)
        return len(ids)

    def _select(
        self, tests: Sequence[str], values: Sequence[Json], limit: int | None = None
    ) -> builtins.list[Entry]:
        chosen = f"FROM lessons WHERE {' AND '.join(tests) or '1 = 1'} ORDER BY number DESC"
        if limit is not None:
            chosen, values = f"{chosen} LIMIT ?", [*values, limit]
        origins = defaultdict(builtins.list)
        with self.database.transaction(write=False):
            rows = self.database.rows(f"SELECT * {chosen}", values)
            for id, run, seq in self.database.rows(
                f"SELECT lesson, run, seq FROM lesson_origins WHERE lesson IN (SELECT id {chosen})"
                " ORDER BY lesson, run, seq",
                values,
            ):
                origins[id].append(Origin(run, seq))
        return [
            Entry(row["number"], row["word_count"], lesson_from(row["id"], row, origins.get(row["id"], ())))
            for row in rows
        ]

    def _insert(self, number: int, key: str, draft: Draft, status: Status, change: _Change) -> Lesson:
        origins = tuple(sorted(set(draft.origins), key=lambda origin: (origin.run, origin.seq)))
        assigned: JsonObject = {
            "id": secrets.token_hex(8),
            "version": 1,
            "status": status,
            "origins": origins,
        }
        lesson = Lesson(**vars(draft) | assigned)
        found = words(matched_text(lesson))
        self.database.execute(
            "INSERT INTO lessons (number, id, fingerprint, tenant, agent, status, version, content,"
            " word_count) VALUES (?, ?, ?, ?, ?, ?, 1, ?, ?)",
            (number, lesson.id, key, *_group(lesson), content(lesson), len(found)),
        )
        self.index.put_words(number, lesson.scope, found)
        self._add_origins(lesson.id, origins)
        self._add_version(lesson, change)
        return lesson

    def _merge(self, id: str, draft: Draft, status: Status, change: _Change) -> Lesson:
        self._add_origins(id, draft.origins)
        old = self.get(id)
        if status != "active":
            return old
        new = replace(old, status=status, always=old.always or draft.always, task=old.task or draft.task)
        return self._update(old, new, change)

    def _update(self, old: Lesson, new: Lesson, change: _Change) -> Lesson:
        if new == old:
            return old
        new = replace(new, version=old.version + 1)
        key, found = fingerprint(new), words(matched_text(new))
        if twin := self.database.row(
            "SELECT id FROM lessons WHERE fingerprint = ? AND id <> ?", (key, new.id)
        ):
            raise SetupError(f"Lesson {twin['id']} already says that. Retire lesson {new.id} instead.")
        self.database.execute(
            "UPDATE lessons SET fingerprint = ?, status = ?, version = ?, content = ?, word_count = ?"
            " WHERE id = ?",
            (key, new.status, new.version, content(new), len(found), new.id),
        )
        if matched_text(new) != matched_text(old):
            ((number,),) = self.database.rows("SELECT number FROM lessons WHERE id = ?", (new.id,))
            self.index.put_words(number, new.scope, found)
            self.index.drop_vectors(new.id)
        self._add_version(new, change)
        self.index.restamp([_group(old), _group(new)])
        return new

    def _add_origins(self, id: str, origins: Iterable[Origin]) -> None:
        for origin in origins:
            self.database.execute(
                "INSERT INTO lesson_origins (lesson, run, seq) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                (id, origin.run, origin.seq),
            )

    def _add_version(self, lesson: Lesson, change: _Change) -> None:
        self.database.execute(
            "INSERT INTO lesson_versions (lesson, version, status, content, author, reason, evidence, at)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (lesson.id, lesson.version, lesson.status, content(lesson), *change, time.time()),
        )


def _change(author: str, reason: str, evidence: JsonObject | None = None) -> _Change:
    return _Change(to_json(author), storable(reason, "reason"), json.dumps(mask(to_json(evidence or {}))))


def _group(lesson: Lesson) -> Group:
    return lesson.scope.tenant, lesson.scope.agent, lesson.status
