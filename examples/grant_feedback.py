"""A grant application is drafted today, and written again when a reviewer answers, a day or a week later."""

import argparse
import sys

from lessonloop import Agent, Loop, Run, Verdict

PROJECT = """\
A town library asks for 12,000 euros to lend laptops to job seekers.
It would buy 20 laptops. In a pilot, 14 of 30 borrowers found work."""


def main(model=None, review: tuple[str, str] | None = None) -> Run:
    actor = Agent("Write the opening of a grant application for this project, in two sentences.")
    loop = Loop("grants", model=model, actor=actor)
    if review:
        # Only the store joins the two days. The complaint is shown whenever this task comes back.
        reviewed, words = review
        loop.feedback(reviewed, Verdict(passed=False, feedback=words, source="reviewer"))

    run = loop.run(PROJECT)
    print(run.output or run.error)
    print(f'\nWhen the reviewer answers: python {sys.argv[0]} --review {run.id} "What they said"')
    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="by default your model setting, or the embedded model")
    parser.add_argument("--review", nargs=2, metavar=("RUN", "WORDS"), help="what was wrong with a draft")
    main(**vars(parser.parse_args()))
