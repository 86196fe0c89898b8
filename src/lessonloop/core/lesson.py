"""Knowledge for other tasks."""

from dataclasses import dataclass, field
from typing import Literal

from lessonloop.core.task import Scope
from lessonloop.core.values import JsonObject

Kind = Literal["rule", "example", "prompt"]
Status = Literal["candidate", "trial", "active", "rejected", "retired"]

LIVE: tuple[Status, ...] = ("active", "candidate", "trial")
DAY = 86_400
LIFETIME_DAYS = 90


@dataclass(frozen=True)
class Origin:
    """An event that a lesson was drawn from."""

    run: str
    seq: int


@dataclass(frozen=True)
class Draft:
    """What a lesson says, before it is stored."""

    kind: Kind
    text: str  # what a prompt gets; for an example, see `example_text`
    scope: Scope = field(default_factory=Scope)
    task: str = ""  # an example's task, the kind of task that a rule applies to, or a prompt's name
    answer: str = ""  # an example's verified answer
    wrong: str = ""  # the answer that failed, in a wrong/right pair
    always: bool = False  # recalled for every task in its scope
    drawn_from: str = "owner"  # where the words came from: "owner", "reflection", "tool result", ...
    origins: tuple[Origin, ...] = ()
    expires_at: float | None = None
    shared_from: str | None = None  # the id of the other agent's lesson that this is a copy of

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at


@dataclass(frozen=True, kw_only=True)
class Lesson(Draft):
    id: str
    version: int
    status: Status


def end_of_lifetime(now: float) -> float:
    """A midnight in UTC, so that it reads as a date, and renewing twice in a day changes nothing."""
    return float((now // DAY + LIFETIME_DAYS + 1) * DAY)


def example_text(task: str, answer: str) -> str:
    """The wrong answer of a pair is left out, because small models copy it."""
    return f"Task: {task}\nAnswer: {answer}"


def lesson_from_json(value: JsonObject) -> Lesson:
    origins = tuple(Origin(**origin) for origin in value["origins"])
    return Lesson(**{**value, "scope": Scope(**value["scope"]), "origins": origins})
