import os
import shlex
import signal
from pathlib import Path

import pytest

from tests.commands import cli, spawned, wait_for
from tests.loopback import Answer, Loopback

CHECK = "grep -q PARIS || { echo Use capitals.; exit 1; }"
MODEL = ("--model", "openai-chat:any")


@pytest.fixture
def serve(monkeypatch):
    servers = []

    def start(*script):
        servers.append(Loopback(*script).__enter__())
        monkeypatch.setenv("OPENAI_BASE_URL", servers[-1].url)
        return servers[-1]

    yield start
    for server in servers:
        server.__exit__()


def test_a_model_fails_reflects_and_passes(serve):
    server = serve("Paris", "Write it in capitals.", "PARIS")
    done = cli("run", "Capital of France?", *MODEL, "--reflector-model", "openai-chat:wise", "--check", CHECK)
    assert (done.status, done.out) == (0, "PARIS\n")
    assert "failed (check): Use capitals.\n  reflection: Write it in capitals.\nAttempt 2" in done.err
    assert "actor: 2 calls, 30 tokens" in done.err
    assert [request.json["model"] for request in server.requests] == ["any", "wise", "any"]
    assert b"Write it in capitals." in server.requests[2].body


def test_json_gives_the_whole_run_and_a_failure_exits_1(serve):
    server = serve("Paris", "Lyon")
    done = cli("run", "Capital?", *MODEL, "--check", CHECK, "--show", "nothing", "--attempts", 2, "--json")
    run = done.json
    assert (done.status, run["status"], run["output"], run["error"]) == (1, "failed", "Paris", None)
    assert [attempt["output"] for attempt in run["attempts"]] == ["Paris", "Lyon"]
    assert "attempts" in run["stop_reason"]
    assert (run["usage"]["actor"]["input_tokens"], run["approvals"], len(server.requests)) == (20, [], 2)


def test_a_model_that_is_refused_exits_1_and_is_unknown(serve):
    serve(Answer({"error": {"message": "No such model."}}, status=404))
    done = cli("run", "x", *MODEL, "--check", "true", "--json")
    assert (done.status, done.json["status"]) == (1, "unknown")


def test_a_rubric_goes_to_the_judges_model(serve):
    server = serve("Hello", '{"score": 10, "feedback": "Polite."}')
    done = cli("run", "Greet", *MODEL, "--judge-model", "openai-chat:j", "--rubric", "Be polite.", "--json")
    assert (done.status, done.json["verdict"]["source"]) == (0, "judge")
    assert server.requests[1].json["model"] == "j"


def test_refine_revises_the_output(serve):
    verdict = '{{"score": {}, "feedback": "Say please."}}'.format
    serve("Sit", verdict(2), "Please sit", verdict(10))
    done = cli("run", "Offer a seat", *MODEL, "--refine", "Be polite.")
    assert done.out == "Please sit\n"
    assert "refining the output, round 2 (the critic is satisfied)" in done.err


def test_lists_follow_the_scope_newest_first():
    for task, agent, tenant in [("one", "a", "x"), ("two", "b", "x"), ("three", "a", "y")]:
        cli("run", task, "--actor", "cat", "--agent", agent, "--tenant", tenant, "--user", "u", "--key", "k")

    def tasks(*flags):
        return [run["task"] for run in cli("runs", "list", "--json", *flags).json]

    assert tasks("--agent", "a") == ["three", "one"]
    assert tasks("--tenant", "x", "--limit", 1) == ["two"]
    shown = cli("runs", "show", cli("runs", "list", "--json").json[0]["id"][:12], "--json").json
    assert (shown["output"], shown["user"], shown["task"]["key"]) == ("three", "u", "k")


def test_changing_a_protected_file_is_no_pass():
    Path("check.sh").write_text("exit 1")
    done = cli(
        "run", "x", "--actor", "echo true > check.sh", "--check", "sh check.sh", "--protect", "check.sh"
    )
    assert done.status == 1
    assert "Protected files were changed: check.sh" in done.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_resumes_without_paying_again(serve, number):
    server = serve("PARIS")
    check = "test -e pid || { echo $$ > pid; exec sleep 60; }; grep PARIS"
    with spawned("run", "Capital?", *MODEL, "--check", check, "--store", "my.db") as process:
        wait_for(Path("pid"))
        process.send_signal(number)
        err = process.communicate()[1]
    assert process.returncode == 130
    assert "Traceback" not in err
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)

    again = shlex.split(err.partition("Go on with: lessonloop ")[2])
    bare = cli(*again[:3], "--store", "my.db")
    assert bare.status == 2
    assert "its evaluator (--check); its model (--model openai-chat:any)" in bare.err
    done = cli(*again)
    assert (done.status, done.out, len(server.requests)) == (0, "PARIS\n", 1)


def test_a_finished_run_comes_back_unchanged_with_no_flags():
    first = cli("run", "x", "--actor", "cat", "--check", "false", "--attempts", 1, "--json")
    again = cli("runs", "resume", first.json["id"], "--json")
    assert (again.status, again.json) == (1, first.json)


def test_leaving_flags_out_of_a_resume_lifts_no_limit_and_skips_no_approval():
    same = ("--actor", "echo x >> acted; echo Step one.", "--check", "false", "--json")
    run = cli("run", "x", *same, "--approve-plan", "--attempts", 1).json
    assert cli("runs", "resume", run["id"], *same).status == 3
    assert Path("acted").read_text() == "x\n"  # for the plan alone
    cli("approvals", "approve", run["approvals"][0]["id"])
    done = cli("runs", "resume", run["id"], *same)
    assert (done.status, len(done.json["attempts"])) == (1, 1)


def test_a_task_with_a_secret_must_be_given_again():
    task, actor = "Use the key sk-ant-api03-" + "aB3dE6gH9" * 5, ("--actor", "cat > seen; echo done")
    run = cli("run", task, *actor, "--approve-plan", "--json").json
    cli("approvals", "approve", run["approvals"][0]["id"])
    refused = cli("runs", "resume", run["id"], *actor)
    assert refused.status == 2
    assert "--task" in refused.err
    assert cli("runs", "resume", run["id"], *actor, "--task", "another").status == 2
    assert cli("runs", "resume", run["id"], *actor, "--task", task).status == 0
    assert Path("seen").read_text().endswith(f"{task}\n")
