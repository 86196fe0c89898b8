import socket
import subprocess
import sys

import pytest

from lessonloop.core.errors import SetupError
from lessonloop.evaluators import (
    AllOf,
    Command,
    Exact,
    JsonSchema,
    Judge,
    Limits,
    Normalised,
    PythonTests,
    Regex,
    SqlResult,
    Weighted,
)


@pytest.mark.parametrize(
    ("evaluator", "output", "passed"),
    [
        (Exact("Paris"), "<think>Lyon?</think>```\nParis\n```", True),
        (Exact("Paris"), "paris", False),
        (Exact(lambda task: task.text), "the task", True),
        (Exact({"a": [1]}), 'Here: {"a": [1.0]}', True),
        (Exact([1]), [True], False),
        (Normalised("The Eiffel Tower"), "**eiffel  tower**.", True),
        (Normalised(1200), "1,200.0", True),
        (Normalised("-5"), "5", False),
        (Normalised("1.5"), "15", False),
        (Normalised("C++"), "C", False),
        (Normalised("A"), "", False),
        (Regex(r"^\d+$"), "It is:\n```\n12\n```", True),
        (Regex("yes"), "<think>yes</think>no", False),
        (JsonSchema({"required": ["a"]}), '```json\n{"a": 1}\n```', True),
        (JsonSchema({"required": ["a"]}), "no JSON", False),
        (Command("grep -qx hi"), "```\nhi\n```", True),
        (Command("false"), "", False),
        (Command("no-such-program"), "", None),
        (Command("sleep 9", seconds=0.1), "", None),
    ],
)
def test_outputs_get_the_right_verdict_and_a_reason(verdict, evaluator, output, passed):
    result = verdict(evaluator, output)
    assert result.passed is passed
    assert passed or result.feedback


@pytest.mark.parametrize(
    "evaluator", [Exact("Oslo"), Normalised("Oslo"), Regex("Oslo"), JsonSchema({"const": "Oslo"})]
)
def test_feedback_does_not_give_the_answer_away(verdict, evaluator):
    result = verdict(evaluator, '"Rome"')
    assert result.passed is False and "oslo" not in result.feedback.lower()


def test_a_command_gives_the_feedback(verdict):
    assert verdict(Command("cat; exit 1"), {"a": 1}).feedback == '{"a": 1}'


def test_a_schema_error_names_its_place(verdict):
    schema = JsonSchema({"properties": {"age": {"type": "integer"}}})
    assert "$.age: 'x' is not of type 'integer'" in verdict(schema, {"age": "x"}).feedback


def test_a_remote_reference_is_not_fetched(verdict):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        schema = JsonSchema({"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/s.json"})
        assert verdict(schema, {}).passed is None
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Regex("("),
        lambda: JsonSchema({"type": "text"}),
        lambda: SqlResult("missing.db", "SELECT 1"),
        lambda: SqlResult(__file__, "SELECT 1"),
        lambda: Command(" "),
        lambda: Judge("Polite", pass_at=8),
        lambda: AllOf(),
        lambda: Weighted((Exact(1), -1)),
        lambda: PythonTests("x = 1"),
        lambda: PythonTests("assert ("),
        lambda: Limits(seconds=0),
    ],
)
def test_bad_construction_is_refused_at_once(build):
    with pytest.raises(SetupError):
        build()


def test_importing_evaluators_does_not_load_jsonschema():
    code = "import sys, lessonloop.evaluators; print('jsonschema' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
