"""What a process may still add to a run after its lease has gone to another."""

from typing import Literal

from lessonloop.core import events as ev
from lessonloop.store.claims import ClaimLost
from lessonloop.store.log import Log

# Of this process, towards a run. It is also "sound" where the process has made no claim.
Standing = Literal["sound", "lost", "released after loss"]


def check(log: Log, standing: Standing, run: str, author: str, body: ev.Body) -> None:
    if not (_may_add(log, run, author, body) if standing == "lost" else _may_add_later(log, run, body)):
        raise ClaimLost(
            f"Run {run} has gone to another process, because this one was paused or cut off for too long. "
            "Nothing more was stored or called here."
        )


def _may_add(log: Log, run: str, author: str, body: ev.Body) -> bool:
    """A person's word, and the success of a call that nobody else may make, hold whoever has the run."""
    if isinstance(body, ev.CallFinished) and body.outcome == "ok":
        started = log.event(run, body.call).body
        return isinstance(started, ev.CallStarted) and started.effect not in ("read", "write")
    return isinstance(body, ev.FeedbackGiven) or author.startswith("owner:")


def _may_add_later(log: Log, run: str, body: ev.Body) -> bool:
    """An actor's thread can outlive the release. A conversation's turns never needed the claim."""
    if not isinstance(body, ev.CallDecided):
        return True
    started = log.event(run, 1).body
    return isinstance(started, ev.RunStarted) and started.tracked
