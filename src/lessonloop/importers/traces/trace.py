"""What every format is read into: one run, as a list of steps. `at` is in seconds since 1970."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import ClassVar

from lessonloop.core.events import CallOutcome
from lessonloop.core.task import DEFAULT
from lessonloop.core.values import Json, JsonObject
from lessonloop.core.verdict import Source

_YEAR_2200 = 7_258_118_400


@dataclass
class Said:
    """By a person. It opens a turn."""

    text: str
    at: float | None = None


@dataclass
class Replied:
    text: str
    at: float | None = None


@dataclass
class Called:
    tool: str
    args: JsonObject
    id: str | None = None
    at: float | None = None


@dataclass
class Returned:
    """Ids may repeat or be missing, so a result is paired with its call by order as well."""

    outcome: CallOutcome
    result: Json
    id: str | None = None
    at: float | None = None


@dataclass
class Judged:
    passed: bool
    score: float | None = None
    feedback: str = ""
    source: Source = "check"
    at: float | None = None


Step = Said | Replied | Called | Returned | Judged


@dataclass
class Trace:
    """A reader keeps one rule: the steps of a log that has grown start with the steps that it had."""

    format: str
    name: str = ""  # what the log calls the run, if anything
    steps: list[Step] = field(default_factory=list)
    unique: bool = False  # no other run has this name, so its steps may come in parts
    one_turn: bool = False  # parts may each quote the request, and only the first counts
    task_key: str | None = None
    agent: str = DEFAULT


@dataclass(frozen=True)
class Skip:
    file: str
    line: int | None
    reason: str
    harmless: bool = False  # no part of any run is lost


class Reader:
    """For one format, and one list of records: a file's lines, or the items of an array."""

    format: ClassVar[str]

    @staticmethod
    def recognises(record: JsonObject) -> bool:
        raise NotImplementedError

    def add(self, record: JsonObject) -> Iterable[Trace]:
        """Returns the traces that are complete. A record of the wrong shape may raise anything."""
        raise NotImplementedError

    def end(self) -> Iterable[Trace]:
        return ()


def seconds(stamp: Json) -> float | None:
    """From ISO 8601, which is UTC unless it says otherwise, or a count of seconds or their parts."""
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if isinstance(stamp, str) and not stamp.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(stamp)
            stamp = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        counts = (float(stamp) / unit for unit in (1, 1e3, 1e6, 1e9))
        return next((count for count in counts if 0 < count < _YEAR_2200), None)
    return None
