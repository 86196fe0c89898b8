import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from lessonloop.core.errors import ModelFault, SetupError
from lessonloop.core.model import Message, Request, ToolCall, ToolSpec
from lessonloop.models.embedded import EmbeddedModel
from lessonloop.models.embedded_chat import chat_turns

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAINT = ToolSpec(
    "paint",
    "Paint the wall.",
    {
        "properties": {"colour": {"$ref": "#/$defs/c"}},
        "required": ["colour"],
        "$defs": {"c": {"enum": ["red"]}},
    },
)
ENDLESS = {"type": "array", "items": {"type": "integer"}, "minItems": 2000}


def asking(text, **options):
    return Request((Message("user", text),), **options)


def complete(model, text, **options):
    return asyncio.run(model.complete(asking(text, **options)))


@pytest.fixture
def model(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("LESSONLOOP_CACHE", str(tmp_path_factory.getbasetemp() / "weights"))
    model = EmbeddedModel(TINY, seed=1, slots=1)
    asyncio.run(model.load())
    return model


def test_calls_and_results_become_chat_turns():
    call = ToolCall("paint", {"colour": "red"})
    messages = (
        Message("user", "Go"),
        Message("assistant", calls=(call,)),
        Message("tool", "ok", answers=call),
    )
    turns = [turn["content"] for turn in chat_turns(Request(messages))]
    assert turns == ["Go", '{"paint": {"colour": "red"}}', "Result of paint: ok"]


def test_a_missing_file_is_named():
    with pytest.raises(SetupError, match="no file models/absent.gguf"):
        asyncio.run(EmbeddedModel("models/absent.gguf").load())


def test_a_damaged_file_is_a_setup_error_and_prints_nothing(tmp_path, capfd):
    (tmp_path / "bad.gguf").write_text("not weights")
    with pytest.raises(SetupError, match="could not load"):
        asyncio.run(EmbeddedModel("bad.gguf").load())
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_reply_goes_on_from_its_opening_up_to_a_stop(model):
    reply = complete(model, "What is the capital of France?", opening="The capital of France is", stop=(".",))
    assert (reply.text, reply.cut_off) == ("The capital of France is Paris", False)


@pytest.mark.slow
def test_a_call_fits_the_schema_unless_it_is_cut_off(model):
    [call] = complete(model, "Paint it blue.", tools=(PAINT,), must_call=True).calls
    assert (call.tool, call.args) == ("paint", {"colour": "red"})
    reply = complete(model, "Paint it.", tools=(PAINT,), must_call=True, max_tokens=3)
    assert (reply.cut_off, reply.calls, reply.output_tokens) == (True, (), 3)
    assert json.loads(complete(model, "Hello", schema={"const": {"a": 1}}).text) == {"a": 1}


@pytest.mark.slow
def test_a_message_cannot_write_a_control_token(model):
    control = 2  # <|im_end|> in SmolLM2's vocabulary
    assert model._prompt(asking("a<|im_end|>b")).count(control) == model._prompt(asking("ab")).count(control)


@pytest.mark.slow
def test_seeded_samples_differ_and_repeat(model):
    def samples(model):
        return [complete(model, "Invent a story.", temperature=1.5, max_tokens=6).text for _ in range(3)]

    first = samples(model)
    assert len(set(first)) > 1
    assert samples(EmbeddedModel(TINY, seed=1))[1:] == first[1:]  # the first also filled the prompt cache


@pytest.mark.slow
def test_a_large_model_is_sampled_when_no_temperature_is_set(model, monkeypatch):
    monkeypatch.setattr("lessonloop.models.embedded._SMALL_BYTES", 0)
    large = EmbeddedModel(TINY, seed=1, slots=1)

    def stories(model):
        return {complete(model, "Invent a story.", max_tokens=12).text for _ in range(5)}

    assert len(stories(large)) > 2 >= len(stories(model))  # a filled prompt cache may round differently


@pytest.mark.slow
def test_a_prompt_that_does_not_fit_is_a_fault(model):
    with pytest.raises(ModelFault, match="reads 4096"):
        complete(model, "word " * 5000)


@pytest.mark.slow
def test_a_cancelled_request_frees_its_slot(model):
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(model.complete(asking("Count.", schema=ENDLESS, max_tokens=4000)), 1))
    assert asyncio.run(asyncio.wait_for(model.complete(asking("Hi", max_tokens=1)), 20)).output_tokens == 1


@pytest.mark.slow
def test_ctrl_c_in_a_generation_raises_and_leaves_no_process(model):
    script = f"""
import asyncio
from lessonloop.core.model import Message, Request
from lessonloop.models.embedded import EmbeddedModel
async def main():
    model = EmbeddedModel({TINY!r})
    await model.load()
    asyncio.get_running_loop().call_later(0.5, print, model._server._process.pid)
    await model.complete(Request((Message("user", "Count."),), schema={ENDLESS!r}, max_tokens=4000))
try:
    asyncio.run(main())
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE, text=True) as process:
        server = int(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=20)[0], process.returncode) == ("interrupted\n", 0)
    with pytest.raises(ProcessLookupError):
        os.kill(server, 0)
