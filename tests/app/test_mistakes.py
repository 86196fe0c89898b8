import contextlib
from pathlib import Path

import pytest

from lessonloop import Budget, Loop, Oversight, Owner, Policy, ToolDenied, ToolRefused, Verdict, tool
from tests.commands import cli
from tests.shop import ALLOW, stored_bytes

pytestmark = pytest.mark.usefixtures("location")


@tool(effect="write")
def ship(order: str, country: str = "FR"):
    if order == "SLOW":
        raise TimeoutError("The depot did not answer.")
    if len(country) != 2:
        raise ToolRefused(f"Order {order}: {country} is not a two-letter country code.")
    return "shipped"


def shipping(*calls, policy=ALLOW, tenant=None, tools=(ship,), **options):
    def actor(attempt):
        for order, country in calls:
            with contextlib.suppress(ToolRefused, TimeoutError, ToolDenied):
                attempt.call("ship", order=order, country=country)
        return "done"

    loop = Loop("depot", actor=actor, tools=tools, policy=Policy.parse(policy), **options)
    return loop.run("Ship to a country, by its code", tenant=tenant)


def listed(*words):
    return [
        (it["kind"], it["tool"], it["cause"], it["count"], it["runs"]) for it in cli(*words, "--json").json
    ]


COUNTRY = "Order … is not a two-letter country code"


def test_failures_group_by_cause_with_what_worked_next():
    first = shipping(("A1", "France"), ("A1", "France"), ("A1", "FR"))
    shipping(("B22", "New Zealand"))

    (mistake,) = cli("mistakes", "--json").json
    assert listed("mistakes") == [("call", "ship", COUNTRY, 3, 2)]
    assert (mistake["repeats"], mistake["worked_next"]) == (1, [{"action": "changed country", "count": 2}])
    assert mistake["examples"][0]["run"] == first.id
    assert mistake["examples"][0]["text"] == "Order A1: France is not a two-letter country code."
    assert "changed country (2)" in cli("mistakes", mistake["id"]).out


def test_faults_refusals_and_denials_are_no_mistakes():
    rule = '[[rules]]\nname = "{0}"\nwhen = "args.order == \'{0}\'"\ndecision = "{0}"\n'.format
    calls = ("SLOW", "FR"), ("deny", "FR"), ("ask", "FR")
    for _ in range(2):
        shipping(*calls, policy=ALLOW + rule("deny") + rule("ask"), oversight=Oversight(lambda asked: False))

    assert listed("mistakes") == [] and cli("escalations", "list", "--json").json == []
    assert sorted(kind for kind, *_ in listed("mistakes", "--all")) == ["denial", "fault", "refusal"]
    assert "2 passing faults, 2 refusals, 2 denied calls" in cli("mistakes").out


def test_a_call_that_works_when_simply_repeated_met_a_passing_fault():
    answers = [ToolRefused("The printer is jammed."), None]

    @tool(effect="write", name="ship")
    def flaky(order: str, country: str):
        if error := answers.pop(0):
            raise error

    shipping(("A1", "FR"), ("A1", "FR"), tools=[flaky])
    assert listed("mistakes", "--all") == [("fault", "ship", "The printer is jammed", 1, 1)]


def test_a_repeat_is_seen_while_the_run_is_still_going():
    with Loop(tools=[ship]).track("Ship A1") as attempt:
        for _ in range(2):
            with pytest.raises(ToolRefused):
                attempt.call("ship", order="A1", country="France")
        assert listed("mistakes") == [("call", "ship", COUNTRY, 2, 1)]
        assert "This exact call has just failed" in attempt.guidance


def test_it_says_whether_a_lesson_about_it_was_in_the_prompt():
    Owner().add_lessons(["Be polite."], agent="depot", always=True)
    shipping(("A1", "France"))
    (lesson,) = Owner().add_lessons(["Give a country as its two-letter code."], agent="depot", always=True)
    shipping(("A2", "Spain"))

    (mistake,) = cli("mistakes", "--json").json
    assert (mistake["lesson_in_prompt"], mistake["lessons"]) == (1, [lesson.id])


def test_verdicts_feedback_and_corrections_group_though_no_tool_failed():
    def too_long(task, output):
        return Verdict(False, feedback=f"The summary has {len(task.text)} words, over the limit of 5.")

    loop = Loop(actor=lambda attempt: "x", evaluator=too_long, budget=Budget(attempts=1))
    runs = [loop.run(text) for text in ("Summarise this", "Summarise that one")]
    loop.feedback(runs[0].id, Verdict(False, feedback="The fee was not refunded."))
    loop.feedback(runs[1].id, Verdict(False, feedback="the fee was not refunded"))
    for ref, said in (("a", "no, use uv"), ("b", "Don't use pip, use uv!")):
        for text in ("Add requests", said):
            with Loop().track(text, ref=ref):
                pass

    assert sorted(listed("mistakes")) == [
        ("correction", None, "use uv", 2, 2),
        ("feedback", None, "The fee was not refunded", 2, 2),
        ("verdict", None, "The summary has … words, over the limit of …", 2, 2),
    ]
    loop.feedback(runs[0].id, Verdict(True))
    assert sorted(count for *_, count, _ in listed("mistakes")) == [1, 1, 2]


def test_a_mistake_that_has_stopped_is_falling():
    for number in range(12):
        shipping((f"A{number}", "France" if number < 5 else "FR"))
    trend = cli("mistakes", "--json").json[0]["trend"]
    assert trend == {"direction": "falling", "recent": 0, "earlier": 5, "window": 6}


def test_tenants_have_their_own_mistakes_and_forgetting_takes_them(tmp_path):
    runs = [shipping(("A1", "Narnia"), tenant=tenant) for tenant in ("a", "a", "b")]
    assert [it[3] for it in listed("mistakes")] == [2, 1]

    assert cli("forget", runs[0].id, "--yes").status == 0
    assert listed("mistakes", "--tenant", "a") == [("call", "ship", COUNTRY, 1, 1)]
    for tenant in "ab":
        cli("forget", "--tenant", tenant, "--yes")
    assert listed("mistakes") == [] and cli("escalations", "list", "--all", "--json").json == []
    assert b"two-letter" not in stored_bytes(tmp_path)


class TestEscalation:
    def open(self):
        return cli("escalations", "list", "--json").json

    def test_the_second_run_opens_one_and_tells_the_owner_once(self):
        class Hook(list):
            def send(self, payload, id):
                self.append(payload["type"])

        told = Hook([""])
        shipping(("A1", "France"), ("A2", "Spain"), oversight=Oversight(webhook=told))
        assert self.open() == []
        second, _ = (shipping(("A3", "Peru"), oversight=Oversight(webhook=told)) for _ in range(2))

        (escalation,) = self.open()
        assert told == ["", "escalation.opened"] and cli("authority", "list", "--json").json == []
        assert cli("escalations", "show", escalation["id"], "--json").json["evidence"]["runs"] == 3
        assert f"went to the owner as {escalation['id']}" in cli("why", second.id).out

    def test_after_it_is_closed_the_count_starts_again(self):
        shipping(("A1", "France")), shipping(("A2", "Spain"))
        cli("escalations", "close", self.open()[0]["id"])
        shipping(("A3", "Peru"))
        assert self.open() == []
        shipping(("A4", "Chad"))
        assert len(self.open()) == 1

    def test_a_sensitive_tool_drops_to_ask_at_its_first_mistake_until_the_owner_restores_it(self):
        policy = ALLOW + '[tools.ship]\nsensitive = true\nafter_mistake = "ask"'
        run = shipping(("A1", "France"), ("A1", "FR"), policy=policy)
        assert (run.status, run.approvals[0].rule[:14]) == ("waiting", "authority auth")
        assert shipping(("A2", "FR"), policy=policy).status == "waiting"
        assert shipping(("A2", "FR"), policy=policy, tenant="other").status == "unknown"

        assert cli("authority", "restore", "ship").status == 0
        assert shipping(("A2", "FR"), policy=policy).status == "unknown" and self.open() == []
        assert cli("authority", "restore", "ship").status == 2
        assert shipping(("A3", "Peru"), ("A3", "PE"), policy=policy).status == "waiting"

    def test_the_owner_can_reduce_authority_and_restoring_never_widens_the_policy(self):
        assert cli("authority", "reduce", "ship", "--to", "deny", "--agent", "depot").status == 0
        assert "ship is suspended until the owner restores it" in cli("why", shipping(("A1", "FR")).id).out
        cli("authority", "restore", "ship")
        assert "denied [default]" in cli("why", shipping(("A1", "FR"), policy="").id).out

    def test_after_mistake_cannot_allow(self):
        Path("policy.toml").write_text('after_mistake = "allow"')
        assert "`after_mistake` is one of ask, deny" in cli("policy", "check").out
