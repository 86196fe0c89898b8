"""What a person says of a run, at any later time."""

import dataclasses
import time
from typing import Any

from lessonloop.core import events as ev
from lessonloop.core.errors import SetupError
from lessonloop.core.run import Run, run_from
from lessonloop.core.verdict import Verdict, as_verdict
from lessonloop.running.lifecycle import read
from lessonloop.running.session import Session
from lessonloop.running.setup import Setup


def give_feedback(setup: Setup, run: str, verdict: Verdict, correction: Any) -> Run:
    """It is about the attempt that was returned. A complaint is shown when the task comes back."""
    record = read(setup, run)
    if (attempt := record.best) is None or not (record.started.tracked or record.returned):
        raise SetupError(f"Run {run} has not finished. Give feedback once it has.")
    verdict = as_verdict(verdict)
    if verdict.source == "check":  # the default of Verdict, where no source was named
        verdict = dataclasses.replace(verdict, source="owner")
    task = record.task_of(attempt)
    session = Session(setup, record, task)
    given = ev.FeedbackGiven(**ev.verdict_fields(verdict), correction=correction)
    session.log(attempt.number, given, verdict.source)
    if verdict.passed is False and verdict.feedback and verdict.source != "user":
        expires_at = time.time() + setup.retry.expires_seconds
        session.log(
            attempt.number, ev.Reflected(verdict.feedback, session.audience(task), expires_at), verdict.source
        )
    return run_from(record)
