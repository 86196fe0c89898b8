"""Do lessons carry over on Spider? Half of each database's templates teach, and the other half are scored.

own          The loop practises, and its answers that ran and gave rows become examples.
corrections  The gold queries of the teaching half are given through `feedback`.

Neither goes through the gate, which so few tasks could not satisfy.
"""

import argparse
import asyncio
import contextlib
import json
import random
import sqlite3
import tempfile
from pathlib import Path

from benchmarks.live_model import model_for
from benchmarks.public_tasks import SPIDER, Suite, spider
from benchmarks.scoring import Scored, budget_for, parser, report, scored
from lessonloop import Learning, Loop, Memory, Task, Verdict

LESSON_TOKENS = 200
SOURCES = ["own", "corrections"]
STRATEGIES = ["one-shot", "retry", "one-shot+lessons", "reflexion+lessons"]


def halves(suite: Suite, file: Path, gold: dict[str, str]) -> tuple[list[Task], list[Task]]:
    """One question of each template, since the others are its paraphrases.

    Some paraphrases have a template of their own, so a question with a scored one's rows does not teach.
    """
    tasks = list({suite.groups[task.key]: task for task in suite.tasks}.values())
    random.Random(0).shuffle(tasks)
    teaching, unseen = tasks[: len(tasks) // 2], tasks[len(tasks) // 2 :]
    with contextlib.closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
        rows = {task.key: frozenset(map(frozenset, database.execute(gold[task.key]))) for task in tasks}
    answers = {rows[task.key] for task in unseen}
    return [task for task in teaching if rows[task.key] not in answers], unseen


async def measure(name: str, source: str, flags: argparse.Namespace, folder: Path) -> list[Scored]:
    suite, file = spider(flags.data, name), flags.data / "sql" / f"{name}.sqlite"
    lines = file.with_suffix(".jsonl").read_text().splitlines()
    gold = {row["id"]: " ".join(row["gold_sql"].split()) for row in map(json.loads, lines)}
    teaching, unseen = halves(suite, file, gold)
    loop = Loop(
        model=model_for(flags, suite.reply_tokens),
        actor=suite.actor,
        evaluator=suite.seen,
        budget=budget_for(suite, flags),
        memory=Memory(tokens=LESSON_TOKENS),
        store=folder / f"{name}-{source}.db",
    )
    if source == "own":
        await asyncio.gather(*map(loop.arun, teaching))
    for task in teaching if source == "corrections" else ():
        async with loop.track(task, ref=task.key):
            pass
        await loop.afeedback(task.key, Verdict(False), correction=gold[task.key])
    learned = await loop.alearn(Learning(adopt="all", successes=True, rules=False))
    print(f"{name}, {source}: {len(learned.candidates)} examples from {len(teaching)} questions", flush=True)
    return await scored(loop, suite, unseen, STRATEGIES, 3 * flags.concurrency)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES)
    flags = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for source in flags.sources:
            pooled = []
            for name in SPIDER:
                pooled += asyncio.run(measure(name, source, flags, Path(folder)))
            report(source, pooled)


if __name__ == "__main__":
    main()
