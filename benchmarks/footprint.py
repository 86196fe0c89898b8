"""Import time beside pydantic-ai's, and memory over many runs in one process. Linux only.

Each import is timed in a fresh process, with bytecode cached. Each run fails, reflects and passes,
with the built-in actor, a tool and a scripted model.

    python benchmarks/footprint.py [--no-embedder] [--imports]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

OURS, THEIRS = "from lessonloop import Loop", "import pydantic_ai"
BUILT = f"{OURS}; Loop()"
MOST_IMPORT_RATIO = 0.2
MOST_MB = 300
MOST_GROWTH_MB = 5  # SQLite's page cache alone may still fill by 2 MB
LESSONS = 500
EMBEDDER = "Xenova/all-MiniLM-L6-v2"


def python(folder: str, *words: str) -> subprocess.CompletedProcess[str]:
    dropped = ("OPENAI_", "ANTHROPIC_", "AWS_", "LESSONLOOP_", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    environment |= {"PYTHONPYCACHEPREFIX": folder, "LESSONLOOP_EMBEDDER": "none"}
    done = subprocess.run(
        [sys.executable, *words], env=environment, cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return done


def import_seconds(folder: str, repeats: int) -> list[float]:
    timer = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
    pairs = [
        [float(python(folder, "-c", timer.format(statement)).stdout) for statement in (OURS, THEIRS, BUILT)]
        for _ in range(repeats + 1)
    ]
    return [median(column) for column in zip(*pairs[1:], strict=True)]  # the first pair fills the cache


def show_slowest_imports(folder: str) -> None:
    lines = python(folder, "-X", "importtime", "-c", OURS).stderr.splitlines()[1:]
    rows = [line.removeprefix("import time:").split("|") for line in lines]
    print(f"{'module':44}{'own µs':>8}{'with its imports':>18}")
    for own, whole, name in sorted(rows, key=lambda row: -int(row[1]))[:40]:
        print(f"{name.strip():44}{int(own):8,}{int(whole):18,}")


def megabytes(field: str) -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e6


def many_runs(runs: int, lessons: int, embedder: str) -> list[float]:
    """Resident MB after a fifth of the runs, after all of them, and at the peak."""
    from lessonloop import Loop, Memory, Models, Owner, Verdict, tool
    from lessonloop.testing import ScriptedModel, call

    @tool(effect="read")
    def lookup(order: str) -> str:
        return f"Order {order} was delivered. " * 40

    def reply(prompt: str) -> object:
        if "was delivered" not in prompt:
            return call("lookup", order="A7")
        return "with the fee" if "Add the fee." in prompt else "without"

    actor, reflector, store = ScriptedModel(reply), ScriptedModel("Add the fee."), f"{os.getpid()}.db"
    goods = ("books", "shoes", "lamps", "chairs", "phones")
    rules = [f"To refund an order of {goods[number % 5]}, quote form {number}." for number in range(lessons)]
    Owner(store).add_lessons(rules)
    loop = Loop(
        model=Models(actor=actor, reflector=reflector),
        tools=[lookup],
        evaluator=lambda task, output: Verdict(output == "with the fee", feedback="Check the fee."),
        memory=Memory(embedder=embedder),
        store=store,
    )
    early = 0.0
    for number in range(1, runs + 1):
        run = loop.run(f"Refund order {number} of {goods[number % 5]}")
        assert (run.status, len(run.attempts)) == ("passed", 2), run
        assert ("quote form" in actor.prompts[-1]) == (lessons > 0)
        for kept in (actor.prompts, actor.offered, reflector.prompts, reflector.offered):
            kept.clear()  # a scripted model keeps every request, and a real one does not
        if number == runs // 5:
            early = megabytes("VmRSS")
    assert ("onnxruntime" in sys.modules) == (embedder != "none"), "The embedder did not load."
    return [early, megabytes("VmRSS"), megabytes("VmHWM")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=11, help="of each import")
    parser.add_argument("--no-embedder", action="store_true", help="leave out the row that downloads one")
    parser.add_argument("--imports", action="store_true", help="also list the slowest imports")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(many_runs(*json.loads(options.child))))
        return 0
    setups = {"no lessons": (0, "none"), f"{LESSONS} lessons": (LESSONS, "none")}
    if not options.no_embedder:
        setups[f"{LESSONS} lessons, embedder"] = (LESSONS, EMBEDDER)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, built = import_seconds(folder, options.repeats)
        met = [ours <= MOST_IMPORT_RATIO * theirs]
        print(f"{OURS:30}{ours * 1e3:7.0f} ms\n{THEIRS:30}{theirs * 1e3:7.0f} ms")
        print(f"{'importing and building a Loop':30}{built * 1e3:7.0f} ms")
        print(f"{'ratio':30}{ours / theirs:7.2f}     {'pass' if met[0] else 'FAIL'} ({MOST_IMPORT_RATIO})\n")
        if options.imports:
            show_slowest_imports(folder)
        columns = (f"run {options.runs // 5}", f"run {options.runs}", "growth", "peak")
        print(f"{'resident MB':24}{''.join(f'{name:>10}' for name in columns)}")
        for label, setup in setups.items():
            child = python(
                folder, str(Path(__file__).absolute()), "--child", json.dumps([options.runs, *setup])
            )
            early, late, peak = json.loads(child.stdout)
            met.append(peak < MOST_MB and late - early <= MOST_GROWTH_MB)
            cells = "".join(f"{value:10.1f}" for value in (early, late, late - early, peak))
            print(f"{label:24}{cells}  {'pass' if met[-1] else 'FAIL'} ({MOST_GROWTH_MB}, {MOST_MB})")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
