"""Runs each page's `python` blocks and then its `sh` blocks, in one empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") or blocks(page, "sh")],
    ids=lambda page: page.stem,
)
def test_the_examples_run(page, request):
    if "PythonTests(" in "".join(blocks(page, "python")):
        request.getfixturevalue("sandbox")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, program in (("python", [sys.executable]), ("sh", ["bash", "-e"])):
        ran = subprocess.run(
            [*program, "-c", "\n".join(blocks(page, language))],
            env={**os.environ, "PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_named_tests_exist(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    tests = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    for name in re.findall(r"`(test_[a-z0-9_]{15,}|Test[A-Z]\w+)`", text):
        assert re.search(rf"\b{name}\b", tests), name
