"""What the benchmarks on a real model share: their flags, and a record of replies."""

import argparse
import asyncio
import dataclasses
import json
import logging
import os
from collections import Counter, defaultdict
from pathlib import Path

from lessonloop.core.model import Model, Reply, Request, ToolCall
from lessonloop.core.values import digest, to_json
from lessonloop.learning.comparison import wilson
from lessonloop.models import EmbeddedModel
from lessonloop.models.naming import model_from


class Remembering:
    """Asks the model each question once, and keeps the reply in a file.

    So an interrupted benchmark goes on where it stopped, and strategies share their identical
    first attempts. Every reply is charged in full each time. Sampled requests are told apart by
    how often they have been sent, so retries stay independent.
    """

    def __init__(self, model: Model, file: Path, reply_tokens: int) -> None:
        self._model = model
        self.load, self.count_tokens, self.price = model.load, model.count_tokens, model.price
        self._file = file
        self.reply_tokens = reply_tokens
        self._sent: Counter[str] = Counter()
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._replies = {}
        for line in file.read_text().splitlines() if file.exists() else ():
            if line.endswith("]"):  # a killed process may have left half a line
                self._replies.update([json.loads(line)])

    name = property(lambda self: self._model.name)
    small = property(lambda self: self._model.small)
    context_tokens = property(lambda self: self._model.context_tokens)

    async def complete(self, request: Request) -> Reply:
        key = digest(to_json([self._model.name, request]))
        if request.temperature != 0:
            self._sent[key] += 1
            key += f"-{self._sent[key]}"
        async with self._asking[key]:
            if key not in self._replies:
                self._replies[key] = to_json(await self._model.complete(request))
                with self._file.open("a") as file:
                    file.write("\n" + json.dumps([key, self._replies[key]]))
        reply = Reply(**self._replies[key])
        return dataclasses.replace(reply, calls=tuple(ToolCall(**call) for call in reply.calls))


def parser(description: str) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--model", default="embedded")
    flags.add_argument("--concurrency", type=int, default=4)
    flags.add_argument("--out", type=Path, default=Path("benchmarks/out"), help="remove it to start afresh")
    return flags


def model_for(flags: argparse.Namespace, reply_tokens: int) -> Remembering:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("lessonloop").setLevel(logging.INFO)
    embedded = flags.model == "embedded"
    cleared = ("LESSONLOOP_", "OPENAI_", "ANTHROPIC_") if embedded else ("LESSONLOOP_",)
    for name in [name for name in os.environ if name.startswith(cleared) and name != "LESSONLOOP_CACHE"]:
        del os.environ[name]
    flags.out.mkdir(parents=True, exist_ok=True)
    model = EmbeddedModel(slots=flags.concurrency, seed=0) if embedded else model_from(flags.model)
    return Remembering(model, flags.out / "replies.jsonl", reply_tokens if embedded else 4096)


def score(passed: int, tasks: int) -> str:
    """With its 95% Wilson interval. An unknown result counts as not passed."""
    low, high = wilson(passed, tasks)
    return f"{passed}/{tasks} ({low:.0%} to {high:.0%})"
