"""Walks a finished run, and gives each call with the facts that it was decided on."""

import dataclasses
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from lessonloop.core import events as ev
from lessonloop.core.values import to_json
from lessonloop.policy.facts import Facts
from lessonloop.policy.history import History


@dataclass(frozen=True)
class RecordedCall:
    step: ev.Event  # its CallStarted, CallDenied or CallRepeated
    facts: Facts  # as they stood then, with masked arguments
    finished: ev.CallFinished | None  # None if it did not run, or has no result


def recorded_calls(events: Sequence[ev.Event], tools: Container[str] | None = None) -> Iterator[RecordedCall]:
    results = {event.body.call: event.body for event in events if isinstance(event.body, ev.CallFinished)}
    history = History(events[:1])
    for event in events[1:]:
        if isinstance(body := event.body, ev.CallDecided) and (tools is None or body.tool in tools):
            task = to_json(history.task_of(history.attempts.get(event.attempt)))
            facts = history.facts(body.tool, body.args, task, body.args_hash, event.at)
            yield RecordedCall(event, _kept(facts), results.get(event.seq))
        history.apply(event)


def _kept(facts: Facts) -> Facts:
    """A copy that does not change as the run goes on."""
    entries = [entry if entry["ok"] is not None else dict(entry) for entry in facts.history]
    return dataclasses.replace(
        facts,
        history=entries,
        count=dict(facts.count),
        last={entry["tool"]: entry for entry in entries},
        sources=list(facts.sources),
    )
