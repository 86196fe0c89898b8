import pytest

from lessonloop import Budget, Loop, Models, Refine, Step, Verdict, Workflow
from lessonloop.testing import ScriptedModel, call, cut_off
from tests.shop import Shop, events


def by_length(task, output):
    return Verdict(len(output) >= 5, min(len(output), 5) / 5, "Make it longer.")


@pytest.mark.parametrize(
    ("script", "options", "output", "reason"),
    [
        (["a", "abcde"], {}, "abcde", "the critic is satisfied"),
        (["a", "abc", "abcde"], {"score": 0.6}, "abc", "the score is reached"),
        (["a", "ab", " ab "], {"rounds": 5}, "ab", "nothing changed"),
        (["a", "ab", "abc", "abcde"], {"rounds": 2}, "abc", "the round limit is reached"),
        (["abcd", "ab", "a"], {"rounds": 2}, "abcd", "the round limit is reached"),
        (["ab", cut_off("abcdefg")], {}, "ab", "no revision"),
    ],
)
def test_refining_alone_stops_for_a_reason_and_keeps_the_best_draft(script, options, output, reason):
    model = ScriptedModel(*script)
    loop = Loop(model=model, refine=Refine(output=by_length, **options))
    run = loop.run("Write")
    assert run.output == output
    assert events(loop, run, "critiqued")[-1].body.stop_reason.startswith(reason)
    assert "Make it longer." in model.prompts[1]


def test_a_model_critic_refines_inside_each_attempt():
    critic = ScriptedModel('{"feedback": "Name the fee.", "score": 3}')
    writer = ScriptedModel("revised 1", "reflection", "revised 2")
    loop = Loop(
        actor=lambda attempt: f"draft {attempt.number}",
        model=Models(writer, judge=critic),
        refine=Refine(output="It names the fee.", rounds=1),
        evaluator=lambda task, output: output == "revised 2",
    )
    run = loop.run("Summarise")
    assert [attempt.output for attempt in run.attempts] == ["revised 1", "revised 2"]
    assert run.usage["critic"].calls == 4
    assert "It names the fee." in critic.prompts[0]


def test_a_json_output_is_revised_as_json():
    refine = Refine(output=lambda task, output: "fee" in output)
    run = Loop(actor=lambda attempt: {}, model=ScriptedModel('```json\n{"fee": 2}\n```'), refine=refine).run(
        "Go"
    )
    assert run.output == {"fee": 2}


def test_a_plan_is_refined_before_any_tool_runs():
    model = ScriptedModel("1. refund", "1. lookup 2. refund", call("lookup", order="A7"), "Done.")
    loop = Shop().loop(model=model, refine=Refine(plan=lambda task, plan: "lookup" in plan))
    kinds = [event.body.type for event in events(loop, loop.run("Refund A7"))]
    assert kinds.count("critiqued") == 2
    assert kinds.index("planned") < kinds.index("call_started")
    assert "1. lookup 2. refund" in model.prompts[2]


@pytest.mark.parametrize(("order", "status", "refunds"), [("A7", "passed", 1), ("FINAL", "failed", 0)])
def test_a_workflow_runs_its_steps_in_order_checked_and_with_no_model(order, status, refunds):
    shop = Shop()
    workflow = Workflow(
        [
            Step(
                "find",
                lambda a, results: a.call("lookup", order=order),
                lambda task, found: found["refundable"],
            ),
            Step("pay", lambda a, results: a.call("refund", order=results["find"]["order"], amount=5)),
        ]
    )
    loop = shop.loop(workflow, budget=Budget(1))
    run = loop.run("Refund")
    assert (run.status, len(shop.refunds), run.usage) == (status, refunds, {})
    assert [event.body.name for event in events(loop, run, "step_checked")] == ["find", "pay"][: refunds + 1]
    assert refunds or 'Step "find" failed' in run.error
