"""How well search finds a HotpotQA question's reflections from the question alone.

Every reflection is stored as a rule, without its question. Half of the questions choose the
settings, and the other half are reported. GSM8K problems, split likewise, stand for tasks that
no lesson is about.

    python benchmarks/recall_quality.py --data FOLDER
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from lessonloop.core.lesson import Draft
from lessonloop.core.task import Scope
from lessonloop.search import MiniLM, Ranking, Recall
from lessonloop.search.recall import Mode
from lessonloop.store.database import Database
from lessonloop.store.lessons import LessonStore

TOP = 5
UNRELATED_TASKS = 120
MOST_FALSE_ALARMS = 0.05
FLOORS = [step / 20 for step in range(2, 13)]
WEIGHTS = [step / 10 for step in range(1, 10)]
MODES: tuple[Mode, ...] = ("keyword", "vector", "joined")


class Remembering:
    """Embeds each text once, however many settings are tried."""

    def __init__(self) -> None:
        self._model = MiniLM()
        self._known: dict[str, Sequence[float]] = {}
        self.name = self._model.name

    def embed(self, texts: Sequence[str]) -> list[Sequence[float]]:
        new = [text for text in texts if text not in self._known]
        self._known.update(zip(new, self._model.embed(new), strict=True))
        return [self._known[text] for text in texts]


class Bench:
    def __init__(self, reflections: list[dict[str, Any]]) -> None:
        self.store = LessonStore(Database(":memory:"))
        self.embedder = Remembering()
        self.own: dict[str, set[str]] = defaultdict(set)
        for row in sorted(reflections, key=lambda row: row["task_id"]):
            lesson, _ = self.store.add(Draft("rule", row["text"]), status="active", author="benchmark")
            self.own[row["question"]].add(lesson.id)

    def found(self, tasks: list[str], ranking: Ranking, mode: Mode) -> list[list[str]]:
        recall = Recall(self.store, self.embedder, ranking)
        return [
            [lesson.id for lesson in recall.search(task, Scope(), limit=TOP, mode=mode)] for task in tasks
        ]

    def quality(self, questions: list[str], ranking: Ranking, mode: Mode) -> dict[str, float]:
        found = self.found(questions, ranking, mode)
        hits = [
            [id in self.own[question] for id in ids] for question, ids in zip(questions, found, strict=True)
        ]
        return {
            "recall": fmean(sum(row) / len(self.own[q]) for q, row in zip(questions, hits, strict=True)),
            "mrr": fmean(1 / (row.index(True) + 1) if any(row) else 0 for row in hits),
            "precision": sum(map(sum, hits)) / max(1, sum(map(len, hits))),
        }

    def false_alarms(self, tasks: list[str], ranking: Ranking, mode: Mode) -> float:
        return fmean(bool(ids) for ids in self.found(tasks, ranking, mode))

    def tune(self, questions: list[str], unrelated: list[str]) -> Ranking:
        """The lowest floors that keep unrelated tasks quiet, then the weight that ranks best."""

        def lowest(mode: Mode) -> float:
            return next(
                floor
                for floor in FLOORS
                if self.false_alarms(unrelated, Ranking(0.5, floor, floor), mode) <= MOST_FALSE_ALARMS
            )

        def merit(ranking: Ranking) -> tuple[float, float]:
            quality = self.quality(questions, ranking, "joined")
            return quality["recall"] + quality["mrr"], -abs(ranking.vector_weight - 0.5)

        floors = Ranking(vector_floor=lowest("vector"), keyword_floor=lowest("keyword"))
        return max((replace(floors, vector_weight=weight) for weight in WEIGHTS), key=merit)


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds reflections/ and gsm8k/")
    parser.add_argument(
        "--tune", action="store_true", help="choose settings, and leave the other half unseen"
    )
    options = parser.parse_args()
    bench = Bench(read(options.data / "reflections" / "hotpotqa.jsonl"))
    problems = [row for path in sorted(options.data.glob("gsm8k/*.jsonl")) for row in read(path)]
    if not problems:
        parser.error(f"{options.data / 'gsm8k'} holds no problems in a .jsonl file.")
    half = slice(0 if options.tune else 1, None, 2)
    questions = list(bench.own)[half]
    unrelated = [row["question"] for row in problems[:UNRELATED_TASKS]][half]
    ranking = bench.tune(questions, unrelated) if options.tune else Ranking()
    print(f"{'Tuning' if options.tune else 'Held-out'} half, {ranking}")
    print(f"{len(bench.store.list())} lessons, {len(questions)} questions, {len(unrelated)} unrelated tasks")
    print(f"mode     recall@{TOP}  MRR@{TOP}  precision  unrelated tasks given a lesson")
    for mode in MODES:
        recall, mrr, precision = bench.quality(questions, ranking, mode).values()
        alarms = bench.false_alarms(unrelated, ranking, mode)
        print(f"{mode:8} {recall:8.3f} {mrr:6.3f} {precision:10.3f} {alarms:6.3f}")


if __name__ == "__main__":
    main()
