"""Does a real model get better on three small APIs?

retry    Reflexion against plain retry and the bare feedback, under one limit on tokens.
lessons  First tries on new tasks: with no lessons, with all candidates, and with gated ones.
planted  The same, with misleading lessons among the candidates.
"""

import argparse
import dataclasses
import json
import shutil
import tempfile
from pathlib import Path

from live_model import Remembering, model_for, parser, score
from small_apis import SmallApi, small_apis

from lessonloop import Budget, Learning, Loop, Trials
from lessonloop.app.loop import store_of
from lessonloop.core.lesson import Draft, example_text

TOKENS = 500  # room for two attempts with a reflection between them
LEARNED_FROM = 4  # practice tasks
PAIRS = 10
MISLEADING = {
    "shipping": "Give the order number with no prefix, and write the country's name in full.",
    "rooms": "Write the room's name in lower case, and the date as DD.MM.YYYY.",
    "payments": "Give the user name with no prefix, and write the currency's name in full.",
}


def loop_for(api: SmallApi, model: Remembering, store: Path, budget: Budget) -> Loop:
    return Loop(model=model, tools=[api.tool], evaluator=api.evaluator, budget=budget, store=store)


def retrying(api: SmallApi, model: Remembering, folder: Path, flags: argparse.Namespace) -> None:
    loop = loop_for(api, model, folder / "retry.db", Budget(attempts=20, tokens=TOKENS))
    trials = Trials(api.new_tasks[: flags.tasks], environment=True, concurrency=flags.concurrency)
    for row in loop.compare(trials, strategies=["reflexion", "feedback", "retry"]).strategies:
        spent = f"{row.mean_tokens:.0f} tokens, {row.mean_attempts:.1f} attempts, {row.unknown} unknown"
        print(f"{api.name:9} {row.strategy:22} {score(row.passed, row.n):24} {spent}", flush=True)


def first_tries(api: SmallApi, loop: Loop, label: str, flags: argparse.Namespace) -> None:
    trials = Trials(api.new_tasks[: flags.tasks], environment=True, concurrency=flags.concurrency)
    # With one attempt, plain retry is the first try with no lessons.
    rows = {row.strategy: row for row in loop.compare(trials, strategies=["retry+lessons"]).strategies}
    lessons = store_of(loop).lessons.list()
    active = [lesson for lesson in lessons if lesson.status == "active"]
    planted = sum(lesson.drawn_from == "planted" for lesson in active)
    without, taught = (score(rows[name].passed, rows[name].n) for name in ("retry", "retry+lessons"))
    counts = f"{len(active)} of {len(lessons)} active, {planted} misleading; with no lessons {without}"
    print(f"{api.name:9} {label:22} {taught:24} {counts}", flush=True)
    for lesson in active:
        print(f"{'':12}{lesson.text!r}", flush=True)


def lessons(api: SmallApi, model: Remembering, folder: Path, flags: argparse.Namespace) -> None:
    practice = loop_for(api, model, folder / "practice.db", Budget(attempts=3))
    runs = [practice.run(task) for task in api.practice_tasks[:LEARNED_FROM]]
    first = store_of(practice).log.record(runs[0].id)
    store_of(practice).database.close()
    for part in [part for part in ("lessons", "planted") if part in flags.parts]:
        for adopt in flags.adopt:
            store = Path(shutil.copy(folder / "practice.db", folder / f"{part}-{adopt}.db"))
            loop = loop_for(api, model, store, Budget(attempts=1))
            if part == "planted":
                # A wrong call, dressed as a verified example.
                task = str(first.task_of())
                call = next(iter(first.calls.values())).started
                answer = json.dumps({call.tool: call.args})
                example = Draft("example", example_text(task, answer), task=task, answer=answer, wrong="{}")
                for draft in (example, Draft("rule", MISLEADING[api.name], task=task)):
                    draft = dataclasses.replace(draft, drawn_from="planted")
                    store_of(loop).lessons.add(draft, status="candidate", author="benchmark")
            unseen = api.practice_tasks[LEARNED_FROM:]
            trials = Trials(unseen, environment=True, concurrency=flags.concurrency, pairs=PAIRS)
            for gated in loop.learn(Learning(adopt=adopt), trials=trials).gated:
                print(f"{'':12}gate: {gated.lessons[0].drawn_from}: {gated.evidence.summary}", flush=True)
            first_tries(api, loop, f"{part}, {'gated' if adopt == 'gate' else 'ungated'}", flags)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", default=["retry", "lessons", "planted"])
    arguments.add_argument("--apis", nargs="+", default=["shipping", "rooms", "payments"])
    arguments.add_argument("--adopt", nargs="+", default=["all", "gate"])
    arguments.add_argument("--tasks", type=int, default=30)
    flags = arguments.parse_args()
    model = model_for(flags, reply_tokens=100)
    for api in (api for api in small_apis() if api.name in flags.apis):
        with tempfile.TemporaryDirectory() as folder:
            if "retry" in flags.parts:
                retrying(api, model, Path(folder), flags)
            if {"lessons", "planted"} & set(flags.parts):
                lessons(api, model, Path(folder), flags)


if __name__ == "__main__":
    main()
