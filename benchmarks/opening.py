"""Does a store of a million events open as fast as an empty one? Each is a new process, turn about."""

import argparse
import contextlib
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from lessonloop import Loop, Owner

OPEN = """
import sys, time
from lessonloop import Loop
loop = Loop(actor=lambda attempt: "done", evaluator=lambda task, output: True, store=sys.argv[1])
began = time.perf_counter()
assert loop.run("Refund order A7").status == "passed"
print(time.perf_counter() - began)
"""


def fill(file: Path, events: int) -> None:
    """With copies of one real run under new ids. Their hashes do not verify, which opening never asks."""
    run = Loop(actor=lambda attempt: "done", evaluator=lambda task, output: True, store=file).run("Refund")
    with contextlib.closing(sqlite3.connect(file)) as store, store:
        [(each,)] = store.execute("SELECT count(*) FROM events")
        copies = f"WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {events // each})"
        for table, key in (("runs", "id"), ("events", "run"), ("chain", "run")):
            names = [row[1] for row in store.execute(f"PRAGMA table_info({table})")]
            names = [name for name in names if (table, name) != ("chain", "seq")]
            values = ", ".join("printf('run-%012x', i * 2654435761)" if it == key else it for it in names)
            store.execute(
                f"{copies} INSERT INTO {table} ({', '.join(names)})"
                f" SELECT {values} FROM n, {table} WHERE {key} = '{run.id}'"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    flags = parser.parse_args()
    env = {name: value for name, value in os.environ.items() if not name.startswith("LESSONLOOP_")}
    with tempfile.TemporaryDirectory() as folder:
        empty, full = Path(folder, "empty.db"), Path(folder, "full.db")
        Owner(empty).lessons()
        fill(full, flags.events)
        os.sync()

        def first_run(file: Path) -> float:
            return float(subprocess.check_output([sys.executable, "-c", OPEN, file], env=env))

        def listing(file: Path) -> float:
            began, words = time.perf_counter(), ["runs", "list", "--limit=5", f"--store={file}"]
            subprocess.check_output([sys.executable, "-m", "lessonloop", *words], env=env)
            return time.perf_counter() - began

        print(f"{flags.events:,} events in {full.stat().st_size / 1e6:.0f} MB")
        for name, way in (("Opening, and a first run", first_run), ("`runs list`, as a process", listing)):
            small, large = map(median, zip(*((way(empty), way(full)) for _ in range(15)), strict=True))
            print(f"{name}: {1000 * small:.1f} ms, and {1000 * large:.1f} ms: {large / small:.2f} times")


if __name__ == "__main__":
    main()
