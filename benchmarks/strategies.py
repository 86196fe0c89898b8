"""Which strategy should be the default? Public tasks through `eval`, each under one ceiling on tokens.

More `--tasks` extend the same seeded order, so a longer run builds on the replies of a shorter one.
TextWorld needs `pip install textworld`.
"""

import argparse
import asyncio
import random
import tempfile
from pathlib import Path
from statistics import fmean

from live_model import model_for, parser, score
from public_tasks import SPIDER, SUITES, Suite

from lessonloop import Budget, Loop, Task, Trials
from lessonloop.app.compare import compare
from lessonloop.app.loop import setup_of, store_of
from lessonloop.core.evaluation import evaluate_or_unknown
from lessonloop.core.run import run_from
from lessonloop.learning.proportions import sign_test

QUEST_MOVES = {"textworld": 3, "textworld_short": 2}
TASKS = {"humaneval": 12, "mbpp": 16, "hotpotqa": 24, "gsm8k": 10, "commongen": 12}
TASKS |= dict.fromkeys(SPIDER, 10) | {"textworld": 10, "textworld_short": 24}


def split(suite: Suite, develop: bool) -> list[Task]:
    """A tenth of the tasks is for developing prompts, and the rest for the report."""
    groups = sorted({suite.groups.get(task.key, task.key) for task in suite.tasks})
    kept = set(random.Random(0).sample(groups, max(1, len(groups) // 10)))
    tasks = [task for task in suite.tasks if (suite.groups.get(task.key, task.key) in kept) == develop]
    return random.Random(0).sample(tasks, len(tasks))


def tasks_of(name: str, flags: argparse.Namespace) -> tuple[Suite, list[Task]]:
    count = flags.tasks or TASKS[name]
    if name in QUEST_MOVES:
        import text_games

        first = 1 if flags.develop else 1000
        suite = text_games.suite(range(first, first + count), QUEST_MOVES[name], flags.out / "games")
        return suite, suite.tasks
    suite = SUITES[name](flags.data)
    return suite, split(suite, flags.develop)[:count]


async def measure(name: str, flags: argparse.Namespace, folder: Path) -> None:
    suite, tasks = tasks_of(name, flags)
    loop = Loop(
        model=model_for(flags, suite.reply_tokens),
        actor=suite.actor,
        tools=suite.tools,
        evaluator=suite.seen,
        refine=suite.refine,
        budget=Budget(attempts=20, tokens=int(suite.tokens * flags.room), metered=True),
        store=folder / f"{name}.db",
    )
    names = ["one-shot", "retry", "feedback", "reflexion", *["refine"] * bool(suite.refine.output)]
    trials = Trials(tasks, environment=True, concurrency=3 * flags.concurrency)
    _, results = await compare(store_of(loop), setup_of(loop), trials, names, fresh=False)

    scores: dict[str, dict[str, float]] = {it: {} for it in names}
    by_key = {task.key: task for task in tasks}
    for result in results:
        run = run_from(store_of(loop).log.record(result.run))
        verdict = run.verdict
        if suite.hidden and run.output is not None:
            verdict = await evaluate_or_unknown(suite.hidden, by_key[result.task], run.output, None)
        partly = verdict.score if verdict and suite.refine.output else None
        scores[result.strategy][result.task] = partly or float(bool(verdict and verdict.passed))
        if flags.develop and result.strategy != "one-shot":
            print(f"## {result.strategy}", *run.attempts, run.stop_reason, sep="\n")
    for strategy, own in scores.items():
        mine = [it for it in results if it.strategy == strategy]
        wins = sum(value > scores["retry"][key] for key, value in own.items())
        losses = sum(value < scores["retry"][key] for key, value in own.items())
        print(
            f"{name:14} {strategy:9} {score(sum(it == 1 for it in own.values()), len(own)):22}"
            f" mean score {fmean(own.values()):.2f}, {sum(bool(it.passed) for it in mine)} passed the signal,"
            f" {sum(it.passed is None for it in mine)} unknown, {fmean(it.tokens for it in mine):.0f} tokens,"
            f" {fmean(it.attempts for it in mine):.1f} attempts;"
            f" against plain retry +{wins} -{losses}, p {sign_test(wins, losses):.3f}",
            flush=True,
        )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    arguments.add_argument("--suites", nargs="+", choices=TASKS, default=list(TASKS))
    arguments.add_argument("--tasks", type=int, help="of each suite")
    arguments.add_argument("--room", type=float, default=1, help="times the ceiling, for a wordier model")
    arguments.add_argument("--develop", action="store_true", help="use the other split, and show attempts")
    arguments.set_defaults(concurrency=8)
    flags = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in flags.suites:
            asyncio.run(measure(name, flags, Path(folder)))


if __name__ == "__main__":
    main()
