"""TextWorld games, generated from seeds: two rooms, and a short quest that the task spells out."""

import contextlib
import contextvars
import re
from pathlib import Path
from typing import Any

import textworld

from benchmarks.public_tasks import Suite
from lessonloop import Attempt, Task, Verdict, tool
from lessonloop.core.errors import CutOff

_SYSTEM = "You play a text game. Reply with the one command that does the next step of the quest."
_INFOS = textworld.EnvInfos(
    admissible_commands=True, objective=True, won=True, lost=True, policy_commands=True
)
_playing: contextvars.ContextVar[Any] = contextvars.ContextVar("game")


def _start(seed: int, moves: int, folder: Path) -> Any:
    file = folder / f"game-{moves}-{seed}.z8"
    if not file.exists():
        options = textworld.GameOptions()
        options.seeds, options.path = seed, str(file)
        options.nb_rooms, options.nb_objects, options.quest_length = 2, 4, moves
        textworld.make(options)
    return textworld.start(str(file), request_infos=_INFOS)


@tool(effect="write")
async def play(command: str) -> str:
    """Make one move. The answer is the first line of the game's."""
    state, _, _ = _playing.get().step(command)
    return next(iter(state.feedback.strip().splitlines()), "").strip("-= ")[:80]


def _choices(game: Any) -> list[str]:
    return [it for it in game.state.admissible_commands if not re.match("exam|inv|look", it)]


def _winnable_quest(seed: int, moves: int, folder: Path) -> Task:
    with contextlib.closing(_start(seed, moves, folder)) as game:
        opening = game.reset()
        for command in opening.policy_commands[: moves + 1]:
            game.step(command if command in _choices(game) else "look")
        if not game.state.won:
            raise SystemExit(f"The game of seed {seed} cannot be won with the commands on offer.")
        return Task(opening.objective, key=str(seed))


def suite(seeds: range, moves: int, failure: str, folder: Path) -> Suite:
    """Quests of `moves` moves. The player is allowed one more. `failure` is the feedback on a loss."""

    async def actor(attempt: Attempt) -> str:
        with contextlib.closing(_start(int(attempt.task.key), moves, folder)) as game:
            _playing.set(game)
            game.reset()
            lines = [attempt.guidance, f"Quest: {attempt.task.text}"]
            for _ in range(moves + 1):
                choices = _choices(game)
                question = "\n".join([*lines, f"Possible commands: {'; '.join(choices)}", "Next command:"])
                try:
                    reply = (await attempt.aask(question.strip(), system=_SYSTEM)).lower()
                except CutOff:
                    reply = ""
                named = [it for it in choices if it.lower() in reply.replace("the ", "")]
                command = max(named, key=len, default="look")
                lines.append(f"Done: {command} ({await attempt.acall('play', command=command)})")
                if game.state.won or game.state.lost:
                    break
            return "won" if game.state.won else "not won"

    def is_won(task: Task, output: str) -> Verdict:
        return Verdict(output == "won", feedback="" if output == "won" else failure)

    tasks = [_winnable_quest(seed, moves, folder) for seed in seeds]
    return Suite(tasks, actor, is_won, tokens=700 * moves, reply_tokens=70, tools=[play])
