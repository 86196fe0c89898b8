"""A coding assistant fixes a function. The tests judge each attempt, and a failure is reflected on."""

import argparse

from lessonloop import Agent, Budget, Loop, Run
from lessonloop.evaluators import PythonTests

BROKEN = """\
def average(numbers):
    return sum(numbers) // len(numbers)
"""
TESTS = """\
assert average([2, 4]) == 3
assert average([1, 2]) == 1.5
assert average([]) == 0
"""


def main(model=None) -> Run:
    loop = Loop(
        "coder",
        model=model,
        actor=Agent("Reply with the corrected Python function alone."),
        evaluator=PythonTests(TESTS),  # in a sandbox, since a model wrote the code
        budget=Budget(attempts=4),
    )
    run = loop.run(f"This function fails its tests. Fix it.\n\n{BROKEN}")

    for attempt in run.attempts:
        print(f"Attempt {attempt.number}: {attempt.verdict.feedback}")
        for reflection in attempt.reflections:
            print(f"  Reflection: {reflection}")
    print(f"\n{run.output}\n\nStatus: {run.status}. More: lessonloop why {run.id}")
    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="by default your model setting, or the embedded model")
    main(**vars(parser.parse_args()))
