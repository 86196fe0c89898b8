"""Public data sets as tasks, each with the signal that the loop sees and the check that scores it."""

import contextlib
import doctest
import gzip
import json
import re
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lessonloop import Agent, Refine, Task, Verdict
from lessonloop.core.replies import code_in
from lessonloop.evaluators import Normalised, PythonTests, SqlResult

SPIDER = ("world_1", "concert_singer", "pets_1")
_LISTED = 6  # concepts in a row, as they were given, which is a list and no sentence
_CODE = Agent("Write the Python function. Reply with the code alone, with no docstring and no comments.")


@dataclass(frozen=True)
class Suite:
    """`tokens` is each task's ceiling under every strategy: room for about three plain attempts."""

    tasks: list[Task]
    actor: Any
    seen: Any
    tokens: int
    reply_tokens: int
    hidden: Any = None  # None where the data has nothing but what `seen` uses
    tools: Sequence[Any] = ()
    refine: Refine = field(default_factory=Refine)
    groups: dict[str, str] = field(default_factory=dict)  # tasks of one group stay in one split


def _rows(file: Path) -> list[dict]:
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    return [json.loads(line) for line in data.splitlines()]


def _tests(by_key: dict[str, Any]) -> PythonTests:
    return PythonTests(lambda task: by_key[task.key])


def docstring_tests(prompt: str) -> list[str]:
    """The `>>>` examples, as asserts. None of them if one cannot be read."""
    try:
        examples = doctest.DocTestParser().get_examples(re.sub(r'"""|\'\'\'', "", prompt))
        tests = [
            f"assert {it.source.strip()}" + (f" == {it.want.strip()}" if it.want.strip() else "")
            for it in examples
        ]
        compile("\n".join(tests), "examples", "exec")
    except (ValueError, SyntaxError):
        return []
    return tests if all("==" in test for test in tests) else []


def humaneval(data: Path) -> Suite:
    rows = [it for it in _rows(data / "humaneval/HumanEval.jsonl.gz") if docstring_tests(it["prompt"])]
    rows = [it for it in rows if it["prompt"].count("def ") == 1]  # the model would have to copy the others
    typing = "from typing import *"
    return Suite(
        [Task(it["prompt"].strip(), key=it["task_id"]) for it in rows],
        Agent(f"{_CODE.instructions} Include its imports."),
        _tests({it["task_id"]: [typing, *docstring_tests(it["prompt"])] for it in rows}),
        tokens=1100,
        reply_tokens=300,
        hidden=_tests({it["task_id"]: [it["test"], f"check({it['entry_point']})"] for it in rows}),
    )


def mbpp(data: Path) -> Suite:
    rows = {str(it["task_id"]): it for it in json.loads((data / "mbpp/sanitized-mbpp.json").read_text())}
    return Suite(
        [Task(f"{it['prompt']}\n{it['test_list'][0]}", key=key) for key, it in rows.items()],
        _CODE,
        _tests({key: [*it["test_imports"], it["test_list"][0]] for key, it in rows.items()}),
        tokens=750,
        reply_tokens=200,
        hidden=_tests({key: [*it["test_imports"], *it["test_list"]] for key, it in rows.items()}),
    )


def hotpotqa(data: Path) -> Suite:
    rows = {it["id"]: it for it in _rows(data / "hotpotqa/distractor_100.jsonl")}

    def text(row: dict) -> str:
        sentences = {it["title"]: it["sentences"] for it in row["context"]}
        facts = [(it["title"], sentences[it["title"]][it["sent_id"] :][:1]) for it in row["supporting_facts"]]
        lines = [f"{title}: {found[0].strip()}" for title, found in facts if found]
        return "\n".join([*lines, f"Question: {row['question']}"])

    return Suite(
        [Task(text(row), key=key) for key, row in rows.items()],
        Agent(
            "Answer the question from the facts. Reply with the answer alone, in as few words as possible."
        ),
        Normalised(lambda task: rows[task.key]["answer"]),
        tokens=800,
        reply_tokens=60,
    )


def gsm8k(data: Path) -> Suite:
    rows = {str(it["id"]): it for it in _rows(data / "gsm8k/test_300.jsonl")}

    def last_number(task: Task, output: str) -> Verdict:
        numbers = re.findall(r"-?\d+(?:\.\d+)?", output.replace(",", ""))
        is_right = bool(numbers) and float(numbers[-1]) == float(rows[task.key]["final_answer"])
        return Verdict(is_right, feedback="" if is_right else "The final number is wrong.")

    return Suite(
        [Task(it["question"], key=key) for key, it in rows.items()],
        Agent("Solve the problem in a few short steps. End with the final number."),
        last_number,
        tokens=800,
        reply_tokens=260,
    )


def coverage(task: Task, output: str) -> Verdict:
    """The share of the concepts that are used, in any regular inflection. Copying the list scores nothing."""
    concepts, words = task.text.partition(": ")[2].split(", "), re.findall(r"[a-z]+", output.lower())

    def is_form(word: str, concept: str) -> bool:
        stems = (concept, concept + concept[-1], concept.removesuffix("e"), concept.removesuffix("y") + "i")
        return word == concept or any(word == it + end for it in stems for end in ("s", "es", "ed", "ing"))

    marks = "".join("x" if word in concepts else " " for word in words if word not in ("and", "or"))
    if "x" * _LISTED in marks:
        return Verdict(False, 0.0, "That is a list. Write a sentence.")
    missing = [it for it in concepts if not any(is_form(word, it) for word in words)]
    feedback = f"These words are missing: {', '.join(missing)}." if missing else ""
    return Verdict(not missing, 1 - len(missing) / len(concepts), feedback)


def commongen(data: Path) -> Suite:
    rows = _rows(data / "commongen_hard/commongen_hard.jsonl")
    return Suite(
        [Task(f"Write one sentence that uses all these words: {', '.join(it['concepts'])}") for it in rows],
        Agent(),
        coverage,
        tokens=650,
        reply_tokens=200,
        refine=Refine(output=coverage, rounds=10),
    )


def _read_only(file: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True))


def spider(data: Path, name: str) -> Suite:
    file = data / "sql" / f"{name}.sqlite"
    # Any query that returns nothing would match a gold query that returns nothing.
    rows = {it["id"]: it for it in _rows(file.with_suffix(".jsonl")) if it["gold_rows"]}
    with _read_only(file) as database:
        tables = database.execute(
            "SELECT t.name || '(' || group_concat(c.name, ', ') || ')' FROM sqlite_master t,"
            " pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'"
            " GROUP BY t.name"
        ).fetchall()

    def gives_rows(task: Task, output: str) -> Verdict:
        with _read_only(file) as database:
            database.set_progress_handler(lambda: True, 200_000_000)
            try:
                found = database.execute(code_in(output, "sql")).fetchone()
            except sqlite3.Error as error:
                return Verdict(False, feedback=f"The query failed: {error}")
        return Verdict(found is not None, feedback="" if found else "The query returned no rows.")

    return Suite(
        [Task(it["question"], key=key) for key, it in rows.items()],
        Agent(
            "\n".join(["Answer with one SQLite query, and nothing else. Tables:", *(it for (it,) in tables)])
        ),
        gives_rows,
        tokens=750,
        reply_tokens=130,
        hidden=SqlResult(file, lambda task: rows[task.key]["gold_sql"]),
        groups={key: it["template_id"] for key, it in rows.items()},
    )


SUITES: dict[str, Callable[[Path], Suite]] = {
    "humaneval": humaneval,
    "mbpp": mbpp,
    "hotpotqa": hotpotqa,
    "gsm8k": gsm8k,
    "commongen": commongen,
    **{name: lambda data, name=name: spider(data, name) for name in SPIDER},
}
