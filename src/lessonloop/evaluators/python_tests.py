"""Runs the output as Python against tests, in the sandbox."""

from collections import Counter
from collections.abc import Callable, Sequence

from lessonloop.clients.shell import run_command
from lessonloop.core.errors import Fault, SetupError
from lessonloop.core.evaluation import Context
from lessonloop.core.replies import code_in
from lessonloop.core.task import Task
from lessonloop.core.values import as_text
from lessonloop.core.verdict import Source, Verdict
from lessonloop.evaluators.arguments import for_task
from lessonloop.sandbox import Failure, Limits, Report, Sandbox, Suite, read_suite

_MOST_SHOWN = 5
_WEAKER = "A model wrote these tests, so they are a weaker signal and may be wrong."


class PythonTests:
    """The score is the share of tests passed. With no `tests`, a model writes them from the task.

    `hidden` keeps the tests, and the values they pass and get, out of the feedback. `unsandboxed`
    lets the code run with your own rights where no sandbox works.
    """

    def __init__(
        self,
        tests: str | Sequence[str] | Callable[[Task], str | Sequence[str]] | None = None,
        *,
        hidden: bool = False,
        limits: Limits | None = None,
        unsandboxed: bool = False,
    ) -> None:
        self.needs_model = tests is None
        self._tests = tests
        self._suite = None if tests is None or callable(tests) else _given(tests)
        self._hidden = hidden
        self._sandbox = Sandbox(run_command, limits or Limits(), unsandboxed=unsandboxed)

    async def evaluate(self, task: Task, output: object, context: Context) -> Verdict:
        source: Source = "judge" if self.needs_model else "check"
        try:
            suite = await self._suite_for(task, context)
            report = await self._sandbox.run(code_in(as_text(output), "python"), suite)
        except Fault as fault:
            return Verdict(None, feedback=str(fault), source=source)
        for failure in report.failures:
            if failure.in_setup and (failure.missing_module or self.needs_model):
                why = failure.cause if self._hidden else f"failed: {failure.detail}"
                return Verdict(None, feedback=f"The tests' own set-up {why}.", source=source)
        lines = [f"{report.passed} of {suite.size} tests passed.", *self._reasons(report)]
        if self.needs_model:
            lines.append(_WEAKER)
        return Verdict(not report.failures, report.passed / suite.size, "\n".join(lines), source)

    async def _suite_for(self, task: Task, context: Context) -> Suite:
        if not self.needs_model:
            return self._suite or _given(await for_task(self._tests, task))
        reply = await context.ask_once("write_tests", task=str(task))
        try:
            return read_suite(code_in(reply, "python"), model_written=True)
        except ValueError as error:
            raise Fault(f"The tests that the model wrote cannot be used: {error}.") from error

    def _reasons(self, report: Report) -> list[str]:
        if self._hidden:
            counts = Counter(failure.cause for failure in report.failures if failure.test)
            own = [_reason(failure) for failure in report.failures if not failure.test]
            return own + [f"In {count} of the hidden tests, the code {why}." for why, count in counts.items()]
        # The last is always shown, because it says why the rest did not run.
        shown = [*report.failures[:-1][: _MOST_SHOWN - 1], *report.failures[-1:]]
        return [_reason(failure) for failure in shown]


def _given(tests: str | Sequence[str]) -> Suite:
    try:
        return read_suite(tests if isinstance(tests, str) else "\n".join(tests))
    except (ValueError, TypeError) as error:
        raise SetupError(f"PythonTests: the tests cannot be used: {error}.") from error


def _reason(failure: Failure) -> str:
    if failure.detail.startswith("assert "):
        place = "" if failure.test.startswith("assert ") else f" in {failure.test}"
        return f"Failed{place}: {failure.detail}"
    place = f" in `{failure.test[:300]}`" if failure.test else ""
    return f"The code {failure.cause}{place}. {failure.detail}".strip()
