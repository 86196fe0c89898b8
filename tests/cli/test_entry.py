import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import cli, spawned

HOSTILE = "[bold red]x[/] [/nope] :smile: \x1b]0;title\x07 \x1b[2J \x9b \u202e"


def test_help_lists_commands_without_importing_them():
    code = "import sys; from lessonloop.cli import main; main(['--help']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "approvals" in out
    assert not {"lessonloop.cli.run", "lessonloop.app.loop", "pydantic_ai", "sqlalchemy"} & set(out.split())


@pytest.mark.parametrize(
    "words",
    [
        ("--json", "--store", "my.db", "runs", "list"),
        ("runs", "--store=my.db", "--json", "list"),
        ("runs", "list", "--store", "my.db", "--json"),
    ],
)
def test_shared_flags_stand_anywhere(words):
    assert cli(*words).json == []
    assert Path("my.db").exists()
    assert "LESSONLOOP_STORE" not in os.environ


def test_a_flag_beats_the_environment_which_beats_the_file(monkeypatch):
    Path("lessonloop.toml").write_text('store = "file.db"')
    monkeypatch.setenv("LESSONLOOP_STORE", "env.db")
    cli("runs", "list", "--store", "flag.db")
    assert [path.name for path in Path().glob("*.db")] == ["flag.db"]
    cli("runs", "list")
    assert sorted(path.name for path in Path().glob("*.db")) == ["env.db", "flag.db"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("rnu",), "Did you mean `run"),
        (("runs", "lst"), "lst"),
        (("run",), "TASK"),
        (("run", " "), "needs some text"),
        (("run", "x", "--atempts", "2"), "--atempts"),
        (("run", "x", "--actor", "cat", "--attempts", "0"), "above 0"),
        (("run", "x", "--actor", "cat", "--show", "all"), "reflections"),
        (("run", "x", "--actor", "cat", "--usd", "1"), "cannot be measured"),
        (("run", "x", "--actor", "cat", "--check", ""), "empty"),
        (("run", "x", "--actor", "cat", "--rubric", "Kind."), "needs a model"),
        (("run", "x", "--actor", "cat", "--policy", "none.toml"), "none.toml"),
        (("run", "x", "--actor", "cat", "--patch", "p"), "--workspace"),
        (("run", "x", "--model", "anthropic:any"), "ANTHROPIC_API_KEY"),
        (("run", "x", "--loop", "agent"), "module:name"),
        (("run", "x", "--loop", "absent:loop"), "no module absent"),
        (("run", "x", "--loop", "broken:loop"), "broken.py, line 2"),
        (("run", "x", "--loop", "mine:lop"), "Did you mean mine:loop?"),
        (("run", "x", "--loop", "mine:number"), "not a Loop"),
        (("runs", "list", "--limit", "-1"), "--limit"),
        (("runs", "list", "--store"), "--store needs"),
        (("runs", "list", "--store", "mine.py"), "mine.py"),
        (("why", "run-0000"), "no run"),
        (("approvals", "approve", "ask-0"), "no approval"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(words, cause):
    Path("broken.py").write_text("\nimport a_missing_package")
    Path("mine.py").write_text(
        "from lessonloop import Loop\nloop = Loop(actor=str)\nnumber = 3\n" + "#" * 200
    )
    done = cli("--json", *words)
    assert done.status == 2
    assert cause in done.json["error"]
    assert done.err.splitlines()[-1] == f"lessonloop: {done.json['error']}"


def test_what_the_users_code_prints_stays_out_of_the_json():
    Path("noisy.py").write_text(
        "from lessonloop import Loop\nprint('loading')\n"
        "def make():\n    return Loop(actor=lambda a: print('hi') or 7)"
    )
    done = cli("run", "x", "--loop", "noisy:make", "--json")
    assert (done.status, done.json["status"], done.json["output"]) == (0, "unknown", 7)
    assert "loading\n" in done.err


def test_stored_text_never_acts_as_markup_or_escapes():
    ran = cli("run", HOSTILE, "--actor", "cat", "--check", "cat; exit 1", "--attempts", "1", "--json")
    run = ran.json["id"]
    screens = [cli("runs", "list").out, cli("runs", "show", run, "--events").out, cli("why", run).out]
    for screen in (ran.err, *screens):
        assert r"[bold red]x[/] [/nope] :smile: \x1b]0;title\x07" in screen
        assert not set("\x1b\x07\x9b\u202e") & set(screen)
    assert ran.json["output"] == HOSTILE


def test_a_task_is_read_from_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("Grüße\r\n".encode("utf-16"))))
    assert cli("run", "-", "--actor", "cat").out == "Grüße\n"


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_closed_pipe_is_quiet(flags):
    reader, writer = os.pipe()
    os.close(reader)
    with spawned("runs", "list", *flags, stdout=writer) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == ("", 141)
