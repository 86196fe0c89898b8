"""Financial advice is sent only after a person has signed off its exact words, however long that takes."""

import argparse
import sys

from lessonloop import Agent, Loop, Policy, Run, tool

QUESTION = "I will need my savings for a house deposit next year. Should I put them in shares?"
POLICY = """
[tools.send_advice]
decision = "ask"

[[rules]]
name = "no-promises"
tool = "send_advice"
when = "args.text.matches('(?i)guarantee|risk-free')"
decision = "deny"
reason = "Advice may not call anything guaranteed or risk-free."
"""


@tool(effect="irreversible", final=True)
def send_advice(text: str) -> str:
    """Send your advice to the client."""
    print(f"To the client: {text}")
    return "sent"


def main(model=None, resume: str | None = None) -> Run:
    loop = Loop(
        "advice",
        model=model,
        actor=Agent("Advise the client in two sentences, and name the main risk."),
        tools=[send_advice],
        # A denial fails the attempt, so the next one is written with the reason in view.
        evaluator=lambda task, output: output == "sent",
        policy=Policy.parse(POLICY),
    )
    run = loop.resume(resume) if resume else loop.run(QUESTION)

    for approval in run.approvals:
        print(f"Waiting for sign-off: {approval.args.get('text')!r}\n")
        print(f"  lessonloop approvals approve {approval.id}")
        print(f'  lessonloop approvals deny {approval.id} --reason "What to change"')
        print(f"\nAfter either: python {sys.argv[0]} --resume {run.id}")
    if not run.approvals:
        print(f"Status: {run.status}. Who signed what: lessonloop why {run.id}")
    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="by default your model setting, or the embedded model")
    parser.add_argument("--resume", metavar="RUN", help="go on after the sign-off")
    main(**vars(parser.parse_args()))
