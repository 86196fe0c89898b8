"""Recall over 10,000 lessons, beside Mem0's local default and LangGraph's in-memory store.

pip install ".[vectors]" mem0ai==2.2.1 langchain==1.7.1 langgraph==1.3.6
python -m benchmarks.peer_recall --data FOLDER

All three get the same MiniLM vectors, made beforehand. The task is that of `recall_quality.py`, with
its 204 reflections among sentences from the other data sets.
"""

import argparse
import gzip
import json
import os
import random
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median

from benchmarks.recall_quality import TOP, Remembering, read
from lessonloop import Loop, Memory
from lessonloop.app.loop import store_of
from lessonloop.core.lesson import Draft
from lessonloop.search import Recall

Search = Callable[[str], list[str]]


def others(data: Path) -> list[str]:
    texts = [
        row["text"] for name in ("alfworld", "humaneval") for row in read(data / f"reflections/{name}.jsonl")
    ]
    texts += [row["question"] for file in sorted(data.glob("sql/*.jsonl")) for row in read(file)]
    texts += [f"{row['question']} {row['answer']}" for row in read(data / "gsm8k/test_300.jsonl")]
    for line in gzip.decompress((data / "tau_bench/gpt-4o-airline.jsonl.gz").read_bytes()).splitlines():
        texts += [it["content"] or "" for it in json.loads(line)["traj"] if it["role"] != "tool"]
    sentences = (it.strip() for text in texts for it in re.split(r"(?<=[.?!])\s|\n", text))
    unique = {" ".join(re.findall(r"\w+", it.lower())): it for it in sentences if len(it.split()) > 3}
    return random.Random(0).sample(sorted(unique.values()), len(unique))


def lessonloop(texts: list[str], embedder: Remembering, folder: Path) -> Search:
    loop = Loop(store=folder / "store.db", memory=Memory(embedder="none"))
    store = store_of(loop)
    store.lessons.add_many([Draft("rule", text) for text in texts], status="active", author="benchmark")
    store.search = Recall(store.lessons, embedder)
    return lambda task: [lesson.text for lesson in loop.recall(task)]


def mem0(texts: list[str], embedder: Remembering, folder: Path) -> Search:
    os.environ.update(MEM0_TELEMETRY="false", MEM0_DIR=str(folder))
    from langchain_core.embeddings import Embeddings
    from mem0 import Memory

    class Shared(Embeddings):
        embed_documents = staticmethod(embedder.embed)

        def embed_query(self, text: str) -> list[float]:
            return embedder.embed([text])[0]

    memory = Memory.from_config(
        {
            "embedder": {"provider": "langchain", "config": {"model": Shared()}},
            "vector_store": {"config": {"path": str(folder / "qdrant"), "embedding_model_dims": 384}},
            "llm": {"config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9"}},
            "history_db_path": ":memory:",
        }
    )
    memory.add([{"role": "user", "content": text} for text in texts], agent_id="a", infer=False)
    return lambda task: [
        it["memory"] for it in memory.search(task, filters={"agent_id": "a"}, top_k=8)["results"]
    ]


def langgraph(texts: list[str], embedder: Remembering, folder: Path) -> Search:
    from langgraph.store.memory import InMemoryStore

    store = InMemoryStore(index={"dims": 384, "embed": embedder.embed, "fields": ["text"]})
    for number, text in enumerate(texts):
        store.put(("a",), str(number), {"text": text})
    return lambda task: [it.value["text"] for it in store.search(("a",), query=task, limit=8)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--lessons", type=int, default=10_000)
    flags = parser.parse_args()
    os.environ["LANGSMITH_TRACING"] = "false"
    own = defaultdict(set)
    for row in sorted(read(flags.data / "reflections/hotpotqa.jsonl"), key=lambda row: row["task_id"]):
        own[row["question"]].add(row["text"].strip())
    texts = [*sorted(set().union(*own.values())), *others(flags.data)][: flags.lessons]
    questions, embedder = list(own)[1::2], Remembering()  # the half that chose no setting
    print(f"Embedding {len(texts)} lessons, for {len(questions)} questions.", flush=True)
    embedder.embed([*texts, *questions])
    with tempfile.TemporaryDirectory() as folder:
        searches = {it.__name__: it(texts, embedder, Path(folder)) for it in (lessonloop, mem0, langgraph)}
        took, hits = defaultdict(list), defaultdict(dict)
        for search in searches.values():
            search("A first search, which loads what it needs")
        # Each question is asked once, so that nothing is served from a cache of its own words.
        for question in questions:
            for name, search in searches.items():
                began = time.perf_counter()
                found = search(question)
                took[name].append(time.perf_counter() - began)
                hits[name][question] = [text in own[question] for text in found[:TOP]]
    for name, found in hits.items():
        print(
            f"{name:10} {1000 * median(took[name]):7.2f} ms,",
            f"{median(took[name]) / median(took['lessonloop']):5.1f} times lessonloop's;",
            f"recall@{TOP} {fmean(sum(row) / len(own[it]) for it, row in found.items()):.3f},",
            f"MRR {fmean(1 / (row.index(True) + 1) if any(row) else 0 for row in found.values()):.3f},",
            f"precision {sum(map(sum, found.values())) / sum(map(len, found.values())):.3f}",
        )


if __name__ == "__main__":
    main()
