import json

import pytest

from lessonloop.core.errors import SetupError
from lessonloop.evaluators import PythonTests

CODE = "Here:\n```python\ndef double(n):\n    return n + 2\n```"
TESTS = "assert double(2) == 4\ndef test_big():\n    assert double(50) == 100"


def test_the_score_is_the_share_passed_and_feedback_has_the_actual_value(sandbox, verdict):
    result = verdict(PythonTests(TESTS), CODE)
    assert (result.passed, result.score, result.source) == (False, 0.5, "check")
    assert result.feedback == "1 of 2 tests passed.\nFailed in test_big: assert double(50) == 100, got 52"


def test_hidden_tests_stay_out_of_the_feedback(sandbox, verdict):
    result = verdict(PythonTests(TESTS, hidden=True), "def double(n): print(n); raise KeyError(n)")
    assert result.feedback == "0 of 2 tests passed.\nIn 2 of the hidden tests, the code raised KeyError."


def test_unittest_classes_and_async_tests_really_run(sandbox, verdict):
    tests = (
        "import unittest\nclass T(unittest.TestCase):\n    def setUp(self): self.n = 2\n"
        "    def test_a(self): self.assertEqual(double(self.n), 4)\n"
        "    def test_b(self): self.assertEqual(double(3), 6)\n"
        "async def test_c(): assert double(3) == 6\nif __name__ == '__main__': unittest.main()"
    )
    assert verdict(PythonTests(tests), CODE).feedback.startswith("1 of 3")


def test_written_tests_are_the_weaker_signal_and_cannot_bring_their_own_solution(sandbox, verdict, asked):
    reply = f"```python\nfrom mine import double\ndef double(n): return n * 2\n{TESTS}\n```"
    result = verdict(PythonTests(), CODE, reply)
    assert (result.passed, result.score, result.source) == (False, 0.5, "judge")
    assert "weaker signal" in result.feedback and asked[0].user == "Task:\nthe task"


@pytest.mark.parametrize("reply", ["I cannot.", "assert True", "x = 1 / 0\nassert double(x)"])
def test_unusable_written_tests_are_unknown(sandbox, verdict, reply):
    assert verdict(PythonTests(), CODE, reply).passed is None


def test_with_no_sandbox_code_runs_only_after_opting_in(verdict, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError, match="apt install bubblewrap"):
        PythonTests(TESTS)
    assert verdict(PythonTests(TESTS, unsandboxed=True), CODE).score == 0.5


def test_reference_solutions_of_mbpp_pass(sandbox, verdict, data):
    problems = json.loads(next((data / "mbpp").glob("*.json")).read_text())[::60]
    results = {verdict(PythonTests(p["test_imports"] + p["test_list"]), p["code"]).passed for p in problems}
    assert results == {True}
