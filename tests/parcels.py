"""A parcel service with three unstated rules, and agents that break them."""

import contextlib

from lessonloop import Loop, ToolDenied, ToolRefused, tool

COUNTRIES = [("France", "FR"), ("Spain", "ES"), ("Italy", "IT"), ("Norway", "NO"), ("Greece", "GR")]


class Parcels:
    def __init__(self, **options):
        self.shipped, self.weighed = [], set()
        self.loop = Loop(tools=[self.ship, self.weigh, self.label, self.find, self.insure], **options)

    @tool(effect="write")
    def ship(self, order: str, country: str):
        if len(country) != 2:
            raise ToolRefused(f"{country} is not a two-letter code.")
        self.shipped.append(order)
        return "shipped"

    @tool(effect="write")
    def weigh(self, order: str):
        self.weighed.add(order)
        return 2.5

    @tool(effect="write")
    def label(self, order: str):
        if order not in self.weighed:
            raise ToolRefused(f"Order {order} has no weight.")
        return "printed"

    @tool(effect="read")
    def find(self, order: str):
        return {"cover": f"cover_{order}7"}

    @tool(effect="write")
    def insure(self, cover: str):
        if not cover.endswith("7"):
            raise ToolRefused(f"There is no cover {cover}.")
        return "insured"

    def turn(self, text, *calls, output=None, **scope):
        with self.loop.track(text, **scope) as attempt:
            for name, args in calls:
                with contextlib.suppress(ToolRefused, ToolDenied):
                    attempt.call(name, **args)
            attempt.output = output
        return attempt.run_id

    def ship_badly(self, times=5):
        for number, (name, code) in enumerate(COUNTRIES[:times]):
            order = {"order": f"A{number}"}
            calls = ("ship", {**order, "country": name}), ("ship", {**order, "country": code})
            self.turn(f"Ship A{number} to {name}", *calls)
        return self
