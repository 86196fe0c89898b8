"""A small shop whose effects are counted outside the store."""

from lessonloop import Loop, Policy, ToolRefused, Verdict, tool
from lessonloop.app.loop import store_of

ALLOW = 'default = "allow"\n'
LARGE_REFUND = """
[[rules]]
name = "large-refund"
tool = "refund"
when = "args.amount > 100"
decision = "ask"
reason = "A refund over 100 needs a second look."
"""


class Shop:
    def __init__(self):
        self.refunds, self.notes, self.lookups = [], [], []

    @tool(effect="read")
    def lookup(self, order: str):
        """Find an order."""
        self.lookups.append(order)
        return {"order": order, "refundable": order != "FINAL"}

    @tool(effect="write")
    def note(self, text: str):
        """Leave a note."""
        self.notes.append(text)
        return "noted"

    @tool(effect="irreversible")
    def refund(self, order: str, amount: float):
        """Refund part of an order."""
        if order == "CLOSED":
            raise ToolRefused("That order is closed.")
        self.refunds.append((order, amount))
        if order == "SLOW":
            raise TimeoutError("The bank did not answer.")
        return f"refund {len(self.refunds)}"

    def loop(self, actor=None, policy=ALLOW, evaluator=lambda task, output: True, **options):
        return Loop(
            actor=actor,
            tools=[self.lookup, self.note, self.refund],
            policy=policy and Policy.parse(policy),
            evaluator=evaluator,
            **options,
        )


def fails(task, output):
    return Verdict(False, feedback="It is wrong.")


def events(loop, run, kind=None):
    found = store_of(loop).log.events(getattr(run, "id", run))
    return [event for event in found if kind in (None, event.body.type)]


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
