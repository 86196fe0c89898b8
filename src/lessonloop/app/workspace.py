""" "Fix this repository until the tests pass": attempts in a git worktree, and a patch as the result."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lessonloop.app.command_actor import CommandActor
from lessonloop.clients.workspace import PROTECTED, Worktree, check_scripts
from lessonloop.clients.workspace_tools import file_tools
from lessonloop.core.errors import SetupError
from lessonloop.core.evaluation import Context
from lessonloop.core.run import Run
from lessonloop.core.task import Task
from lessonloop.core.threads import in_thread
from lessonloop.core.verdict import Verdict
from lessonloop.evaluators import Command
from lessonloop.evaluators.tally import tally
from lessonloop.running.agent import Agent
from lessonloop.running.attempt import Attempt, work_of
from lessonloop.running.protection import tampered
from lessonloop.running.work import Judging

_INSTRUCTIONS = "You work in a repository, through the tools. Change the code, and leave the tests alone."


class Workspace:
    """The actor and the evaluator of one run at a time.

    Patches are kept in files beside the worktree until the run ends, because the log's copies are masked.
    """

    needs_model = False

    def __init__(
        self,
        repository: Path,
        check: str,
        *,
        command: str | None = None,
        protect: Sequence[str] = (),
        unprotect: Sequence[str] = (),
        check_seconds: float = 600,
    ) -> None:
        if not repository.is_dir():
            raise SetupError(f"The workspace {repository} is not a folder.")
        Command(check, seconds=check_seconds)  # refuses a bad one before any work is done
        self._repository = repository
        self._check = check
        self._check_seconds = check_seconds
        self._protect = [*PROTECTED, *check_scripts(check, repository), *protect]
        self._unprotect = unprotect
        self._key = Worktree(repository, repository).key
        self._run = ""
        self.inner = CommandActor(command, cwd=self._path) if command else Agent(_INSTRUCTIONS)
        self.tools = [] if command else file_tools(self._path)

    def task(self, text: str) -> Task:
        """Reflections on one repository and commit do not reach another."""
        return Task(text, key=f"{Task(text).key}:{self._key}")

    async def __call__(self, attempt: Attempt) -> str:
        work = work_of(attempt)
        if not work.session.record.task_of().key.endswith(self._key):  # type: ignore[union-attr]
            raise SetupError("This run was started in another repository, or at another commit.")
        resumed = bool(work.record.steps) and self._folder(attempt.run_id).exists()
        await in_thread(self._open, attempt.run_id)
        if not resumed:
            if any(step.body.type == "call_started" for step in work.record.steps):
                raise SetupError("The worktree of this run is gone, with the changes made in it. Start anew.")
            await self._go_on_from_the_best(attempt)
        await self.inner(attempt)
        patch = await in_thread(self._tree.patch)
        self._patch_file(attempt.number).write_bytes(patch.encode())
        return patch

    async def evaluate(self, task: Task, output: object, context: Context) -> Verdict:
        assert isinstance(context, Judging)
        await in_thread(self._open, context.run_id)
        await in_thread(self._tree.restore, str(output))
        if paths := await in_thread(self._tampered):
            self._patch_file(context.number).with_suffix(".tampered").touch()
            return tampered(paths)
        verdict = await self._run_check(task, context)
        if paths := await in_thread(self._tampered, edits_only=True):
            self._patch_file(context.number).with_suffix(".tampered").touch()
            return tampered(paths)
        return verdict

    def finish(self, run: Run) -> bytes | None:
        """The best attempt's patch. Unless the run can be resumed, its worktree is removed."""
        self._run = run.id
        best = next((item for item in run.attempts if item.verdict is run.verdict), None)
        file = self._patch_file(best.number) if best else None
        usable = file and file.exists() and not file.with_suffix(".tampered").exists()
        patch = file.read_bytes() if file and usable else None
        if run.status != "waiting":
            self._tree_for(run.id).close()
            shutil.rmtree(self._folder(run.id), ignore_errors=True)
        return patch

    async def _go_on_from_the_best(self, attempt: Attempt) -> None:
        """The starting point competes too, so an attempt that broke the build is not built on."""
        scores = {
            item.number: item.verdict.score or 0.0
            for item in attempt.earlier
            if item.verdict
            and self._patch_file(item.number).exists()
            and not self._patch_file(item.number).with_suffix(".tampered").exists()
        }
        patch = ""
        if scores:
            number = max(scores, key=lambda number: (scores[number], number))
            if scores[number] >= await self._starting_score(attempt):
                patch = self._patch_file(number).read_bytes().decode()
        await in_thread(self._tree.restore, patch)

    async def _starting_score(self, attempt: Attempt) -> float:
        file = self._folder(self._run) / "starting-score"
        if not file.exists():
            await in_thread(self._tree.restore, "")
            verdict = await self._run_check(attempt.task, Judging(work_of(attempt), "judge"))
            file.write_text(str(verdict.score or 0.0))
        return float(file.read_text() or 0)

    async def _run_check(self, task: Task, context: Context) -> Verdict:
        patch = await in_thread(self._tree.patch)
        verdict = await Command(self._check, self._path(), self._check_seconds).evaluate(task, patch, context)
        counted = tally(verdict.feedback)
        if verdict.passed is False and counted and counted[1]:
            return Verdict(False, min(counted[0] / counted[1], 0.999), verdict.feedback)
        return verdict

    def _tampered(self, edits_only: bool = False) -> list[str]:
        """A check may leave new files among the tests, but code that it runs must not edit them."""
        paths = set(self._tree.changed(self._protect)) - set(self._tree.changed(self._unprotect))
        if edits_only:
            paths &= set(self._tree.base_files())
        return sorted(paths)

    def _open(self, run: str) -> None:
        if self._run != run:
            self._folder(run).mkdir(mode=0o700, exist_ok=True)
            self._tree = self._tree_for(run)
            self._tree.open()
            self._run = run

    def _tree_for(self, run: str) -> Worktree:
        return Worktree(self._repository, self._folder(run) / "tree")

    def _path(self) -> Path:
        return self._tree.path

    def _patch_file(self, attempt: int) -> Path:
        return self._folder(self._run) / f"{attempt}.patch"

    @staticmethod
    def _folder(run: str) -> Path:
        # Outside the repository, or test runners would find the user's settings in a parent folder.
        return Path(tempfile.gettempdir(), f"lessonloop-{run}")
