"""The calls that guards are drawn from, each with the little of its run that a check can ask about."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from lessonloop.core import events as ev
from lessonloop.core.mistake import Mistake
from lessonloop.core.values import Json, JsonObject, canonical, same_numbers, strings_in
from lessonloop.policy.replay import RecordedCall, recorded_calls

MOST_FAILURES, MOST_SUCCESSES = 200, 500
SHOWN = 4  # calls of each sort, from as many runs, that keep the calls before them for a model to read
_MOST_FROM_A_RUN = 50
_RECENT = 3
_RETRY_WITHIN = 20  # calls


@dataclass(frozen=True, eq=False)
class Sample:
    run: str
    user: str | None
    args: JsonObject
    seen: frozenset[str]
    worked: frozenset[str]  # tools that had worked earlier in the run
    worked_on: frozenset[tuple[str, str]]  # tool and argument, where it had this call's value
    unchanged: frozenset[str]  # arguments with the value that they had in a failed call to the tool
    error: str = ""
    named: frozenset[str] = frozenset()  # arguments and tools that the error may speak of
    fixed_by: frozenset[str] = frozenset()  # those that the next call that worked changed, or came after
    recent: tuple[JsonObject, ...] | None = None


@dataclass
class Samples:
    """For some mistakes of one agent. Give it runs, newest first, for as long as it wants them."""

    mistakes: Sequence[Mistake]
    failing: dict[str, list[Sample]] = field(init=False)  # by mistake
    succeeding: dict[str, list[Sample]] = field(init=False)  # by tool

    def __post_init__(self) -> None:
        self.failing = {mistake.id: [] for mistake in self.mistakes}
        self.succeeding = {str(mistake.tool): [] for mistake in self.mistakes}

    @property
    def wants_successes(self) -> bool:
        return any(len(found) < MOST_SUCCESSES for found in self.succeeding.values())

    def add(self, events: Sequence[ev.Event], mistakes: Mapping[int, str]) -> None:
        """`mistakes` gives the mistake of each failure in the run, by seq."""
        taken: Counter[str] = Counter()
        for call in recorded_calls(events, self.succeeding):
            if call.finished is None:
                continue
            if call.finished.outcome == "ok":
                name, groups, most = call.facts.tool, self.succeeding, MOST_SUCCESSES
            else:
                name, groups, most = mistakes.get(call.step.seq, ""), self.failing, MOST_FAILURES
            if (group := groups.get(name)) is None or len(group) >= most or taken[name] >= _MOST_FROM_A_RUN:
                continue
            shown = not taken[name] and sum(it.recent is not None for it in group) < SHOWN
            group.append(_sample(call, events, shown))
            taken[name] += 1


def _sample(call: RecordedCall, events: Sequence[ev.Event], shown: bool) -> Sample:
    facts, error = call.facts, (call.finished and call.finished.error) or ""
    worked = [entry for entry in facts.history if entry["ok"]]
    misses = [entry for entry in facts.history if entry["ok"] is False and entry["tool"] == facts.tool]
    failed = call.finished is not None and call.finished.outcome != "ok"
    return Sample(
        run=call.step.run,
        user=facts.user,
        args=facts.args,
        seen=frozenset(facts.seen()),
        worked=frozenset(entry["tool"] for entry in worked),
        worked_on=frozenset((it["tool"], name) for it in worked for name in _equal(facts.args, it["args"])),
        unchanged=frozenset(name for it in misses for name in _equal(facts.args, it["args"])),
        error=error[:2000],
        named=frozenset(_named(error, facts.args) if failed else ()),
        fixed_by=frozenset(_tried_next(call, events) if failed else ()),
        recent=tuple(facts.history[-_RECENT:]) if shown else None,
    )


def _equal(args: JsonObject, other: JsonObject) -> list[str]:
    """As CEL compares them: to Python, true is 1."""
    alike = (name for name, value in args.items() if name in other and value == other[name])
    return [name for name in alike if isinstance(args[name], str) or _text(args[name]) == _text(other[name])]


def _text(value: Json) -> str:
    return canonical(same_numbers(value))


def _named(error: str, args: JsonObject) -> Iterator[str]:
    error = error[:2000]
    words = _words([error])
    yield from re.findall(r"[\w.-]*\w", error)  # a tool, or an argument that was left out
    for name, value in args.items():
        if words & _words([name]) or any(len(it) > 2 and it in error for it in strings_in(value)):
            yield name


def _words(texts: Iterable[str]) -> set[str]:
    found = (word for text in texts for word in re.findall("[A-Z]?[a-z]{3,}", text))
    return {word.lower().removesuffix("s") for word in found}


def _tried_next(call: RecordedCall, events: Sequence[ev.Event]) -> list[str]:
    later: dict[int, ev.CallStarted] = {}
    between: list[str] = []
    for event in events[call.step.seq :]:
        if isinstance(body := event.body, ev.CallStarted):
            later[event.seq] = body
            if len(later) > _RETRY_WITHIN:
                break
        elif isinstance(body, ev.CallFinished) and body.outcome == "ok" and body.call in later:
            if (worked := later[body.call]).tool == call.facts.tool:
                names = {*call.facts.args, *worked.args}
                return [*between, *names.difference(_equal(call.facts.args, worked.args))]
            between.append(worked.tool)
    return []
