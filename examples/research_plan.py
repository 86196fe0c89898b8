"""A research plan is critiqued and revised before any tool runs. The agent then follows the best one."""

import argparse
from typing import Literal

from lessonloop import Agent, Budget, Loop, Oversight, Refine, Run, Task, Verdict, tool

QUESTION = "Did the new sign-up page bring more customers? Answer in one sentence."
SOURCES = {  # made up
    "survey": "Of 40 people who signed up, 36 liked the new page.",
    "experiment": "Of 5,000 visitors to each page, 4.1% signed up on the old and 4.0% on the new.",
}


@tool(effect="read")
def read(source: Literal["survey", "experiment"]) -> str:
    """Read the survey or the experiment."""
    return SOURCES[source]


def weighs_every_source(task: Task, plan: str) -> Verdict:
    """A rubric in words, for a model to apply, could take this function's place."""
    unread = [name for name in SOURCES if name not in plan.lower()]
    feedback = f"Add a step that reads the {' and the '.join(unread)}."
    return Verdict(not unread, 1 - len(unread) / len(SOURCES), feedback)


def show(event) -> None:
    body = event.body
    if body.type == "critiqued":
        print(f"Plan {body.round}:\n{body.draft}")
        print("  Accepted." if body.verdict["passed"] else f"  Critique: {body.verdict['feedback']}")
    elif body.type == "call_started":
        print(f"Calling {body.tool} {body.args}")


def main(model=None) -> Run:
    loop = Loop(
        "research",
        model=model,
        actor=Agent("Follow your plan, then answer.", turns=5),
        tools=[read],
        refine=Refine(plan=weighs_every_source),
        budget=Budget(attempts=1),
        oversight=Oversight(on_event=show),
    )
    run = loop.run(QUESTION)
    print(f"\nAnswer: {run.output or run.error}")
    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="by default your model setting, or the embedded model")
    main(**vars(parser.parse_args()))
