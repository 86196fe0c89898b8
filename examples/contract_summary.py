"""A contract summary is critiqued against a rubric and revised, all inside one attempt."""

import argparse

from lessonloop import Agent, Loop, Oversight, Refine, Run, Task, Verdict
from lessonloop.evaluators import AllOf, Judge

CONTRACT = """\
1. The Supplier hosts the Customer's website for 900 euros a month.
2. The term is 12 months. It renews by itself unless either party gives 60 days' notice.
3. The Supplier's liability is limited to 5,000 euros.
4. Notices must be in writing."""
FIGURES = {"900": "the monthly fee", "60": "the notice period", "5000": "the limit on liability"}
RUBRIC = "The summary is in plain words, warns that the contract renews by itself, and invents nothing."


def has_the_figures(task: Task, summary: str) -> Verdict:
    missing = [what for figure, what in FIGURES.items() if figure not in summary.replace(",", "")]
    return Verdict(not missing, 1 - len(missing) / len(FIGURES), f"State {' and '.join(missing)}.")


def show(event) -> None:
    if event.body.type == "critiqued":
        verdict = event.body.verdict
        print(f"Draft {event.body.round}: {event.body.draft}")
        print("  Meets the rubric." if verdict["passed"] else f"  Critique: {verdict['feedback']}")


def main(model=None) -> Run:
    # What code can check, code checks. The model is asked about the rubric only once that has passed.
    critic = AllOf(has_the_figures, Judge(RUBRIC))
    loop = Loop(
        "contracts",
        model=model,
        actor=Agent("Summarise the contract for the Customer in two sentences."),
        refine=Refine(output=critic, rounds=3),
        oversight=Oversight(on_event=show),
    )
    run = loop.run(CONTRACT)
    print(f"\nBest draft: {run.output or run.error}")
    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="by default your model setting, or the embedded model")
    main(**vars(parser.parse_args()))
