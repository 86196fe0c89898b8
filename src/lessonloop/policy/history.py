"""A run's calls, indexed so that the thousandth decision costs no more than the tenth."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterable

from lessonloop.core import events as ev
from lessonloop.core.record import ApprovalRecord, CallRecord, RunRecord
from lessonloop.core.values import Json, JsonObject, to_json
from lessonloop.policy.facts import Facts
from lessonloop.policy.repeats import Repeats


class History(RunRecord):
    def __init__(self, events: Iterable[ev.Event]) -> None:
        # What rules see as `history`, `count` and `last`.
        self.entries: list[JsonObject] = []
        self.count: dict[str, int] = {}
        self.last: dict[str, JsonObject] = {}
        self._entry_of: dict[int, JsonObject] = {}

        self.answers: dict[tuple[int, str, int], ev.Event] = {}  # by attempt, arguments and nth
        self.calls_like: defaultdict[str, list[CallRecord]] = defaultdict(list)
        self.latest_approval: dict[str, ApprovalRecord] = {}  # by arguments
        self.in_doubt: set[str] = set()  # tools that have had an unknown outcome
        self.first_done: dict[str, int] = {}  # by tool, the first attempt in which it took effect
        self.running: dict[int, CallRecord] = {}
        self._sources: list[Json] = []
        self._repeats = Repeats()
        super().__init__(events)

    def facts(self, tool: str, args: JsonObject, task: JsonObject, args_hash: str, now: float) -> Facts:
        """They share this history's lists, so use them before the next event is applied."""
        return Facts(
            tool=tool,
            args=args,
            agent=self.scope.agent,
            tenant=self.scope.tenant,
            user=self.scope.user,
            task=task,
            history=self.entries,
            count=self.count,
            last=self.last,
            sources=self._sources,
            repeats=self._repeats.cause(args_hash, now),
        )

    def apply(self, event: ev.Event) -> None:
        super().apply(event)
        body = event.body
        if isinstance(body, ev.CallDecided):
            self.answers[event.attempt, body.args_hash, body.nth] = event
        if isinstance(body, ev.CallStarted):
            self._start(self.calls[event.seq])
        elif isinstance(body, ev.CallFinished | ev.CallSettled):
            self._update(self.calls[body.call])
            self._repeats.finished(self.calls[body.call], event.at)
        elif isinstance(body, ev.AttemptStarted) and body.task:
            self._sources += [body.task["text"], body.task.get("data")]
            self._repeats.turn(body.task["text"])
        elif isinstance(body, ev.ApprovalRequested) and body.kind != "outcome":
            self.latest_approval[body.args_hash] = self.approvals[body.id]

    def _start(self, call: CallRecord) -> None:
        tool = call.started.tool
        entry = {"tool": tool, "args": call.started.args, "result": None, "ok": None, "attempt": call.attempt}
        self.entries.append(entry)
        self.count[tool] = self.count.get(tool, 0) + 1
        self.last[tool] = self._entry_of[call.seq] = entry
        self.calls_like[call.started.args_hash].append(call)
        if not call.repeatable:
            self.running[call.seq] = call

    def _update(self, call: CallRecord) -> None:
        tool = call.started.tool
        self._entry_of[call.seq].update(ok=call.happened, result=_parsed(call.result))
        self.running.pop(call.seq, None)
        if call.unknown:
            self.in_doubt.add(tool)
        if call.happened:
            self._sources.append(call.result)
            self.first_done[tool] = min(call.attempt, self.first_done.get(tool, call.attempt))


def _parsed(result: Json) -> Json:
    """Many tools return JSON as a string. Rules get the value."""
    if isinstance(result, str) and result.lstrip()[:1] in ("{", "["):
        with contextlib.suppress(ValueError, RecursionError):
            return to_json(json.loads(result))
    return result
