import asyncio
import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lessonloop import Oversight, Owner, SetupError, ToolDenied, Webhook
from lessonloop.testing import ScriptedModel, call
from tests.loopback import Loopback
from tests.shop import ALLOW, LARGE_REFUND, Shop, events

pytestmark = pytest.mark.usefixtures("location")

ASK = ALLOW + LARGE_REFUND


def large(attempt):
    attempt.call("lookup", order="A7")
    return attempt.call("refund", order="A7", amount=500)


def test_an_ask_parks_the_run_until_the_owner_approves():
    shop, owner = Shop(), Owner(name="kim")
    run = shop.loop(large, ASK).run("Refund A7", tenant="acme")
    [asked] = owner.approvals()
    assert (run.status, asked.args, asked.rule) == ("waiting", {"order": "A7", "amount": 500}, "large-refund")
    assert "lookup" in asked.steps_before[0]
    loop = shop.loop(large, ASK)
    assert loop.resume(run.id).approvals == (asked,), "silence is not a yes"
    owner.approve(asked.id)
    assert (loop.resume(run.id).status, shop.refunds, shop.lookups) == ("passed", [("A7", 500)], ["A7"])
    assert events(loop, run, "approval_answered")[0].author == "owner:kim"


def test_with_no_policy_file_irreversible_tools_ask_and_others_run():
    shop = Shop()
    assert (shop.loop(large, None).run("Go").status, shop.lookups, shop.refunds) == ("waiting", ["A7"], [])


def test_once_parked_later_calls_are_refused_whatever_the_actor_catches():
    def actor(attempt):
        for name, args in [("refund", {"order": "A", "amount": n}) for n in (500, 600, 5)] + [
            ("note", {"text": ""})
        ]:
            with contextlib.suppress(ToolDenied):
                attempt.call(name, **args)
        return "All done!"

    shop = Shop()
    run = shop.loop(actor, ASK).run("Go")
    assert (run.status, len(run.approvals), shop.refunds, shop.notes) == ("waiting", 1, [], [])


def test_promise_3_an_approval_does_not_cover_changed_arguments():
    shop, amounts = Shop(), iter([500, 501])
    loop = shop.loop(lambda attempt: attempt.call("refund", order="A7", amount=next(amounts)), ASK)
    run = loop.run("Go")
    Owner().approve(run.approvals[0].id)
    assert ([item.args["amount"] for item in loop.resume(run.id).approvals], shop.refunds) == ([501], [])


def test_promise_3_an_approval_is_used_once_and_in_its_own_run():
    shop, policy = Shop(), ALLOW + '[tools.note]\ndecision = "ask"'
    loop = shop.loop(lambda attempt: [attempt.call("note", text="hi") for _ in range(2)], policy)
    run = loop.run("Go")
    Owner().approve(run.approvals[0].id)
    assert (loop.run("Go").status, shop.notes) == ("waiting", [])
    assert (loop.resume(run.id).status, shop.notes) == ("waiting", ["hi"])
    with pytest.raises(SetupError, match="already used"):
        Owner().approve(run.approvals[0].id)


def test_promise_3_an_approval_expires():
    shop = Shop()
    loop = shop.loop(large, ASK, oversight=Oversight(expires_seconds=1))
    approved, unanswered = loop.run("Go"), None
    Owner().approve(approved.approvals[0].id)
    unanswered = loop.run("Go")
    time.sleep(1.05)
    with pytest.raises(SetupError, match="expired"):
        Owner().approve(unanswered.approvals[0].id)
    assert (loop.resume(approved.id).status, shop.refunds) == ("waiting", [])


def test_promise_3_an_approval_never_overrides_todays_deny():
    shop = Shop()
    run = shop.loop(large, ASK).run("Go")
    Owner().approve(run.approvals[0].id)
    run = shop.loop(large, ASK.replace('"ask"', '"deny"')).resume(run.id)
    assert (run.status, shop.refunds) == ("failed", [])


@pytest.mark.parametrize(
    ("approver", "status"),
    [
        (lambda approval: True, "passed"),
        (lambda approval: False, "failed"),
        (lambda approval: None, "waiting"),
        (lambda approval: "no", "waiting"),
        (lambda approval: 1 / 0, "waiting"),
        (lambda approval: asyncio.sleep(0, True), "passed"),
    ],
)
def test_promise_3_only_an_explicit_yes_approves(approver, status):
    shop = Shop()
    run = shop.loop(large, ASK, oversight=Oversight(approver=approver)).run("Go")
    assert (run.status, len(shop.refunds)) == (status, status == "passed")


@pytest.mark.parametrize("args", [{"amount": "500"}, {}, {"amount": float("nan")}, {"amount": None}])
def test_promise_3_a_broken_rule_asks_with_the_cause(args):
    shop = Shop()
    [asked] = shop.loop(lambda attempt: attempt.call("refund", order="A7", **args), ASK).run("Go").approvals
    assert (asked.rule, shop.refunds) == ("large-refund", [])
    assert asked.reason != "A refund over 100 needs a second look."


def test_two_parallel_calls_each_get_their_own_answer():
    async def actor(attempt):
        calls = (attempt.acall("refund", order=order, amount=500) for order in "AB")
        return [str(result) for result in await asyncio.gather(*calls, return_exceptions=True)]

    shop, owner = Shop(), Owner()
    loop = shop.loop(actor, ASK)
    run = loop.run("Go")
    first, second = owner.approvals()
    owner.approve(second.id)
    owner.deny(first.id, reason="Not this one.")
    assert loop.resume(run.id).output == ["refund was denied. The owner denied it. Not this one.", "refund 1"]
    assert shop.refunds == [("B", 500)]


def test_a_models_parallel_calls_are_put_to_the_owner_together():
    shop, owner = Shop(), Owner()
    model = ScriptedModel([call("refund", order=order, amount=500) for order in "AB"], "Done")
    loop = shop.loop(None, ASK, model=model)
    run = loop.run("Go")
    first, second = owner.approvals()
    owner.approve(second.id)
    owner.deny(first.id)
    assert (loop.resume(run.id).status, shop.refunds) == ("passed", [("B", 500)])


def test_five_parallel_calls_meet_a_limit_of_three():
    def actor(attempt):
        with ThreadPoolExecutor(5) as pool:
            calls = [pool.submit(attempt.call, "refund", order=str(n), amount=1) for n in range(5)]
        return sum(isinstance(done.exception(), ToolDenied) for done in calls)

    shop = Shop()
    rule = '[[rules]]\nname = "three"\ntool = "refund"\nwhen = "count.refund >= 3"\ndecision = "deny"'
    assert (shop.loop(actor, ALLOW + rule).run("Go").output, len(shop.refunds)) == (2, 3)


@pytest.mark.parametrize(("answer", "lookups"), [("approve", ["A7"]), ("deny", [])])
def test_a_plan_can_be_put_up_for_approval(answer, lookups):
    shop, model = Shop(), ScriptedModel("1. Look it up.", call("lookup", order="A7"), "Done")
    loop = shop.loop(model=model, oversight=Oversight(approve_plan=True))
    run = loop.run("Go")
    [plan] = run.approvals
    assert (plan.kind, plan.args, shop.lookups) == ("plan", {"plan": "1. Look it up."}, [])
    getattr(Owner(), answer)(plan.id)
    loop.resume(run.id)
    assert shop.lookups == lookups


def test_a_signed_webhook_tells_the_owner_once_and_holds_no_arguments():
    with Loopback("ok") as server:
        webhook = Webhook(server.url, "a-secret-that-is-long-enough-to-sign-with")
        loop = Shop().loop(large, ASK, oversight=Oversight(webhook=webhook))
        run = loop.resume(loop.run("Go").id)
    [request] = server.requests
    assert webhook.verify(request.headers, request.body)
    assert json.loads(request.body)["data"]["id"] == run.approvals[0].id
    assert b"A7" not in request.body


def test_history_effects_and_approvals_span_a_conversation():
    shop = Shop()
    rule = '[[rules]]\nname = "first"\ntool = "refund"\nwhen = "count.lookup == 0"\ndecision = "deny"'

    def turn(text, tool, /, **args):
        with shop.loop(policy=ASK + rule).track(text, ref="ticket-81", user="u17") as attempt:
            return attempt.call(tool, **args)

    turn("Where is it?", "lookup", order="A7")
    with pytest.raises(ToolDenied, match="waiting"):
        turn("Refund it", "refund", order="A7", amount=500)
    with pytest.raises(ToolDenied, match="waiting"):
        turn("Hello?", "note", text="hi")
    Owner().approve(Owner().approvals()[0].id)
    assert [turn(text, "refund", order="A7", amount=500) for text in ("Now?", "Again")] == ["refund 1"] * 2
    assert len(Owner().run("ticket-81").attempts) == 5
