"""Escalations, and the authority that agents have lost. Closed and restored ones stay, as history."""

import dataclasses
import time

from lessonloop.core.errors import SetupError
from lessonloop.core.mistake import Escalation, Reduction
from lessonloop.store.database import Database
from lessonloop.store.filters import NO_LIMIT, marks, matching, restrictions_changed

_ESCALATION, _REDUCTION = (
    ", ".join(field.name for field in dataclasses.fields(kind)) for kind in (Escalation, Reduction)
)


class AuthorityStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    def open(self, escalation: Escalation) -> None:
        values = dataclasses.astuple(escalation)
        self.database.execute(
            f"INSERT INTO escalations ({_ESCALATION}) VALUES ({marks(len(values))})", values
        )

    def close(self, id: str, author: str, note: str) -> None:
        sql = (
            "UPDATE escalations SET closed_at = ?, closed_by = ?, note = ? WHERE id = ? AND closed_at IS NULL"
        )
        self.database.execute(sql, (time.time(), author, note, id))

    def escalation(self, id: str) -> Escalation:
        if row := self.database.row(f"SELECT {_ESCALATION} FROM escalations WHERE id = ?", (id,)):
            return Escalation(*row)
        raise SetupError(f"There is no escalation {id!r}. See `lessonloop escalations list`.")

    def escalations(
        self,
        *,
        tenant: str | None = None,
        agent: str | None = None,
        tool: str | None = None,
        mistake: str | None = None,
        closed_too: bool = False,
        limit: int = NO_LIMIT,
        offset: int = 0,
    ) -> list[Escalation]:
        """Newest first."""
        condition, values = matching(tenant=tenant, agent=agent, tool=tool, mistake=mistake)
        state = "" if closed_too else "AND closed_at IS NULL"
        sql = f"SELECT {_ESCALATION} FROM escalations WHERE {condition} {state} ORDER BY at DESC, id"
        rows = self.database.rows(f"{sql} LIMIT ? OFFSET ?", (*values, limit, offset))
        return [Escalation(*row) for row in rows]

    def reduce(self, reduction: Reduction) -> None:
        values = dataclasses.astuple(reduction)
        self.database.execute(f"INSERT INTO reductions ({_REDUCTION}) VALUES ({marks(len(values))})", values)
        restrictions_changed(self.database)

    def restore(self, id: str, author: str) -> None:
        sql = "UPDATE reductions SET restored_at = ?, restored_by = ? WHERE id = ? AND restored_at IS NULL"
        self.database.execute(sql, (time.time(), author, id))
        restrictions_changed(self.database)

    def reductions(
        self,
        *,
        tenant: str | None = None,
        agent: str | None = None,
        tool: str | None = None,
        id: str | None = None,
        restored_too: bool = False,
    ) -> list[Reduction]:
        """Newest first."""
        condition, values = matching(tenant=tenant, agent=agent, tool=tool, id=id)
        state = "" if restored_too else "AND restored_at IS NULL"
        sql = f"SELECT {_REDUCTION} FROM reductions WHERE {condition} {state} ORDER BY at DESC, id"
        return [Reduction(*row) for row in self.database.rows(sql, values)]
