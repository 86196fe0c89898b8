"""What one run teaches. For most runs, that is nothing."""

import dataclasses
from collections.abc import Callable, Iterator

from lessonloop.core import events as ev
from lessonloop.core.lesson import Draft, Origin, example_text
from lessonloop.core.masking import holds_mask
from lessonloop.core.record import AttemptRecord, RunRecord
from lessonloop.core.trace import ACTOR_STEP, call_of, call_text, ended_on_a_fault, is_mistake
from lessonloop.core.values import as_text
from lessonloop.learning.placeholders import without_personal_values

# A judge's word, or the agent's own, does not make an example "verified".
_VERIFYING = ("check", "reviewer", "owner")
_LONGEST = 4000

ReadReflection = Callable[[str, int], str | None]


def candidates(record: RunRecord, read_reflection: ReadReflection, *, successes: bool) -> Iterator[Draft]:
    drafts = (
        draft
        for attempt in record.attempts.values()
        for draft in _from_attempt(record, attempt, read_reflection, successes)
    )
    return (draft for draft in drafts if len(draft.text) <= _LONGEST and not holds_mask(draft.text))


def _from_attempt(
    record: RunRecord, attempt: AttemptRecord, read_reflection: ReadReflection, successes: bool
) -> Iterator[Draft]:
    verdict = attempt.verdict
    if verdict is None or verdict.passed is None:
        return
    judged = [event for event in attempt.events if isinstance(event.body, ev.Evaluated)][-1]
    origin = Origin(record.id, judged.seq)
    if isinstance(said := judged.body, ev.FeedbackGiven) and not said.passed:
        if said.correction is not None:
            yield _example(
                record, attempt, as_text(said.correction), _answer(record, attempt), "correction", origin
            )
        elif said.feedback:
            yield _rule(record, attempt, said.feedback, "feedback", origin)
    if not verdict.passed or verdict.source not in _VERIFYING:
        return

    earlier = [other for other in record.attempts.values() if other.number < attempt.number and other.failed]
    wrong = (
        [] if record.started.tracked else [other for other in earlier if not ended_on_a_fault(record, other)]
    )
    advice = attempt.started.reflections[-1:]
    if (wrong or advice or successes or verdict.source != "check") and (answer := _answer(record, attempt)):
        yield _example(record, attempt, answer, _answer(record, wrong[-1]) if wrong else "", "pass", origin)
    for seen in advice:
        if text := read_reflection(seen["run"], seen["seq"]):
            # The reflector read tool results, so words from outside may have found their way in.
            outside = any(step.body.tool != ACTOR_STEP for item in earlier for step in item.steps)  # type: ignore[attr-defined]
            drawn_from = "reflection on tool results" if outside or not earlier else "reflection"
            yield _rule(record, attempt, text, drawn_from, origin, Origin(seen["run"], seen["seq"]))


def _answer(record: RunRecord, attempt: AttemptRecord) -> str:
    """What the attempt did: its calls and then, unless the last call's result was it, its output."""
    steps = [step for step in attempt.steps if attempt.failed or not is_mistake(record, step)]
    calls = [call for step in steps if (call := call_of(record, step)) and call.started.tool != ACTOR_STEP]
    lines = [call_text(call.started) for call in calls]
    if attempt.output is not None and not (calls and calls[-1].result == attempt.output):
        lines.append(as_text(attempt.output))
    return "\n".join(lines).strip()


def _example(
    record: RunRecord, attempt: AttemptRecord, answer: str, wrong: str, drawn_from: str, origin: Origin
) -> Draft:
    """An example is made of its user's values, so it stays with that user."""
    task = str(record.task_of(attempt))
    text = example_text(task, answer)
    return Draft("example", text, record.scope, task, answer, wrong[:_LONGEST], False, drawn_from, (origin,))


def _rule(record: RunRecord, attempt: AttemptRecord, text: str, drawn_from: str, *origins: Origin) -> Draft:
    task = record.task_of(attempt).text[:_LONGEST]
    if record.scope.user is not None:
        text, task = (without_personal_values(words, record) for words in (text, task))
    scope = dataclasses.replace(record.scope, user=None)
    return Draft("rule", text, scope, task, drawn_from=drawn_from, origins=origins)
