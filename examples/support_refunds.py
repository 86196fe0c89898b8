"""A support agent refunds orders. A small refund goes through, and a large one needs your approval."""

import argparse

from lessonloop import Agent, Approval, Loop, Oversight, Policy, Task, ToolRefused, Verdict, tool

PRICES = {"A7": 20, "B2": 450}
POLICY = """
[tools.refund]
decision = "allow"

[[rules]]
name = "large-refund"
tool = "refund"
when = "args.amount > 100"
decision = "ask"
reason = "A refund over 100 needs a second look."
"""
paid: dict[str, float] = {}


@tool(effect="irreversible", final=True)
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    left = PRICES.get(order, 0) - paid.get(order, 0)
    if not 0 < amount <= left:
        raise ToolRefused(f"Order {order} has {left:g} left to refund.")  # says that nothing happened
    paid[order] = paid.get(order, 0) + amount
    return f"Refunded {amount:g} for order {order}."


def refunded_in_full(task: Task, output: str) -> Verdict:
    order = task.data["order"]
    left = PRICES[order] - paid.get(order, 0)
    return Verdict(left == 0, feedback=f"Order {order} has {left:g} left to refund.")


def ask_at_the_terminal(approval: Approval) -> bool:
    """With nobody there, `input` raises. That is no yes: the run waits."""
    return input(f"{approval.reason} Allow {approval.args}? [y/N] ").strip().lower() == "y"


def main(model=None) -> None:
    loop = Loop(
        "support",
        model=model,
        actor=Agent("Refund the order that the customer asks about."),
        tools=[refund],
        evaluator=refunded_in_full,
        policy=Policy.parse(POLICY),
        oversight=Oversight(approver=ask_at_the_terminal),
    )
    for order, price in PRICES.items():
        run = loop.run(Task("It arrived broken. Please refund it.", {"order": order, "amount": price}))
        print(f"{order}: {run.status}. {run.output or run.error or run.stop_reason}")
    print(f"Paid: {paid}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="by default your model setting, or the embedded model")
    main(**vars(parser.parse_args()))
