import asyncio
import contextlib
import dataclasses
import datetime
import math
import sys
import time
from pathlib import Path

import pytest

from lessonloop import Budget, Loop, Oversight, Owner, Policy, Task, Trials, Verdict, tool
from lessonloop.core.errors import ModelFault
from lessonloop.testing import ScriptedModel, call
from tests.shop import ALLOW, LARGE_REFUND, Shop, events, fails

pytestmark = pytest.mark.usefixtures("location")


class ApiError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code} {message}")


@tool(effect="read")
def fetch():
    raise ApiError(404, "gone")


def approved_and_resumed(loop, task="Go", **again):
    run = loop.run(task)
    Owner().approve(run.approvals[0].id)
    return loop.resume(run.id, **again)


def test_spelling_out_a_default_does_not_make_another_call():
    paid = []
    pay = tool(lambda order, note=None, tags=(): paid.append(order), effect="irreversible", name="pay")

    def actor(attempt):
        attempt.call("pay", order="A")
        attempt.call("pay", order="A", note=None, tags=[])

    assert Loop(actor=actor, tools=[pay], policy=Policy.parse(ALLOW)).run("Go").status == "waiting"
    assert paid == ["A"]


def test_a_replayed_exception_has_its_class_and_reads_the_same_to_the_model():
    shop = Shop()

    def actor(attempt):
        with contextlib.suppress(ApiError):
            attempt.call("fetch")
        return attempt.call("refund", order="A", amount=1)

    assert approved_and_resumed(Loop(actor=actor, tools=[fetch, shop.refund])).output == "refund 1"
    model = ScriptedModel(call("fetch"), call("refund", order="B", amount=1), "Done")
    assert approved_and_resumed(Loop(model=model, tools=[fetch, shop.refund])).output == "Done"
    assert len(model.prompts) == 3


def test_parking_lets_a_parallel_call_finish():
    @tool(effect="irreversible")
    async def send():
        await asyncio.sleep(0.05)

    async def actor(attempt):
        await asyncio.gather(attempt.acall("send"), attempt.acall("refund", order="A", amount=500))

    run = Loop(actor=actor, tools=[send, Shop().refund], policy=Policy.parse(ALLOW + LARGE_REFUND)).run("Go")
    assert [approval.kind for approval in run.approvals] == ["call"]


def test_an_approver_that_waited_and_gave_no_answer_costs_no_time():
    loop = Shop().loop(
        lambda attempt: attempt.call("refund", order="A", amount=1),
        None,
        budget=Budget(seconds=1),
        oversight=Oversight(approver=lambda approval: time.sleep(1.2)),
    )
    assert approved_and_resumed(loop).status == "passed"


def test_typed_data_must_be_given_again():
    task = Task("Go", datetime.date(2031, 1, 2))
    loop = Shop().loop(lambda attempt: attempt.call("refund", order="A", amount=attempt.task.data.day), None)
    run = approved_and_resumed(loop, task)
    assert run.stop_reason.startswith("typed data")
    assert loop.resume(run.id, task=task).status == "passed"


def test_an_output_made_of_a_masked_result_is_not_judged():
    login = tool(lambda: {"password": "plum-tree-canoe"}, effect="read", name="login")
    shop = Shop()
    loop = Loop(
        actor=lambda attempt: [attempt.call("login"), attempt.call("refund", order="A", amount=1)],
        tools=[login, shop.refund],
        evaluator=lambda task, output: True,
    )
    assert approved_and_resumed(loop).status == "unknown"


def test_a_tool_named_like_a_secret_keeps_its_effect_in_the_log():
    loop = Loop(actor=str, tools=[tool(lambda: None, effect="write", name="reset_password")])
    assert events(loop, loop.run("Go"))[0].body.setup["tools"] == {"reset_password": "write"}


def test_a_failure_after_a_tools_time_out_is_unknown():
    def search():
        raise TimeoutError

    model = ScriptedModel(call("search"), "I could not.")
    loop = Loop(model=model, tools=[tool(search, effect="read")], evaluator=fails, budget=Budget(1))
    assert loop.run("Go").status == "unknown"


def test_a_protected_file_that_one_run_changed_fails_the_next_too():
    Path("check.py").write_text("assert False")
    loop = Loop(
        actor=lambda attempt: Path("check.py").write_text("pass"),
        evaluator=lambda task, output: True,
        oversight=Oversight(protect="check.py"),
    )
    assert [loop.run("Go").status for _ in range(2)] == ["failed"] * 2


@dataclasses.dataclass
class Node:
    links: list


def tangle(attempt):
    root = Node([])
    root.links += [Node([root]), Node([root])]
    return root


async def cancelled(attempt):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("actor", "evaluator", "status"),
    [
        (lambda attempt: math.factorial(2000), lambda task, output: output > 0, "passed"),
        (tangle, lambda task, output: True, "passed"),
        (cancelled, lambda task, output: True, "unknown"),
        (str, lambda task, output: sys.exit(0), "unknown"),
    ],
)
def test_odd_outputs_and_exits_do_not_escape_the_run(actor, evaluator, status):
    assert Loop(actor=actor, evaluator=evaluator).run("Go").status == status


def test_learning_survives_a_failure_that_the_owner_overturned():
    loop = Loop(actor=lambda attempt: attempt.number, evaluator=fails)
    loop.feedback(loop.run("Go").id, Verdict(True))
    assert [lesson.answer for lesson in loop.learn().candidates] == ["1"]


@pytest.mark.parametrize(
    ("said", "user"),
    [("Ada wanted store credit.", "u17"), ("Ask McDonald or SMITH first.", None), ("Use ISO codes.", None)],
)
def test_a_rule_that_may_name_someone_stays_with_its_user(said, user):
    loop = Loop(actor=lambda attempt: "done")
    loop.feedback(loop.run("Refund it", user="u17").id, Verdict(False, feedback=said))
    [rule] = loop.learn().candidates
    assert rule.scope.user == user
    assert "McDonald" not in rule.text and "SMITH" not in rule.text


def test_an_outage_does_not_use_up_a_candidates_tasks():
    def loop(*script):
        return Loop(model=ScriptedModel(*script), evaluator=lambda task, output: output == "right")

    with loop("").track("Refund order A7", ref="t") as attempt:
        pass
    loop("").feedback(attempt.run_id, Verdict(False, feedback="Refunds include the fee."))
    trials = Trials([f"Refund order {number}" for number in range(8)])
    assert "down" in loop("NONE", ModelFault("down")).learn(trials=trials).unfinished
    [gated] = loop(lambda prompt: "right" if "fee" in prompt else "wrong").learn(trials=trials).gated
    assert gated.evidence.decision == "adopt"
