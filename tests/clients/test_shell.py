import asyncio
import time
from pathlib import Path

import pytest

from lessonloop.clients.shell import run_command
from lessonloop.core.threads import run_sync


def run(command, **options):
    return run_sync(run_command(command, **options))  # on an event loop outside the main thread


def ends(pid):
    for _ in range(200):
        try:
            if ") Z " in Path(f"/proc/{int(pid)}/stat").read_text():
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def test_input_streams_and_status_are_passed_on():
    ended = run("cat; echo $WORD >&2; exit 3", stdin="é" * 200_000, env={"WORD": "oh", "PATH": "/bin"})
    assert (ended.code, ended.output, ended.truncated) == (3, "é" * 200_000 + "\noh\n", False)


def test_unread_input_and_undecodable_output_are_fine():
    assert run(r"printf 'a\377'", stdin="x" * 1_000_000).stdout == "a\ufffd"


@pytest.mark.parametrize("command", ["no-such-program", ["no-such-program"], "/"])
def test_a_command_that_cannot_start_says_so(command):
    assert run(command).could_not_start


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("; wait", None)])
def test_a_background_child_is_ended_at_exit_and_at_a_time_out(ending, code):
    ended = run("sleep 20 & echo $!" + ending, seconds=0.7)
    assert (ended.code, ended.timed_out) == (code, code is None)
    assert ends(ended.stdout)


def test_cancelling_ends_the_group():
    async def cancel():
        task = asyncio.create_task(run_command("sleep 20 & echo $! > new; mv new pid; wait"))
        while not Path("pid").exists():
            await asyncio.sleep(0.01)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert ends(Path("pid").read_text())


def test_long_output_keeps_its_head_and_tail():
    ended = run("printf start; head -c 3000000 /dev/zero; printf close", max_output=10)
    assert (ended.stdout, ended.truncated) == ("start\n[... 3000000 bytes cut ...]\nclose", True)
