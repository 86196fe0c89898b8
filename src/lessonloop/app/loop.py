"""`Loop`, the Python surface."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Any

from lessonloop.app import wiring
from lessonloop.app.learn import learn
from lessonloop.app.settings import Settings
from lessonloop.app.store import Store
from lessonloop.core.errors import SetupError
from lessonloop.core.evaluation import EvaluatorLike
from lessonloop.core.lesson import Lesson, lesson_from_json
from lessonloop.core.masking import secrets_in_environment
from lessonloop.core.run import Run
from lessonloop.core.task import DEFAULT, Scope, Task
from lessonloop.core.threads import in_thread, run_sync
from lessonloop.core.values import to_json
from lessonloop.core.verdict import Verdict
from lessonloop.policy.policy import Policy
from lessonloop.running import lifecycle
from lessonloop.running.agent import Agent
from lessonloop.running.attempt import Attempt
from lessonloop.running.feedback import give_feedback
from lessonloop.running.options import Budget, Memory, Oversight, Refine, Retry
from lessonloop.running.setup import Setup


class Loop:
    """An agent that acts, is evaluated, reflects and tries again.

    `store`, `model` and `policy` fall back on the command line's settings. One Loop may carry
    many runs at once, from threads or asyncio tasks.
    """

    def __init__(
        self,
        agent: str = DEFAULT,
        *,
        model: Any = None,
        actor: Callable[[Attempt], Any] | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        evaluator: EvaluatorLike | None = None,
        policy: Policy | str | os.PathLike[str] | None = None,
        budget: Budget | None = None,
        store: str | os.PathLike[str] | None = None,
        retry: Retry | None = None,
        refine: Refine | None = None,
        memory: Memory | None = None,
        oversight: Oversight | None = None,
    ) -> None:
        settings, memory = Settings.load(), _group(memory, Memory)
        actor = Agent() if actor is None else actor
        by_name = wiring.tools_by_name(tools or ())
        prompts = memory.prompts or settings.prompts
        self._store = Store(store or settings.store, memory.embedder or settings.embedder)
        self._setup = Setup(
            agent=Scope(agent=agent, tags=tuple(memory.tags)).agent,
            ledger=wiring.ledger_for(self._store, policy or settings.policy, by_name, prompts),
            actor=actor,
            tools=by_name,
            evaluator=evaluator,
            models=wiring.models_for(model, settings, actor),
            prompts=wiring.prompts_from(prompts),
            budget=_group(budget, Budget),
            retry=_group(retry, Retry),
            refine=wiring.with_critics(_group(refine, Refine)),
            memory=memory,
            oversight=wiring.with_webhook(_group(oversight, Oversight), settings),
            secrets=tuple(secrets_in_environment(os.environ)),
        )
        wiring.check(self._setup)

    def run(
        self,
        task: str | Task,
        *,
        tenant: str | None = None,
        user: str | None = None,
        tools: Sequence[str] | None = None,
    ) -> Run:
        """Raises only for a bad set-up or a failed store. `tools` narrows the run to those names."""
        return run_sync(self.arun(task, tenant=tenant, user=user, tools=tools))

    async def arun(
        self,
        task: str | Task,
        *,
        tenant: str | None = None,
        user: str | None = None,
        tools: Sequence[str] | None = None,
    ) -> Run:
        wiring.check_measurable(self._setup, tracked=False)
        return await lifecycle.start(self._setup, _task(task), self._scope(tenant, user), tools)

    def resume(self, run: str, *, task: str | Task | None = None) -> Run:
        """Go on from the log. A finished run comes back unchanged.

        Give `task` again if it holds a secret, since the log has only the masked text.
        """
        return run_sync(self.aresume(run, task=task))

    async def aresume(self, run: str, *, task: str | Task | None = None) -> Run:
        wiring.check_measurable(self._setup, tracked=False)
        found = self._setup.ledger.find(run, self._setup.agent, None)
        return await lifecycle.resume(self._setup, found, None if task is None else _task(task))

    def track(
        self,
        task: str | Task,
        *,
        ref: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        tools: Sequence[str] | None = None,
    ) -> "Turn":
        """One turn of an agent that keeps its own control flow. Use it in `with` or `async with`."""
        wiring.check_measurable(self._setup, tracked=True)
        return Turn(lifecycle.turn(self._setup, _task(task), self._scope(tenant, user), tools, ref))

    atrack = track

    def recall(self, task: str | Task, *, tenant: str | None = None, user: str | None = None) -> list[Lesson]:
        """The active lessons for a task, best first."""
        scope, tokens = to_json(self._scope(tenant, user)), self._setup.memory.tokens
        query = {"scope": scope, "task": _task(task).text, "tokens": tokens, "window": 0}
        return [lesson_from_json(lesson) for lesson in self._setup.ledger.recall(query)["lessons"]]

    async def arecall(
        self, task: str | Task, *, tenant: str | None = None, user: str | None = None
    ) -> list[Lesson]:
        return await in_thread(self.recall, task, tenant=tenant, user=user)

    def feedback(
        self, run: str, verdict: Verdict, *, correction: Any = None, tenant: str | None = None
    ) -> Run:
        """Record the owner's verdict on a run, by its id or ref. `correction` is the right answer."""
        found = self._setup.ledger.find(run, self._setup.agent, tenant)
        return give_feedback(self._setup, found, verdict, correction)

    async def afeedback(
        self, run: str, verdict: Verdict, *, correction: Any = None, tenant: str | None = None
    ) -> Run:
        return await in_thread(self.feedback, run, verdict, correction=correction, tenant=tenant)

    def learn(self, *, successes: bool = False) -> list[Lesson]:
        """Draw candidates from this agent's new runs. They reach no task until the owner approves them.

        With `successes`, a run that passed at its first attempt gives an example too.
        """
        return learn(self._store, self._setup.agent, successes=successes)

    async def alearn(self, *, successes: bool = False) -> list[Lesson]:
        return await in_thread(self.learn, successes=successes)

    def _scope(self, tenant: str | None, user: str | None) -> Scope:
        tenant = DEFAULT if tenant is None else tenant
        return Scope(tenant, self._setup.agent, user, tuple(self._setup.memory.tags))


class Turn:
    """What `Loop.track` returns."""

    def __init__(self, turn: contextlib.AbstractAsyncContextManager[Attempt]) -> None:
        self._turn = turn

    async def __aenter__(self) -> Attempt:
        return await self._turn.__aenter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._turn.__aexit__(kind, error, trace)

    def __enter__(self) -> Attempt:
        return run_sync(self.__aenter__())

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        run_sync(self.__aexit__(kind, error, trace))


def _task(task: str | Task) -> Task:
    return task if isinstance(task, Task) else Task(task)


def _group(given: Any, kind: type[Any]) -> Any:
    if given is not None and not isinstance(given, kind):
        raise SetupError(f"`{kind.__name__.lower()}` takes a {kind.__name__}(...), not {given!r}.")
    return kind() if given is None else given
