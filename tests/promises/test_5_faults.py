import pytest

from lessonloop import Budget, Loop, Models, tool
from lessonloop.core.errors import ModelFault
from lessonloop.core.model import Reply
from lessonloop.evaluators import Command, Judge
from lessonloop.running import asking
from lessonloop.testing import ScriptedModel, cut_off, rate_limited
from tests.loopback import Answer, Loopback
from tests.shop import events, fails

pytestmark = pytest.mark.usefixtures("location")


class RateLimitError(Exception):
    """As provider libraries name theirs."""


def raising(error):
    def function(*arguments):
        raise error

    return function


@pytest.mark.parametrize(
    "options",
    [
        {"actor": raising(TimeoutError("slow"))},
        {"actor": raising(RateLimitError("429"))},
        {"actor": raising(ConnectionResetError("dropped"))},
        {"acts": cut_off("The answ")},
        {"acts": rate_limited(0.001)},
        {"acts": Reply(refused=True)},
        {"evaluator": raising(KeyError("bug"))},
        {"evaluator": Command("no-such-program-here")},
        *(
            {"evaluator": Judge("Good."), "judges": reply}
            for reply in ("{}", "I cannot help.", cut_off('{"score": 0'), RuntimeError("down"))
        ),
    ],
)
def test_promise_5_a_fault_gives_unknown_and_teaches_nothing(options):
    reflector = ScriptedModel("Be more careful.")
    models = Models(
        ScriptedModel(options.get("acts", "ok")), ScriptedModel(options.get("judges", "")), reflector
    )
    loop = Loop(model=models, actor=options.get("actor"), evaluator=options.get("evaluator", fails))
    run = loop.run("Go")
    assert run.status == "unknown"
    assert run.error
    assert loop.learn().candidates == []
    assert reflector.prompts == []


def test_promise_5_a_tool_that_times_out_once_leaves_no_rule_against_it():
    answers = iter([TimeoutError("slow"), "found"])

    @tool(effect="read")
    def search():
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    def actor(attempt):
        try:
            return attempt.call("search")
        except TimeoutError:
            return "nothing"

    reflector = ScriptedModel("Never use search.")
    loop = Loop(
        actor=actor, tools=[search], model=reflector, evaluator=lambda task, output: output == "found"
    )
    assert loop.run("Find it").status == "passed"
    assert loop.learn().candidates == []
    assert reflector.prompts == []


def test_promise_5_the_attempt_is_stored_before_reflection_starts():
    loop = Loop(
        actor=lambda a: "kept", model=ScriptedModel(RuntimeError("down")), evaluator=fails, budget=Budget(1)
    )
    run = loop.run("Go")
    kinds = [event.body.type for event in events(loop, run)]
    assert kinds.index("evaluated") < kinds.index("model_failed")
    assert (run.status, run.output) == ("failed", "kept")
    assert "down" in run.error


@pytest.mark.parametrize(
    ("reply", "note"), [(cut_off("Always"), "reflector_fault"), ("NONE", "no_reflection")]
)
def test_a_cut_off_reflection_is_not_stored_and_differs_from_nothing_to_learn(reply, note):
    loop = Loop(actor=str, model=ScriptedModel(reply), evaluator=fails, budget=Budget(1))
    run = loop.run("Go")
    assert run.attempts[0].reflections == ()
    assert [event.body.kind for event in events(loop, run, "noted")] == [note]


def test_backoff_honours_retry_after_and_outlasts_an_outage(monkeypatch):
    delays = []

    async def sleep(seconds):
        delays.append(seconds)

    monkeypatch.setattr(asking, "asyncio", type("Patched", (), {**vars(asking.asyncio), "sleep": sleep}))
    script = (
        Answer(status=429, headers={"Retry-After": "7"}),
        Answer(status=503),
        Answer(drop=True),
        "Hello",
    )
    with Loopback(*script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        run = Loop(model="openai-chat:any", evaluator=lambda task, output: output == "Hello").run("Greet")
    assert (run.status, len(run.attempts), len(server.requests)) == ("passed", 1, 4)
    assert delays[0] == 7 and delays[1] < delays[2] < 7


def test_pending_learning_survives_an_outage_and_completes_once():
    model = ScriptedModel("Add the fee.", ModelFault("down"), "When refunding: add the fee.")
    loop = Loop(actor=str, model=model, evaluator=fails, budget=Budget(1))
    loop.run("Refund")
    first, second, third = loop.learn(), loop.learn(), loop.learn()
    assert (first.candidates, third.candidates) == ([], [])
    assert "down" in first.unfinished
    assert [lesson.text for lesson in second.candidates] == ["When refunding: add the fee."]
    assert len(model.prompts) == 3
