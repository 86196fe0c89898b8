"""Each misbehaving program is bounded, so that a broken limit fails a test and harms nothing."""

import asyncio
import contextlib
import socket
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lessonloop.clients.shell import run_command
from lessonloop.sandbox import Limits, Report, Sandbox, read_suite


def run(code, tests="assert True", seconds=10):
    limits = Limits(seconds, memory_mb=128, disk_mb=2, output_bytes=10_000)
    return asyncio.run(Sandbox(run_command, limits).run(code, read_suite(tests)))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os\nfor _ in range(3): os.fork()", "start a process"),
        ("x = [str(n) for n in range(4_000_000)]", "memory limit of 128 MB"),
        ("for n in range(9):\n with open(str(n), 'wb') as f: f.write(bytes(1 << 20))", "disk limit of 2 MB"),
        ("print('x' * 100_000)", "output limit"),
        ("input()", "standard input"),
        ("import sys; sys.stdin.read()", "standard input"),
        ("exit(0)", "exited before"),
        ("import os; os.write(3, b'{}\\n' * 9); os._exit(0)", "exited before"),
        ("import os; os.abort()", "signal 6"),
        ("import threading as t\nfor _ in range(64): t.Thread(target=t.Event().wait).start()", "threads"),
    ],
)
def test_misbehaving_code_fails_with_its_cause(sandbox, code, cause):
    report = run(code)
    assert report.passed == 0 and cause in report.failures[0].cause


def test_an_endless_loop_is_stopped_and_leaves_no_process(sandbox):
    code = (
        "import ctypes, os, time\nos.setsid()\nctypes.CDLL(None).prctl(15, b'll-endless')\n"
        "def spin():\n end = time.time() + 30\n while time.time() < end: pass"
    )
    report = run(code, "assert True\nassert spin()", seconds=1.5)
    assert (report.passed, report.failures[0].cause) == (1, "went over the time limit of 1.5 s")
    time.sleep(0.3)
    for name in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            stat = name.read_text()
            assert "(ll-endless)" not in stat or ") Z " in stat


def test_the_kernel_refuses_a_fork_that_goes_round_python(sandbox):
    assert run("import ctypes", "assert ctypes.CDLL(None).fork() == -1") == Report(1, ())


def test_the_hosts_files_environment_and_network_are_out_of_reach(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "1")
    (tmp_path / "private").touch()
    with socket.create_server(("127.0.0.1", 0)) as server:
        tests = (
            f"assert not os.path.exists({str(tmp_path / 'private')!r})\nassert 'PRIVATE' not in os.environ\n"
            f"assert socket.socket().connect_ex({server.getsockname()})\n"
            "assert not any(os.access(p, os.W_OK) for p in ('/', '/dev', '/dev/shm', os.__file__))"
        )
        assert run("import os, socket", tests) == Report(4, ())


@given(st.lists(st.sampled_from(["assert f(1) == 2", "assert not x, 'm'", "assert 1 in y", "x = 1"])))
def test_each_assert_is_one_test(lines):
    suite = read_suite("\n".join([*lines, "assert z"]))
    assert suite.size == 1 + len(lines) - lines.count("x = 1")
    assert all(compile(statement.source, "tests", "exec") for statement in suite.statements)
