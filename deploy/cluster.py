"""Starts PostgreSQL, Temporal, the server and two workers on this machine, until Ctrl-C.

python -m deploy.cluster --programs FOLDER --loop module:name

`python3 start.py programs FOLDER` installs the first two. It is for trying and testing: Temporal
is its development server, and everything listens on loopback.
"""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from deploy.programs import PostgresServer, answers, end, free_port, spawn, temporal_server, wait_until


class Cluster:
    def __init__(self, postgres: PostgresServer, store: str, temporal: str, folder: Path) -> None:
        self.postgres, self.folder = postgres, folder
        self.env = {"LESSONLOOP_STORE": store, "TEMPORAL_ADDRESS": temporal}
        self.processes: list[subprocess.Popen[bytes]] = []

    def start(self, *words: object, wait: bool = True) -> tuple[subprocess.Popen[bytes], str]:
        """A `serve` or `worker` command, and the URL of its /healthz and /metrics."""
        port, log = free_port(), self.folder / f"{words[0]}-{len(self.processes) + 1}.log"
        command = [sys.executable, "-m", "lessonloop", *words, f"--port={port}", "--log-format=json"]
        self.processes.append(process := spawn(command, log, os.environ | self.env))
        if wait:
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/healthz"), process, log)
        return process, f"http://127.0.0.1:{port}"

    def stop_processes(self, patience: float = 10) -> None:
        for process in self.processes:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        for process in self.processes:
            end(process, patience)


@contextlib.contextmanager
def cluster(programs: Path, options: str = "", **settings: object) -> Iterator[Cluster]:
    """PostgreSQL and Temporal, whose data goes with them. `options` are those of the store's URL."""
    with (
        tempfile.TemporaryDirectory(prefix="lessonloop-cluster-") as folder,
        PostgresServer(programs, **settings) as postgres,
        temporal_server(programs, Path(folder)) as temporal,
    ):
        running = Cluster(postgres, postgres.create("lessonloop") + options, temporal, Path(folder))
        try:
            yield running
        finally:
            running.stop_processes()


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--programs", type=Path, required=True)
    parser.add_argument("--loop", required=True, help="the Loop that the workers carry")
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args(words)
    if not (given.programs / "bin" / "temporal").exists():
        parser.error(f"{given.programs} lacks the servers. Run `python3 start.py programs {given.programs}`.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with cluster(given.programs.resolve() / "bin") as running:
            _, url = running.start("serve", "--no-link")
            for _ in range(given.workers):
                running.start("worker", "--loop", given.loop)
            print("export", *(f"{name}={shlex.quote(value)}" for name, value in running.env.items()))
            print(f"# Logs are in {running.folder}. The data is deleted at the end. Sign in at:", flush=True)
            subprocess.run(
                [sys.executable, "-m", "lessonloop", "tokens", "link", url], env=os.environ | running.env
            )
            signal.pause()
    except KeyboardInterrupt:
        pass
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
