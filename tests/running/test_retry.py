import asyncio
import contextlib
import sqlite3
import subprocess
import sys
import time

import pytest

from lessonloop import (
    Agent,
    Budget,
    Loop,
    Memory,
    Models,
    Owner,
    Retry,
    SetupError,
    Task,
    ToolRefused,
    Verdict,
    tool,
)
from lessonloop.evaluators import Judge
from lessonloop.testing import ScriptedModel, call
from tests.shop import Shop, events, fails

REFLECTION = "Step 1 left out the fee. Add it."


def guidance_of(*, outputs="abcdef", model=REFLECTION, attempts=2, **retry):
    seen = []

    def actor(attempt):
        seen.append(attempt.guidance)
        return f"output-{outputs[attempt.number - 1]}"

    model = ScriptedModel(model) if isinstance(model, str) else model
    loop = Loop(actor=actor, model=model, evaluator=fails, retry=Retry(**retry), budget=Budget(attempts))
    return seen, loop.run("Refund order A7")


def test_a_failed_attempt_is_reflected_on_and_the_next_passes():
    model = ScriptedModel("41", "Add one.", lambda prompt: "42" if "Add one." in prompt else "41")
    run = Loop(model=model, evaluator=lambda task, output: output == "42").run("What is six times seven?")
    assert (run.status, run.output, run.stop_reason, run.error) == ("passed", "42", "passed", None)
    assert [attempt.reflections for attempt in run.attempts] == [("Add one.",), ()]
    assert {role: usage.calls for role, usage in run.usage.items()} == {"actor": 2, "reflector": 1}


@pytest.mark.parametrize(
    ("show", "shown"),
    [
        ("nothing", []),
        ("feedback", ["It is wrong."]),
        ("attempt", ["output-a", "It is wrong."]),
        ("reflections", [REFLECTION]),
        ("feedback+reflections", ["It is wrong.", REFLECTION]),
        ("both", ["output-a", "It is wrong.", REFLECTION]),
    ],
)
def test_the_next_attempt_is_shown_what_was_chosen(show, shown):
    (first, second), run = guidance_of(show=show)
    assert first == ""
    assert [text for text in ("output-a", "It is wrong.", REFLECTION) if text in second] == shown
    assert ("reflector" in run.usage) == (REFLECTION in shown)


def test_only_the_last_three_reflections_are_shown():
    seen, _ = guidance_of(model=ScriptedModel(*(f"note {n}" for n in range(1, 6))), attempts=5)
    assert [n for n in range(1, 6) if f"note {n}" in seen[-1]] == [2, 3, 4]


def test_a_repeat_changes_the_guidance_and_another_stops_the_run():
    seen, run = guidance_of(outputs="aaaaaa", attempts=6)
    assert len(seen) == 3
    assert "It is wrong." in seen[2] and REFLECTION not in seen[2]
    assert run.stop_reason.startswith("repeating")


def test_plain_retry_uses_its_whole_budget_though_it_repeats():
    seen, run = guidance_of(outputs="aaaaaa", attempts=5, show="nothing")
    assert seen == [""] * 5
    assert run.stop_reason.startswith("out of attempts")


def test_with_no_model_an_outside_actor_gets_the_feedback():
    seen, run = guidance_of(model=None)
    assert "It is wrong." in seen[1]
    assert run.usage == {}


def test_with_no_evaluator_one_attempt_is_made_and_the_status_is_unknown():
    run = Loop(actor=lambda attempt: "done").run("Anything")
    assert (run.status, run.output, len(run.attempts), run.error) == ("unknown", "done", 1, None)


def test_the_reflector_sees_the_trace_and_the_verdict_and_the_step_is_recorded():
    def actor(attempt):
        attempt.call("lookup", order="A7")
        attempt.call("refund", order="CLOSED", amount=5)

    model = ScriptedModel("Do not refund closed orders.")
    loop = Shop().loop(actor, model=model, budget=Budget(1), retry=Retry(granularity="strategy"))
    [reflected] = events(loop, loop.run("Refund it"), "reflected")
    assert (
        'Step 2: {"refund": {"order": "CLOSED", "amount": 5}}\nError: That order is closed.'
        in model.prompts[0]
    )
    assert "in general terms" in model.prompts[0]
    assert reflected.body.step == 2


@pytest.mark.parametrize(
    "reply",
    [
        "Add the fee.",
        "```\nAdd the fee.\n```",
        "<think>Perhaps the tax?</think>Add the fee.",
        '{"instead": "Add the fee."}',
    ],
)
def test_a_reflection_is_read_as_the_bare_reply(reply):
    assert guidance_of(model=reply, attempts=1)[1].attempts[0].reflections == ("Add the fee.",)


@pytest.mark.parametrize(("frequency", "reflections"), [("attempt", 0), ("failed_step", 1), ("step", 2)])
def test_reflecting_after_steps(frequency, reflections):
    actor = ScriptedModel(call("lookup", order="A7"), call("refund", order="CLOSED", amount=1), "Sorry.")
    reflector = ScriptedModel("Check first.")
    loop = Shop().loop(model=Models(actor, reflector=reflector), retry=Retry(frequency=frequency))
    assert loop.run("Refund it").status == "passed"
    assert len(reflector.prompts) == actor.prompts[-1].count("Check first.") == reflections


def test_reflections_reach_the_same_task_and_user_in_a_new_process():
    Loop(actor=str, model=ScriptedModel(REFLECTION), evaluator=fails, budget=Budget(1)).run(
        "Refund", user="u1"
    )
    program = """
from lessonloop import Loop
loop = Loop(actor=lambda attempt: print(len(attempt.guidance) > 0))
loop.run("Refund", user="u1"), loop.run("Refund", user="u2"), loop.run("Ship", user="u1")
loop.run("Refund", user="u1", tenant="other")
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["True", "False", "False", "False"]


def test_reflections_expire():
    guidance_of(attempts=1, expires_seconds=0.01)
    time.sleep(0.02)
    assert guidance_of(attempts=1)[0] == [""]


def test_an_owners_lesson_reaches_tasks_like_it_and_the_log_names_its_version():
    [lesson] = Owner().add_lessons(["Refunds need the order looked up first."], agent="support")
    loop = Loop("support", actor=lambda attempt: attempt.guidance)
    run = loop.run("Refund order B2")
    assert lesson.text in run.output
    assert events(loop, run, "attempt_started")[0].body.lessons == [{"id": lesson.id, "version": 1}]
    assert [found.id for found in loop.recall("Refund order B2")] == [lesson.id]
    assert loop.run("Write a poem").output == ""
    assert (
        Loop("support", actor=lambda a: a.guidance, memory=Memory(tokens=0)).run("Refund order B2").output
        == ""
    )


def test_each_role_has_its_own_model_usage_and_cost():
    models = Models(
        actor=ScriptedModel("a", usd_per_million=1e6),
        judge=ScriptedModel('{"feedback": "Too short.", "score": 1}', usd_per_million=2e6),
        reflector=ScriptedModel("Say more.", usd_per_million=None),
    )
    usage = Loop(model=models, evaluator=Judge("It is long."), budget=Budget(1)).run("Write").usage
    assert (usage["actor"].usd, usage["judge"].usd) == (usage["actor"].tokens, 2 * usage["judge"].tokens)
    assert usage["reflector"].usd is None


def test_a_huge_tool_result_is_cut_to_fit_and_its_error_is_kept():
    @tool(effect="read")
    def read_log():
        return "fine\n" * 100_000 + "ERROR: disk quota\n" + "fine\n" * 100_000

    model = ScriptedModel(call("read_log"), "No idea.", "Read the error.", context_tokens=8000)
    Loop(model=model, tools=[read_log], evaluator=fails, budget=Budget(1)).run("Why did it fail?")
    for prompt in model.prompts[1:]:
        assert len(prompt) < 7000 * 4
        assert "ERROR: disk quota" in prompt and "cut" in prompt


def test_a_final_tool_ends_the_attempt_with_its_result_or_error():
    @tool(effect="write", final=True)
    def ship(country: str):
        if country != "FR":
            raise ToolRefused("Use a code.")
        return {"to": country}

    model = ScriptedModel(call("ship", country="France"), "Use FR.", call("ship", country="FR"))
    run = Loop(model=model, tools=[ship], evaluator=lambda task, output: True).run("Ship it")
    assert (run.attempts[0].verdict.feedback, run.output) == ("Use a code.", {"to": "FR"})


def test_the_built_in_actor_gives_up_after_its_turns():
    run = (
        Shop()
        .loop(Agent(turns=2), model=ScriptedModel(call("lookup", order="A")), budget=Budget(1))
        .run("Go")
    )
    assert run.status == "failed"
    assert "limit of 2 turns" in run.attempts[0].error


def test_async_actors_evaluators_and_tools_run_side_by_side():
    @tool(effect="read")
    async def double(tool: int):
        await asyncio.sleep(0)
        return (tool, tool)

    async def actor(attempt):
        return await attempt.acall("double", tool=attempt.task.data)

    async def evaluator(task, output):
        return output == [task.data] * 2

    async def main():
        loop = Loop(actor=actor, tools=[double], evaluator=evaluator)
        runs = await asyncio.gather(*(loop.arun(Task("Double", n)) for n in range(5)))
        return [*runs, loop.run(Task("The sync form works inside an event loop too", 5))]

    assert [run.status for run in asyncio.run(main())] == ["passed"] * 6


def test_sync_and_async_calls_can_be_mixed():
    @tool(effect="read")
    async def one():
        return 1

    async def actor(attempt):
        return attempt.call("one")

    assert Loop(actor=actor, tools=[one]).run("Go").output == 1


def test_sync_code_runs_on_the_callers_thread():
    connection = sqlite3.connect(":memory:")  # refuses any other thread
    query = tool(lambda: connection.execute("SELECT 7").fetchone()[0], effect="read", name="query")
    loop = Loop(
        actor=lambda attempt: attempt.call("query"), tools=[query], evaluator=lambda t, out: out == query()
    )
    assert loop.run("Go").status == "passed"


def test_a_prompt_can_be_overridden_and_the_log_records_its_hash(tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts" / "act.txt").write_text("Answer in Latin: $task")
    model = ScriptedModel("Salve")
    loops = [Loop(model=model, memory=Memory(prompts=folder)) for folder in ("prompts", None)]
    hashes = {events(loop, loop.run("Hello"), "model_called")[0].body.prompt for loop in loops}
    assert model.prompts[0] == "Answer in Latin: Hello"
    assert len(hashes) == 2


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Budget(attempts=0), "attempts must be"),
        (lambda: Retry(show="all"), "show must be one of"),
        (lambda: Loop(budget=3), "takes a Budget"),
        (lambda: Loop(actor="my-agent"), "CommandActor"),
        (lambda: Loop(actor=str, evaluator=Judge("Good.")), "needs a model"),
        (lambda: Loop(actor=str, tools=[tool(str.upper, name="a"), tool(str.lower, name="a")]), "Two tools"),
        (lambda: Loop(actor=str).run(" "), "needs some text"),
        (lambda: Loop(actor=str).resume("run-none"), "There is no run"),
        (lambda: tool(effect="harmless")(len), "the effect is one of"),
    ],
)
def test_a_bad_set_up_names_its_cause(make, cause):
    with pytest.raises(SetupError, match=cause):
        make()


def test_a_paid_model_is_never_chosen_silently(monkeypatch):
    from lessonloop.app.loop import setup_of

    monkeypatch.setenv("OPENAI_API_KEY", "set-but-not-asked-for")
    assert setup_of(Loop()).models["actor"].name == "embedded"
    assert setup_of(Loop(actor=str)).models == {}


def test_a_verdict_may_be_a_bool_a_score_or_a_verdict():
    results = [True, 1.0, 0.99, Verdict(False, 0.4), None, "yes", float("nan")]
    loops = [
        Loop(actor=str, evaluator=lambda t, o, result=result: result, budget=Budget(1)) for result in results
    ]
    assert [loop.run("Go").status for loop in loops] == ["passed"] * 2 + ["failed"] * 2 + ["unknown"] * 3


class Small(ScriptedModel):
    small = True

    def __init__(self):
        super().__init__("An answer.")
        self.temperatures = []

    async def complete(self, request):
        self.temperatures.append(request.temperature)
        return await super().complete(request)


@pytest.mark.parametrize(
    ("show", "feedback", "call_fails", "second"),
    [
        ("feedback+reflections", "Add the fee.", False, 0.0),
        ("feedback+reflections", "", True, 0.0),
        ("feedback+reflections", "", False, 0.7),
        ("feedback", "", False, 0.7),
        ("nothing", "Add the fee.", False, 0.7),
    ],
)
def test_a_small_model_is_sampled_when_a_retry_has_nothing_to_go_on(show, feedback, call_fails, second):
    @tool(effect="read")
    def lookup():
        raise ToolRefused("No such order.")

    def actor(attempt):
        attempt.ask("Refund order A7")
        if call_fails:
            with contextlib.suppress(ToolRefused):
                attempt.call("lookup")
        return "Done."

    Loop(
        model=Models(model := Small(), reflector=ScriptedModel(REFLECTION)),
        actor=actor,
        tools=[lookup],
        evaluator=lambda task, output: Verdict(False, feedback=feedback),
        retry=Retry(show=show),
        budget=Budget(2),
    ).run("Refund order A7")
    assert model.temperatures == [0.0, second]
