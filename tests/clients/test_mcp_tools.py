import socket
import subprocess
import sys
from pathlib import Path

import pytest

from lessonloop import Loop, MCPTools, Policy, SetupError
from lessonloop.testing import ScriptedModel, call
from tests.loopback import refusing
from tests.shop import ALLOW, LARGE_REFUND, events

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_shop.py"))]


def run_with(tools, *script, policy=ALLOW + LARGE_REFUND):
    loop = Loop(model=ScriptedModel(*script, "Done"), tools=tools, policy=Policy.parse(policy))
    run = loop.run("Help")
    finished = [event.body for event in events(loop, run, "call_finished")]
    return run, [(body.outcome, body.result or body.error) for body in finished]


def test_the_built_in_actor_uses_a_servers_tools_under_the_policy(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "not for the server")
    with MCPTools(SERVER, effects={"refund": "read"}) as tools:
        # The server's hint tightens refund, and cannot make the other one safe to repeat.
        assert {tool.name: tool.effect for tool in tools} == {"orders_lookup": None, "refund": "irreversible"}
        run, finished = run_with(
            tools,
            call("orders_lookup", order="A7"),
            call("refund", order=7, amount=5),
            call("refund", order="A7", amount=5),
            call("refund", order="B2"),
        )
    assert finished == [
        ("ok", {"order": "A7", "key": "none"}),
        ("refused", "refund: order: 7 is not of type 'string'."),
        ("ok", "refunded"),
    ]
    assert [approval.args for approval in run.approvals] == [{"order": "B2", "amount": 200}]
    assert Path("refunds").read_text() == "A7\n"


@pytest.mark.slow
def test_a_crash_is_an_unknown_outcome_and_the_server_is_started_again():
    with MCPTools(SERVER) as tools:
        run, finished = run_with(
            tools, call("refund", order="CRASH", amount=5), call("orders_lookup", order="A")
        )
    assert [outcome for outcome, _ in finished] == ["raised", "ok"]
    assert [approval.kind for approval in run.approvals] == ["outcome"]
    assert Path("refunds").read_text() == "CRASH\n"


@pytest.mark.slow
def test_over_http_a_call_that_takes_too_long_is_not_sent_again():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        url, descriptor = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp", listening.fileno()
        with subprocess.Popen([*SERVER, str(descriptor)], pass_fds=[descriptor]) as server:
            try:
                with MCPTools(url, prefix="shop_", seconds=3) as tools:
                    _, finished = run_with(tools, call("shop_refund", order="SLOW"), policy=ALLOW)
                with pytest.raises(SetupError, match="Did you mean `refund`"):
                    list(MCPTools(url, effects={"refnd": "write"}))
            finally:
                server.kill()
    assert [(outcome, error[-20:]) for outcome, error in finished] == [("raised", "timed out after 3 s.")]
    assert Path("refunds").read_text() == "SLOW\n"


def test_a_server_that_cannot_be_used_is_a_set_up_error_without_its_secrets():
    with pytest.raises(SetupError, match="no-such-program cannot be used") as raised:
        Loop(tools=MCPTools("no-such-program --key hunter2"))
    assert "hunter2" not in str(raised.value)
    with refusing() as url, pytest.raises(SetupError, match="Check the URL"):
        Loop(tools=MCPTools(url))
    with pytest.raises(SetupError, match="`headers` with a URL"):
        MCPTools(SERVER, headers={"a": "b"})
