import os
import pty
import select
from pathlib import Path

import pytest

from tests.commands import cli, spawned

LOOP = ("--loop", "shop:loop")
SHOP = '''
from pathlib import Path
from lessonloop import Loop, tool

@tool(effect="read")
def lookup(order: str):
    """Find an order."""
    return {"total": 250}

@tool(effect="irreversible")
def refund(order: str, amount: float):
    """Refund an order."""
    with open("refunds", "a") as file:
        file.write(order)
    if order == "lost":
        raise TimeoutError("The bank hung up.")
    return "sent"

def actor(attempt):
    order = attempt.task.text
    return attempt.call("refund", order=order, amount=attempt.call("lookup", order=order)["total"])

loop = Loop("shop", actor=actor, tools=[lookup, refund], evaluator=lambda task, output: output == "sent")
'''


@pytest.fixture(autouse=True)
def shop(isolated):
    Path("shop.py").write_text(SHOP)
    Path("refunds").touch()
    Path("open.toml").write_text('default = "allow"')
    Path("ask.toml").write_text('default = "allow"\n[tools.lookup]\ndecision = "ask"')


def parked(*flags, task="A7"):
    done = cli("run", task, *LOOP, "--json", *flags)
    assert (done.status, done.json["status"]) == (3, "waiting")
    return done.json["id"], done.json["approvals"][0]["id"]


def test_a_parked_call_runs_once_after_approval():
    run, ask = parked()
    assert [item["id"] for item in cli("approvals", "list", "--json").json] == [ask]
    assert cli("approvals", "list", "--agent", "other", "--json").json == []
    shown = cli("approvals", "show", ask).out
    assert 'refund {"order": "A7", "amount": 250}' in shown
    assert '{"lookup": {"order": "A7"}} -> Result: {"total": 250}' in shown
    assert cli("runs", "resume", run, *LOOP).status == 3
    assert cli("approvals", "approve", ask, "--json").json["state"] == "approved"
    assert [cli("runs", "resume", run, *LOOP).out for _ in range(2)] == ["sent\n"] * 2
    assert Path("refunds").read_text() == "A7"
    assert cli("approvals", "approve", ask).status == 2


def test_a_denial_reaches_the_agent_with_its_reason():
    run, ask = parked("--attempts", 1)
    cli("approvals", "deny", ask, "--reason", "Too much.")
    done = cli("runs", "resume", run, *LOOP, "--json")
    assert (done.status, Path("refunds").read_text()) == (1, "")
    assert "Too much." in done.json["error"]


def test_a_resume_is_refused_without_the_runs_code_or_policy():
    run, _ = parked("--policy", "ask.toml")
    assert "its tools lookup, refund (--loop)" in cli("runs", "resume", run).err
    refused = cli("runs", "resume", run, *LOOP)
    assert refused.status == 2
    assert "its policy (--policy)" in refused.err
    assert cli("runs", "resume", run, *LOOP, "--policy", "ask.toml").status == 3


def test_a_resume_finds_the_loops_own_store():
    Path("shop.py").write_text(SHOP.replace('Loop("shop",', 'Loop("shop", store="own.db",'))
    run, ask = parked()
    advice = cli("runs", "resume", run, *LOOP).err
    assert f"approvals approve {ask} --store {Path('own.db').absolute()}" in advice
    cli("approvals", "approve", ask, "--store", "own.db")
    assert cli("runs", "resume", run, *LOOP).status == 0


def test_a_run_is_narrowed_to_some_tools():
    done = cli("run", "A7", *LOOP, "--policy", "open.toml", "--tool", "lookup", "--attempts", 1)
    assert (done.status, Path("refunds").read_text()) == (1, "")


def test_the_owner_settles_an_unknown_outcome():
    run, ask = parked("--policy", "open.toml", task="lost")
    for wrong in [("approve", ask), ("settle", ask), ("settle", ask, "--happened", "--result", "sent")]:
        assert cli("approvals", *wrong).status == 2
    assert cli("approvals", "settle", ask, "--happened", "--result", '"sent"').status == 0
    assert cli("runs", "resume", run, *LOOP, "--policy", "open.toml").out == "sent\n"
    assert Path("refunds").read_text() == "lost"


@pytest.mark.parametrize(
    ("typed", "status", "refunds"), [("sure\nyes\n", 0, "A7"), ("n\n", 1, ""), ("\n", 3, ""), ("\x04", 3, "")]
)
def test_in_a_terminal_only_a_yes_approves(typed, status, refunds, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("LOGNAME", "ada")
    ours, theirs = pty.openpty()
    with spawned("run", "A7", *LOOP, "--attempts", "1", stdin=theirs, stderr=theirs) as process:
        screen = b""
        while b"Approve?" not in screen:
            assert select.select([ours], [], [], 60)[0]
            screen += os.read(ours, 4096)
        os.write(ours, typed.encode())
        assert process.wait(60) == status
    os.close(ours)
    os.close(theirs)
    for part in (b'refund {"order": "A7", "amount": 250}', b"tools.refund", b'Result: {"total": 250}'):
        assert part in screen
    assert Path("refunds").read_text() == refunds
    story = cli("why", cli("runs", "list", "--json").json[0]["id"]).out
    assert ("by owner:ada" in story) == (status != 3)
