"""Worker processes, on a real Temporal server and PostgreSQL."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from deploy.cluster import Cluster
from deploy.programs import temporal_server
from lessonloop import Owner, SetupError, Task, Trials
from lessonloop.app.loop import store_of
from lessonloop.core.lesson import Draft
from lessonloop.core.task import Scope
from lessonloop.core.threads import run_sync
from lessonloop.worker import Workers
from tests.commands import cli, wait_for
from tests.loopback import Answer, Loopback, chat, refusing
from tests.shop import events
from tests.worker import carried

ROOT = Path(__file__).parents[2]
LOOPS = "tests.worker.carried"


@pytest.fixture
def start(programs, postgres, postgres_server, tmp_path, monkeypatch):
    with temporal_server(programs, tmp_path) as temporal:
        running = Cluster(postgres_server, f"{postgres}?lease_seconds=3", temporal, tmp_path)
        for name, value in {**running.env, "PYTHONPATH": str(ROOT)}.items():
            monkeypatch.setenv(name, value)
        yield lambda loop, *flags: running.start("worker", f"--loop={LOOPS}:{loop}", *flags)
        running.stop_processes(patience=2)


def effects():
    return Path("effects").read_text().splitlines() if Path("effects").exists() else []


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def held_at(place, start, name):
    """A run that its only worker is holding, and that worker."""
    Path(f"hold-{place}").touch()
    first, _ = start(name)
    loop, pool = getattr(carried, name)(), Workers()
    run = pool.submit(loop, "A7")
    wait_for(Path("held"))
    return first, loop, pool, run


def test_a_run_is_carried_and_counted_and_temporal_sees_none_of_its_words(start, tmp_path):
    _, url = start("refunds")
    printed = cli("run", "quokkatask", "--loop", f"{LOOPS}:refunds", "--workers", "--json")
    assert (printed.status, printed.json["output"], effects()) == (0, "quokkaresult", ["quokkatask"])

    async def history():
        handle = (await Workers().client()).get_workflow_handle(printed.json["id"])
        return b"".join(it.SerializeToString() for it in (await handle.fetch_history()).events)

    assert b"passed" in (seen := run_sync(history())) and b"quokka" not in seen
    assert httpx.get(f"{url}/healthz").json() == {"status": "ok"}
    assert 'worker_seconds_count{agent="refunds",status="passed"} 1' in httpx.get(f"{url}/metrics").text
    lines = [json.loads(line) for line in (tmp_path / "worker-1.log").read_text().splitlines()]
    assert [it["status"] for it in lines if it.get("run") == printed.json["id"]] == ["passed"]


def test_a_run_that_waits_holds_no_worker_and_goes_on_once_it_is_answered(start):
    start("refunds", "--slots=1")
    loop, pool = carried.refunds(), Workers()
    waiting = pool.wait(loop, pool.submit(loop, "large"))
    assert (waiting.status, pool.wait(loop, pool.submit(loop, "small")).status) == ("waiting", "passed")
    Owner().approve(waiting.approvals[0].id)
    eventually(lambda: Owner().run(waiting.id).status == "passed")
    assert effects() == ["small", "large"]


def test_an_intent_of_a_dead_worker_is_not_run_by_the_next(start):
    first, loop, pool, run = held_at("inside", start, "refunds")
    first.kill()
    start("refunds")
    assert [it.kind for it in pool.wait(loop, run).approvals] == ["outcome"] and effects() == ["A7"]


def test_a_paused_workers_run_moves_on_and_it_stores_no_intent_when_it_wakes(start, tmp_path):
    first, loop, pool, run = held_at("before", start, "refunds")
    first.send_signal(signal.SIGSTOP)
    start("refunds")
    assert pool.wait(loop, run).status == "passed"
    before = [it.body.type for it in events(loop, run)]
    Path("go").touch()
    first.send_signal(signal.SIGCONT)
    eventually(lambda: '"interrupted"' in (tmp_path / "worker-1.log").read_text())
    time.sleep(0.5)
    assert ([it.body.type for it in events(loop, run)], effects()) == (before, ["A7"])


@pytest.fixture
def model(monkeypatch):
    times, script = [], []

    def answer(request):
        times.append(time.monotonic())
        return script.pop(0) if script else chat("More.")

    with Loopback(answer) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        yield times, script


def test_a_budget_holds_when_a_run_changes_workers(model, start):
    first, loop, pool, run = held_at("before", start, "talker")
    first.kill()
    start("talker")
    assert "steps=3" in pool.wait(loop, run).stop_reason and len(model[0]) == 3


def test_a_rate_limit_and_a_retry_after_hold_across_workers(model, start):
    times, script = model
    script += [chat("More.")] * 2 + [Answer(status=429, headers={"retry-after": "3"})]
    for _ in "ab":
        start("talker", "--slots=1", "--requests-per-minute=60")
    loop, pool = carried.talker(), Workers()
    for run in [pool.submit(loop, task) for task in "ab"]:
        pool.wait(loop, run)
    assert len(times) >= 6 and times[3] - times[2] >= 2.9 and times[-1] - times[2] >= 4.5


def test_eval_runs_on_workers_that_check_by_their_own_task_file(start):
    Path("tasks.csv").write_text("task,expected\nhello,HELLO\nworld,earth\n")
    start("echoes", "--tasks=tasks.csv")
    words = ("--loop", f"{LOOPS}:echoes", "--workers", "--strategy=retry", "--json")
    [row] = cli("eval", "tasks.csv", *words).json["strategies"]
    assert (row["n"], row["passed"], row["unknown"]) == (2, 1, 0)
    Path("other.csv").write_text("task,expected\nnew,NEW\n")
    assert "the same --tasks" in cli("eval", "other.csv", *words).json["error"]


def candidate(loop):
    draft = Draft("rule", carried.ADVICE, Scope(agent="fees"), drawn_from="test")
    store_of(loop).lessons.add(draft, status="candidate", author="test")


def test_the_gate_tries_a_candidate_on_the_workers(start):
    worker, _ = start("fees")
    candidate(loop := carried.fees())
    loop.learn(trials=Trials([f"Refund order {n}" for n in range(30)], workers=Workers(), concurrency=4))
    assert [it.status for it in Owner().lessons()] == ["active"]
    assert [it.name for it in Path().glob("actor-*")] == [f"actor-{worker.pid}"]


def test_learning_is_scheduled(start):
    Path("tasks.csv").write_text("task\n" + "".join(f"Refund order {n}\n" for n in range(30)))
    candidate(carried.fees())
    start("fees", "--tasks=tasks.csv", "--learn-every=1", "--slots=1")
    eventually(lambda: [it.status for it in Owner().lessons()] == ["active"])


def test_a_task_that_the_log_cannot_keep_is_refused(start):
    with pytest.raises(SetupError, match="must be JSON and hold no secret"):
        Workers().submit(carried.refunds(), Task("A7", {"password": "hunter2hunter2"}))


def test_with_no_temporal_nothing_is_stored_and_the_setting_is_named(monkeypatch):
    with refusing() as url:
        monkeypatch.setenv("TEMPORAL_ADDRESS", url.removeprefix("http://"))
        printed = cli("run", "A7", "--loop", f"{LOOPS}:refunds", "--workers")
    assert printed.status == 2 and "TEMPORAL_ADDRESS" in printed.err
    assert not Path(".lessonloop/store.db").exists()


def test_one_script_starts_the_database_temporal_the_server_and_two_workers(programs, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = [
        sys.executable,
        "-m",
        "deploy.cluster",
        f"--programs={programs.parent}",
        f"--loop={LOOPS}:refunds",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            for setting in shlex.split(script.stdout.readline())[1:]:
                monkeypatch.setenv(*setting.split("=", 1))
            folder = Path(script.stdout.readline().split()[4].rstrip("."))
            assert len(list(folder.glob("worker-*.log"))) == 2
            origin = "/".join(script.stdout.readline().split("/")[:3])
            assert httpx.get(f"{origin}/healthz").status_code == 200
            assert cli("run", "A7", "--loop", f"{LOOPS}:refunds", "--workers").status == 0
        finally:
            os.kill(script.pid, signal.SIGTERM)
    assert (script.returncode, effects(), folder.exists()) == (0, ["A7"], False)
