"""Three small APIs, each with two rules that only its errors state.

Prompts are developed on shipping alone. Rooms and payments are held out for the report.
"""

import calendar
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lessonloop.cli import demo_api
from lessonloop.core.errors import ToolRefused
from lessonloop.core.task import Task
from lessonloop.core.tools import Tool, tool
from lessonloop.core.verdict import Verdict

TASKS = 30


@dataclass(frozen=True)
class SmallApi:
    name: str
    held_out: bool
    tool: Tool[..., Any]
    evaluator: Callable[[Task, object], Verdict]
    practice_tasks: list[Task]
    new_tasks: list[Task]


def _require(*rules: tuple[str, str, str]) -> None:
    """Each rule is a pattern, a value and a message. One error lists all that are broken."""
    if broken := [message for pattern, value, message in rules if not re.fullmatch(pattern, value)]:
        raise ToolRefused("; ".join(broken) + ".")


def _compare(output: object, expected: dict[str, str]) -> Verdict:
    if not isinstance(output, dict):
        return Verdict(False, feedback="The tool was not called.")
    wrong = [f"{key} does not match the task." for key, value in expected.items() if output.get(key) != value]
    return Verdict(not wrong, feedback=" ".join(wrong))


PRACTICE_ROOMS = ("Cedar", "Maple", "Birch", "Willow", "Aspen", "Oak")
NEW_ROOMS = ("Harbor", "Summit", "Meadow", "Canyon", "Delta", "Forest", "River", "Valley")


@tool(effect="write", final=True)
def book(room: str, date: str) -> dict[str, str]:
    """Book a meeting room for a day."""
    _require(
        (r"[A-Z]+", room, "room must be the room's name in upper-case letters"),
        (r"\d{4}/\d\d/\d\d", date, "date must have the format YYYY/MM/DD"),
    )
    return {"room": room, "date": date}


def _booking_tasks(rooms: tuple[str, ...], months: range, seed: int) -> list[Task]:
    wordings = ("Book room {} for {}.", "Please reserve room {} on {}.", "We need room {} on {}.")
    days = [f"{calendar.month_name[month]} {day}, 2027" for month in months for day in range(1, 29)]
    return [
        Task(wordings[index % 3].format(rooms[index % len(rooms)], day))
        for index, day in enumerate(random.Random(seed).sample(days, TASKS))
    ]


def _check_booking(task: Task, output: object) -> Verdict:
    [(room, month, day, year)] = re.findall(r"room (\w+) \w+ (\w+) (\d+), (\d+)", task.text)
    date = f"{year}/{list(calendar.month_name).index(month):02}/{int(day):02}"
    return _compare(output, {"room": room.upper(), "date": date})


PRACTICE_USERS = ("maria", "kenji", "omar", "lena", "priya", "tomas", "nadia")
NEW_USERS = ("felix", "amara", "jonas", "sofia", "ravi", "ingrid", "mateo")
PRACTICE_CURRENCIES = {"euros": "EUR", "US dollars": "USD", "Japanese yen": "JPY", "Indian rupees": "INR"}
NEW_CURRENCIES = {
    "British pounds": "GBP",
    "Swiss francs": "CHF",
    "Canadian dollars": "CAD",
    "Australian dollars": "AUD",
    "Mexican pesos": "MXN",
}


@tool(effect="write", final=True)
def request_payment(user: str, amount: int, currency: str) -> dict[str, str]:
    """Ask a user for a payment."""
    _require(
        (r"@\w+", user, "user must start with @ followed by the user name"),
        (r"[A-Z]{3}", currency, "currency must be a three-letter ISO code"),
    )
    return {"user": user.lower(), "amount": str(amount), "currency": currency}


def _payment_tasks(users: tuple[str, ...], currencies: list[str], seed: int) -> list[Task]:
    wordings = ("Ask {} for {} {}.", "Bill {} for {} {}.", "Please invoice {} for {} {}.")
    return [
        Task(
            wordings[index % 3].format(users[index % len(users)], amount, currencies[index % len(currencies)])
        )
        for index, amount in enumerate(random.Random(seed).sample(range(10, 1000), TASKS))
    ]


def _check_payment(task: Task, output: object) -> Verdict:
    [(user, amount, currency)] = re.findall(r"(\w+) for (\d+) (.+)\.", task.text)
    code = (PRACTICE_CURRENCIES | NEW_CURRENCIES)[currency]
    return _compare(output, {"user": f"@{user}", "amount": amount, "currency": code})


def small_apis(seed: int = 0) -> list[SmallApi]:
    return [
        SmallApi(
            name="shipping",
            held_out=False,
            tool=demo_api.ship,
            evaluator=demo_api.evaluator,
            practice_tasks=demo_api.practice_tasks(TASKS, seed),
            new_tasks=demo_api.new_tasks(TASKS, seed),
        ),
        SmallApi(
            name="rooms",
            held_out=True,
            tool=book,
            evaluator=_check_booking,
            practice_tasks=_booking_tasks(PRACTICE_ROOMS, range(1, 13, 2), seed),
            new_tasks=_booking_tasks(NEW_ROOMS, range(2, 13, 2), seed),
        ),
        SmallApi(
            name="payments",
            held_out=True,
            tool=request_payment,
            evaluator=_check_payment,
            practice_tasks=_payment_tasks(PRACTICE_USERS, list(PRACTICE_CURRENCIES), seed),
            new_tasks=_payment_tasks(NEW_USERS, list(NEW_CURRENCIES), seed + 1),
        ),
    ]
