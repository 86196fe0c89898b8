import asyncio
import contextlib
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lessonloop import Budget, CommandActor, Loop, Oversight, Refine, SetupError, ToolDenied
from lessonloop.evaluators import Judge
from lessonloop.testing import ScriptedModel, call, rate_limited
from tests.shop import Shop, events, fails

pytestmark = pytest.mark.usefixtures("location")


@settings(max_examples=40)
@given(
    attempts=st.integers(1, 4),
    steps=st.integers(1, 25),
    tokens=st.integers(1, 3000),
    usd=st.floats(0.001, 3),
    length=st.integers(1, 600),
)
def test_promise_6_one_budget_covers_actor_critic_judge_and_reflector(attempts, steps, tokens, usd, length):
    def reply(prompt):
        if "RUBRIC" in prompt:
            return '{"feedback": "No.", "score": 2}'
        return "x" * length + str(len(model.prompts)) if len(model.prompts) % 2 else call("lookup", order="A")

    shop, model = Shop(), ScriptedModel(reply, usd_per_million=1000, reply_tokens=200)
    budget = Budget(attempts, steps, tokens, usd)
    run = shop.loop(model=model, evaluator=Judge("RUBRIC"), refine=Refine("RUBRIC"), budget=budget).run("Go")
    assert len(run.attempts) <= attempts
    assert len(model.prompts) + len(shop.lookups) <= steps
    assert sum(-(-len(prompt) // 4) for prompt in model.prompts) == run.total.input_tokens
    assert run.total.tokens <= tokens
    assert run.total.usd <= usd + 1e-9
    assert run.stop_reason.startswith("out of")


def test_promise_6_parallel_model_calls_reserve_before_they_are_sent():
    class Slow(ScriptedModel):
        async def complete(self, request):
            await asyncio.sleep(0.01)
            return await super().complete(request)

    async def actor(attempt):
        await asyncio.gather(*(attempt.aask("Hi") for _ in range(10)), return_exceptions=True)

    model = Slow("y" * 400, reply_tokens=100)
    run = Loop(actor=actor, model=model, budget=Budget(tokens=303, metered=True)).run("Go")
    assert (len(model.prompts), run.total.tokens) == (3, 303)


def test_promise_6_the_best_attempt_is_returned_not_the_last():
    run = Loop(actor=lambda a: a.number, evaluator=lambda task, n: [0.7, 0.4, 0.2][n - 1]).run("Go")
    assert [attempt.verdict.score for attempt in run.attempts] == [0.7, 0.4, 0.2]
    assert (run.status, run.output) == ("failed", 1)


def test_promise_6_each_task_starts_with_its_whole_budget():
    def actor(attempt):
        if attempt.task.text == "3":
            raise ValueError(f"broken on try {attempt.number}")
        return attempt.call("lookup", order=str(attempt.number))

    loop = Shop().loop(actor, evaluator=fails, budget=Budget(attempts=3, steps=4))
    runs = [loop.run(str(number)) for number in range(1, 6)]
    assert [len(run.attempts) for run in runs] == [3] * 5
    assert [run.error for run in runs] == [None, None, "ValueError: broken on try 3", None, None]


def test_promise_6_failed_calls_count_and_the_stop_reason_names_the_limit():
    model = ScriptedModel(call("refund", order="CLOSED", amount=1))
    loop = Shop().loop(model=model, budget=Budget(steps=6))
    run = loop.run("Go")
    assert (len(model.prompts), len(events(loop, run, "call_finished"))) == (3, 3)
    assert run.stop_reason == "out of steps: the budget has steps=6"


def test_promise_6_time_ends_a_stuck_actor_which_can_then_call_nothing():
    shop, release, finished = Shop(), threading.Event(), threading.Event()

    def actor(attempt):
        if attempt.number == 1:
            return "the best so far"
        release.wait(30)
        with contextlib.suppress(ToolDenied):
            attempt.call("refund", order="A7", amount=1)
        finished.set()
        return "late"

    loop = shop.loop(actor, evaluator=fails, budget=Budget(seconds=1))
    run = loop.run("Go")
    release.set()
    assert finished.wait(30)
    assert (run.output, run.stop_reason) == ("the best so far", "out of time: the budget has seconds=1")
    assert shop.refunds == []


def test_promise_6_backoff_stays_inside_the_time_limit():
    model = ScriptedModel(rate_limited(retry_after=100), "Hello")
    assert Loop(model=model, budget=Budget(seconds=50)).run("Go").stop_reason.startswith("out of time")
    assert len(model.prompts) == 1


def test_promise_6_time_spent_waiting_for_the_owner_is_not_counted():
    slow_owner = Oversight(approver=lambda approval: time.sleep(1.5) is None)
    loop = Shop().loop(
        lambda a: a.call("refund", order="A", amount=1), None, budget=Budget(seconds=1), oversight=slow_owner
    )
    assert loop.run("Go").status == "passed"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": ScriptedModel("", usd_per_million=None), "budget": Budget(usd=1)}, "price"),
        ({"actor": CommandActor("cat"), "budget": Budget(tokens=9, metered=True)}, "command actor"),
        ({"actor": str, "budget": Budget(usd=1)}, "your own actor"),
    ],
)
def test_promise_6_a_limit_that_cannot_be_measured_is_refused(options, cause):
    with pytest.raises(SetupError, match=f"cannot be measured.*{cause}"):
        Loop(**options).run("Go")


def test_promise_6_an_actor_can_report_what_it_spends():
    def actor(attempt):
        attempt.spend(input_tokens=50, usd=0.6)
        return attempt.number

    run = Loop(actor=actor, evaluator=fails, budget=Budget(9, usd=1, metered=True)).run("Go")
    assert (len(run.attempts), run.total.usd, run.stop_reason) == (
        2,
        1.2,
        "out of money: the budget has usd=1",
    )
