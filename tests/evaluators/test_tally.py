import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.evaluators.tally import tally

SUMMARIES = [
    ("==== 1 failed, 3 passed, 2 skipped, 1 warning, 1 error in 61.20s (0:01:01) ====", (3, 5)),
    ("9 passed in 1s\n\x1b[31m2 failed\x1b[0m in 0.1s", (0, 2)),
    ("1 error in 0.05s", (0, 1)),
    (
        "Test Suites: 1 failed, 1 total\nTests:  1 failed, 4 passed, 5 total\nSnapshots: 7 passed, 7 total",
        (4, 5),
    ),
    (" Test Files  1 failed (1)\n      Tests  2 failed | 6 passed | 1 skipped (9)", (6, 8)),
    ("=== RUN   TestA\n--- PASS: TestA (0s)\n--- FAIL: TestB (0s)\n    --- FAIL: TestB/x (0s)\nFAIL", (1, 2)),
    (
        "test result: ok. 2 passed; 0 failed; 0 ignored\ntest result: FAILED. 1 passed; 1 failed; 0 ignored",
        (3, 4),
    ),
    ("1..4\nok 1 - a\nnot ok 2 - b\nok 3 # SKIP", (1, 3)),
    ("Results: 3 passed, 1 failed", (3, 4)),
    ("--- FAIL: TestB (0s)\nFAIL", None),
    ("no tests ran in 0.01s", None),
    ("Ran 0 tests in 0.000s\n\nOK", None),
    ("E   assert '3 passed' == ''", None),
]


@pytest.mark.parametrize(("output", "expected"), SUMMARIES)
def test_summaries_are_read(output, expected):
    assert tally(output) == tally(output.replace("\n", "\r\n")) == expected


PYTHON = """import unittest
class T(unittest.TestCase):
    def test_a(self): pass
    def test_b(self): pass
    def test_c(self): print("7 passed", flush=True); self.fail()
    @unittest.skip("")
    def test_d(self): pass
"""
NODE = """const {test} = require('node:test');
test('a', () => {}); test('b', () => {}); test('c', () => { throw 1 }); test.skip('d', () => {});
"""


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "-m", "pytest", "--color=yes", "test_a.py"],
        [sys.executable, "-m", "unittest", "test_a"],
        ["node", "--test-reporter=tap", "a.js"],
        ["node", "--test-reporter=spec", "a.js"],
    ],
    ids=["pytest", "unittest", "node-tap", "node-spec"],
)
def test_real_runners_are_read(tmp_path, monkeypatch, command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_a.py").write_text(PYTHON)
    (tmp_path / "a.js").write_text(NODE)
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    assert tally(done.stdout) == (2, 3)


LINES = [line for output, _ in SUMMARIES for line in output.splitlines()]


@given(st.lists(st.sampled_from([*LINES, "Ran 1 test in 0s", "FAILED (failures=4)"]) | st.text()))
def test_any_output_gives_nothing_or_a_fraction(lines):
    result = tally("\n".join(lines))
    assert result is None or (0 <= result[0] <= result[1] and result[1] > 0)
