"""Lists of OpenAI messages (chat, or Responses items) and of Anthropic messages."""

from collections.abc import Iterable, Iterator

from lessonloop.core.values import Json, JsonObject
from lessonloop.importers.traces.results import arguments, content_of, named, returned, text_of
from lessonloop.importers.traces.trace import Called, Reader, Replied, Said, Step, Trace, seconds

_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_use", "mcp_tool_use")
_RESULTS = ("function_call_output", "custom_tool_call_output", "local_shell_call_output")
_RESULT_BLOCKS = ("tool_result", "mcp_tool_result")


def steps_in(message: JsonObject, at: float | None = None) -> Iterator[Step]:
    """The vendors' shapes do not clash, so one reading serves both, and the formats built on them."""
    role, kind, content = message.get("role"), message.get("type"), message.get("content")
    at = at or seconds(message.get("timestamp") or message.get("created_at"))
    if kind in _CALLS:
        yield _called(message, at)
    elif kind in _RESULTS:
        yield returned(content_of(message.get("output")), message.get("call_id"), at)
    elif role in ("tool", "function"):
        failed = message.get("is_error") or message.get("status") == "error" or None
        yield returned(content_of(content), message.get("tool_call_id"), at, failed)
    elif role == "user":
        results = _blocks(content, _RESULT_BLOCKS)
        yield from (_result(block, at) for block in results)
        if text := text_of(content).strip():
            yield Said(text, at)
    elif role == "assistant":
        if text := text_of(content or message.get("refusal")).strip():
            yield Replied(text, at)
        legacy = [message["function_call"]] if message.get("function_call") else []
        calls = (*_blocks(content, _CALLS), *(message.get("tool_calls") or legacy))
        yield from (_called(call, at) for call in calls)
        yield from (_result(block, at) for block in _blocks(content, _RESULT_BLOCKS))


def _blocks(content: Json, kinds: tuple[str, ...]) -> list[JsonObject]:
    blocks = content if isinstance(content, list) else ()
    return [block for block in blocks if isinstance(block, dict) and block.get("type") in kinds]


def _called(call: JsonObject, at: float | None) -> Called:
    inner = call.get("function") or call.get("custom") or call
    given = next((inner[name] for name in ("arguments", "input", "args", "action") if name in inner), None)
    tool = "local_shell" if call.get("type") == "local_shell_call" else inner["name"]
    return Called(str(tool), arguments(given), named(call.get("call_id") or call.get("id")), at)


def _result(block: JsonObject, at: float | None) -> Step:
    return returned(content_of(block.get("content")), block.get("tool_use_id"), at, block.get("is_error"))


def is_message(record: Json) -> bool:
    return isinstance(record, dict) and (
        isinstance(record.get("role"), str) or record.get("type") in (*_CALLS, *_RESULTS)
    )


class Messages(Reader):
    """Bare messages make one run together. A record with a list of them is a run by itself."""

    format = "messages"

    def __init__(self) -> None:
        self._bare = Trace(self.format)

    @staticmethod
    def recognises(record: JsonObject) -> bool:
        return is_message(record) or any(map(is_message, _listed(record)[:3]))

    def add(self, record: JsonObject) -> Iterable[Trace]:
        if not (messages := _listed(record)):
            self._bare.steps += list(steps_in(record))
            return ()
        at = seconds(record.get("timestamp") or record.get("created_at"))
        return [Trace(self.format, steps=[step for message in messages for step in steps_in(message, at)])]

    def end(self) -> Iterable[Trace]:
        return [self._bare] if self._bare.steps else []


def _listed(record: JsonObject) -> list[Json]:
    if is_message(record):
        return []
    if isinstance(messages := record.get("messages"), list):
        return messages
    given, output = record.get("input"), record.get("output")
    if isinstance(given, str) and isinstance(output, list):
        given = [{"role": "user", "content": given}]
    return [item for items in (given, output) if isinstance(items, list) for item in items]
