import fcntl
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lessonloop.store.claims import Claims

FORK = multiprocessing.get_context("fork")

HOLDER = """
import os, subprocess, sys
from pathlib import Path
from lessonloop.store.claims import Claims

claims = Claims(Path("runs.db"))
assert claims.claim("run-1")
subprocess.Popen(["cat"], stdout=subprocess.DEVNULL, close_fds=False)
if os.fork() == 0:
    print("held", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def claims():
    return Claims(Path("runs.db"))


def lock_files():
    return list(Path("runs.db-locks").iterdir())


@pytest.mark.parametrize("store", [Path("runs.db"), None])
def test_a_run_has_one_holder_until_it_is_released(store):
    claims = Claims(store)
    assert [claims.claim(run) for run in ("run-1", "run-1", "run-2")] == [True, False, True]
    claims.release("run-1")
    assert [claims.is_claimed(run) for run in ("run-1", "run-2")] == [False, True]


def test_a_rival_that_locks_a_removed_file_has_no_claim(claims, monkeypatch):
    rival, third, flock = Claims(Path("runs.db")), Claims(Path("runs.db")), fcntl.flock
    assert claims.claim("run-1")

    def after_a_handover(descriptor, operation):
        monkeypatch.setattr(fcntl, "flock", flock)
        claims.release("run-1")
        assert third.claim("run-1")
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", after_a_handover)
    assert not rival.claim("run-1")
    assert fcntl.flock is flock


def test_contending_processes_never_overlap_and_leave_no_files(claims):
    def contend():
        for _ in range(40):
            while not claims.claim("run-1"):
                time.sleep(0)
            Path("inside").mkdir()
            time.sleep(0.0005)
            Path("inside").rmdir()
            claims.release("run-1")

    processes = [FORK.Process(target=contend) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert ([process.exitcode for process in processes], lock_files()) == ([0] * 4, [])


def test_a_killed_holder_frees_the_run_though_its_children_live(claims):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert claims.is_claimed("run-1")
        holder.kill()
        holder.wait()
        assert not claims.is_claimed("run-1")
    assert lock_files() == []


def test_a_forked_child_cannot_release_its_parents_claim(claims):
    assert claims.claim("run-1")
    if (child := os.fork()) == 0:
        try:
            claims.release("run-1")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert not Claims(Path("runs.db")).claim("run-1")
