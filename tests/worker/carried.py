"""The loops that the tests' workers carry. Effects go to files in the working folder."""

import os
import time
from pathlib import Path

from lessonloop import Budget, Loop, Policy, Verdict, tool
from tests.shop import ALLOW, LARGE_REFUND

ADVICE = "When refunding an order, add the fee."


def hold(name):
    """The first worker to come here gives its process id, and stays until the file `go` exists."""
    if Path(f"hold-{name}").exists() and not Path("held").exists():
        Path("held").write_text(str(os.getpid()))
        while not Path("go").exists():
            time.sleep(0.02)


@tool(effect="irreversible")
def refund(order: str, amount: float):
    with Path("effects").open("a") as file:
        file.write(f"{order}\n")
    hold("inside")
    return "quokkaresult"


def refunding(attempt):
    hold("before")
    return attempt.call("refund", order=attempt.task.text, amount=500 if "large" in attempt.task.text else 1)


def refunds():
    policy = Policy.parse(ALLOW + LARGE_REFUND)
    return Loop(
        "refunds", actor=refunding, tools=[refund], policy=policy, evaluator=lambda task, output: True
    )


def fees():
    def actor(attempt):
        Path(f"actor-{os.getpid()}").touch()
        return "with fee" if "add the fee" in attempt.guidance else "no fee"

    return Loop("fees", actor=actor, evaluator=lambda t, out: Verdict(out == "with fee", feedback=ADVICE))


def echoes():
    return Loop("echoes", actor=lambda attempt: attempt.task.text.upper(), budget=Budget(1))


def talker():
    def actor(attempt):
        while True:
            attempt.ask("Say more.")
            hold("before")

    return Loop("talker", actor=actor, model="openai-chat:loopback", budget=Budget(1, steps=3))
