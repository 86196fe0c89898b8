import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from lessonloop import Loop, Oversight, Owner, SetupError, Telemetry
from lessonloop.testing import ScriptedModel, call
from tests.commands import cli
from tests.loopback import Answer, Loopback
from tests.shop import ALLOW, LARGE_REFUND, Shop

TOKEN = "ghp_" + "a1B2" * 9


def watched(*script, content=False, **options):
    provider, made = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(made))
    oversight = Oversight(on_event=Telemetry(provider, content=content))
    loop = Shop().loop(
        model=ScriptedModel(*script), policy=ALLOW + LARGE_REFUND, oversight=oversight, **options
    )
    return loop, made, provider


def tree(made):
    names = {span.context.span_id: span.name for span in made.get_finished_spans()}
    return [(span.name, span.parent and names[span.parent.span_id]) for span in made.get_finished_spans()]


def received(collector):
    requests = [ExportTraceServiceRequest.FromString(request.body) for request in collector.requests]
    groups = [group for it in requests for source in it.resource_spans for group in source.scope_spans]
    return [span.name for group in groups for span in group.spans]


def test_a_run_is_a_tree_of_genai_spans_under_the_callers_span():
    loop, made, provider = watched(call("lookup", order="A7"), "Done")
    with provider.get_tracer("shop").start_as_current_span("request"):
        run = loop.run("Help")
    assert tree(made) == [
        ("chat scripted", "attempt"),
        ("execute_tool lookup", "attempt"),
        ("chat scripted", "attempt"),
        ("attempt", "invoke_agent default"),
        ("invoke_agent default", "request"),
        ("request", None),
    ]
    root = made.get_finished_spans()[-2].attributes
    assert (root["gen_ai.conversation.id"], root["lessonloop.status"]) == (run.id, "passed")
    assert root["gen_ai.usage.input_tokens"] == run.total.input_tokens > 0


@pytest.mark.parametrize("content", [False, True])
def test_content_goes_out_only_when_asked_for_and_secrets_never(content):
    def fails(task, output):
        raise ValueError("PRIVATE-error")

    script = [call("lookup", order="PRIVATE-args"), "PRIVATE-reply"]
    loop, made, _ = watched(*script, content=content, evaluator=fails)
    loop.run(f"PRIVATE-task {TOKEN}")
    sent = "".join(span.to_json() for span in made.get_finished_spans())
    assert [f"PRIVATE-{what}" in sent for what in ("task", "args", "reply", "error")] == [content] * 4
    assert TOKEN not in sent


def test_a_resume_is_a_second_trace_of_the_same_conversation():
    loop, made, _ = watched(call("refund", order="A7", amount=500), "Done")
    run = loop.run("Help")
    Owner().approve(run.approvals[0].id)
    loop.resume(run.id)
    roots = [span.attributes for span in made.get_finished_spans() if span.parent is None]
    assert [(root["gen_ai.conversation.id"], root["lessonloop.status"]) for root in roots] == [
        (run.id, "waiting"),
        (run.id, "passed"),
    ]


def test_each_turn_of_a_conversation_is_a_trace():
    loop, made, _ = watched("Unused")
    for text in ("One", "Two"):
        with loop.track(text, ref="t1") as attempt:
            attempt.call("lookup", order=text)
    turn = [
        ("execute_tool lookup", "attempt"),
        ("attempt", "invoke_agent default"),
        ("invoke_agent default", None),
    ]
    assert tree(made) == turn * 2


def test_a_setting_sends_spans_and_the_loops_own_listener_still_hears(monkeypatch):
    heard = []
    with Loopback(Answer(b"")) as collector:
        monkeypatch.setenv("LESSONLOOP_OTLP_ENDPOINT", collector.origin)
        Loop(actor=lambda attempt: "Done", oversight=Oversight(on_event=heard.append)).run("PRIVATE")
        Telemetry.otlp(collector.origin, content=False).close()
    assert received(collector) == ["attempt", "invoke_agent default"]
    assert collector.requests[0].path == "/v1/traces" and b"PRIVATE" not in collector.requests[0].body
    assert heard[-1].body.type == "run_stopped"


@pytest.mark.parametrize(
    ("endpoint", "content", "message"),
    [("localhost:4318", "off", "is a URL such as"), ("http://127.0.0.1:1", "yes", '"on" or "off"')],
)
def test_a_bad_setting_is_refused(monkeypatch, endpoint, content, message):
    monkeypatch.setenv("LESSONLOOP_OTLP_ENDPOINT", endpoint)
    monkeypatch.setenv("LESSONLOOP_OTLP_CONTENT", content)
    with pytest.raises(SetupError, match=message):
        Loop()


def test_stored_runs_are_sent_by_a_command_which_fails_if_they_are_not_taken():
    run = Loop(actor=lambda attempt: "Done").run("Help")
    with Loopback(Answer(b""), Answer(status=400)) as collector:
        assert cli("spans", "--to", collector.origin, "--json").json == [{"id": run.id, "spans": 2}]
        assert received(collector) == ["attempt", "invoke_agent default"]
        refused = cli("spans", run.id, "--to", collector.origin)
    assert refused.status == 1 and "0 of 1 runs were sent" in refused.err
