"""One question to the reflector's model, as a run of its own, so it is masked, budgeted and logged."""

import dataclasses

from lessonloop.core.errors import Fault
from lessonloop.core.model import Request
from lessonloop.core.task import Scope, Task
from lessonloop.learning.trials import Purse, Trials, run_trial
from lessonloop.running.attempt import Attempt, work_of
from lessonloop.running.options import Budget, Memory, Oversight, Refine, Retry
from lessonloop.running.setup import Setup, Trial


async def ask_once(
    setup: Setup,
    scope: Scope,
    title: str,
    prompt: str,
    values: dict[str, str],
    shape: Request,
    purse: Purse | None = None,
) -> tuple[str, str]:
    """The run's id, and the reply. Raises Fault, or Unfinished when the purse is empty."""
    faults: list[Fault] = []

    async def ask(attempt: Attempt) -> str:
        try:
            return await work_of(attempt).asking.prompt("reflector", prompt, values, shape)
        except Fault as fault:
            faults.append(fault)
            raise

    asking = dataclasses.replace(
        setup,
        agent=scope.agent,
        actor=ask,
        evaluator=None,
        tools={},
        protected={},
        oversight=Oversight(),
        memory=Memory(tokens=0),
        refine=Refine(),
        retry=Retry(show="nothing"),
        budget=Budget(attempts=1),
    )
    run = await run_trial(asking, Trial("learn"), Task(title), scope, Trials(), purse)
    if faults or run.error:
        raise faults[0] if faults else Fault(run.error)
    return run.id, str(run.output or "")
