"""The loop that `workers.py` gives its workers. Effects and acknowledged events go to files."""

import os
import time
from pathlib import Path

from lessonloop import Loop, Oversight, Policy, Verdict, tool


def _note(name: str, line: str) -> None:
    with Path(os.environ["BENCHMARK_FOLDER"], name).open("a") as file:
        file.write(f"{line}\n")


@tool(effect="irreversible")
def refund(order: str) -> str:
    """Refund an order."""
    _note("effects", order)
    time.sleep(0.05)  # the time in which a kill leaves the outcome unknown
    return "refunded"


def loop() -> Loop:
    return Loop(
        "refunds",
        model="openai-chat:loopback",
        tools=[refund],
        evaluator=lambda task, output: Verdict(output == "done", feedback="Say done."),
        policy=Policy.parse('default = "allow"'),
        oversight=Oversight(on_event=lambda it: _note("acknowledged", f"{it.run} {it.seq} {it.at}")),
    )
