"""The turns of a tracked run, whose control flow is the caller's."""

import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

from lessonloop.core.errors import Halt, SetupError
from lessonloop.core.task import Scope, Task
from lessonloop.running.attempt import Attempt
from lessonloop.running.lifecycle import open_run, stop
from lessonloop.running.reflection import reflect, wants_reflection
from lessonloop.running.retry import end, evaluate, recall
from lessonloop.running.session import Session, read
from lessonloop.running.setup import Setup
from lessonloop.running.work import Work


@contextlib.asynccontextmanager
async def turn(
    setup: Setup, task: Task, scope: Scope, tools: Sequence[str] | None, ref: str | None
) -> AsyncIterator[Attempt]:
    run = open_run(setup, task, scope, tools, ref, tracked=True)
    # Turns may overlap. Only one that is alone can tell a lost call from one still running.
    alone = setup.ledger.claim(run)
    try:
        session = session_of(setup, run, task, scope, ref)
        if tools is not None and sorted(tools) != session.record.started.tools:
            raise SetupError(f"The ref {ref!r} was opened with other tools. Narrow a run at its first turn.")
        if alone:
            session.recover()
        for approval in session.record.waiting(time.time()):
            if approval.asked.kind == "call":
                session.waiting = f"waiting for the owner: {approval.asked.tool} ({approval.asked.id})"
        work = await recall(session, task)
        attempt, error = Attempt(work), None
        try:
            yield attempt
        except Exception as raised:
            error = raised
            raise
        finally:
            await close_turn(work, attempt.output, error)
    finally:
        if alone:
            setup.ledger.release(run)


def session_of(setup: Setup, run: str, task: Task, scope: Scope, ref: str | None) -> Session:
    session = Session(setup, read(setup.ledger, run), task)
    if (session.record.scope.user, session.record.scope.tags) != (scope.user, scope.tags):
        raise SetupError(f"The ref {ref!r} belongs to another user, or has other tags.")
    return session


async def close_turn(work: Work, output: Any, error: BaseException | None) -> None:
    """Unlike a parked attempt, a turn is never replayed, so it always ends."""
    session = work.session
    waiting, session.waiting = session.waiting, None
    end(work, output, None if waiting else error)
    if not waiting and (output is not None or error):
        await evaluate(work)
    if wants_reflection(work):
        with contextlib.suppress(Halt):
            await reflect(work)
    session.waiting = waiting
    await stop(session, session.meter.reached or "the turn ended")
