"""Which strategy should be the default? Public tasks through `eval`, each under one ceiling on tokens.

More `--tasks` extend the same seeded order, so a longer run builds on the replies of a shorter one.
TextWorld needs `pip install textworld`.
"""

import argparse
import asyncio
import random
import tempfile
from pathlib import Path

from benchmarks.live_model import model_for
from benchmarks.public_tasks import SPIDER, SUITES, Suite
from benchmarks.scoring import budget_for, parser, report, scored
from lessonloop import Loop, Task

_LOST = "The quest was not completed."
# The moves of a quest, and the feedback on a loss.
GAMES = {"textworld": (3, _LOST), "textworld_short": (2, _LOST), "textworld_silent": (2, "")}
TASKS = {"humaneval": 12, "mbpp": 16, "hotpotqa": 24, "gsm8k": 10, "commongen": 12}
TASKS |= dict.fromkeys(SPIDER, 10) | dict.fromkeys(GAMES, 24) | {"textworld": 10}


def split(suite: Suite, develop: bool) -> list[Task]:
    """A tenth of the tasks is for developing prompts, and the rest for the report."""
    groups = sorted({suite.groups.get(task.key, task.key) for task in suite.tasks})
    kept = set(random.Random(0).sample(groups, max(1, len(groups) // 10)))
    tasks = [task for task in suite.tasks if (suite.groups.get(task.key, task.key) in kept) == develop]
    return random.Random(0).sample(tasks, len(tasks))


def tasks_of(name: str, flags: argparse.Namespace) -> tuple[Suite, list[Task]]:
    count = flags.tasks or TASKS[name]
    if name in GAMES:
        from benchmarks import text_games

        first = 1 if flags.develop else 1000
        suite = text_games.suite(range(first, first + count), *GAMES[name], flags.out / "games")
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
        budget=budget_for(suite, flags),
        store=folder / f"{name}.db",
    )
    names = ["one-shot", "retry", "feedback", "reflexion", *["refine"] * bool(suite.refine.output)]
    results = await scored(loop, suite, tasks, names, 3 * flags.concurrency)
    for result in results if flags.develop else ():
        print(f"## {result.strategy}", *result.run.attempts, result.run.stop_reason, sep="\n")
    report(name, results)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--suites", nargs="+", choices=TASKS, default=list(TASKS))
    arguments.add_argument("--tasks", type=int, help="of each suite")
    arguments.add_argument("--develop", action="store_true", help="use the other split, and show attempts")
    flags = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in flags.suites:
            asyncio.run(measure(name, flags, Path(folder)))


if __name__ == "__main__":
    main()
