"""Tells a log's format from its content, and hands each record to that format's reader."""

from collections.abc import Iterator
from pathlib import Path

from lessonloop.core.errors import SetupError
from lessonloop.importers.traces.files import Record, records_in
from lessonloop.importers.traces.messages import Messages
from lessonloop.importers.traces.tau_bench import TauBench
from lessonloop.importers.traces.trace import Reader, Skip, Trace

# The most particular first: several formats are lists of messages with something more.
_READERS: dict[str, type[Reader]] = {reader.format: reader for reader in (TauBench, Messages)}
FORMATS = tuple(_READERS)
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


def traces_in(path: Path, format: str | None = None) -> Iterator[Trace | Skip]:
    if format is not None and format not in _READERS:
        raise SetupError(f"{format!r} is not a format. The formats are {', '.join(FORMATS)}.")
    readers = [_READERS[format]] if format else list(_READERS.values())
    reader: Reader | None = None
    array = 0
    for record in records_in(path):
        if isinstance(record, Skip):
            yield record
            continue
        if reader and record.array != array:
            yield from reader.end()
            reader = None
        array = record.array
        yield from _read(
            reader := reader or next((r() for r in readers if r.recognises(record.value)), None), record, path
        )
    yield from reader.end() if reader else ()


def _read(reader: Reader | None, record: Record, path: Path) -> Iterator[Trace | Skip]:
    if reader is None:
        yield Skip(str(path), record.line, "it is in no known format")
        return
    try:
        yield from list(reader.add(record.value))
    except _WRONG_SHAPE:
        yield Skip(str(path), record.line, f"it is not shaped as {reader.format} records are")
