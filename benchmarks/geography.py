"""GeoQuery: the gold queries of half the templates are given as corrections, and questions from the
other half get one try. The model never sees a gold query of a template that it is scored on.
"""

import dataclasses
import json
import random
import re
import sqlite3
import tempfile
from pathlib import Path

from live_model import model_for, parser, score

from lessonloop import Agent, Budget, Learning, Loop, Memory, Task, Trials, Verdict
from lessonloop.app.loop import store_of
from lessonloop.core.lesson import Draft
from lessonloop.evaluators import SqlResult

LESSON_TOKENS = 400
MISLEADING = "Always write the names of places with capital letters, such as 'Texas'."
_KEYWORDS = re.compile(
    r"\b(select|from|where|and|or|not|in|as|group|order|by|having|limit|desc|asc|distinct"
    r"|max|min|count|sum|avg|join|left|outer|on|all)\b"
)


def halves(rows: list[dict], seed: int) -> tuple[list[dict], list[dict]]:
    """By template, since questions of one template share their query."""
    templates = sorted({row["template_id"] for row in rows})
    random.Random(seed).shuffle(templates)
    first = set(templates[: len(templates) // 2])
    return [row for row in rows if row["template_id"] in first], [
        row for row in rows if row["template_id"] not in first
    ]


def as_a_person_writes_it(query: str, database: sqlite3.Connection) -> str:
    """The data set names every table `CITYalias0` or the like. Drop such names, if the rows stay the same."""
    bare = re.sub(r" AS (?!DERIVED_FIELD)\w+alias\d+", "", re.sub(r"\w+alias\d+\.", "", query))
    try:
        same = set(database.execute(bare)) == set(database.execute(query))
    except sqlite3.Error:
        same = False
    names: dict[str, str] = {}
    short = (
        bare
        if same
        else re.sub(r"\w+alias\d+", lambda name: names.setdefault(name[0], f"t{len(names) + 1}"), query)
    )
    parts = re.split(r"('[^']*')", short.rstrip(" ;"))
    for index in range(0, len(parts), 2):
        spaced = _KEYWORDS.sub(lambda word: word[0].upper(), parts[index].lower())
        parts[index] = spaced.replace("( ", "(").replace(" )", ")").replace(" ,", ",")
    return "".join(parts)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--data", type=Path, required=True, help="the folder that holds sql/geography.*")
    arguments.add_argument("--questions", type=int, default=60, help="at most 60")
    arguments.add_argument(
        "--develop", action="store_true", help="score on templates kept from the corrections"
    )
    arguments.add_argument("--adopt", choices=["all", "gate"], default="all")
    arguments.add_argument("--planted", action="store_true", help="then propose a misleading rule too")
    flags = arguments.parse_args()
    file = (flags.data / "sql" / "geography.sqlite").resolve()
    database = sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)
    rows = [json.loads(line) for line in file.with_suffix(".jsonl").read_text().splitlines()]
    corrections, unseen = halves(rows, seed=0)
    if flags.develop:
        corrections, unseen = halves(corrections, seed=1)
    # Any query that returns nothing would match a gold query that returns nothing.
    answerable = [row for row in unseen if row["gold_rows"]]
    questions = random.Random(0).sample(answerable, 60)
    gold = {row["id"]: row["gold_sql"] for row in answerable}

    tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    columns = {table: [row[1] for row in database.execute(f"PRAGMA table_info({table})")] for table in tables}
    schema = "\n".join(f"{table}({', '.join(names)})".lower() for table, names in columns.items())
    with tempfile.TemporaryDirectory() as folder:
        loop = Loop(
            model=model_for(flags, reply_tokens=100),
            actor=Agent(f"Answer with one SQLite query. Tables:\n{schema}"),
            evaluator=SqlResult(file, lambda task: gold[task.key]),
            budget=Budget(attempts=1),
            memory=Memory(tokens=LESSON_TOKENS),
            store=Path(folder, "store.db"),
        )
        for row in corrections:
            with loop.track(row["question"], ref=row["id"]):
                pass
            loop.feedback(
                row["id"], Verdict(False), correction=as_a_person_writes_it(row["gold_sql"], database)
            )
        # The gate gets questions that are not scored, and tries all the examples as one batch.
        spare = [Task(row["question"], key=row["id"]) for row in answerable if row not in questions]
        spare = random.Random(0).sample(spare, min(len(spare), 30))
        trials = Trials(spare, concurrency=flags.concurrency, batch=len(corrections))
        learning = Learning(adopt=flags.adopt, rules=False)
        learned = loop.learn(learning, trials=trials)
        gated = learned.gated
        if flags.planted:
            planted = Draft("rule", MISLEADING, always=True, drawn_from="planted")
            store_of(loop).lessons.add(planted, status="candidate", author="benchmark")
            gated += loop.learn(learning, trials=dataclasses.replace(trials, pairs=8)).gated
        for item in gated:
            print(f"gate: {len(item.lessons)} from {item.lessons[0].drawn_from}: {item.evidence.summary}")
        tasks = [Task(row["question"], key=row["id"]) for row in questions[: flags.questions]]
        comparison = loop.compare(Trials(tasks, concurrency=flags.concurrency), strategies=["retry+lessons"])
    print(f"{len(corrections)} corrections gave {len(learned.candidates)} examples.")
    for row in comparison.strategies:
        label = "with corrections" if row.paired else "no lessons"
        print(
            f"{label:17} {score(row.passed, row.n):24} {row.unknown} unknown, "
            f"{row.mean_tokens:.0f} tokens {row.paired or ''}"
        )


if __name__ == "__main__":
    main()
