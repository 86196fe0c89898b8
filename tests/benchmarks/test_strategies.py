import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.public_tasks import coverage
from lessonloop import Task
from tests.loopback import Loopback, chat


def measured(module, data, *words):
    """On a provider whose answers are all wrong, and that counts four bytes as a token."""
    with Loopback(lambda request: chat("It is 0.5", usage=(len(request.body) // 4, 30))) as server:
        return subprocess.run(
            [sys.executable, "-m", module, f"--data={data}", f"--out={Path.cwd()}", *words],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "OPENAI_BASE_URL": server.url, "HF_HUB_OFFLINE": "1"},
            capture_output=True,
            text=True,
        )


def test_a_provider_has_room_to_retry_under_every_strategy(data):
    words = ["--model=openai-chat:m", "--tasks=3", "--suites", "hotpotqa", "gsm8k", "pets_1"]
    done = measured("benchmarks.strategies", data, *words)
    attempts = re.findall(r"(?:retry|feedback|reflexion) .* ([\d.]+) attempts", done.stdout)
    assert (done.returncode, len(attempts)) == (0, 9), done.stderr
    assert min(map(float, attempts)) >= 2


def test_a_ceiling_that_leaves_no_room_to_retry_is_refused(data):
    words = ["--model=openai-chat:m", "--tasks=3", "--suites=gsm8k", "--room=1"]
    done = measured("benchmarks.strategies", data, *words)
    assert done.returncode == 1
    assert "leaves reflexion no room. Raise --room." in done.stderr


@pytest.mark.parametrize(
    ("output", "score"),
    [
        ("A dog and a cat ran to throw a ball at the tree in the park.", 1.0),
        ("The dogs sat under a tree.", 2 / 6),
        ("I am sorry, but I cannot write one sentence with dog, cat, ball, tree, park and throw.", 0.0),
    ],
)
def test_coverage_counts_words_in_a_sentence_and_not_in_a_copied_list(output, score):
    task = Task("Use these: dog, cat, ball, tree, park, throw")
    assert coverage(task, output).score == pytest.approx(score)
